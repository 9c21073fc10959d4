"""Ways to run, stop and kill training, in this process or in another."""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import lfd
from lfd.checkpoint.stores import open_store
from lfd.run import session

ROOT = Path(__file__).parent.parent
SMALL = {"hidden_dims": [16, 16], "batch_size": 16, "log_interval": 20}
TD3 = SMALL | {
    "algo": "td3",
    "env": "Pendulum-v1",
    "training_steps": 240,
    "random_actions": 50,
    "update_every": 7,
    "eval_interval": 100,
    "eval_episodes": 2,
}


class Data:
    def __init__(self, folder):
        self.folder = folder

    def cached(self, name, make):
        path = self.folder / name
        if not path.exists():
            make(path)
        return str(path)

    def recorded(self, name, **settings):
        return self.cached(name, lambda path: lfd.collect("random", path, **settings))

    @property
    def pendulum(self):
        return self.recorded("pendulum.hdf5", env="Pendulum-v1", episodes=12)

    @property
    def hopper(self):
        return self.recorded("hopper.hdf5", env="Hopper-v5", episodes=20)

    @property
    def td3(self):
        """The unbroken run of TD3, with checkpoints kept every 80 steps. Never write to it."""
        return self.cached("td3", lambda path: lfd.train(**TD3, keep_every=80, save_dir=path))


class Killed(BaseException):
    """Ends training with no last commit, as SIGKILL would."""


@contextlib.contextmanager
def observing(function):
    session.observers.append(function)
    try:
        yield
    finally:
        session.observers.remove(function)


def stop_when(condition, kill=False, **settings):
    """Trains until `condition(loop)` holds, then stops as a signal would, or with `kill` as SIGKILL would."""
    event = threading.Event()

    def observe(loop):
        if condition(loop):
            if kill:
                raise Killed
            event.set()

    with observing(observe), pytest.raises(Killed if kill else lfd.Preempted):
        lfd.train(**settings, stop=event)


def table(location):
    """metrics.csv without its time/ columns."""
    rows = csv.DictReader(io.StringIO(open_store(location).get("metrics.csv").decode()))
    return [{name: value for name, value in row.items() if not name.startswith("time/")} for row in rows]


def assert_identical(first, second):
    assert lfd.Run(first).digest == lfd.Run(second).digest, lfd.diff(first, second)
    assert table(first) == table(second)
    assert table(first)
    assert lfd.Run(second).status()["exact"]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flags(settings):
    return [f"--{name}={x if isinstance(x, str | Path) else json.dumps(x)}" for name, x in settings.items()]


def start(*arguments, before=(), env=None, **options):
    """`lfd ARGUMENTS` as a process of its own."""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *filter(None, sys.path)])} | (env or {})
    words = [*before, sys.executable, "-m", "lfd", *map(str, arguments)]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=variables, **options)


def command(*arguments, status=0, **options):
    """Runs `lfd ARGUMENTS` and checks its exit status. Returns (standard output, standard error)."""
    process = start(*arguments, **options)
    output, errors = process.communicate()
    assert process.returncode == status, errors
    return output, errors


def require_rendering():
    from lfd.envs.make import make
    from lfd.envs.settings import EnvSettings

    try:
        with contextlib.closing(make(EnvSettings(env="cartpole_swingup", pixels=True))) as env:
            env.reset(0)
    except lfd.BadInput as error:
        pytest.skip(str(error))
