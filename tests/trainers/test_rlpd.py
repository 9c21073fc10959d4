import pytest

import lfd
from lfd.run.settings import resolve
from tests import running
from trainers.rlpd import PROGRAM


def values(flags=""):
    return resolve(PROGRAM.settings(["--save_dir=run", *flags.split()])).values


@pytest.mark.parametrize(
    ("flags", "row"),
    [
        ("", (2, None, False, True, 0.1, 2, 1, 1000, 250_000)),
        ("--config=pixels", (10, 1, True, False, 0.1, 2, 1, 5000, 150_000)),
        (
            "--config=configs/rlpd_pixels_config.py --start_training 5000 --max_steps 300000",
            (10, 1, True, False, 0.1, 2, 1, 5000, 150_000),
        ),
        ("--env_name=hopper-medium-v2", (2, None, False, True, 1, 2, 1, 10_000, 1_000_000)),
        ("--env_name=hopper-medium-v2 --config=locomotion", (10, 2, True, True, 1, 2, 20, 5000, 250_000)),
        (
            "--env_name=antmaze-umaze-v2 --config=configs/rlpd_config.py --utd_ratio=20 --start_training 5000 "
            "--max_steps 300000 --config.backup_entropy=False --config.hidden_dims=(256,256,256) --config.num_min_qs=1",
            (10, 1, True, False, 1, 3, 20, 5000, 300_000),
        ),
    ],
)
def test_the_originals_commands_give_the_papers_settings(flags, row):
    found = values(flags)
    found["layers"] = len(found["hidden_dims"])
    columns = "num_qs num_min_qs critic_layer_norm backup_entropy initial_temperature layers utd_ratio random_actions"
    assert tuple(found[name] for name in [*columns.split(), "training_steps"]) == row


def test_cheetah_takes_its_datas_action_repeat():
    expected = {"env": "cheetah_run", "dataset": "vd4rl/cheetah_run/expert/64px", "action_repeat": 2, "pixels": True}
    assert expected.items() <= values().items()
    assert values("--action_repeat=4 --max_steps=1000")["training_steps"] == 250


def test_only_antmaze_rewards_are_shifted():
    assert [values(f"--env_name={name}")["reward_shift"] for name in ("antmaze-umaze-v2", "pen-human-v1")] == [-1, 0]


def test_the_buffer_flag_is_gone():
    with pytest.raises(lfd.BadInput, match="Drop --memory_efficient_replay_buffer"):
        values("--memory_efficient_replay_buffer")


def test_it_trains_from_states(data, tmp_path):
    flags = "--env_name=Pendulum-v1 --max_steps=30 --start_training=20 --eval_interval=0 --config.init_temperature=0.5"
    PROGRAM([*flags.split(), *running.flags(running.SMALL | {"dataset_path": data.pendulum, "save_dir": tmp_path})])
    assert lfd.Run(tmp_path).status()["finished"]
    assert lfd.Run(tmp_path).settings["initial_temperature"] == 0.5


@pytest.mark.full
def test_it_trains_from_the_originals_folders(tmp_path):
    running.require_rendering()
    task = {"env": "cartpole_swingup", "pixels": True, "action_repeat": 2, "image_size": 32}
    lfd.collect("random", tmp_path / "main/cartpole_swingup/random/32px", steps=20, format="exorl", **task)
    flags = "--env_name=cartpole-swingup-v0 --dataset_level=random --image_size=32 --max_steps=20 --start_training=5"
    flags += " --eval_interval=0 --num_stack=2 --config.cnn_features=(4,4)"
    PROGRAM([*flags.split(), *running.flags(running.SMALL | {"dataset_path": tmp_path, "save_dir": tmp_path / "run"})])
    assert {"step": 10, "finished": True}.items() <= lfd.Run(tmp_path / "run").status().items()
