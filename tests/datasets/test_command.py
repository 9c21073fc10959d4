import json
import subprocess
import sys

import pytest

from tests.datasets.samples import save_hdf5, steps


def _lfd(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "lfd", "dataset", *map(str, arguments)], capture_output=True, text=True
    )


def test_json_is_one_object_with_sizes_returns_and_warnings(tmp_path):
    save_hdf5(tmp_path / "d4rl/hopper_medium-v2.hdf5", steps(6, [2]))
    facts = json.loads(_lfd("hopper-medium-v2", "--json").stdout)
    assert [facts[key] for key in ("format", "episodes", "transitions", "mean_return")] == ["d4rl", 2, 5, 9]
    assert facts["normalized_score"] == pytest.approx(100 * (9 + 20.272305) / (3234.3 + 20.272305))
    assert "1 last rows" in facts["warnings"][0]


def test_text_shows_a_capped_dataset_without_rewards(tmp_path):
    table = {key: array for key, array in steps(3000).items() if key != "rewards"}
    text = _lfd(save_hdf5(tmp_path / "a.h5", table), "--dataset_size=2e3").stdout
    assert "2,000, of which 0 are terminal" in text and "warning: There are no rewards" in text


def test_a_missing_dataset_exits_2_without_a_traceback():
    done = _lfd("hopper-medium-v2", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "--download" in done.stderr and "Traceback" not in done.stderr
