import tracemalloc

import gymnasium
import h5py
import numpy as np
import pytest

from lfd.datasets import memory
from lfd.errors import BadInput
from tests.datasets.samples import assert_same, loaded, pairs, save_hdf5, steps, warned


def test_the_next_observation_never_comes_from_the_following_episode():
    episodes = loaded(steps(8, terminals=[1], timeouts=[4]))
    assert pairs(episodes) == [(0, 1), (1, 1), (2, 3), (3, 4), (5, 6), (6, 7)]
    assert episodes.actions[:, 0].tolist() == [0.25, 1.25, 2.25, 3.25, 5.25, 6.25]


def test_stored_next_observations_keep_every_row():
    episodes = loaded(steps(5, [1], [3], next_observations=np.array([[1.0], [10], [3], [30], [40]])))
    assert pairs(episodes) == [(0, 1), (1, 10), (2, 3), (3, 30), (4, 40)]
    assert episodes.lengths.tolist() == [2, 2, 1]
    assert episodes.warnings == ()


def test_a_last_row_with_no_successor_is_dropped_and_counted_but_stays_in_the_return():
    episodes = loaded(steps(4))
    assert len(episodes.actions) == 3
    assert episodes.returns.tolist() == [0.5 + 1.5 + 2.5 + 3.5]
    assert warned(episodes, "1 last rows of episodes have no next observation")


def test_only_a_true_terminal_stops_bootstrapping():
    episodes = loaded(steps(4, [3], [1], next_observations=np.arange(1.0, 5)[:, None]))
    assert episodes.terminals.tolist() == [False, False, False, True]
    assert episodes.lengths.tolist() == [2, 2]


def test_an_episode_length_stands_in_for_missing_timeouts():
    table = steps(9, terminals=[1, 4], timeouts=None)
    assert warned(loaded(table), "--dataset_episode_length")
    episodes = loaded(table, dataset_episode_length=3)
    assert pairs(episodes) == [(0, 1), (1, 1), (2, 3), (3, 4), (5, 6), (6, 7)]
    assert np.flatnonzero(episodes.terminals).tolist() == [1]


def test_an_unflagged_jump_is_reported():
    table = steps(400)
    table["observations"][250:] += 1000
    assert warned(loaded(table), "1 discontinuities (the first after row 249)")
    assert not warned(loaded(table | {"timeouts": np.arange(400) == 249}), "discontinuities")


def test_a_stored_successor_that_is_not_the_next_row_ends_the_episode():
    episodes = loaded(steps(4, next_observations=np.array([[1.0], [9], [3], [4]])))
    assert pairs(episodes) == [(0, 1), (1, 9), (2, 3), (3, 4)]
    assert warned(episodes, "discontinuities")


def test_a_maze_runs_on_through_goals_and_terminal_runs(tmp_path):
    table = steps(300, terminals=[10, 11, 12], timeouts=[99, 100, 199])
    table["observations"][200:] += 500
    table["infos/goal"] = np.zeros((300, 2))
    episodes = loaded(save_hdf5(tmp_path / "maze.hdf5", table))
    assert episodes.lengths.tolist() == [100, 1, 98, 99]
    assert all(after == before + 1 for before, after in pairs(episodes))
    assert np.flatnonzero(episodes.terminals).tolist() == [10, 11, 12]


def test_antmaze_resets_at_timeouts_and_unflagged_jumps_but_not_at_the_goal(tmp_path):
    table = steps(300, terminals=[10, 11, 12], timeouts=[99])
    table["observations"] = np.tile(table["observations"], 29)
    table["observations"][200:] += 8
    episodes = loaded(save_hdf5(tmp_path / "maze.hdf5", table | {"infos/goal": np.zeros((300, 2))}))
    assert episodes.lengths.tolist() == [99, 99, 99]
    assert all(after == before + 1 for before, after in pairs(episodes))
    assert warned(episodes, "the first after row 199")


def test_one_step_segments_load():
    episodes = loaded(steps(7, terminals=[1, 2, 3], timeouts=[4]))
    assert episodes.lengths.tolist() == [2, 1, 1, 1]
    assert pairs(episodes)[-1] == (5, 6)


def test_sparse_rewards_on_boundary_rows_survive():
    rewards = np.isin(np.arange(12), [2, 5, 11]).astype(float)
    episodes = loaded(steps(12, terminals=[2], timeouts=[5, 8], rewards=rewards))
    assert episodes.rewards.sum() == 3
    assert episodes.terminals.sum() == 1
    assert warned(episodes, "2 last rows of episodes hold a sparse reward")


def test_all_zero_rewards_are_reported():
    assert warned(loaded(steps(5, rewards=np.zeros(5))), "All rewards are zero")


def test_rewards_are_optional():
    episodes = loaded({key: array for key, array in steps(5).items() if key != "rewards"})
    assert episodes.rewards is None and episodes.returns is None


def test_actions_on_and_beyond_the_bounds_are_kept_as_they_are():
    actions = np.array([[-1.0], [1.0], [2.5], [0.0]])
    assert loaded(steps(4, actions=actions)).actions[:, 0].tolist() == [-1, 1, 2.5]


def test_dict_observations_flatten_as_gymnasium_does():
    boxes = {name: gymnasium.spaces.Box(-1, 1, shape) for name, shape in {"b": (2, 2), "a": (3,), "Z": (1,)}.items()}
    space = gymnasium.spaces.Dict(boxes, seed=0)
    states = [space.sample() for _ in range(5)]
    stacked = {name: np.stack([state[name] for state in states]) for name in boxes}
    table = steps(4, observations={name: rows[:-1] for name, rows in stacked.items()}, next_observations=states[1:])
    np.testing.assert_array_equal(loaded(table).observations, [gymnasium.spaces.flatten(space, s) for s in states])


def test_other_names_letter_case_and_float_flags_read_alike():
    table = steps(8, [1], [4])
    ended = table["terminals"] | table["timeouts"]
    core = {"Obs": table["observations"].tolist(), "ACTIONS": table["actions"], "reward": table["rewards"][:, None]}
    for flags in (
        {"terminations": table["terminals"][:, None].astype(float), "truncations": table["timeouts"].astype(int)},
        {"terminals": table["terminals"], "episode_terminals": ended},
        {"masks": 1.0 - table["terminals"], "dones_float": ended.astype(float)},
    ):
        assert_same(loaded(core | flags), loaded(table))


def test_stable_baselines_episodes_end_before_each_start(tmp_path):
    table, starts = steps(6), np.array([1, 0, 0, 0, 1, 0], bool)
    arrays = {"obs": table["observations"], "actions": table["actions"], "rewards": table["rewards"]}
    np.savez(tmp_path / "expert.npz", **arrays, episode_starts=starts, episode_returns=[8.0, 10.0])
    episodes = loaded(tmp_path / "expert.npz")
    assert (episodes.format, episodes.returns.tolist()) == ("stable-baselines", [8, 10])
    assert pairs(episodes) == [(0, 1), (1, 2), (2, 3), (4, 5)]


@pytest.mark.parametrize("seed", range(40))
def test_random_flags_give_the_transitions_of_a_plain_loop_at_any_cap(seed, monkeypatch):
    monkeypatch.setattr(memory, "BLOCK_BYTES", 40)
    rng = np.random.default_rng(seed)
    count = int(rng.integers(20, 60))
    terminals, timeouts = (np.flatnonzero(rng.random(count) < 0.2) for _ in range(2))
    table = steps(count, terminals, timeouts)
    ended = table["terminals"] | table["timeouts"] | (np.arange(count) == count - 1)
    if seed % 2:
        table["next_observations"] = table["observations"] + np.where(ended, 0.5, 1)[:, None]
        expected = [(row, row + (0.5 if ended[row] else 1)) for row in range(count)]
    else:
        expected = [(row, row + (not ended[row])) for row in range(count) if not ended[row] or row in terminals]
    untouched = {key: array.copy() for key, array in table.items()}
    for cap in (None, 1, int(rng.integers(2, count)), len(expected)):
        episodes = loaded(table, dataset_size=cap)
        assert pairs(episodes) == expected[:cap]
        assert episodes.rewards.tolist() == [row + 0.5 for row, _ in expected[:cap]]
        assert episodes.terminals.tolist() == [row in terminals for row, _ in expected[:cap]]
        assert warned(episodes, "Only the first") == (cap is not None and cap < len(expected))
    np.testing.assert_equal(table, untouched)


@pytest.mark.parametrize("successors", [False, True])
def test_loading_holds_little_more_than_the_result(tmp_path, monkeypatch, successors):
    monkeypatch.setattr(memory, "BLOCK_BYTES", 1 << 16)
    count = 200_000
    states = np.random.default_rng(0).random((count + 1, 11))
    table = steps(count, timeouts=range(999, count, 1000), observations=states[:-1])
    path = save_hdf5(tmp_path / "big.hdf5", table | ({"next_observations": states[1:]} if successors else {}))
    tracemalloc.start()
    episodes = loaded(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * sum(array.nbytes for array in episodes.arrays.values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": np.array([[0], [1], [np.nan], [3]])}, "'observations' has a NaN or an infinity in row 2"),
        ({"rewards": np.array([0, 1e300, 0, 0])}, "'rewards' has a NaN or an infinity in row 1"),
        ({"rewards": np.zeros(3)}, "'rewards' has 3 rows, but the other arrays imply 4"),
        ({"rewards": np.zeros((4, 2))}, "'rewards' has shape"),
        ({"rewards": 1.0}, "'rewards' is one number"),
        ({"terminals": np.array([0, 0.5, 0, 0])}, "'terminals' must be 0 or 1, but row 1"),
        ({"actions": np.arange(4)}, "only continuous actions"),
        ({"observations": np.array([b"a"] * 4)}, "'observations' must hold numbers"),
        ({"observations": np.zeros((4, 8, 8, 3))}, "images must be uint8 RGB"),
        ({"next_observations": np.zeros((4, 2))}, "'next_observations' is not as wide"),
        ({"timeouts": np.ones(4)}, "no row has a next observation"),
    ],
)
def test_bad_arrays_are_refused_naming_file_and_key(tmp_path, change, message):
    with pytest.raises(BadInput, match=f"bad.hdf5.*{message}"):
        loaded(save_hdf5(tmp_path / "bad.hdf5", steps(4) | change))


def test_a_declared_size_beyond_memory_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        for key, width in {"observations": 17, "actions": 6}.items():
            file.create_dataset(key, (10**12, width), np.float32, chunks=(1024, width))
    with pytest.raises(BadInput, match="huge.hdf5: 'observations'.* of memory"):
        loaded(tmp_path / "huge.hdf5")
