import dataclasses
import json

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

import lfd
from lfd.agents.bc import BC
from lfd.cli.export import COMMAND
from lfd.exports import arrays
from tests.exports import runtimes, sources
from tests.running import files


class Doubled(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class Remembering(Doubled):
    def get_state(self):
        return 1

    def set_state(self, state):
        pass


def test_a_wrappers_statistics_are_built_in(data, tmp_path):
    run = sources.online(data, "wrapped", env_wrappers=[(NormalizeObservation, {"epsilon": 0.1}), NormalizeReward])
    policy = run.policy()
    statistics = policy.carried[1]
    assert abs(statistics["mean"][0]) > 0.5
    path, inputs, unwrapped = runtimes.case(run, tmp_path / "built-in", "npz")
    expected = policy((inputs["observation"] - statistics["mean"]) / np.sqrt(statistics["var"] + 0.1))
    assert np.abs(expected - unwrapped).max() > 0.01
    left_out = runtimes.case(run, tmp_path / "left-out", "npz", wrapper_statistics=False)
    runtimes.assert_same_actions("npz", [(path, inputs, expected), left_out])


@pytest.mark.full
@pytest.mark.parametrize(
    ("wrappers", "message"),
    [([NormalizeObservation, Doubled], "Doubled comes after it"), ([Remembering], "Remembering keeps state")],
)
def test_wrapper_state_that_cannot_be_built_in_is_refused(wrappers, message, data, tmp_path):
    run = sources.online(data, wrappers[-1].__name__, env_wrappers=wrappers)
    with pytest.raises(lfd.BadInput, match=message):
        lfd.export(run, tmp_path / "p.npz")
    assert not list(tmp_path.iterdir())


def test_the_command_names_the_format_by_its_ending_and_leaves_the_run_alone(data, tmp_path, capsys):
    run, out = sources.normalized(data), tmp_path / "new" / "P.NPZ"
    before = files(run)
    COMMAND([str(run), f"--out={out}", "--json"])
    facts = {"out": str(out), "format": "npz", "step": 20, "inputs": {"observation": [3]}, "actions": 2}
    assert json.loads(capsys.readouterr().out) == facts
    assert list(out.parent.iterdir()) == [out] and files(run) == before


@pytest.mark.parametrize(
    ("out", "settings", "message"),
    [
        ("taken", {}, "never overwrites"),
        ("taken/below.npz", {}, "Cannot create"),
        ("p.npz", {"format": "tflite"}, "named like a npz"),
        ("p.ONNX", {}, "named like a .onnx file"),
        ("p", {"format": "onnx"}, "one of savedmodel"),
        ("p", {"learner": True}, "Only orbax and npz"),
        ("p", {"formt": "npz"}, "Did you mean 'format'"),
        ("p", {"pixels": True}, "Unknown setting 'pixels'"),
        (None, {}, "Give --out"),
    ],
)
def test_a_bad_request_writes_nothing(out, settings, message, data, tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(lfd.BadInput, match=message):
        lfd.export(sources.normalized(data), out and tmp_path / out, **settings)
    assert files(tmp_path) == {tmp_path / "taken": b"mine"}


@dataclasses.dataclass(frozen=True)
class HookedSettings(BC.Settings):
    hook: str | None = lfd.setting(None, "", code=True)


class Hooked(BC):
    Settings = HookedSettings


def test_an_agent_s_own_code_setting_is_given_again(data, tmp_path):
    code = {"algo": Hooked, "hook": f"{__name__}:Doubled"}
    run = lfd.train(**code, dataset=data.pendulum, hidden_dims=[4], training_steps=0, save_dir=tmp_path / "run")
    assert lfd.export(str(run), tmp_path / "p.npz", **code)["actions"] == 1


@pytest.mark.full
def test_a_write_that_fails_inside_tensorflow_is_a_storage_error(data, tmp_path):
    runtimes.assert_no_room(sources.normalized(data), "savedmodel", tmp_path)


def test_a_failed_export_leaves_nothing(data, tmp_path, monkeypatch):
    def half(policy, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(arrays, "npz", half)
    with pytest.raises(lfd.StorageError, match="No space left"):
        lfd.export(sources.normalized(data), tmp_path / "p.npz")
    assert not list(tmp_path.iterdir())
