"""Gives dm_env, TF-Agents and old gym environments Gymnasium's interface."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from lfd.envs import layers
from lfd.errors import BadInput


def to_gymnasium(env: Any, name: str) -> gymnasium.Env:
    """`env` itself, or an adapter around it."""
    if isinstance(env, gymnasium.Env):
        return env
    if hasattr(type(env), "observation_spec") and hasattr(type(env), "action_spec"):
        if getattr(env, "batched", False):
            raise BadInput(f"{name} returned a batched or TensorFlow environment. Return one PyEnvironment.")
        return TimeStepEnv(env)
    if any(kind.__module__ == "gym.core" for kind in type(env).__mro__):
        return _from_gym(env)
    raise BadInput(f"{name} returned a {type(env).__name__}, not a Gymnasium, gym, dm_env or TF-Agents environment.")


def step_limit(env: gymnasium.Env) -> int | None:
    """The shortest time limit of any layer, in simulator steps."""
    limits = []
    for layer in layers.unwrap(env):
        attributes = vars(layer)
        limits += [attributes.get(name) for name in ("_max_episode_steps", "_step_limit", "_duration")]
        if "_time_limit" in attributes and hasattr(layer, "control_timestep"):  # dm_control's composer
            limits.append(round(attributes["_time_limit"] / layer.control_timestep(), 6))
    finite = [limit for limit in limits if isinstance(limit, int | float) and math.isfinite(limit)]
    return math.ceil(min(finite)) if finite else None


class TimeStepEnv(gymnasium.Env):
    """A dm_env environment or a TF-Agents PyEnvironment. An episode that ends with discount 0 has terminated."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = _space(env.observation_spec())
        self.action_space = _space(env.action_spec())
        self._has_info = hasattr(type(env), "get_info")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Seeds a dm_control task as `suite.load(..., task_kwargs={"random": seed})` would."""
        generator = getattr(getattr(self.env, "task", None), "random", None)
        if seed is not None and isinstance(generator, np.random.RandomState):
            generator.seed(seed % 2**32)
        return self.env.reset().observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        last, info = result.step_type == 2, self._info()
        # TF-Agents gives a zero discount even when it is gym's time limit that ended the episode.
        terminated = last and result.discount == 0 and not info.get("TimeLimit.truncated")
        return result.observation, result.reward, terminated, last and not terminated, info

    def render(self) -> Any:
        return self.env.render() if hasattr(self.env, "render") else None

    def close(self) -> None:
        self.env.close()

    def _info(self) -> dict[str, Any]:
        try:
            return (self.env.get_info() or {}) if self._has_info else {}
        except NotImplementedError:
            self._has_info = False
            return {}


def _space(spec: Any) -> spaces.Space:
    if isinstance(spec, Mapping):
        return spaces.Dict(OrderedDict((key, _space(part)) for key, part in spec.items()))  # keeps the task's order
    if isinstance(spec, list | tuple):
        return spaces.Tuple([_space(part) for part in spec])
    dtype = np.dtype(spec.dtype)
    if dtype.kind == "f":
        widest: tuple[Any, Any] = (-np.inf, np.inf)
    else:
        widest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = getattr(spec, "minimum", widest[0]), getattr(spec, "maximum", widest[1])
    return spaces.Box(np.full(spec.shape, low, dtype), np.full(spec.shape, high, dtype), spec.shape, dtype.type)


def _from_gym(env: Any) -> gymnasium.Env:
    import gym
    from shimmy.openai_gym_compatibility import GymV21CompatibilityV0, GymV26CompatibilityV0

    five_values = tuple(map(int, gym.__version__.split(".")[:2])) >= (0, 26)
    return GymV26CompatibilityV0(env=env) if five_values else GymV21CompatibilityV0(env=env)
