import json
import subprocess
import sys

import pytest

import lfd
from lfd.run.settings import resolve
from tests import running
from trainers.dac import PROGRAM


def values(*flags):
    return resolve(PROGRAM.settings(["--expert_dir=demos", "--save_dir=run", *flags])).values


def test_defaults_are_the_originals():
    expected = {"learner": "td3", "batch_size": 100, "actor_lr": 1e-3, "seed": 42, "eval_interval": 5000}
    expected |= {"gail_loss": "airl", "learn_absorbing": True, "trajectory_size": 50, "random_actions": 1000}
    assert expected.items() <= values("--env=Hopper-v2").items()
    assert values("--env=Ant-v2")["random_actions"] == 10_000


def test_algo_chooses_the_learner():
    assert {"algo": "dac", "learner": "ddpg", "num_qs": 1}.items() <= values("--algo=ddpg").items()
    with pytest.raises(lfd.BadInput, match="algo must be one of td3, ddpg"):
        values("--algo=td4")


def test_folders_that_are_now_inside_the_run_are_accepted_with_a_note(caplog):
    with caplog.at_level("INFO", "lfd"):
        assert values("--log_dir=logs", "--eval_save_dir=policies") == values()
    assert "save_dir/tb" in caplog.text


def test_the_program_exits_2_on_a_flag_that_did_nothing():
    command = [sys.executable, "-m", "trainers.dac", "--ps_tasks=0"]
    result = subprocess.run(command, cwd=running.ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, "lfd: Drop --ps_tasks: it did nothing in the original program.\n")


def test_it_trains_the_run_that_lfd_train_does(data, tmp_path, capsys):
    shared = {"env": "Pendulum-v1", "training_steps": 60, "random_actions": 20, "min_samples_to_start": 20}
    shared |= running.SMALL | {"discriminator_dims": [8], "policy_updates_delay": 5}
    own = {"expert_dir": data.pendulum, "updates_per_step": 2, "eval_save_interval": 0, "save_dir": tmp_path / "a"}
    PROGRAM([*running.flags(shared | own), "--nolearn_absorbing", "--json"])
    same = {"algo": "dac", "dataset": data.pendulum, "utd_ratio": 2, "eval_interval": 0, "learn_absorbing": False}
    expected = lfd.train(**shared, **same, seed=42, save_dir=tmp_path / "b")
    assert json.loads(capsys.readouterr().out)["digest"] == expected.digest
