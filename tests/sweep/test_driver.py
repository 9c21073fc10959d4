"""Sweeps of real runs."""

import json
import os
import shutil
import signal

import pytest

import lfd
from lfd.cli import status
from lfd.cli.sweep import COMMAND
from lfd.sweep import process, root
from tests import running
from tests.sweep.gate import FROM_STEP, HELD, ended, wait_for


@pytest.fixture
def begun(write, plain, tmp_path, monkeypatch):
    """A sweep whose member seed=0 is finished. Starting a process for any member fails it."""
    monkeypatch.setattr(process, "PROGRAM", "tests.sweep.absent")
    shutil.copytree(plain(0), tmp_path / "runs/seed=0")
    return write(grid={"seed": [0]})


def test_a_signal_commits_the_run_and_its_index_finishes_it_identically(write, gate, plain, tmp_path):
    path = write(HELD, grid={"seed": [0, 1]}, cpus=1)
    driver = running.start("sweep", path, "--parallel=1", env=gate.environment | {"TMPDIR": str(tmp_path)})
    [member] = gate.arrivals(1, driver)
    if hasattr(os, "sched_getaffinity"):
        assert {len(os.sched_getaffinity(thread.id)) for thread in member.threads()} == {1}
    driver.send_signal(signal.SIGTERM)
    errors = driver.communicate()[1]
    assert driver.returncode == 75, errors
    assert ended(member)
    stopped, waiting = root.statuses(str(tmp_path / "runs")).values()
    assert (stopped["state"], waiting["state"]) == ("unfinished", "waiting")
    assert stopped["step"] >= FROM_STEP
    assert root.members(str(tmp_path / "runs")) == [f"{tmp_path}/runs/seed=0"]

    COMMAND([path, "--index=0"])
    running.assert_identical(plain(0), tmp_path / "runs/seed=0")


@pytest.mark.full
def test_a_sweep_in_a_bucket_is_identical_after_a_run_and_the_driver_are_killed(write, gate, plain, s3):
    path = write(HELD | {"save_interval": 40}, grid={"seed": [0, 1]}, root=f"{s3.url}/sweep")
    driver = running.start("sweep", path, "--parallel=2", env=gate.environment)
    killed, spared = gate.arrivals(2, driver)
    killed.kill()
    [again] = gate.arrivals(1, driver)
    driver.kill()
    driver.communicate()
    wait_for(lambda: ended(spared) and ended(again))
    assert all(one["step"] >= FROM_STEP for one in root.statuses(f"{s3.url}/sweep").values())

    runs = json.loads(running.command("sweep", path, "--json")[0])["runs"]
    assert sorted(one["restarts"] for one in runs.values()) == [1, 2]
    for seed in (0, 1):
        running.assert_identical(plain(seed), f"{s3.url}/sweep/seed={seed}")


def test_a_finished_run_is_left_alone_but_for_a_stale_view(begun, plain, tmp_path):
    before = running.files(tmp_path / "runs/seed=0")
    (tmp_path / "runs/seed=0/metrics.csv").unlink()
    COMMAND([begun])
    assert running.files(tmp_path / "runs/seed=0") == before


def test_changed_settings_refuse_the_whole_sweep(begun, write, tmp_path):
    with pytest.raises(lfd.BadInput, match="run seed=0: .*batch_size was 16, not 32"):
        COMMAND([write(grid={"seed": [1, 0]}), "--batch_size=32"])
    assert os.listdir(tmp_path / "runs") == ["seed=0"]


def test_a_root_that_is_a_run_is_refused(begun, tmp_path):
    with pytest.raises(lfd.BadInput, match="is itself a run"):
        COMMAND([begun, f"--root={tmp_path}/runs/seed=0"])


def test_status_of_the_root_is_a_table(begun, write, plain, tmp_path, capsys):
    COMMAND([begun])
    path = write(variants={"typo": {"env": "Pendulim-v1"}, "later": {"seed": 5}})
    with pytest.raises(lfd.BadInput):
        COMMAND([path, "--member=typo"])
    capsys.readouterr()
    status.COMMAND([str(tmp_path / "runs")])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [line[:3] for line in lines[1:4]] == [
        ["typo", "failed", "-"],
        ["later", "waiting", "-"],
        ["seed=0", "finished", "500/500"],  # no longer in the file, but still there
    ]
    assert lfd.Run(plain(0)).digest.startswith(lines[3][-1])
    assert lines[-1][:3] == ["typo:", "Unknown", "environment"]


def test_a_torn_list_of_members_is_read_past_and_mended(begun, tmp_path):
    (tmp_path / "runs/sweep.json").write_text('{"memb')
    assert list(root.statuses(str(tmp_path / "runs"))) == ["seed=0"]
    COMMAND([begun])
    assert json.loads((tmp_path / "runs/sweep.json").read_text()) == {"members": ["seed=0"]}


def test_a_run_or_an_empty_place_is_not_a_root(plain, tmp_path):
    assert root.members(plain(0)) is None
    assert root.statuses(str(tmp_path / "absent")) is None
