"""Small datasets whose values say where they came from."""

import numpy as np

from lfd.datasets.episodes import Episodes


def episodes(lengths=(12, 3, 20, 9), seed=0, **changes):
    """An observation is (episode, step, noise), and the reward is the first component of the action."""
    rng = np.random.default_rng(seed)
    places = [(episode, step, rng.normal()) for episode, length in enumerate(lengths) for step in range(length + 1)]
    actions = rng.uniform(-1, 1, (sum(lengths), 2)).astype(np.float32)
    arrays = {"observations": np.array(places), "actions": actions, "rewards": actions[:, 0]}
    return Episodes(**arrays | {"terminals": np.zeros(len(actions), bool), "lengths": np.array(lengths)} | changes)
