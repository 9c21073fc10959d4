"""The settings of a run that belong to no algorithm, environment or dataset."""

import dataclasses
import re
from typing import Any, Literal

from lfd.errors import BadInput
from lfd.fields import setting

MAX_STEPS = 2**31 - 2
_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


@dataclasses.dataclass(frozen=True)
class RunSettings:
    algo: str | None = setting(None, "The algorithm, or your own as module:name.", code=True)
    save_dir: str | None = setting(None, "The run: a folder, or an s3://, gs:// or az:// address.", free=True)
    preset: str | None = setting(None, "A named set of this algorithm's settings.", free=True)
    config: str | None = setting(None, "A YAML file of settings. Flags override it.", free=True)
    seed: int = setting(0, "The source of all randomness.", low=0)
    training_steps: int = setting(
        1_000_000, "Steps in the environment, or updates where nothing is collected.", low=0, high=MAX_STEPS, free=True
    )
    stop_at: int | None = setting(None, "Commit and exit 0 at this step, changing no schedule.", low=0, free=True)
    init_from: str | None = setting(None, "Branch from RUN or RUN@STEP, whose settings become the defaults.", free=True)


@dataclasses.dataclass(frozen=True)
class SaveSettings:
    save_interval: str = setting("60s", "Steps (5000) or time (60s, 5m) between commits; 0 for none.", free=True)
    keep_every: int = setting(0, "Keep a checkpoint for good every this many steps; 0 for none.", low=0, free=True)
    storage_patience: float = setting(600, "Seconds to retry unreachable storage before exit 74.", low=0, free=True)
    cache_dir: str | None = setting(None, "Folder or bucket for derived data. Default: ~/.cache/lfd.", free=True)
    require_exact: bool = setting(False, "Refuse to go on where the run cannot stay exact.", free=True)
    allow_code_change: bool = setting(False, "Resume although your own code has changed.", free=True)
    expect_digest: str | None = setting(None, "Exit 1 unless the run ends with this digest.", free=True)
    device: Literal["cpu", "gpu"] = setting("cpu", "cpu or gpu.", free=True)
    threads: int = setting(0, "Threads for arithmetic; 0 for one a core.", low=0, high=1024, free=True)

    def __post_init__(self) -> None:
        self.interval()

    def interval(self) -> tuple[int, float]:
        """`save_interval` as (steps, seconds). One or both are 0."""
        match = re.fullmatch(r"([\d._]+(?:e\+?\d+)?)\s*([a-z]*)", self.save_interval.strip().lower())
        try:
            if match and match[2]:
                return 0, float(match[1]) * _SECONDS[match[2]]
            if match and float(match[1]).is_integer():
                return int(float(match[1])), 0
        except (KeyError, ValueError):
            pass
        raise BadInput(f"save_interval must be steps (5000) or a time (60s, 5m, 1h), not '{self.save_interval}'.")


@dataclasses.dataclass(frozen=True)
class ReportSettings:
    eval_interval: int = setting(10_000, "Steps between evaluations; 0 for none.", low=0, free=True)
    eval_episodes: int = setting(10, "Episodes in an evaluation.", low=1, free=True)
    eval_step_limit: int = setting(
        10_000, "Longest evaluation episode, if the environment sets no limit.", low=1, free=True
    )
    save_video: bool = setting(False, "Film each evaluation's first episode, into RUN/videos.", free=True)
    log_interval: int = setting(1000, "Steps between rows of metrics.csv.", low=1, free=True)
    progress: bool = setting(True, "Show a progress bar, or lines of progress in a log.", free=True)
    callbacks: tuple[Any, ...] = setting(
        (), "Functions given each row of metrics, as module:name.", free=True, code=True
    )
    wandb_project: str | None = setting(None, "Send metrics to this Weights & Biases project.", free=True)


@dataclasses.dataclass(frozen=True)
class OnlineSettings:
    random_actions: int | None = setting(1000, "Steps of uniformly random actions at the start.", low=0)
    min_samples_to_start: int | None = setting(None, "Steps before learning starts. Default: random_actions.", low=0)
    update_every: int = setting(50, "Steps collected between learning phases.", low=1)
    replay_buffer_size: int = setting(1_000_000, "Newest rows to sample from; a step or a reset adds one.", low=100)


@dataclasses.dataclass(frozen=True)
class RewardSettings:
    reward_scale: float = setting(1.0, "Multiplies the rewards that the agent learns from.", low=-1e30, high=1e30)
    reward_shift: float = setting(0.0, "Is added to them, after scaling.", low=-1e30, high=1e30)


@dataclasses.dataclass(frozen=True)
class OfflineSettings:
    normalize_observations: bool = setting(False, "Standardise observations by the dataset's mean and deviation.")
    normalize_rewards: bool = setting(False, "Scale rewards so that the dataset's returns span the step limit.")
    relabel: bool | None = setting(
        None,
        "Recompute rewards for --env from stored physics. Default: for a dm_control task, if the data has physics.",
    )
    offline_ratio: float = setting(0.5, "Share of each batch from the dataset, once online.", low=0, high=1)
    pretrain_steps: int = setting(0, "Updates on the dataset alone, before the first step.", low=0, high=MAX_STEPS)
    online_steps: int = setting(0, "Steps in the environment after training_steps.", low=0, high=MAX_STEPS, free=True)
