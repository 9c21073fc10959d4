import os
from pathlib import Path

import pytest

import lfd  # noqa: F401  (before NumPy, as in the command)

# Tests run side by side, and their networks are too small for a second thread to help.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets, demonstrations and policies."""
    folder = os.environ.get("LFD_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data files: set LFD_TEST_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Small recorded datasets and runs, each made at first use."""
    from tests.running import Data

    return Data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
