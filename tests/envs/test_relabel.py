import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from lfd.envs import control, relabel
from lfd.errors import BadInput
from tests.envs.fakes import build

two_cores = pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two cores")


def record(task, lengths):
    """(physics, actions, lengths), and the live rewards."""
    env, random = build(task), np.random.default_rng(0)
    actions = random.uniform(-1, 1, (sum(lengths), env.spec.action_low.size)).astype(np.float32)
    physics, rewards = [], []
    for seed, length in enumerate(lengths):
        env.reset(seed)
        physics.append(env.physics())
        for _ in range(length):
            rewards.append(env.step(actions[len(rewards)]).reward)
            physics.append(env.physics())
    return (np.array(physics), actions, np.array(lengths)), np.float32(rewards)


@pytest.mark.parametrize("task", [name for name in control.names() if relabel.supports(name)])
def test_relabelling_a_live_episode_gives_the_live_rewards(task, tmp_path):
    data, live = record(task, [25, 1, 14])
    np.testing.assert_allclose(relabel.rewards(task, *data, "data", str(tmp_path)), live, rtol=1e-6, atol=1e-37)


def test_data_from_one_task_gets_anothers_rewards(tmp_path):
    (data, walk), (_, flip) = record("walker_walk", [30]), record("walker_flip", [30])
    assert not np.allclose(walk, flip)
    for task, expected in [("walker_walk", walk), ("walker_flip", flip)]:
        np.testing.assert_allclose(relabel.rewards(task, *data, "data", str(tmp_path)), expected, rtol=1e-6)


def test_an_interrupted_relabelling_does_only_the_blocks_left(tmp_path, monkeypatch):
    data, live = record("cartpole_swingup", [20, 25])
    monkeypatch.setattr(relabel, "BLOCK_ROWS", 10)

    def stop(rows_done):
        if rows_done == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        relabel.rewards("cartpole_swingup", *data, "data", str(tmp_path), stop)
    data[0][:21] = np.nan  # would be refused if the first two blocks were read again
    np.testing.assert_allclose(relabel.rewards("cartpole_swingup", *data, "data", str(tmp_path)), live, rtol=1e-6)
    with pytest.raises(BadInput, match="NaN"):
        relabel.rewards("cartpole_swingup", *data, "other data", str(tmp_path))


@two_cores
def test_workers_give_the_live_rewards_and_a_dead_ones_share_is_taken_over(tmp_path, monkeypatch):
    data, live = record("cartpole_swingup", [100, 100])
    monkeypatch.setattr(relabel, "BLOCK_ROWS", 100)
    monkeypatch.setattr(relabel, "_ROWS_PER_PROCESS", 50)
    others, sizes, judge = set(psutil.Process().children()), [], relabel._Judge.rewards
    monkeypatch.setattr(relabel._Judge, "rewards", lambda self, rows: sizes.append(len(rows)) or judge(self, rows))

    def kill_workers(rows_done):
        for worker in set(psutil.Process().children()) - others:
            worker.kill()

    rewards = relabel.rewards("cartpole_swingup", *data, "data", str(tmp_path), kill_workers)
    np.testing.assert_allclose(rewards, live, rtol=1e-6)
    assert sizes == [50, 50, 50]
    assert set(psutil.Process().children()) == others


@two_cores
def test_an_unguarded_script_runs_once_and_its_workers_end_when_it_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, numpy as np\nfrom lfd.envs import relabel\n"
        "open('starts', 'a').write('x')\nrelabel.BLOCK_ROWS, relabel._ROWS_PER_PROCESS = 20, 10\n"
        "def wait(rows): print(rows, flush=True); sys.stdin.read()\n"
        "relabel.rewards('cartpole_balance', np.zeros((41, 4)), np.zeros((40, 1)), [40], 'data', 'cache', wait)\n"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    with subprocess.Popen(
        [sys.executable, "script.py"], **options, env={**os.environ, "PYTHONPATH": os.getcwd()}
    ) as script:
        assert script.stdout.readline() == b"20\n"
        (worker,) = psutil.Process(script.pid).children()
        script.kill()
    deadline = time.monotonic() + 60
    while is_alive(worker):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert (tmp_path / "starts").read_text() == "x"


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("task", "rows", "message"),
    [
        ("reacher_easy", 6, "cannot be worked out"),
        ("Hopper-v5", 6, "cannot be worked out"),
        ("walker_wlak", 6, "Did you mean 'walker_walk'"),
        ("walker_walk", 6, "18 physics values and 6 actions"),
        ("cartpole_swingup", 5, "5 rows of physics"),
    ],
)
def test_data_that_cannot_be_relabelled_is_refused(task, rows, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        relabel.rewards(task, np.zeros((rows, 4)), np.zeros((5, 1)), np.array([5]), "data", str(tmp_path))
