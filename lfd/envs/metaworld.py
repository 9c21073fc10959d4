"""Meta-World's single tasks and scripted policies."""

import re
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from lfd import fields, imports

PREFIX = "metaworld_"
STEP_LIMIT = 500
_CAMERA = {
    "lookat": np.array([0, 0.65, 0.1]),
    "distance": 1.3,
    "azimuth": 165,
    "elevation": -30,
}  # upright, on the table


def constructor(name: str) -> Callable[..., gymnasium.Env]:
    """For `metaworld_<task>-v2` or `-v3`: the goal is observed, and every reset draws new positions."""
    classes = imports.require("metaworld.env_dict", "metaworld").ALL_V3_ENVIRONMENTS
    task_class = classes[_task(name, classes)]

    def construct(**arguments: Any) -> gymnasium.Env:
        env = task_class(**arguments)
        env._partially_observable, env._freeze_rand_vec = False, False
        env._set_task_called, env.seeded_rand_vec = True, True
        vars(env).pop("sawyer_observation_space", None)  # cached while the goal was still hidden
        env.observation_space = env.sawyer_observation_space
        env.mujoco_renderer.default_cam_config = _CAMERA
        return gymnasium.wrappers.TimeLimit(env, STEP_LIMIT)

    return construct


def scripted_policy(name: str) -> Callable[[np.ndarray], np.ndarray]:
    """Meta-World's own solution to a task: observation (39,) -> action (4,) float32 in [-1, 1]."""
    classes = imports.require("metaworld.policies", "metaworld").ENV_POLICY_MAP
    policy = classes[_task(name, classes)]()

    def act(vector: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # it warns whenever an action needs the clipping below
            action = policy.get_action(np.array(vector, np.float64))  # a copy: some policies write to it
        return np.clip(action, -1, 1).astype(np.float32)

    return act


def _task(name: str, known: dict[str, Any]) -> str:
    task = re.sub(r"-v[23]$", "", name.removeprefix(PREFIX)) + "-v3"
    if task not in known:
        raise fields.unknown("environment", name, [PREFIX + other for other in known])
    return task
