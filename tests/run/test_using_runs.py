"""Policies, evaluation and recording from a stored run."""

import concurrent.futures

import gymnasium
import imageio.v3 as imageio
import numpy as np
import pytest

import lfd
from lfd.datasets import load
from tests.agents import reference
from tests.contract.environments import Reach
from tests.running import SMALL, TD3, require_rendering


def test_evaluating_a_snapshot_repeats_training_s_own_evaluation(data):
    rows = {row["step"]: row["eval/return"] for row in lfd.Run(data.td3).metrics if "eval/return" in row}
    result = lfd.evaluate(f"{data.td3}@100")
    assert (result["step"], result["mean_return"], len(result["returns"])) == (100, rows[100], 2)
    assert lfd.evaluate(f"{data.td3}@100", episodes=3)["returns"][:2] == result["returns"]
    assert lfd.evaluate(f"{data.td3}@best")["mean_return"] == max(rows.values())
    with pytest.raises(lfd.BadInput, match="nothing at step 99. Nearest: 80, 100"):
        lfd.evaluate(f"{data.td3}@99")
    with pytest.raises(lfd.BadInput, match="Hopper-v5 has"):
        lfd.evaluate(data.td3, env="Hopper-v5")


def test_a_policy_carries_its_normalisation_and_the_bounds_of_its_data(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"observations": rng.normal(50, 9, (400, 3)), "actions": rng.uniform(0.5, 1.5, (400, 1))}
    arrays |= {"rewards": rng.normal(size=400), "terminals": np.arange(400) % 50 == 49}
    run = lfd.train(**SMALL, algo="td3_bc", dataset=arrays, training_steps=40, eval_interval=20, save_dir=tmp_path)
    assert not any("eval/return" in row for row in run.metrics)
    policy, observations = run.policy(), load.load(arrays).observations
    standard = (observations[:5] - observations.mean(0)) / (observations.std(0) + 1e-3)
    unit = np.tanh(reference.mlp(reference.double(policy.parameters["policy"]), standard))
    low, high = arrays["actions"].min(), arrays["actions"].max()
    np.testing.assert_allclose(policy(observations[:5]), low + (unit + 1) / 2 * (high - low), atol=1e-4)
    played = lfd.collect(run, env="Pendulum-v1", episodes=1, format="d4rl")
    np.testing.assert_allclose(played.actions, policy(played.observations[:-1]), atol=1e-5)


def test_a_policy_takes_dict_observations(tmp_path):
    policy = lfd.train(**TD3 | {"env": Reach, "training_steps": 0}, save_dir=tmp_path).policy()
    action = policy({"hand": np.array([3.0, 4]), "goal": np.array([1.0, 2])})
    assert Reach().action_space.contains(action)
    np.testing.assert_array_equal(action, policy([1, 2, 3, 4]))


def test_watch_follows_a_live_run_to_its_end(tmp_path):
    run = lfd.train(**TD3, stop_at=120, save_dir=tmp_path)
    results = lfd.watch(run, episodes=1)
    assert next(results)["step"] == 100
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(lfd.train, save_dir=tmp_path)
        assert [result["step"] for result in results] == [200, 240]


@pytest.mark.parametrize("format", ["d4rl", "minari", "exorl"])
def test_a_recording_replays_in_the_real_environment(format, data, tmp_path):
    lfd.collect(data.td3, tmp_path / "out", format=format, episodes=2, noise=0.3)
    recorded = load.load(tmp_path / "out")
    assert (recorded.format, recorded.env.name, list(recorded.lengths)) == (format, "Pendulum-v1", [200, 200])
    env, (cosine, sine, speed) = gymnasium.make("Pendulum-v1").unwrapped, recorded.observations[7]
    env.state = np.array([np.arctan2(sine, cosine), speed])
    observation, reward, *_ = env.step(recorded.actions[7] * (2 if recorded.unit_actions else 1))
    np.testing.assert_allclose([*observation, reward], [*recorded.observations[8], recorded.rewards[7]], atol=1e-4)
    with pytest.raises(lfd.BadInput, match="exists"):
        lfd.collect("random", tmp_path / "out", env="Pendulum-v1")


def test_a_folder_gets_a_files_name_only_if_its_format_is_given(tmp_path):
    with pytest.raises(lfd.BadInput, match=r"named like a \.npz file"):
        lfd.collect("random", tmp_path / "demos.npz", env="Pendulum-v1", steps=3)
    assert not list(tmp_path.iterdir())
    lfd.collect("random", tmp_path / "demos.npz", env="Pendulum-v1", steps=3, format="exorl")
    lfd.collect("random", tmp_path / "noise-0.1", env="Pendulum-v1", steps=3)
    assert [path.is_dir() for path in tmp_path.iterdir()] == [True, True]


def test_several_sources_get_equal_shares():
    recorded = lfd.collect([lambda _: [2], lambda _: [-9]], env="Pendulum-v1", steps=800, format="d4rl")
    np.testing.assert_array_equal(recorded.actions[:, 0], np.repeat([2, -2], 400))


def test_a_policy_that_writes_to_its_observation_leaves_the_recording_alone():
    def careless(observation):
        observation[:] = 0
        return [0]

    recorded = lfd.collect(careless, env="Pendulum-v1", steps=3)
    np.testing.assert_allclose(np.hypot(*recorded.observations[:, :2].T), 1, rtol=1e-6)


def test_a_replay_buffer_is_recorded_without_its_absorbing_rows(data, tmp_path):
    settings = {"algo": "dac", "env": "Hopper-v5", "dataset": data.hopper, "log_interval": 240, "eval_interval": 0}
    run = lfd.train(**TD3 | settings, save_dir=tmp_path)
    recorded = lfd.collect(run, replay=True)
    ended = recorded.terminals[recorded.ends]
    assert len(recorded.actions) == 240 and recorded.observations.any(1).all()
    row = run.metrics[0]
    assert recorded.returns[ended].mean() == pytest.approx(row["episode/return"], rel=1e-5)
    assert "episode/scaled_return" in row


def test_data_from_one_walker_task_gets_another_task_s_rewards(data, tmp_path):
    dataset = data.recorded("walker", env="walker_stand", episodes=1)
    run = lfd.train(**SMALL, algo="td3", dataset=dataset, env="walker_run", training_steps=1, save_dir=tmp_path)
    live = lfd.collect("random", env="walker_run", episodes=1)  # the same seed, so the same motion
    batch = run.load_update(0).batch
    steps = [np.flatnonzero((live.actions == action).all(1))[0] for action in batch["action"].numpy()]
    np.testing.assert_allclose(batch["reward"], live.rewards[steps], atol=1e-6)
    assert not np.allclose(batch["reward"], load.load(dataset).rewards[steps])


def test_evaluations_are_filmed(tmp_path):
    require_rendering()
    task = {"env": "cartpole_swingup", "env_kwargs": {"time_limit": 0.1}, "training_steps": 100, "save_video": True}
    run = lfd.train(**TD3 | task, save_dir=tmp_path / "run")
    lfd.evaluate(run, video=tmp_path / "eval.mp4")
    for path in (tmp_path / "run/videos/0000000100.mp4", tmp_path / "eval.mp4"):
        assert imageio.imread(path).shape == (11, 256, 256, 3)


def test_pixel_data_decides_size_and_repeat_and_its_stacks_never_cross_episodes(data, tmp_path):
    require_rendering()
    task = {"env": "cartpole_swingup", "env_kwargs": {"time_limit": 0.1}, "action_repeat": 2}
    expert = lfd.train(**TD3 | task | {"training_steps": 0}, save_dir=tmp_path / "states")
    dataset = tmp_path / "frames"
    lfd.collect(expert, dataset, pixels=True, image_size=16, episodes=3, noise=0.3)
    settings = SMALL | {
        "algo": "rlpd",
        "pixels": True,
        "dataset": dataset,
        "cnn_channels": [4],
        "save_dir": tmp_path / "run",
    }
    for name, value in (("action_repeat", 4), ("image_size", 64)):
        with pytest.raises(lfd.BadInput, match=f"{name} is {value}, but .* was recorded with"):
            lfd.train(**settings | {name: value})
    run = lfd.train(**settings, training_steps=0, pretrain_steps=1)
    assert (run.settings["action_repeat"], run.settings["image_size"]) == (2, 16)
    recorded, batch = load.load(dataset), run.load_update(0).batch
    for action, stack in zip(batch["action"].numpy(), batch["frames"].numpy(), strict=True):
        episode, step = divmod(np.flatnonzero(recorded.actions[:, 0] == action[0])[0], 5)
        np.testing.assert_array_equal(stack, recorded.frames[6 * episode + np.arange(step - 2, step + 2).clip(0)])
