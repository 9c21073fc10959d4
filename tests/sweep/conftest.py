import json

import pytest

import lfd
from tests.servers import moto, s3
from tests.sweep.gate import RUN, Gate

__all__ = ["moto", "s3"]


@pytest.fixture
def write(tmp_path):
    """Writes a sweep file whose root is tmp_path/runs, unless it says otherwise."""

    def write(base=RUN, **keys):
        path = tmp_path / "sweep.yaml"
        path.write_text(json.dumps({"root": str(tmp_path / "runs"), "base": base} | keys))
        return str(path)

    return write


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture(scope="session")
def plain(data):
    """The unbroken run with this seed, made with no sweep."""
    return lambda seed: data.cached(f"plain{seed}", lambda path: lfd.train(**RUN, seed=seed, save_dir=path))
