import importlib
import pkgutil
import re

import pytest

import lfd
import trainers
from lfd.run import settings as run_settings
from trainers.program import Flag, Program, device

PROGRAM = Program(
    name="example",
    description="",
    example="",
    fixed=lambda flags: {"algo": "td3"},
    flags={
        "task": Flag(None, "The task.", "env", required=True),
        "epochs": Flag(10, "", lambda epochs, flags: {"training_steps": epochs * flags.per_epoch}),
        "per_epoch": Flag(100, "", None),
        "rows": Flag(64, "", "batch_size"),
        "tqdm": Flag(True, "", "progress"),
        "device": Flag(None, "", device),
    },
    dropped={"master": "it did nothing"},
    configs={"old_config": {"polyak": 0.5}},
    config_names={"polyak": "tau"},
)
NEEDED = ["--task=Pendulum-v1", "--save_dir=run"]


def settings(*flags):
    return PROGRAM.settings([*NEEDED, *flags])


def test_lfd_s_own_switches_take_absl_s_negative():
    assert run_settings.resolve(settings("--norequire_exact", "--save_video")).require_exact is False
    assert run_settings.resolve(settings("--noprogress")).progress is False


def test_flags_become_settings_in_any_of_absls_spellings():
    assert settings("--per_epoch", "1e3", "--notqdm", "--device=cuda", "--stop-at=5") == {
        **{"algo": "td3", "env": "Pendulum-v1", "save_dir": "run", "training_steps": 10_000},
        **{"batch_size": 64, "progress": False, "device": "gpu", "stop_at": "5"},
    }


def test_a_config_beats_defaults_and_yields_to_what_is_typed(tmp_path):
    (tmp_path / "c.yaml").write_text("batch_size: 1\npolyak: 0.1\n")
    config = f"--config={tmp_path}/c.yaml"
    assert (settings(config)["batch_size"], settings(config)["tau"]) == (1, 0.1)
    assert settings(config, "--config.batch_size=2")["batch_size"] == "2"
    assert settings(config, "--config.batch_size=2", "--rows=3")["batch_size"] == 3
    assert settings("--config=configs/old_config.py")["tau"] == 0.5


def test_a_preset_beats_defaults_and_yields_to_what_is_typed():
    assert settings("--config=exorl")["preset"] == "exorl"
    assert "batch_size" not in settings("--config=exorl")
    assert settings("--config=exorl", "--rows=64")["batch_size"] == 64


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*NEEDED, "--master=local"], "Drop --master: it did nothing"),
        ([*NEEDED, "--nomaster"], "Drop --nomaster"),
        ([*NEEDED, "--epoks=1"], "Did you mean 'epochs'"),
        ([*NEEDED, "--epochs=many"], "epochs must be a whole number"),
        ([*NEEDED, "epochs=1"], "Write --epochs=1"),
        ([*NEEDED, "--device=cuda:1"], "CUDA_VISIBLE_DEVICES"),
        ([*NEEDED, "--config=mine.py"], "mine.py is code, which is not run"),
        ([*NEEDED, "--config=absent"], "td3 has no preset 'absent'"),
        ([*NEEDED, "--config.tua=1"], "Did you mean 'tau'"),
        (NEEDED[:1], "Give --save_dir"),
        (NEEDED[1:], "Give --task"),
    ],
)
def test_mistakes_are_refused_by_name(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lfd.BadInput, match=re.escape(message)):
        PROGRAM(flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [one.name for one in pkgutil.iter_modules(trainers.__path__) if one.name != "program"])
def test_help_lists_every_flag_and_an_example_that_uses_them(name, capsys):
    program = importlib.import_module(f"trainers.{name}").PROGRAM
    program(["--help"])
    text = capsys.readouterr().out
    assert all(f"  --{flag}" in text for flag in program.flags)
    assert {"save_dir"} < set(re.findall(r"--(\w+)", program.example)) <= set(program.declared())
