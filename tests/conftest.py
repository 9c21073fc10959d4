import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets, demonstrations and policies."""
    folder = os.environ.get("LFD_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data files: set LFD_TEST_DATA to their folder")
    return Path(folder).resolve()
