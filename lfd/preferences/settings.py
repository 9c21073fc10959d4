"""The settings that choose labels, and those that apply a reward model to a dataset."""

import dataclasses
from typing import Literal

from lfd.errors import BadInput
from lfd.fields import setting

MAX_LENGTH = 1000
MAX_PAIRS = 1_000_000
DEFAULT_LENGTH = 25
DEFAULT_PAIRS = 1000
DEFAULT_SEED = 42


@dataclasses.dataclass(frozen=True)
class LabelSettings:
    labels: str | None = setting(None, "A label file, a folder of published labels, or scripted.", free=True)
    num_query: int | None = setting(
        None, "Pairs to script (default 1000), or how many of a file's last labels to use.", low=1, high=MAX_PAIRS
    )
    query_len: int | None = setting(
        None, "Steps in a segment. Default: that of the labels, or 25 if scripted.", low=1, high=MAX_LENGTH
    )
    data_seed: int = setting(DEFAULT_SEED, "Chooses the scripted pairs, so that they do not vary with seed.", low=0)
    use_human_label: bool = setting(True, "Off: keep a file's pairs, but have the scripted teacher label them.")
    teacher_ties: Literal["equal", "first"] = setting("equal", "The scripted label for equal sums: equal or first.")
    skip_ties: float = setting(0.0, "Share of scripted pairs that are redrawn while they are tied.", low=0, high=1)
    balance: bool = setting(False, "Train on all pairs that are not ties, and as many ties drawn with replacement.")
    validation_share: float = setting(
        0.1,
        "Share of pairs, the last, held out of training. With 0, the training loss picks the best.",
        low=0,
        high=0.9,
    )


@dataclasses.dataclass(frozen=True)
class RelabelSettings:
    reward_model: str | None = setting(None, "A reward model's run, whose rewards replace the dataset's.", free=True)
    label_mode: Literal["last", "mean"] = setting("last", "A row's reward: the last of its window's, or their mean.")
    use_diff: bool = setting(False, "Take the change that a row makes to its window's last reward, or to their sum.")
    reward_normalization: Literal["auto", "range", "locomotion", "antmaze", "none"] = setting(
        "auto", "How learned rewards are rescaled: range, locomotion, antmaze, none, or auto to go by the task."
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if self.reward_model is None and getattr(self, field.name) != field.default:
                raise BadInput(f"{field.name} applies only with reward_model.")
