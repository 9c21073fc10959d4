"""Damage done to a dataset on purpose."""

import dataclasses
from typing import Literal

from lfd.fields import setting


@dataclasses.dataclass(frozen=True)
class CorruptionSettings:
    corruption: Literal["none", "random", "adversarial"] = setting("none", "none, random or adversarial.")
