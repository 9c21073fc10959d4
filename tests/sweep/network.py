"""A network namespace with only loopback, for servers that would call out or listen on every address."""

import contextlib
import os
import shutil
import subprocess

import psutil
import pytest


class Network:
    def __init__(self, holder):
        user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={holder.pid}", "--net", *user]
        self._identity = os.readlink(f"/proc/{holder.pid}/ns/net")
        assert self._identity != os.readlink("/proc/self/ns/net")

    def start(self, *command, **options):
        return subprocess.Popen([*self.enter, *map(str, command)], **options)

    def run(self, *command, **options):
        return subprocess.run([*self.enter, *map(str, command)], capture_output=True, text=True, **options)

    def processes(self):
        """Everything started in here, daemons included."""
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/net") == self._identity:
                    yield process


def kill(processes):
    for process in list(processes):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


@contextlib.contextmanager
def loopback_only():
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        pytest.skip("needs a network namespace: apt-get install util-linux iproute2")
    # A second loopback address, because getaddrinfo refuses IPv4 on a machine that has only 127.0.0.1.
    script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && read -r never"
    command = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"]), "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("needs permission to make a network namespace")
        network = Network(holder)
        try:
            yield network
        finally:
            kill(network.processes())
