import pytest

import lfd
from lfd.run.settings import resolve
from trainers.exorl import PROGRAM


def values(*flags):
    return resolve(PROGRAM.settings(["--save_dir=run", *flags])).values


@pytest.mark.parametrize("agent", ["bc", "td3", "td3_bc", "crr", "cql"])
def test_defaults_are_the_originals(agent):
    expected = {"algo": agent, "env": "walker_walk", "dataset": "exorl/walker/proto", "dataset_size": 1_000_000}
    expected |= {"hidden_dims": (1024, 1024), "batch_size": 1024, "actor_lr": 1e-4, "training_steps": 500_000}
    expected |= {"eval_interval": 10_000, "seed": 1, "save_video": True}
    assert expected.items() <= values(f"--agent={agent}").items()


def test_the_domain_of_the_maze_has_underscores():
    flags = ["--task=point_mass_maze_reach_top_left", "--expl_agent=rnd", "--replay_buffer_dir=s3://data/"]
    assert values(*flags)["dataset"] == "s3://data/point_mass_maze/rnd/buffer"


def test_loader_processes_are_gone():
    with pytest.raises(lfd.BadInput, match="Drop --replay_buffer_num_workers"):
        values("--replay_buffer_num_workers=4")


def test_it_trains_from_the_originals_folders(tmp_path):
    lfd.collect("random", tmp_path / "cartpole/random/buffer", env="cartpole_balance", episodes=1, format="exorl")
    flags = "--task=cartpole_swingup --expl_agent=random --num_grad_steps=20 --log_every_steps=10 --batch_size=16"
    flags += " --eval_every_steps=0 --nosave_video --use_tb --hidden_dims=16,16"
    PROGRAM([*flags.split(), f"--replay_buffer_dir={tmp_path}", f"--save_dir={tmp_path}/run"])
    assert [row["step"] for row in lfd.Run(tmp_path / "run").metrics] == [10, 20]
