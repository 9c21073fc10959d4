"""Seconds from a signal or notice to commit and exit: `pytest -s benchmarks/stopping.py`, on an idle machine.

It runs under pytest for the tests' loopback servers.
"""

import contextlib
import time
from pathlib import Path
from typing import Any

import pytest

import lfd
from tests.preemption.metadata import Metadata
from tests.running import flags, start
from tests.servers import moto, s3  # noqa: F401

MOMENTS = {
    "mid-update": {"update_every": 10_000, "random_actions": 10_000, "min_samples_to_start": 0, "eval_interval": 0},
    "mid-evaluation": {"eval_interval": 1100, "eval_episodes": 10**6},
}


def stop(label: str, moment: str, save_dir: Any, notice: bool = False) -> None:
    with contextlib.closing(Metadata()) as service:
        settings = {"algo": "td3", "env": "Hopper-v5", "save_dir": save_dir, **MOMENTS[moment]}
        settings |= {"preemption_notice": "gce", "preemption_notice_url": service.url} if notice else {}
        process = start("train", *flags(settings))
        time.sleep(12)
        started = time.perf_counter()
        service.preempt() if notice else process.terminate()
        assert process.wait() == lfd.Preempted.status
    print(f"\n| {label}, {moment} | {time.perf_counter() - started:.2f} s |")
    assert lfd.Run(save_dir).status()["updates"]


@pytest.mark.parametrize("moment", MOMENTS)
def test_disk(moment: str, tmp_path: Path) -> None:
    stop("SIGTERM, disk", moment, tmp_path)


@pytest.mark.parametrize("moment", MOMENTS)
def test_bucket(moment: str, s3: Any) -> None:  # noqa: F811
    s3.proxy.latency = 0.1
    stop("GCE notice, S3 at 100 ms", moment, f"{s3.url}/run", notice=True)
