"""Small datasets for the tests, and a plain way to look at what was loaded."""

import h5py
import numpy as np

from lfd.datasets.episodes import Episodes
from lfd.datasets.load import DatasetSettings, load


def loaded(source, **settings):
    return load(source, DatasetSettings(**settings))


def steps(count, terminals=(), timeouts=(), **more):
    """A D4RL table in which row i has observation i, action i + 0.25 and reward i + 0.5."""
    rows = np.arange(count, dtype=np.float32)
    table = {"observations": rows[:, None], "actions": rows[:, None] + 0.25, "rewards": rows + 0.5}
    table["terminals"] = np.isin(rows, terminals)
    if timeouts is not None:
        table["timeouts"] = np.isin(rows, timeouts)
    return table | more


def pairs(episodes):
    """The first value of each transition's observation and of its successor."""
    first = episodes.observations[:, 0]
    return list(zip(first[episodes.rows].tolist(), first[episodes.rows + 1].tolist(), strict=True))


def warned(episodes, words):
    return any(words in warning for warning in episodes.warnings)


def save_hdf5(path, arrays, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **options)
    return path


def random_episodes(seed=0, lengths=(5, 1, 8, 3), size=3, frames=None, physics=None, rewards=True, **more):
    rng = np.random.default_rng(seed)
    count, states = sum(lengths), sum(lengths) + len(lengths)
    terminals = np.zeros(count, bool)
    terminals[np.cumsum(lengths)[::2] - 1] = True
    return Episodes(
        observations=rng.normal(size=(states, size)),
        actions=rng.uniform(-1, 1, (count, 2)),
        rewards=rng.normal(size=count) if rewards else None,
        terminals=terminals,
        lengths=lengths,
        frames=frames and rng.integers(0, 256, (states, *frames), np.uint8),
        physics=physics and rng.normal(size=(states, physics)),
        **more,
    )


def assert_same(found, expected):
    assert found.arrays.keys() == expected.arrays.keys()
    for name, array in expected.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], array, err_msg=name, strict=True)
