import numpy as np
import pytest

from lfd.errors import BadInput
from tests.datasets.samples import loaded, pairs, save_hdf5, warned


def _episode(first, length, states=None, **more):
    observations = first + np.arange(states or length, dtype=float)[:, None]
    return {"observations": observations, "actions": np.zeros((length, 2)), "rewards": np.ones(length)} | more


def test_an_episode_may_hold_its_final_observation():
    episodes = loaded([_episode(0, 2, 3, terminal=True), _episode(10, 1, 2, terminal=False)])
    assert pairs(episodes) == [(0, 1), (1, 2), (10, 11)]
    assert episodes.terminals.tolist() == [False, True, False]


def test_episodes_without_a_final_observation_never_borrow_one():
    assert pairs(loaded([_episode(0, 3), _episode(10, 2, dones=[0, 1])])) == [(0, 1), (1, 2), (10, 11), (11, 11)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (_episode(0, 3, 5), "'observations' has 5 rows"),
        (_episode(0, 3, actions=np.zeros((3, 4))), "'actions' has rows of shape"),
        (_episode(0, 3, rewards=[0, np.inf, 0]), "'rewards' has a NaN or an infinity in row 1"),
        (_episode(0, 3, 4), "is in only some"),
        ("text", "is a str"),
    ],
)
def test_a_bad_episode_is_named(second, message):
    with pytest.raises(BadInput, match=f"episode 1.*{message}"):
        loaded([_episode(0, 3), second])


def test_gail_padding_is_left_out_and_short_episodes_are_terminated(tmp_path):
    states = np.array([[0.0, 1, 2], [10, 11, np.nan]])[..., None]
    arrays = {"obs_B_T_Do": states, "a_B_T_Da": states + 0.5, "r_B_T": np.ones((2, 3)), "len_B": np.int32([3, 2])}
    episodes = loaded(save_hdf5(tmp_path / "Hopper-v1.h5", arrays, compression="gzip"))
    assert pairs(episodes) == [(0, 1), (1, 2), (10, 11), (11, 11)]
    assert episodes.terminals.tolist() == [False, False, False, True]
    assert (episodes.format, episodes.returns.tolist()) == ("gail", [3, 2])
    with pytest.raises(BadInput, match="'len_B' must lie between"):
        loaded(save_hdf5(tmp_path / "Hopper-v1.h5", arrays | {"len_B": np.int32([3, 4])}))


def test_sparse_adroit_takes_nine_tenths_of_both_files_and_never_terminates(tmp_path):
    def states(first):
        return [{"state_observation": np.array([first + t]), "observation": np.zeros(4)} for t in (0.0, 1.0)]

    shared = {"actions": np.zeros((2, 2)), "terminals": np.array([[0], [1]]), "env_infos": [{}, {}]}
    expert = shared | {"observations": states(0), "next_observations": states(1), "rewards": np.array([-1, 0, 7])}
    cloned = _episode(5, 2, next_observations=[[6.0], [7.0]], rewards=-np.ones((2, 1)), **shared)
    (tmp_path / "awac").mkdir()
    np.save(tmp_path / "awac/pen2_sparse.npy", [expert] * 10)
    with pytest.raises(BadInput, match="pen_bc_sparse4.npy"):
        loaded("pen-binary-v0")
    assert len(loaded("pen-binary-v0", binary_include_bc=False).lengths) == 9
    np.save(tmp_path / "awac/pen_bc_sparse4.npy", [cloned] * 20)
    episodes = loaded("pen-binary-v0")
    assert pairs(episodes) == [(0, 1), (1, 2)] * 9 + [(5, 6), (6, 7)] * 18
    assert episodes.returns.tolist() == [-1] * 9 + [-2] * 18
    assert not episodes.terminals.any()
    assert len(loaded(tmp_path / "awac/pen2_sparse.npy").lengths) == 10


@pytest.mark.parametrize(
    ("task", "sizes", "returns", "largest"),
    [
        ("Hopper", (11, 3), [3717.2, 3717.9], 5.13),
        ("HalfCheetah", (17, 6), [4067.7, 4001.9], 2.03),
        ("Ant", (27, 8), [4712.6, 4651.2], 1.26),
    ],
)
def test_real_pickled_demonstrations(real_data, task, sizes, returns, largest):
    episodes = loaded(real_data / f"demos/cs285/expert_data_{task}-v4.pkl")
    assert (episodes.observations.shape, episodes.actions.shape) == ((2002, sizes[0]), (2000, sizes[1]))
    assert episodes.returns == pytest.approx(returns, abs=0.06)
    assert np.abs(episodes.actions).max() == pytest.approx(largest, abs=0.006)
    assert warned(episodes, "looks like a time limit")
    assert not episodes.with_time_limit(1000).terminals.any()
    bare = {"observations": episodes.observations[:1000], "actions": episodes.actions[:1000]}
    assert not warned(loaded(bare), "discontinuities")


def _follows_the_pendulum_reward(episodes):
    cosine, sine, speed = episodes.observations[episodes.rows].T
    cost = np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * episodes.actions[:, 0] ** 2
    return np.allclose(episodes.rewards, -cost, atol=1e-4)


def test_real_imitation_rollouts(real_data):
    episodes = loaded(real_data / "demos/imitation_pendulum/final.npz")
    assert episodes.lengths.tolist() == [200] * 56
    assert (episodes.returns.mean(), episodes.returns.std()) == pytest.approx((-189.4, 129.6), abs=0.06)
    assert _follows_the_pendulum_reward(episodes)
    assert not episodes.with_time_limit(200).terminals.any()


def test_real_d3rlpy_file(real_data):
    episodes = loaded(real_data / "d3rlpy/pendulum_v1.1.0.h5")
    assert (episodes.format, episodes.lengths.tolist()) == ("d3rlpy", [198] * 500)
    returns = episodes.returns
    assert (returns.mean(), returns[:20].mean(), returns[-20:].mean()) == pytest.approx(
        (-180.48, -1022.5, -139.9), abs=0.06
    )
    assert _follows_the_pendulum_reward(episodes)
    assert not episodes.terminals.any()
    assert len(episodes.warnings) == 1 and warned(episodes, "500 last rows")
