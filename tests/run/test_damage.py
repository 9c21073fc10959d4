"""Damage, outages, takeovers and other machines, through a whole run."""

import errno
import logging
import os
import shutil
from pathlib import Path

import gymnasium
import pytest

import lfd
from lfd import numerics
from lfd.checkpoint import log
from lfd.checkpoint.stores import open_store
from lfd.checkpoint.writer import Writer
from lfd.run import exactness
from lfd.run.loop import Loop
from tests.running import SMALL, TD3, assert_identical, files, observing, stop_when
from tests.servers import moto, s3  # noqa: F401

FORGETFUL = TD3 | {"env": "tests.contract.environments:Forgetful", "env_kwargs": {"radius": 0}, "eval_interval": 0}


@pytest.fixture
def run(data, tmp_path):
    return shutil.copytree(data.td3, tmp_path / "run")


def damage(run, part, checkpoints=slice(-1, None)):
    store = open_store(run)
    names = {log.contents(store, one).table[part][0] for one in log.look(store).newest[checkpoints]}
    for name in names:
        content = bytearray((run / name).read_bytes())
        content[len(content) // 2] ^= 4
        (run / name).write_bytes(content)
    return names


@pytest.mark.parametrize("part", ["learner", "replay/000000", "metrics/000000"])
def test_a_flipped_bit_is_found_and_the_run_falls_back_to_the_same_end(part, run, data, caplog):
    (name,) = damage(run, part)
    assert name in lfd.Run(run).check()[0]
    assert_identical(data.td3, lfd.train(save_dir=run))
    assert name in caplog.text and "step 240 cannot be used" in caplog.text


def test_with_every_checkpoint_damaged_it_stops_and_a_branch_can_take_the_learner(run, tmp_path, caplog):
    names = damage(run, "replay/000000", slice(None))
    with pytest.raises(lfd.Damaged) as error:
        lfd.train(save_dir=run)
    assert any(name in str(error.value) for name in names)
    branch = lfd.train(init_from=run, save_dir=tmp_path / "branch", stop_at=20)
    assert "Took only the learner" in caplog.text
    assert branch.metrics[0]["learner_hash"] == lfd.Run(run).metrics[-1]["learner_hash"]


def test_a_checkpoint_that_lacks_a_part_names_it(tmp_path, monkeypatch):
    whole = Loop.parts
    with monkeypatch.context() as patch:
        patch.setattr(
            Loop, "parts", lambda loop: {name: part for name, part in whole(loop).items() if name != "learner"}
        )
        lfd.train(**TD3, stop_at=60, save_dir=tmp_path)
    with pytest.raises(lfd.Damaged, match="lacks the part 'learner'"):
        lfd.train(save_dir=tmp_path)


def test_a_full_disk_ends_the_run_and_loses_no_commit(data, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    lfd.train(**TD3, stop_at=90, save_dir=tmp_path)
    filling = observing(lambda loop: monkeypatch.setattr(os, "fsync", full))
    with filling, pytest.raises(lfd.StorageError, match="No space"):
        lfd.train(save_dir=tmp_path, save_interval=10)
    monkeypatch.undo()
    assert lfd.Run(tmp_path).status()["step"] == 90
    assert_identical(data.td3, lfd.train(save_dir=tmp_path))


def test_a_run_that_is_taken_over_stops(data, tmp_path):
    def intrude(loop):
        if loop.step == 70 and loop.settled:
            Writer.claim(open_store(tmp_path), lambda record: record.header)

    with observing(intrude), pytest.raises(lfd.TakenOver):
        lfd.train(**TD3, save_interval=100, save_dir=tmp_path)
    assert_identical(data.td3, lfd.train(save_dir=tmp_path))


def copy(source, target):
    source, target = open_store(source), open_store(target)
    for name in [
        name for folder in source.entries() for name in (source.list(folder) if folder.endswith("/") else [folder])
    ]:
        target.put(name, source.get(name))


def test_a_run_moves_between_disk_and_bucket_and_outlasts_an_outage(s3, data, tmp_path):  # noqa: F811
    def outage(loop):
        s3.proxy.down = 100 <= loop.step < 140

    lfd.train(**TD3, stop_at=90, save_dir=tmp_path / "first")
    copy(tmp_path / "first", f"{s3.url}/run")
    with observing(outage):
        lfd.train(save_dir=f"{s3.url}/run", stop_at=150, save_interval=10)
    with observing(lambda loop: setattr(s3.proxy, "down", True)), pytest.raises(lfd.StorageError):
        lfd.train(save_dir=f"{s3.url}/run", storage_patience=1)
    s3.proxy.down = False
    assert lfd.Run(f"{s3.url}/run").status()["step"] == 150
    copy(f"{s3.url}/run", tmp_path / "second")
    assert_identical(data.td3, lfd.train(save_dir=tmp_path / "second"))


@pytest.mark.parametrize("change", ["probe", "version", "numerics"])
def test_other_arithmetic_or_versions_are_reported_and_recorded(change, tmp_path, monkeypatch, caplog):
    lfd.train(**TD3, stop_at=70, save_dir=tmp_path)
    if change == "probe":
        monkeypatch.setattr(exactness, "_probe", lambda job: {"an update": "other"})
    elif change == "version":
        monkeypatch.setattr(exactness.importlib.metadata, "version", lambda name: "0.1")
    else:
        monkeypatch.setattr(numerics, "VERSION", 99)
    reason = {"probe": "other bits", "version": "and is 0.1", "numerics": "numerics version was"}[change]
    before = files(tmp_path)
    with pytest.raises(lfd.BadInput, match=f"require_exact.*{reason}"):
        lfd.train(save_dir=tmp_path, require_exact=True)
    assert files(tmp_path) == before
    status = lfd.train(save_dir=tmp_path, save_interval=10).status()
    assert (status["exact"], status["finished"], status["inexact"]["step"]) == (False, True, 70)
    assert reason in status["inexact"]["reason"] and reason in caplog.text
    assert lfd.Run(f"{tmp_path}@70").status()["exact"]  # the last exact checkpoint is kept for good


def test_an_environment_that_cannot_be_restored_is_announced_at_the_start(tmp_path, caplog):
    with pytest.raises(lfd.BadInput, match="require_exact.*get_state"):
        lfd.train(**FORGETFUL, require_exact=True, save_dir=tmp_path)
    stop_when(lambda loop: loop.step == 100, **FORGETFUL, save_dir=tmp_path)
    assert "will not resume exactly" in caplog.text
    status = lfd.train(**FORGETFUL, save_dir=tmp_path).status()
    assert status["finished"] and status["inexact"]["step"] == 100


def test_verify_fails_when_state_is_left_out():
    with pytest.raises(lfd.Difference, match="first differ at logged step(.|\n)*became inexact"):
        lfd.verify(**FORGETFUL | {"training_steps": 2000, "log_interval": 100}, kills=2, save_interval=35)


def test_a_branch_with_unchanged_settings_ends_with_its_parent_s_digest(run, data, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    lfd.train(init_from=f"{run}@80", save_dir=tmp_path / "branch", stop_at=80)
    assert f"Took the full state from {run}@80" in caplog.text
    shutil.rmtree(run)
    assert_identical(data.td3, lfd.train(init_from=f"{run}@80", save_dir=tmp_path / "branch"))
    assert lfd.verify(against=tmp_path / "branch")["identical"]


def test_a_branch_with_another_update_ratio_makes_no_burst_of_updates(data, tmp_path):
    branch = lfd.train(init_from=f"{data.td3}@160", utd_ratio=3, actor_lr=1e-4, require_exact=True, save_dir=tmp_path)
    assert branch.status()["updates"] == (154 - 50) + 3 * (238 - 154)
    assert lfd.diff(data.td3, branch)["step"] == 180


def test_a_branch_onto_another_task_leaves_the_parent_s_rewards_behind(data, tmp_path, caplog):
    def unrewarded():
        return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda reward: 0.0)

    branch = lfd.train(init_from=data.td3, env=unrewarded, training_steps=40, eval_interval=0, save_dir=tmp_path / "a")
    assert branch.metrics[0]["learner_hash"] == lfd.Run(data.td3).metrics[-1]["learner_hash"]
    assert lfd.collect(branch, replay=True).rewards.tolist() == [0] * 40
    lighter = lfd.train(init_from=data.td3, env_kwargs={"g": 5}, training_steps=241, save_dir=tmp_path / "b")
    assert len(lfd.collect(lighter, replay=True).rewards) == 241 and "another env_kwargs" in caplog.text


def test_a_longer_branch_goes_on_learning_past_its_parent_s_schedule(data, tmp_path, caplog):
    given = SMALL | {"algo": "iql", "dataset": data.pendulum, "training_steps": 20, "eval_interval": 0}
    parent = lfd.train(**given, save_dir=tmp_path / "parent")
    action = parent.policy()([1, 0, 2])
    branch = lfd.train(init_from=parent, training_steps=40, save_dir=tmp_path / "branch")
    assert branch.settings["schedule_steps"] == 40 and branch.status()["exact"]
    assert branch.policy()([1, 0, 2]) != action and "will not change" not in caplog.text
    assert lfd.train(save_dir=parent, training_steps=40).policy()([1, 0, 2]) == action
    assert "will not change after update 20" in caplog.text


def test_another_algorithm_takes_the_policy_if_it_fits(data, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    settings = {"init_from": f"{data.td3}@100", "algo": "ddpg", "training_steps": 0, "save_dir": tmp_path}
    with pytest.raises(lfd.BadInput, match=r"has kernels \[\(3, 16\)"):
        lfd.train(**settings)
    branch = lfd.train(**settings, hidden_dims=(16, 16))
    assert "Took only the policy" in caplog.text
    assert branch.policy()([1, 0, 2]) == lfd.load_policy(f"{data.td3}@100")([1, 0, 2])


def test_verify_against_reproduces_a_run_and_never_writes_to_it(run, tmp_path):
    before = files(run)
    for stop_at in (None, 80, 110):
        assert lfd.verify(against=run, stop_at=stop_at)["identical"]
    assert files(run) == before
    stop_when(lambda loop: loop.step == 98, **TD3, save_dir=tmp_path / "owing")
    assert lfd.verify(against=tmp_path / "owing")["identical"]


def test_verify_against_names_the_first_differing_step_and_the_changed_versions(run, monkeypatch):
    monkeypatch.setattr("lfd.nn.adam.BETA1", 0.8)
    monkeypatch.setattr("lfd.run.compiled._REUSABLE", {})
    monkeypatch.setattr(exactness.importlib.metadata, "version", lambda name: "9.9")
    with pytest.raises(lfd.Difference, match="logged step 60(.|\n)*numpy was .* and is 9.9"):
        lfd.verify(against=run)
    assert "tensorflow==2.22" in "\n".join(lfd.Run(run).requirements())


def test_a_run_stored_in_format_1_opens_and_continues(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "stored_runs" / "format_1", tmp_path / "run")
    assert lfd.Run(run).check() == []
    rows = lfd.Run(run).metrics
    assert [row["step"] for row in rows] == [20, 40, 60, 80]
    assert lfd.evaluate(f"{run}@40")["mean_return"] == pytest.approx(rows[1]["eval/return"], rel=1e-3)
    continued = lfd.train(save_dir=run)
    assert continued.status()["finished"] and continued.metrics[:4] == rows
    if continued.status()["exact"]:
        assert lfd.verify(against=run)["identical"]


@pytest.mark.parametrize(("algo", "default"), [("sac", False), ("cql", True)])
def test_a_run_older_than_a_setting_counts_as_having_its_default(algo, default, data, tmp_path):
    given = SMALL | {"algo": algo, "training_steps": 60, "eval_interval": 0}
    given |= {"env": "Pendulum-v1", "random_actions": 10} if algo == "sac" else {"dataset": data.pendulum}
    header = lfd.train(**given, stop_at=30, save_dir=tmp_path / "old").header
    del header["settings"]["pessimistic_actor"]
    writer = Writer.claim(open_store(tmp_path / "old"), lambda record: header)
    old = lfd.Run(tmp_path / "old")
    assert writer.record.header == old.header == header and old.settings["pessimistic_actor"] is default
    with pytest.raises(lfd.BadInput, match="pessimistic_actor was"):
        lfd.train(save_dir=old, pessimistic_actor=not default)
    assert_identical(lfd.train(**given, save_dir=tmp_path / "new"), lfd.train(save_dir=old))


def test_falling_back_to_before_anything_was_collected_leaves_no_rows_behind(data, tmp_path):
    settings = SMALL | {
        "algo": "bc",
        "dataset": data.pendulum,
        "training_steps": 20,
        "online_steps": 40,
        "update_every": 5,
    }
    whole = lfd.train(**settings, save_dir=tmp_path / "whole")
    lfd.train(**settings | {"online_steps": 0, "update_every": 50}, save_dir=tmp_path / "run")
    assert lfd.train(**settings, save_dir=tmp_path / "run", stop_at=30).status()["exact"]
    damage(tmp_path / "run", "replay/000000")
    assert_identical(whole, lfd.train(save_dir=tmp_path / "run"))


def test_diff_notices_a_lost_evaluation(data, tmp_path, monkeypatch):
    monkeypatch.setattr("lfd.run.episodes.summarize", lambda scores, references: {})
    result = lfd.diff(data.td3, lfd.train(**TD3, save_dir=tmp_path))
    assert (result["identical"], result["parts"], result["step"]) == (False, [], 100)
    assert "eval/return" in result["columns"]
