import json
import os
import subprocess

import pytest


@pytest.fixture(autouse=True)
def empty_caches(tmp_path, monkeypatch):
    """Named datasets are looked for under the test's own folder."""
    for name in ("D4RL", "EXORL", "VD4RL", "AWAC"):
        monkeypatch.setenv(f"{name}_DATASET_DIR", str(tmp_path / name.lower()))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def peer():
    """Runs a script where the peer libraries are installed, and returns the JSON on its last line."""
    python = os.environ.get("LFD_PEERS_PYTHON")
    if not python:
        pytest.skip("needs d3rlpy: set LFD_PEERS_PYTHON to a Python that has it")

    def run(script, *arguments):
        done = subprocess.run([python, "-c", script, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
