import shlex

import pytest

import lfd
from lfd.run import settings
from tests.contract.preference_cases import trained
from trainers.preference import PROGRAM, ProgressFile


def resolved(*flags):
    return settings.resolve(PROGRAM.settings(["--save_dir=run", *flags])).values


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hopper-medium-replay-v2", (0.7, 3, 0, 5000, 10, True, 0)),
        ("ant-medium-v2", (0.7, 3, 0, 5000, 10, False, 0)),
        ("antmaze-large-play-v2", (0.9, 10, 0, 100_000, 100, False, -1)),
        ("pen-human-v1", (0.7, 0.5, 0.1, 50_000, 10, False, 0)),
        ("metaworld_door-open-v2", (0.7, 3, 0, 5000, 10, False, 0)),
    ],
)
def test_each_family_gets_its_published_settings(name, expected):
    values = resolved(f"--env_name={name}")
    names = "expectile temperature actor_dropout eval_interval eval_episodes normalize_rewards reward_shift"
    assert tuple(values[one] for one in names.split()) == expected
    assert (values["dataset"], values["seed"], values["training_steps"]) == (name, 42, 1_000_000)


def test_the_original_command_line(data):
    model = trained(data, "reward_pt")
    values = resolved(
        *shlex.split("--env_name antmaze-medium-play-v2 --config configs/antmaze_config.py --config.dropout_rate=0.2"),
        *shlex.split(f"--use_reward_model --model_type PrefTransformer --ckpt_dir {model} --seq_len 6"),
        *shlex.split("--eval_interval 7 --comment trial --use_diff --label_mode mean --notqdm"),
    )
    expected = {"reward_model": model, "reward_normalization": "antmaze", "reward_shift": 0, "expectile": 0.9}
    expected |= {"actor_dropout": 0.2, "eval_interval": 7, "use_diff": True, "label_mode": "mean", "progress": False}
    assert {name: values[name] for name in expected} == expected


def test_flags_that_contradict_the_model_are_refused(data):
    learned = ["--use_reward_model", f"--ckpt_dir={trained(data, 'reward_pt')}"]
    for flags, message in [
        (learned[:1], "Give --ckpt_dir"),
        ([*learned, "--seq_len=25"], "segments of 6"),
        ([*learned, "--model_type=MR"], "is a run of reward_pt"),
        ([*learned, "--model_type=MLP"], "one of MR, NMR, PrefTransformer"),
    ]:
        with pytest.raises(lfd.BadInput, match=message):
            resolved(*flags)


def test_progress_txt_has_every_evaluation_once_after_a_resume(data, tmp_path):
    flags = [f"--env_name={data.pendulum}", f"--save_dir={tmp_path}", "--max_steps=30", "--config.hidden_dims=8"]
    flags += [
        "--eval_interval=10",
        "--eval_episodes=1",
        "--use_reward_model",
        f"--ckpt_dir={trained(data, 'reward_mr')}",
    ]
    PROGRAM([*flags, "--stop_at=15"])
    assert len((tmp_path / "progress.txt").read_text().splitlines()) == 1
    PROGRAM(flags)
    lines = [list(map(float, line.split())) for line in (tmp_path / "progress.txt").read_text().splitlines()]
    assert [step for step, _ in lines] == [10, 20, 30]
    assert [x for _, x in lines] == pytest.approx([row["eval/return"] for row in lfd.Run(tmp_path).metrics], abs=0.051)


def test_progress_txt_gives_the_normalised_score_where_there_is_one(tmp_path):
    ProgressFile(str(tmp_path), [])({"step": 5, "eval/return": 3000.0, "eval/normalized_score": 92.81})
    assert (tmp_path / "progress.txt").read_text() == "5 92.8\n"
