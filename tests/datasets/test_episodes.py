import subprocess
import sys

import numpy as np
import pytest

from lfd.errors import BadInput
from tests.datasets.samples import loaded, random_episodes, save_hdf5, steps


def test_rows_skip_the_final_state_of_each_episode():
    assert random_episodes(lengths=(2, 1, 3)).rows.tolist() == [0, 1, 3, 5, 6, 7]


def test_a_terminal_at_the_step_limit_becomes_a_truncation():
    episodes = random_episodes(lengths=(4, 2, 3))
    assert np.flatnonzero(episodes.with_time_limit(4).terminals).tolist() == [8]
    assert np.flatnonzero(episodes.terminals).tolist() == [3, 8]


def test_returns_are_summed_across_blocks():
    lengths = (700_000, 600_000, 1_200_000, 5)
    episodes = random_episodes(lengths=lengths, size=0)
    expected = [part.sum(dtype=np.float64) for part in np.split(episodes.rewards, np.cumsum(lengths)[:-1])]
    np.testing.assert_allclose(episodes.returns, expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["observations", "frames", "physics", "actions", "rewards", "terminals"])
def test_a_changed_value_changes_the_fingerprint(name):
    episodes = random_episodes(frames=(4, 4, 3), physics=2)
    changed = episodes.arrays[name].copy()
    changed.flat[-1] = not changed.flat[-1]
    assert episodes.replace(**{name: changed}).fingerprint != episodes.fingerprint


def test_moved_episode_ends_change_the_fingerprint():
    episodes = random_episodes(lengths=(3, 4))
    assert episodes.replace(lengths=(4, 3)).fingerprint != episodes.fingerprint


def test_the_fingerprint_ignores_path_container_and_precision(tmp_path):
    table = steps(9, [3], [6])
    np.savez(tmp_path / "b.npz", **{key: array.astype(">f8") for key, array in table.items()})
    sources = [table, save_hdf5(tmp_path / "a.hdf5", table, compression="gzip"), tmp_path / "b.npz"]
    assert len({loaded(source).fingerprint for source in sources}) == 1


def test_episodes_from_python_are_checked():
    episodes = random_episodes()
    with pytest.raises(BadInput, match="'observations' has 20 rows, but 'lengths' implies 21"):
        episodes.replace(observations=episodes.observations[1:])
    episodes.actions[4, 1] = np.nan
    with pytest.raises(BadInput, match="'actions' has a NaN or an infinity in row 4"):
        loaded(episodes)


def test_importing_the_loader_imports_no_heavy_library():
    script = "import sys, lfd.cli.dataset; print(*{'h5py', 'requests', 'gymnasium', 'tensorflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
