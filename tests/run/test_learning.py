"""It learns, on real files."""

import pytest

import lfd

pytestmark = pytest.mark.full


def score(run):
    return lfd.evaluate(run, episodes=50)["mean_return"]


@pytest.mark.parametrize("algo", ["ddpg", "td3", "sac"])
def test_online_agents_swing_the_pendulum_up(algo, tmp_path):
    assert score(lfd.train(algo=algo, env="Pendulum-v1", training_steps=20_000, save_dir=tmp_path)) > -200


def test_dac_imitates_the_pendulum_expert(real_data, tmp_path):
    dataset = real_data / "demos/imitation_pendulum/final.npz"
    assert (
        score(lfd.train(algo="dac", env="Pendulum-v1", dataset=dataset, training_steps=30_000, save_dir=tmp_path))
        > -300
    )


def test_dac_trains_on_the_hopper_expert_through_five_kills(real_data):
    dataset = real_data / "demos/cs285/expert_data_Hopper-v4.pkl"
    assert len(lfd.verify(algo="dac", env="Hopper-v4", dataset=dataset, training_steps=6000, kills=5)["kills"]) == 5


@pytest.mark.parametrize("algo", ["td3_bc", "iql"])
def test_offline_agents_learn_from_d3rlpy_s_pendulum_file(algo, real_data, tmp_path):
    dataset = real_data / "d3rlpy/pendulum_v1.1.0.h5"
    assert (
        score(lfd.train(algo=algo, env="Pendulum-v1", dataset=dataset, training_steps=20_000, save_dir=tmp_path)) > -250
    )


def test_iql_trains_and_evaluates_on_the_minari_door_dataset(real_data, tmp_path):
    settings = {"training_steps": 2000, "eval_interval": 2000, "eval_episodes": 2, "save_dir": tmp_path}
    run = lfd.train(algo="iql", preset="adroit", dataset=real_data / "minari/D4RL/door/human-v2", **settings)
    first, last = run.metrics
    assert run.settings["env"] == "AdroitHandDoor-v1"
    assert last["eval/length"] == 200 and "eval/success_rate" in last
    assert last["train/actor_loss"] < first["train/actor_loss"]
