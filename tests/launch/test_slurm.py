"""lfd.sbatch on a real one-node Slurm."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import lfd
from tests import running
from tests.sweep.gate import FROM_STEP, HELD, RUN, Gate, wait_for
from tests.sweep.network import loopback_only

pytestmark = pytest.mark.full

SCRIPT = running.ROOT / "launch/slurm/lfd.sbatch"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, network, folder, variables):
        self.network, self.folder = network, Path(folder)
        path = f"{folder}:{os.environ['PATH']}"
        self.variables = os.environ | variables | {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": path}
        host = socket.gethostname().partition(".")[0]
        (self.folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        for name, text in {"lfd": f'#!/bin/sh\nexec "{sys.executable}" -m lfd "$@"\n', "key": "test" * 16}.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o700)
        files = [f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "seed")]
        self._serve("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((self.folder / "munge.socket").exists, 30)
        self._serve("slurmctld", "-D")
        self._serve("slurmd", "-D")
        wait_for(lambda: network.run("sinfo", "-h", "-o%t", env=self.variables).stdout.strip() == "idle", 60)

    def _serve(self, *command):
        self.network.start(*command, env=self.variables, stdin=subprocess.DEVNULL)

    def __call__(self, *command):
        result = self.network.run(*command, env=self.variables, cwd=self.folder)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def show(self, job):
        return dict(word.partition("=")[::2] for word in self("scontrol", "show", "job", job).split())

    def settled(self, job):
        """The job's fields once it will not run again."""
        wait_for(lambda: self.show(job)["JobState"] not in ("PENDING", "RUNNING", "COMPLETING", "REQUEUED"))
        return self.show(job)


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture
def slurm(gate):
    if not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])) or os.geteuid():
        pytest.skip("needs root and Slurm: apt-get install munge slurmctld slurmd slurm-client")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder, loopback_only() as network:
        yield Slurm(network, folder, gate.environment)


def test_a_requeued_job_ends_identical(slurm, gate, tmp_path):
    run = lfd.Run(tmp_path / "run")
    # With no periodic saves, any progress that survives was committed on the signal.
    job = slurm(
        "sbatch", "--parsable", SCRIPT, "train", *running.flags(HELD | {"save_dir": str(run), "save_interval": 0})
    )
    gate.arrivals(1)
    slurm("scontrol", "requeue", job)  # as preemption does
    gate.arrivals(1)
    first = run.status()["step"]
    assert first >= FROM_STEP
    slurm("scancel", "--signal=USR1", job)  # the warning before the time limit
    wait_for(lambda: run.status()["step"] > first)
    gate.open()

    fields = slurm.settled(job)
    assert (fields["JobState"], fields["Restarts"]) == ("COMPLETED", "2")
    assert run.status()["restarts"] == 2
    running.assert_identical(lfd.train(**RUN, save_dir=tmp_path / "plain"), run.location)


def test_an_array_runs_a_sweep_and_neither_cancelled_nor_failed_tasks_come_back(slurm, gate, tmp_path):
    sweep = tmp_path / "sweep.yaml"
    sweep.write_text(f"root: {tmp_path}/runs\ngrid: {{seed: [7]}}\n")
    job = slurm("sbatch", "--parsable", "--array=0-1", SCRIPT, "sweep", sweep, *running.flags(HELD))
    gate.arrivals(1)
    slurm("scancel", f"{job}_0")

    cancelled, beyond_the_end = slurm.settled(f"{job}_0"), slurm.settled(f"{job}_1")
    assert (cancelled["JobState"], cancelled["Restarts"]) == ("CANCELLED", "0")
    assert (beyond_the_end["ExitCode"], beyond_the_end["Restarts"]) == ("2:0", "0")
    assert lfd.Run(tmp_path / "runs/seed=7").status()["step"] >= FROM_STEP
