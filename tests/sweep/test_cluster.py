import contextlib
import importlib.util
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import lfd
from lfd.cli.sweep import COMMAND
from tests import running
from tests.sweep.gate import FROM_STEP, HELD, ended, wait_for
from tests.sweep.network import kill, loopback_only

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason='needs Ray: pip install ".[ray]"')


class Cluster:
    """One-core Ray nodes that can reach nothing but each other."""

    def __init__(self, network, home, variables):
        self.network, self.home = network, Path(home)
        # With this file Ray does not ask cloud metadata services where it is.
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        (self.home / ".ray").mkdir(0o700)
        (self.home / ".ray/auth_token").touch(0o600)
        (self.home / ".ray/auth_token").write_text(secrets.token_hex(32))
        self.variables = variables | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_worker_niceness": "0",  # at Ray's 15, a run starves beside other tests
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._nodes = network.start(sys.executable, "-m", "tests.sweep.nodes", env=os.environ | self.variables, **pipes)

    def add(self):
        """Starts a node, the first being the head, and gives the process that its tasks descend from."""
        print(file=self._nodes.stdin, flush=True)
        self.address, raylet = self._nodes.stdout.readline().split()
        return psutil.Process(int(raylet))

    def sweep(self, path):
        flags = [f"--address={self.address}", "--json"]
        return running.start("sweep", path, *flags, before=self.network.enter, env=self.variables)


@pytest.fixture
def cluster(gate):
    # Ray's sockets need a shorter path than tmp_path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home, loopback_only() as network:
        yield Cluster(network, home, gate.environment)


@pytest.mark.full
@needs_ray
def test_runs_are_identical_after_losing_a_node_a_run_and_the_driver(cluster, gate, write, plain, tmp_path):
    cluster.add()
    worker = cluster.add()
    base = HELD | {"save_interval": 40}
    path = write(base, variants={"a": {"seed": 0}, "b": {"seed": 1}, "broken": {"env": "Pendulim-v1"}})

    driver = cluster.sweep(path)
    members = gate.arrivals(2, driver)
    doomed = [worker, *worker.children(recursive=True)]
    [survivor] = [member for member in members if member not in doomed]
    kill(doomed)
    cluster.add()
    survivor.terminate()
    members = gate.arrivals(2, driver)  # both are back, under the same driver

    driver.kill()
    driver.communicate()
    wait_for(lambda: all(map(ended, members)))

    driver = cluster.sweep(path)
    members = gate.arrivals(2, driver)
    driver.send_signal(signal.SIGTERM)
    errors = driver.communicate()[1]
    assert driver.returncode == 75, errors
    wait_for(lambda: all(map(ended, members)))
    assert all(FROM_STEP <= lfd.Run(tmp_path / "runs" / name).status()["step"] < 500 for name in "ab")

    gate.open()
    driver = cluster.sweep(path)
    output, errors = driver.communicate()
    assert driver.returncode == 1, errors
    runs = json.loads(output)["runs"]
    assert "Pendulim-v1" in runs["broken"]["error"]
    for seed, name in enumerate("ab"):
        assert runs[name]["restarts"] >= 3
        running.assert_identical(plain(seed), tmp_path / "runs" / name)


def test_without_ray_the_install_command_is_given(write, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(lfd.BadInput, match=r'pip install "\.\[ray\]"'):
        COMMAND([write(), "--address=auto"])
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("address", ["local", "head", "http://127.0.0.1:8265", "127.0.0.1:port", "127.0.0.1:{closed}"])
def test_an_address_with_no_cluster_is_refused_before_ray_is_asked(address, write, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", object())  # any use of it would raise
    with contextlib.closing(socket.socket()) as reserved, pytest.raises(lfd.BadInput, match="Cannot join"):
        reserved.bind(("127.0.0.1", 0))
        COMMAND([write(), "--address=" + address.format(closed=reserved.getsockname()[1])])
    assert not (tmp_path / "runs").exists()
