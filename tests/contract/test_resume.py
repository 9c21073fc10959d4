"""The promise, for every algorithm, kind of environment and store: stopped anywhere, a run ends the same."""

import os
import platform
import random
import sys
from pathlib import Path

import pytest

import lfd
from lfd.agents.registry import ALGORITHMS
from lfd.run import loop as loops
from tests.contract.cases import CASES
from tests.running import TD3, assert_identical, stop_when
from tests.servers import azure, azurite, bucket, gcs, moto, s3  # noqa: F401

GOLDEN = Path(__file__).with_name("golden.txt")
REAL_KILLS_IN_CI = {"td3", "dac", "rlpd", "drq", "iql", "reward_mr"}


def unbroken(data, name):
    settings = CASES[name](data)
    return settings, data.cached(f"unbroken-{name}", lambda path: lfd.train(**settings, save_dir=path))


def interrupt(settings, location, rng, end):
    """Stops once with work owed at a step, kills once, and lets the run finish."""
    first, second = sorted(rng.sample(range(end // 4, end - end // 4), 2))
    settings = settings | {"save_dir": location, "save_interval": rng.randrange(5, 15)}
    stop_when(lambda loop: loop.step >= first and not loop.settled, **settings)
    assert 0 < lfd.Run(location).status()["step"] < end
    stop_when(lambda loop: loop.step >= second, kill=True, **settings)
    assert lfd.train(**settings).status()["restarts"] == 2


@pytest.mark.parametrize("name", CASES)
def test_a_stopped_and_killed_run_ends_identical(name, data, tmp_path, monkeypatch):
    settings, expected = unbroken(data, name)
    if not lfd.Run(expected).header["spec"]["frame_shape"]:  # pictures depend on the system's Mesa
        check_golden(name, lfd.Run(expected).digest)
    monkeypatch.setattr(loops, "SECONDS_A_CALL", 1e-9)  # one update a call, so the grouping differs too
    interrupt(settings, tmp_path, random.Random(name), lfd.Run(expected).status()["step"])
    assert_identical(expected, tmp_path)


def check_golden(name, digest):
    """A digest that moves needs a higher numerics version and a line in the changelog; then run `make golden`."""
    if os.environ.get("LFD_WRITE_GOLDEN"):
        with GOLDEN.open("a") as file:
            file.write(f"{name} {digest}\n")
    elif (sys.platform, platform.machine()) == ("linux", "x86_64"):
        assert digest == dict(line.split() for line in GOLDEN.read_text().splitlines())[name]


def test_a_run_in_a_bucket_ends_identical(bucket, data):  # noqa: F811
    interrupt(TD3, f"{bucket.url}/run", random.Random(0), TD3["training_steps"])
    assert_identical(data.td3, f"{bucket.url}/run")
    assert lfd.Run(f"{bucket.url}/run").check() == []


@pytest.mark.parametrize(
    "name", [name if name in REAL_KILLS_IN_CI else pytest.param(name, marks=pytest.mark.full) for name in CASES]
)
def test_a_process_killed_by_real_signals_ends_identical(name, data):
    settings, expected = unbroken(data, name)
    result = lfd.verify(**settings, kills=2)
    assert result["kills"]
    assert result["digests"] == [lfd.Run(expected).digest] * 2


def test_every_algorithm_is_in_the_suite():
    assert set(ALGORITHMS) <= {name.partition("-")[0] for name in CASES}
