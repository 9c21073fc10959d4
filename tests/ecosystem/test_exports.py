import pytest

from tests.exports import sources
from tests.exports.runtimes import assert_no_room, assert_same_actions, case

NEEDS = {"tf_agents": "tf_agents", "orbax": "orbax.checkpoint", "tflite": "ai_edge_litert"}


@pytest.mark.parametrize("format", NEEDS)
def test_an_export_acts_like_the_run_in_its_own_runtime(format, data, tmp_path):
    pytest.importorskip(NEEDS[format], reason=f"needs the package {NEEDS[format]}")
    runs = [sources.normalized(data), sources.online(data, "sac")]
    runs += [] if format == "orbax" else [sources.pixels(data, False)]
    options = {"learner": format == "orbax"}
    assert_same_actions(format, [case(run, tmp_path / str(i), format, **options) for i, run in enumerate(runs)])


def test_orbax_holds_a_pixel_learner(data, tmp_path):
    ocp = pytest.importorskip("orbax.checkpoint", reason="needs the package orbax-checkpoint")
    case(sources.pixels(data, False), tmp_path / "all", "orbax", learner=True)
    tree = ocp.StandardCheckpointer().restore(tmp_path / "all")
    assert tree["learner"]["critic_target"]["trunk"][0][0]["w"].shape == (9 * 9, 4) and tree["step"] == 20


@pytest.mark.full
@pytest.mark.parametrize("format", ["tf_agents", "orbax"])
def test_a_write_that_fails_inside_the_library_is_a_storage_error(format, data, tmp_path):
    pytest.importorskip(NEEDS[format], reason=f"needs the package {NEEDS[format]}")
    assert_no_room(sources.normalized(data), format, tmp_path)
