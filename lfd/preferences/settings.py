"""The settings that choose labels, and those that apply a reward model to a dataset."""

import dataclasses

from lfd.fields import setting


@dataclasses.dataclass(frozen=True)
class LabelSettings:
    labels: str | None = setting(None, "A label file or folder, or scripted.", free=True)


@dataclasses.dataclass(frozen=True)
class RelabelSettings:
    reward_model: str | None = setting(None, "A reward model's run, whose rewards replace the dataset's.", free=True)
