"""Real processes, real signals."""

import contextlib
import os
import signal
import time

import pytest

import lfd
from tests.preemption.metadata import Metadata
from tests.running import TD3, command, files, flags, start

full = pytest.mark.full


def until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.01)


def slow_run(tmp_path, *extra, steps=150, **changes):
    """A process that has taken `steps` steps in its environments, and would go on for days."""
    marker = tmp_path / "steps"
    marker.write_text("")
    settings = {"env": "tests.contract.environments:Slow", "env_kwargs": {"marker": str(marker), "pause": 0.002}}
    settings |= {"training_steps": 10**8, "eval_interval": 0, "save_dir": tmp_path / "run"} | changes
    process = start("train", *flags(TD3 | settings), *extra, start_new_session=True)
    until(lambda: marker.stat().st_size > steps, process)
    return process


def ending(process):
    errors = process.communicate()[1]
    assert "Traceback" not in errors
    return process.returncode


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("SIGTERM", 75),
        ("SIGINT", 130),
        pytest.param("SIGUSR1", 75, marks=full),
        pytest.param("SIGUSR2", 75, marks=full),
    ],
)
def test_a_signal_sent_again_and_again_to_the_whole_group_still_commits(name, status, tmp_path):
    process = slow_run(tmp_path)
    while process.poll() is None:
        os.killpg(process.pid, getattr(signal, name))
        time.sleep(0.001)
    assert ending(process) == status
    assert lfd.Run(tmp_path / "run").status()["step"] > 50
    assert lfd.Run(tmp_path / "run").check() == []


def test_a_signal_ends_an_evaluation_that_would_never_finish(tmp_path):
    process = slow_run(tmp_path, steps=300, eval_interval=60, eval_episodes=10**6)
    process.terminate()
    assert ending(process) == 75
    assert lfd.Run(tmp_path / "run").status()["step"] == 60


def test_a_signal_does_not_wait_for_an_update_that_would_never_finish(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import pathlib, time\n"
        "from lfd.run.learner import Learner\n"
        "quick = Learner.update\n"
        "def stuck(*arguments):\n"
        "    if arguments[4]:\n"
        "        pathlib.Path('stuck').touch()\n"
        "        time.sleep(10**6)\n"
        "    return quick(*arguments)\n"
        "Learner.update = stuck\n"
        "def callback(row): pass\n"
    )
    process = start("train", *flags(TD3), "--save_dir=run", "--callbacks=stuck:callback", cwd=tmp_path)
    until((tmp_path / "stuck").exists, process)
    process.terminate()
    assert ending(process) == 75
    status = lfd.Run(tmp_path / "run").status()
    assert (status["step"], status["updates"]) == (56, 0)


def test_a_signal_while_tensorflow_loads_is_heard(tmp_path):
    process = start("train", *flags(TD3), f"--save_dir={tmp_path}", env={"PYTHONPROFILEIMPORTTIME": "1"})
    while "tensorflow" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGUSR2)
    assert ending(process) == 75
    assert not files(tmp_path)


@pytest.mark.parametrize("cloud", ["gce", pytest.param("aws", marks=full), pytest.param("azure", marks=full)])
def test_a_cloud_s_notice_commits_and_exits_75(cloud, tmp_path):
    with contextlib.closing(Metadata()) as service:
        process = slow_run(tmp_path, f"--preemption_notice={cloud}", f"--preemption_notice_url={service.url}")
        service.preempt()
        assert ending(process) == 75
    assert lfd.Run(tmp_path / "run").status()["step"] > 50


@full
def test_a_second_process_takes_over_and_the_first_exits_69(tmp_path):
    first = slow_run(tmp_path, save_interval=20)
    until(lambda: lfd.Run(tmp_path / "run").status()["step"], first)
    second = start(*first.args[3:])
    assert ending(first) == 69
    second.terminate()
    assert ending(second) == 75
    command("check", tmp_path / "run")
