"""Tells whether this machine and these libraries compute what the run's earlier ones did."""

import importlib.metadata
import platform
import sys
from typing import Any

import numpy as np

from lfd import numerics, seeds, tree
from lfd.checkpoint import encoding
from lfd.run import learner
from lfd.run.job import Job

# Those that shape a run, by the module whose presence shows that it uses them.
_LIBRARIES = {
    "tensorflow": "tensorflow",
    "numpy": "numpy",
    "gymnasium": "gymnasium",
    "mujoco": "mujoco",
    "dm_control": "dm-control",
    "gymnasium_robotics": "gymnasium-robotics",
    "metaworld": "metaworld",
}
# One below a multiple of every period up to 16, and past any warm-up: every delayed branch of an update runs.
_LATE_COUNT = 720_719


def machine(job: Job) -> dict[str, Any]:
    """What is stored with each checkpoint about where it was computed. It compiles the update and the action."""
    versions = {
        package: importlib.metadata.version(package) for module, package in _LIBRARIES.items() if module in sys.modules
    }
    return {
        "probe": _probe(job),
        "numerics": numerics.VERSION,
        "device": job.settings.device,
        "versions": versions,
        "python": platform.python_version(),
        "platform": f"{sys.platform} {platform.machine()}",
    }


def _probe(job: Job) -> dict[str, str]:
    """The digests of an update and an action of the run's own compiled functions, on fixed input.

    Separate operations can agree between two CPUs while a whole update does not, so nothing smaller will do.
    """
    rng = seeds.generator(0, "probe")

    def noise(like: np.ndarray) -> np.ndarray:
        if like.dtype == np.uint8:
            return rng.integers(256, size=like.shape, dtype=np.uint8)
        return rng.random(like.shape, np.float32) if like.dtype == np.float32 else like

    def late(leaf: np.ndarray) -> np.ndarray:
        return np.array(_LATE_COUNT, np.int32) if leaf.dtype == np.int32 and not leaf.ndim else leaf

    batch = tree.map(noise, job.sampler.example())
    carried, _ = job.learner.update(
        job.learner.carry(tree.map(late, job.learner.first)), batch, learner.keys(0, 0, 1), 0, False
    )
    results: dict[str, Any] = {"an update": [job.learner.state(carried), job.learner.window(carried)]}
    if job.collects:
        spec = job.agent.spec
        frames = noise(np.empty((job.agent.frame_stack, *spec.frame_shape), np.uint8)) if spec.frame_shape else None
        vector = noise(np.empty(spec.observation_size, np.float32))
        results["an action"] = job.actor(job.learner.policy(carried), vector, frames, 0)
    return {name: encoding.digest(result) for name, result in results.items()}


def rendering(job: Job) -> str | None:
    """For pixels, the digest of one rendered frame."""
    if not job.spec.frame_shape:
        return None
    from lfd.envs import generators
    from lfd.run import episodes

    with generators.preserved():
        return encoding.digest(episodes.begin(job.evaluator.env, 0).frame)


def version_changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    old, new = (
        one["versions"] | {"lfd's numerics version": one["numerics"], "the device": one["device"]}
        for one in (before, now)
    )
    return [f"{name} was {old[name]} and is {new[name]}" for name in old if name in new and old[name] != new[name]]


def difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Why a run saved on machine `before` may not stay exact on `now`, if so."""
    reasons = version_changes(before, now)
    for name in sorted(before["probe"].keys() & now["probe"].keys()):
        if before["probe"][name] != now["probe"][name]:
            reasons.append(f"{name} on fixed input gives other bits here")
    if before["rendering"] != now["rendering"]:
        reasons.append("a frame renders differently here")
    return "; ".join(reasons) or None
