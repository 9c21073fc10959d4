"""Preference Transformer's second stage (Kim et al., 2023): IQL on a learned reward, with that program's flags."""

import dataclasses
import logging
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Literal

from lfd.checkpoint.stores import open_store
from lfd.datasets import d4rl
from lfd.errors import BadInput
from lfd.preferences.relabel import normalization_for
from lfd.run import settings as run_settings
from lfd.run.metrics import Row
from lfd.run.stored import Run
from trainers.program import Flag, Program, Settings, needless

_ALGORITHMS = {"MR": "reward_mr", "NMR": "reward_nmr", "PrefTransformer": "reward_pt"}
_PRESETS = {"antmaze": "antmaze"} | dict.fromkeys(("pen", "hammer", "door", "relocate"), "adroit")
_LOCOMOTION: Settings = {"preset": None, "eval_interval": 5000}
_TRUE_REWARD: dict[str, Settings] = {"locomotion": {"normalize_rewards": True}, "antmaze": {"reward_shift": -1}}


def _task(flags: SimpleNamespace) -> Settings:
    named, how = d4rl.lookup(flags.env_name), normalization_for(flags.env_name)
    preset = named and _PRESETS.get(named.family)
    settings = {"algo": "iql", "dataset": flags.env_name} | ({"preset": preset} if preset else _LOCOMOTION)
    if flags.use_reward_model:
        return settings | _learned(flags) | {"reward_normalization": how}
    if flags.ckpt_dir:
        logging.getLogger("lfd").warning("Training on the true reward: ckpt_dir is read only with --use_reward_model.")
    return settings | _TRUE_REWARD.get(how, {})


def _learned(flags: SimpleNamespace) -> Settings:
    """The run knows its own type and window, so those two flags are only checked."""
    from lfd.run.relabelling import StoredModel

    if not flags.ckpt_dir:
        raise BadInput("Give --ckpt_dir: the save_dir of `lfd train --algo=reward_pt`, reward_mr or reward_nmr.")
    stored = StoredModel(flags.ckpt_dir)
    algo = stored.header["settings"]["algo"]
    if flags.model_type and _ALGORITHMS[flags.model_type] != algo:
        raise BadInput(f"model_type is {flags.model_type}, but {flags.ckpt_dir} is a run of {algo}.")
    if stored.model.markovian:
        return {"reward_model": flags.ckpt_dir}
    if flags.seq_len not in (None, stored.length):
        raise BadInput(f"seq_len is {flags.seq_len}, but {flags.ckpt_dir} was trained on segments of {stored.length}.")
    return {"reward_model": flags.ckpt_dir, "label_mode": flags.label_mode, "use_diff": flags.use_diff}


@dataclasses.dataclass
class ProgressFile:
    """A callback that rewrites progress.txt, lines of `<step> <return>`, before each evaluation is committed."""

    location: str
    rows: list[Row] | None = None

    def __call__(self, row: Row) -> None:
        if "eval/return" not in row:
            return
        if self.rows is None:
            self.rows = [
                old for old in Run(self.location).metrics if "eval/return" in old and old["step"] < row["step"]
            ]
        self.rows.append(row)
        lines = [f"{one['step']} {one.get('eval/normalized_score', one['eval/return']):.1f}\n" for one in self.rows]
        open_store(self.location).put("progress.txt", "".join(lines).encode())


class _WithProgressFile(Program):
    def settings(self, argv: Sequence[str]) -> Settings:
        settings = super().settings(argv)
        callbacks = run_settings.any_mode()["callbacks"].parse(settings.get("callbacks"))
        return settings | {"callbacks": (*callbacks, ProgressFile(settings["save_dir"]))}


PROGRAM = _WithProgressFile(
    name="preference",
    description="Trains IQL offline, on a dataset's own rewards or on those of a reward model.\n"
    "Train the model first, with `lfd train --algo=reward_pt --labels=...`.",
    example="--env_name=hopper-medium-replay-v2 --use_reward_model --ckpt_dir=runs/reward --save_dir=runs/hopper",
    fixed=_task,
    flags={
        "env_name": Flag("halfcheetah-expert-v2", "A D4RL name, metaworld_TASK-v2, or a dataset's path.", None),
        "max_steps": Flag(1_000_000, "Updates.", "training_steps"),
        "batch_size": Flag(256, "Rows in a batch."),
        "use_reward_model": Flag(False, "Replace the dataset's rewards with those of ckpt_dir.", None),
        "ckpt_dir": Flag(None, "The reward model's run.", None),
        "model_type": Flag(
            None, "MR, NMR or PrefTransformer. Default: the run's.", None, Literal["MR", "NMR", "PrefTransformer"]
        ),
        "seq_len": Flag(None, "Steps in a window. Default: as the model was trained.", None, int),
        "use_diff": Flag(False, "Take the change that a row makes to its window's reward.", None),
        "label_mode": Flag("last", "A window's last reward, or their mean.", None, Literal["last", "mean"]),
        "comment": needless("comment is not needed: the run is kept in save_dir itself."),
        "eval_episodes": Flag(None, "Episodes in an evaluation. Default: 10, or 100 on AntMaze.", type=int),
        "eval_interval": Flag(
            None, "Updates between evaluations. Default: 5000; Adroit 50000; AntMaze 100000.", type=int
        ),
        "log_interval": Flag(1000, "Updates between rows of metrics."),
        "tqdm": Flag(True, "Show progress.", "progress"),
        "seed": Flag(42, "The source of all randomness."),
    },
    configs={
        "mujoco_config": _LOCOMOTION,
        "metaworld_config": _LOCOMOTION,
        "antmaze_config": {"preset": "antmaze"},
        "adroit_config": {"preset": "adroit"},
    },
    config_names={"dropout_rate": "actor_dropout"},
)

if __name__ == "__main__":
    PROGRAM.main()
