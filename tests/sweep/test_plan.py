import json
import random
import re

import pytest

import lfd
from lfd.cli.sweep import COMMAND
from lfd.sweep import plan
from tests.sweep.gate import RUN


def names(path):
    return [member.name for member in plan.load(path).members]


def test_each_variant_runs_at_each_point_of_the_grid(write, tmp_path):
    variants = {"wide": {"hidden_dims": [64, 64]}, "sac": {"algo": "sac"}, "usual": None}
    members = plan.load(write(grid={"seed": [0, 1]}, variants=variants)).members
    assert [member.name for member in members] == [f"{name},seed={seed}" for name in variants for seed in (0, 1)]
    changed = {"hidden_dims": (64, 64), "seed": 1, "save_dir": f"{tmp_path}/runs/wide,seed=1"}
    assert members[1].settings == RUN | changed
    assert [member.settings["algo"] for member in members] == ["td3", "td3", "sac", "sac", "td3", "td3"]


def test_listed_variants_are_named_by_their_settings_or_their_name(write):
    variants = [{"tau": 0.01, "hidden_dims": "8,8"}, {"name": "mine", "tau": 0.02}, {}]
    assert names(write(variants=variants)) == ["hidden_dims=8x8,tau=0.01", "mine", "base"]


def test_names_survive_reordering_respelling_and_new_values(write):
    before = names(write(grid={"seed": [1, 2], "actor_lr": [0.001], "target_actor": [True]}))
    after = names(write(grid={"Target-Actor": ["yes"], "actor_lr": ["1e-3", 3e-4], "seed": [3, 2.0, "1"]}))
    assert before == ["actor_lr=0.001,seed=1,target_actor=true", "actor_lr=0.001,seed=2,target_actor=true"]
    assert set(before) < set(after)


def test_any_text_gives_distinct_names_that_are_safe_in_a_path_or_a_shell(write):
    rng = random.Random(0)
    pieces = ["..", "/", " ", "@5", "$(x)", "é", "\n", "_", "-", "a", "long" * 40, "sweep.json"]
    labels = {"".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(300)} | set(pieces)
    found = names(write(variants=dict.fromkeys(labels)))
    assert len(set(found)) == len(labels)
    assert all(re.fullmatch(r"[A-Za-z0-9][\w=,.+-]{0,119}", name, re.ASCII) for name in found)
    assert "sweep.json" not in found


def test_config_files_presets_and_flags_take_their_usual_places(write, tmp_path):
    (tmp_path / "shared.yaml").write_text("algo: td3\nenv: Pendulum-v1\ntau: 0.5\nbatch_size: 8\nsave_dir: old\n")
    path = write({"config": str(tmp_path / "shared.yaml"), "tau": 0.25}, variants={"a": {"seed": 1, "preset": "exorl"}})
    [member] = plan.load(path, {"root": "s3://bucket/x/"}, {"seed": "9"}).members
    expected = {"algo": "td3", "env": "Pendulum-v1", "tau": 0.25, "batch_size": 8, "seed": 9, "preset": "exorl"}
    assert member.settings == expected | {"save_dir": "s3://bucket/x/a"}


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = "root: r\nbase:\n  algo: td3\n  env: Pendulum-v1\ngrid:\n  training_steps: [1e3, 2_000]\n"
    (tmp_path / "s.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert names(str(tmp_path / "s.yaml")) == ["training_steps=1000", "training_steps=2000"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gird": {}}, "Unknown key 'gird'. Did you mean 'grid'"),
        ({"seed": 1}, "seed is a run's setting: put it under base"),
        ({"root": None}, "root is missing"),
        ({"cpus": 0}, "cpus must be at least 1"),
        ({"base": [1]}, "base must hold"),
        ({"base": RUN | {"save_dir": "x"}}, "base may not set save_dir"),
        ({"grid": {"sede": [1]}}, "Unknown setting 'sede'. Did you mean 'seed'"),
        ({"grid": {"seed": 1}}, "grid: seed must be a list"),
        ({"grid": {"seed": []}}, "grid: seed must be a list"),
        ({"grid": {"seed": [0, 1, -1]}}, "run seed=-1: seed must be at least 0"),
        ({"grid": {"tau": [0.1, "1e-1"]}}, "Two runs would be named tau=0.1"),
        ({"grid": {"seed": [1], "Seed": [2]}}, "grid has seed twice"),
        ({"grid": {"algo": ["td3", "sac"], "policy_delay": [1]}}, "policy_delay does not apply to sac"),
        ({"grid": dict.fromkeys(["seed", "batch_size", "update_every"], list(range(1, 1001)))}, "1,000,000,000 runs"),
        ({"grid": {"seed": [1]}, "variants": [{"seed": 2}]}, "seed is set by both the grid and a variant"),
        ({"variants": "a"}, "variants must be a list"),
        ({"variants": {"a": 1}}, "variants: a must hold"),
        ({"variants": {"a": {}, "A": {}}}, "Two runs would be named A"),
        ({"grid": {"env": ["Pendulum-v1", "Pendulim-v1"]}}, "env: Unknown environment 'Pendulim-v1'"),
        ({"base": {"algo": "bc"}, "grid": {"dataset": ["absent.hdf5"]}}, "dataset: There is no dataset at absent"),
    ],
)
def test_a_bad_file_is_refused_whole_naming_the_key(keys, message, write, tmp_path):
    with pytest.raises(lfd.BadInput, match=re.escape(message)):
        COMMAND([write(**keys)])
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--index=2"], "index must be from 0 to 1"),
        (["--member=seed=2"], "Unknown member 'seed=2'"),
        (["--index=0", "--address=auto"], "cannot be used together"),
        (["--seed=3"], "seed is set by both the grid and a flag"),
    ],
)
def test_bad_flags_are_refused(flags, message, write, tmp_path):
    with pytest.raises(lfd.BadInput, match=message):
        COMMAND([write(grid={"seed": [0, 1]}), *flags])
    assert not (tmp_path / "runs").exists()


def test_list_prints_the_names_and_writes_nothing(write, tmp_path, capsys):
    path = write(grid={"seed": [1, 0], "algo": ["td3", "sac"]})
    COMMAND([path, "--list"])
    listed = capsys.readouterr().out.split()
    assert listed == ["algo=td3,seed=1", "algo=sac,seed=1", "algo=td3,seed=0", "algo=sac,seed=0"]
    COMMAND([path, "--list", "--json"])
    assert list(json.loads(capsys.readouterr().out)["runs"]) == listed
    assert not (tmp_path / "runs").exists()
