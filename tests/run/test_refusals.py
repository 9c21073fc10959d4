"""Bad input: a short error that names the cause, and nothing written."""

import shutil

import numpy as np
import pytest

import lfd
from lfd.run import settings as run_settings
from tests.running import SMALL, TD3, files

ARRAYS = {"observations": np.zeros((9, 3)), "actions": np.zeros((9, 1)), "terminals": np.arange(9) % 3 == 2}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algo": "td4"}, "Unknown algo 'td4'. Did you mean 'td3'"),
        ({"env": "Pendulm-v1"}, "Unknown environment 'Pendulm-v1'. Did you mean 'Pendulum-v1'"),
        ({"env": "CartPole-v1"}, "(?i)CartPole-v1.*discrete"),
        ({"env": None}, "td3 needs an environment"),
        ({"batchsize": 3}, "Unknown setting 'batchsize'. Did you mean 'batch_size'"),
        ({"expectile": 0.9}, "expectile does not apply to td3. It is a setting of iql"),
        ({"learning_rate": 1e-3}, "Its learning rates: actor_lr, critic_lr"),
        ({"lr": 1e-3}, "Its learning rates: actor_lr, critic_lr"),
        ({"algo": "sac", "dataset": ARRAYS}, "dataset does not apply to sac. It is a setting of td3, dac"),
        ({"env_kwargs": "{g:9.8}"}, "env_kwargs must be .* a space after each colon"),
        ({"env_kwargs": "{g=9.8}"}, "env_kwargs must be a mapping"),
        ({"online_steps": 5}, "online_steps applies to td3 only with a dataset"),
        ({"batch_size": "2.5"}, "batch_size must be a whole number"),
        ({"discount": 1.5}, "discount must be at most 1"),
        ({"actor_lr": "inf"}, "actor_lr must be a finite number"),
        ({"save_interval": "soon"}, "save_interval must be steps"),
        ({"target_noise": "linear(1,2)"}, "target_noise must be"),
        ({"preset": "nothing"}, "no preset 'nothing'. Its presets: exorl"),
        ({"config": "absent.yaml"}, "Cannot read absent.yaml"),
        ({"env_kwargs": {"g": object()}}, "env_kwargs is stored"),
        ({"algo": "sac", "image_size": 32}, "image_size applies only with pixels"),
        ({"algo": "sac", "num_min_qs": 3}, "num_min_qs"),
        ({"algo": "dac"}, "dac needs a dataset"),
        ({"algo": "dac", "dataset": ARRAYS, "env": "Hopper-v5"}, r"actions of shape \(1,\), but Hopper-v5 has \(3,\)"),
        ({"algo": "rlpd", "dataset": ARRAYS}, "has no rewards"),
        ({"algo": "rlpd", "dataset": ARRAYS, "pixels": True}, "has no frames"),
        ({"algo": "rlpd", "dataset": ARRAYS, "offline_ratio": 1.1}, "offline_ratio must be at most 1"),
    ],
)
def test_bad_settings_are_named_and_nothing_is_written(changes, message, tmp_path):
    with pytest.raises(lfd.BadInput, match=message):
        lfd.train(**TD3 | changes, save_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_folder_holding_something_else_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("x")
    with pytest.raises(lfd.BadInput, match="thesis.tex"):
        lfd.train(**TD3, save_dir=tmp_path)
    assert len(files(tmp_path)) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1, "tau": 0.1}, "seed was 0, not 1; tau was 0.005, not 0.1"),
        ({"algo": "sac"}, 'algo was "td3", not "sac"'),
        ({"env": "Hopper-v5"}, "env was"),
        ({"init_from": "other@5"}, "init_from was null"),
        ({"preset": "exorl"}, "hidden_dims was"),
        ({"dataset": ARRAYS}, "dataset was null"),
    ],
)
def test_changed_settings_are_refused_by_name_on_resume(changes, message, data, tmp_path):
    run = shutil.copytree(data.td3, tmp_path / "run")
    before = files(run)
    with pytest.raises(lfd.BadInput, match=message):
        lfd.train(save_dir=run, training_steps=300, **changes)
    assert files(run) == before


def test_a_dataset_may_move_but_not_change(data, tmp_path):
    path = shutil.copy(data.pendulum, tmp_path / "first.hdf5")
    lfd.train(**SMALL, algo="bc", dataset=path, training_steps=20, save_dir=tmp_path / "run")
    moved = path.rename(tmp_path / "second.hdf5")
    assert lfd.train(dataset=moved, training_steps=40, save_dir=tmp_path / "run").settings["dataset"] == str(moved)
    moved.unlink()
    lfd.collect("random", moved, env="Pendulum-v1", episodes=12, seed=1)
    with pytest.raises(lfd.BadInput, match="another dataset.*fingerprint"):
        lfd.train(training_steps=60, save_dir=tmp_path / "run")


def test_own_code_must_be_typed_again_and_unchanged(tmp_path):
    source = tmp_path / "own.py"
    source.write_text("import gymnasium\ndef make(): return gymnasium.make('Pendulum-v1')\n")
    settings = {"env": f"{source}:make", "save_dir": tmp_path / "run"}
    lfd.train(**TD3 | settings | {"training_steps": 20})
    for action in (
        lambda: lfd.train(save_dir=tmp_path / "run", training_steps=40),
        lambda: lfd.evaluate(tmp_path / "run"),
    ):
        with pytest.raises(lfd.BadInput, match="give env again"):
            action()
    source.write_text(source.read_text() + "# edited\n")
    with pytest.raises(lfd.BadInput, match="own.py:make has changed.*allow_code_change"):
        lfd.train(**settings, training_steps=40)
    status = lfd.train(**settings, training_steps=40, allow_code_change=True).status()
    assert status["code_changes"] == [{"step": 20, "name": settings["env"]}]


def test_precedence_is_defaults_then_preset_then_file_then_flags(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_bytes(
        b"\xef\xbb\xbfalgo: TD3\r\npreset: exorl\r\nbatch_size: 1e2\r\ntau: 0.5\r\nhidden_dims: [3, 4]\r\n"
    )
    values = run_settings.resolve({"config": config, "env": "Pendulum-v1", "tau": "0.25"}).values
    assert [values[name] for name in ("discount", "actor_lr", "batch_size", "hidden_dims", "tau")] == [
        0.99,
        1e-4,
        100,
        (3, 4),
        0.25,
    ]


def test_collecting_settings_need_online_steps():
    with pytest.raises(lfd.BadInput, match="replay_buffer_size applies.*dataset_size"):
        run_settings.resolve({"algo": "iql", "dataset": "x", "replay_buffer_size": 500})


@pytest.mark.parametrize(
    ("given", "idle", "message"),
    [
        ({"algo": "bc", "dataset": "x"}, {"normalize_rewards": True}, "uses no rewards"),
        ({"algo": "iql", "dataset": "x", "actor_network": "nets:own"}, {"actor_dropout": 0.1}, "only to the built-in"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused_unless_the_run_holds_it(given, idle, message):
    with pytest.raises(lfd.BadInput, match=message):
        run_settings.resolve(given | idle)
    header = run_settings.resolve(given).stored()
    header["settings"] |= idle
    assert run_settings.resolve(given | idle, header).stored() == header


def test_a_branch_of_a_bucket_resumes_with_the_address_as_first_typed():
    given = TD3 | {"init_from": "s3://bucket/parent/"}
    header = run_settings.resolve(given).stored()
    assert run_settings.resolve(given, header).stored() == header


def test_switches_take_absl_s_negative_and_other_flags_need_a_value():
    assert not run_settings.resolve(
        {"algo": "TD3+BC", "dataset": "x", "nonormalize_observations": True}
    ).normalize_observations
    with pytest.raises(lfd.BadInput, match="save_dir needs a value"):
        lfd.train(**TD3, save_dir=True)


def test_a_branch_takes_afresh_what_followed_from_a_setting_that_it_changes():
    parent = (
        run_settings.resolve({"algo": "dac", "dataset": "a"})
        .derive(env="HalfCheetah-v5", random_actions=10_000)
        .stored()
    )
    assert run_settings.resolve({"seed": 1}, parent, branch=True).env == "HalfCheetah-v5"
    branch = run_settings.resolve({"dataset": "b", "learner": "ddpg"}, parent, branch=True)
    assert (branch.env, branch.values["num_qs"]) == (None, 1)


def test_the_step_at_which_a_run_goes_online_cannot_move_behind_it():
    given = {"algo": "bc", "dataset": "x", "training_steps": 1000, "online_steps": 1000}
    header = run_settings.resolve(given).stored()
    with pytest.raises(lfd.BadInput, match="training_steps was 1000, not 500"):
        run_settings.require_unchanged(run_settings.resolve({"training_steps": 500}, header), header, 800)
