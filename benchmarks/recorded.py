"""Datasets recorded from the published policies among the real data files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lfd
from benchmarks.harness import WORK, real_data


def policy(name: str) -> Callable[[np.ndarray], np.ndarray]:
    """The deterministic policy in `policies/NAME.npz`."""
    with np.load(real_data() / "policies" / f"{name}.npz") as file:
        p = dict(file)

    def act(observation: np.ndarray) -> np.ndarray:
        padded = np.pad(observation, (0, len(p["obs_mean"]) - len(observation)))
        x = (padded - p["obs_mean"]) / (p["obs_std"] + 1e-6)
        return np.tanh(np.tanh(x @ p["w0"] + p["b0"]) @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"]

    return act


def dataset(name: str, source: Any, **settings: Any) -> Path:
    """`lfd.collect` into the work folder, unless that is done already."""
    path = WORK / name
    if not path.exists():
        lfd.collect(source, path, **settings)
    return path


def halfcheetah_medium() -> Path:
    """100,000 transitions of a middling policy with noise."""
    return dataset(
        "halfcheetah-medium.hdf5", policy("cs285_HalfCheetah"), env="HalfCheetah-v5", steps=100_000, noise=0.1
    )


def pendulum_random() -> Path:
    return dataset("pendulum-random.hdf5", "random", env="Pendulum-v1", episodes=100)
