"""The same bytes on other core counts, another CPU, and a GPU."""

import platform
import shutil
import subprocess
import sys

import pytest

import lfd
from lfd.agents.registry import ALGORITHMS
from lfd.nn.backend import tf
from tests.contract.cases import CASES
from tests.running import ROOT, TD3, assert_identical, command, flags


def digests(data, threads, names):
    words = [sys.executable, "-m", "tests.contract.real_sizes", str(data.folder), str(threads), *names]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(line.split() for line in done.stdout.splitlines())


@pytest.mark.parametrize("names", [["td3", "dac"], pytest.param([], marks=pytest.mark.full, id="all")])
def test_agents_at_real_sizes_agree_on_1_2_and_16_threads(data, names):
    one = digests(data, 1, names)
    assert set(names or ALGORITHMS) <= set(one)
    assert digests(data, 2, names) == one
    assert digests(data, 16, names) == one


@pytest.mark.full
@pytest.mark.parametrize("cpu", ["Haswell", "EPYC-Rome"])
def test_a_native_run_resumes_on_an_emulated_cpu(cpu, tmp_path):
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("needs an x86-64 machine and qemu-x86_64 (Debian: qemu-user)")
    settings = {"algo": "td3", "env": "Hopper-v5", "training_steps": 80, "random_actions": 50, "update_every": 5}
    settings |= {"log_interval": 10, "eval_interval": 0}
    lfd.train(**settings, save_dir=tmp_path / "native")
    lfd.train(**settings, save_dir=tmp_path / "moved", stop_at=66)
    command("train", *flags(settings), f"--save_dir={tmp_path}/moved", before=["qemu-x86_64", "-cpu", cpu])
    assert_identical(tmp_path / "native", tmp_path / "moved")


@pytest.mark.parametrize("name", CASES)
def test_a_gpu_run_ends_identical(name, data):
    if not tf.config.list_physical_devices("GPU"):
        pytest.skip("needs a GPU")
    assert lfd.verify(**CASES[name](data), device="gpu", kills=2)["kills"]


def test_asking_for_a_missing_gpu_is_an_error(tmp_path):
    _, errors = command(
        "train", *flags(TD3), "--device=gpu", f"--save_dir={tmp_path}", status=2, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert "device is gpu" in errors and ".[cuda]" in errors
    assert not list(tmp_path.iterdir())
