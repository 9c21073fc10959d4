"""Holds real runs in mid-course, so that a test can kill them there however busy the machine is."""

import contextlib
import os
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent.parent
FROM_STEP = 100
RUN = {
    "algo": "td3",
    "env": "Pendulum-v1",
    "hidden_dims": [16, 16],
    "batch_size": 16,
    "training_steps": 500,
    "random_actions": 50,
    "update_every": 7,
    "eval_interval": 0,
    "log_interval": 1,
}
HELD = RUN | {"callbacks": ["tests.sweep.gate:crawl"], "progress": False}


def crawl(row):
    """While the gate is shut, a run crawls. It does not block, so it still hears signals."""
    folder = os.environ.get("LFD_TEST_GATE")
    if folder and row["step"] >= FROM_STEP and Path(folder, "shut").exists():
        Path(folder, f"{os.getpid()}.pid").touch()
        time.sleep(0.5)


class Gate:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.environment = {
            "LFD_TEST_GATE": str(folder),
            "PYTHONPATH": os.pathsep.join([str(ROOT), *filter(None, sys.path)]),
        }
        self._seen = set()
        self.shut()

    def shut(self):
        (self.folder / "shut").touch()

    def open(self):
        (self.folder / "shut").unlink()

    def arrivals(self, count, driver=None):
        """The next `count` training processes to reach the gate."""

        def new():
            assert driver is None or driver.poll() is None, driver.communicate()
            return set(self.folder.glob("*.pid")) - self._seen

        wait_for(lambda: len(new()) >= count)
        arrived = new()
        self._seen |= arrived
        return [psutil.Process(int(path.stem)) for path in arrived]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.2)
    return result


def ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
