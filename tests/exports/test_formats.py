import numpy as np
import pytest

import lfd
from lfd.checkpoint import log
from tests import manual
from tests.exports import sources
from tests.exports.runtimes import assert_same_actions, case

FULL = pytest.mark.full


@pytest.mark.parametrize("format", ["savedmodel", pytest.param("tflite", marks=FULL), "npz"])
def test_an_export_acts_like_the_run_without_lfd(format, data, tmp_path):
    runs = [sources.normalized(data), sources.online(data, "sac")]
    assert_same_actions(format, [case(run, tmp_path / str(index), format) for index, run in enumerate(runs)])


@FULL
@pytest.mark.parametrize("format", ["savedmodel", "tflite"])
def test_pixels_and_the_users_own_code_export_as_graphs(format, data, tmp_path):
    manual.write_files("extending.md", data.folder)
    runs = [sources.pixels(data, False), sources.pixels(data, True)]
    runs.append(sources.online(data, "keras", actor_network=f"{data.folder}/nets.py:wide"))
    assert_same_actions(format, [case(run, tmp_path / str(index), format) for index, run in enumerate(runs)])


@FULL
def test_every_built_in_kind_of_actor_runs_from_npz(data, tmp_path):
    demonstrations = data.recorded("lopsided.hdf5", env=sources.Lopsided, episodes=6)
    runs = [
        sources.online(data, "td3", algo="td3"),
        sources.online(data, "unit", unit_features=True),
        sources.online(data, "dac", algo="dac", dataset=demonstrations),
        sources.offline(data, "iql", algo="iql"),
        sources.offline(data, "iql-unsquashed", algo="iql", squash_mean=False),
        *(sources.offline(data, algo, algo=algo) for algo in ("crr", "cql", "td3_bc", "riql", "tracer")),
        sources.offline(data, "edac", algo="edac", actor_lr=0.01),  # its first actions are all near zero
    ]
    assert_same_actions("npz", [case(run, tmp_path / str(index), "npz") for index, run in enumerate(runs)])


@FULL
def test_a_policy_that_numpy_cannot_run_is_stored_as_weights_with_a_warning(data, tmp_path, caplog):
    lfd.export(sources.pixels(data, False), tmp_path / "p.npz")
    arrays = np.load(tmp_path / "p.npz")
    assert arrays["policy/trunk/0/0/w"].shape == (9 * 9, 4) and "layers/0/w" not in arrays
    assert "without a way to run them" in caplog.text


def test_the_learner_is_the_stored_one(data, tmp_path):
    run = sources.online(data, "sac")
    lfd.export(run, tmp_path / "all.npz", learner=True)
    stored, arrays = log.contents(run.store, run.record.latest).read("learner"), np.load(tmp_path / "all.npz")
    np.testing.assert_array_equal(arrays["learner/critic_target/net/1/w"], stored["critic_target"]["net"][1]["w"])
    assert arrays["learner/critic_optimizer/mean/net/0/w"].any() and arrays["step"] == 20
