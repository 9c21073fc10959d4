import signal
import subprocess
import sys
import time

import pytest

from lfd.checkpoint import log
from lfd.checkpoint.stores import open_store
from tests.running import ROOT

pytest.importorskip("tf_agents", reason='needs TF-Agents: pip install ".[tf-agents]"')


def start(folder):
    words = [sys.executable, ROOT / "examples" / "tf_agents_ddpg.py", folder, "12", "15"]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True)


def output(process, status=0):
    lines = process.communicate()[0].splitlines()
    assert process.returncode == status
    return lines


def test_the_tf_agents_example_ends_the_same_after_sigkill_and_sigterm(tmp_path):
    killed, store = tmp_path / "killed", open_store(tmp_path / "killed")
    process = start(killed)
    while process.poll() is None and not ((record := log.look(store)) and record.latest):
        time.sleep(0.01)
    process.kill()
    output(process, -signal.SIGKILL)

    process = start(killed)
    assert not process.stdout.readline().startswith("episode 1:")
    process.terminate()
    output(process, 75)

    resumed, unbroken = output(start(killed)), output(start(tmp_path / "unbroken"))
    assert 1 < len(resumed) < len(unbroken) == 13
    assert resumed == unbroken[-len(resumed) :] and resumed[-1].startswith("digest")
