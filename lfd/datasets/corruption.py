"""Damage done to a dataset on purpose, as a pure function of the data, the settings and the seed."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

import numpy as np

from lfd import seeds
from lfd.errors import BadInput
from lfd.fields import setting

Field = Literal["obs", "act", "rew", "dynamics"]

COLUMNS = dict(zip(get_args(Field), ("observation", "action", "reward", "next_observation"), strict=True))
"""The column that each field names, in the order in which they are damaged."""

RANDOM_REWARD = 30.0
"""A random reward is uniform within this many times the scale."""

_DEFAULTS = {"corrupt": tuple(COLUMNS), "corruption_rate": 0.3, "corruption_scale": 1.0}
_BLOCK = 2**16

Search = Callable[[str, dict[str, np.ndarray], np.ndarray, np.ndarray], np.ndarray]
"""(column, the chosen rows' columns, the column's deviation (n,), starting offsets (rows, n)) -> worse offsets.
Offsets are in deviations, and stay within the scale."""


@dataclasses.dataclass(frozen=True)
class CorruptionSettings:
    corruption: Literal["none", "random", "adversarial"] = setting(
        "none", "Damage the dataset before training: none, random or adversarial."
    )
    corrupt: tuple[Field, ...] | None = setting(None, "Fields to damage, of obs,act,rew,dynamics. Default: all four.")
    corruption_rate: float | None = setting(None, "Share of rows damaged in each field. Default: 0.3.", low=0, high=1)
    corruption_scale: float | None = setting(
        None, "The largest change, in standard deviations of the field. Default: 1.", low=0, high=1e6
    )
    attacker: str | None = setting(None, "The run whose critics an adversarial corruption attacks.", free=True)

    def __post_init__(self) -> None:
        if self.corruption == "none":
            for name in (*_DEFAULTS, "attacker"):
                if getattr(self, name) is not None:
                    raise BadInput(f"{name} applies only with --corruption=random or --corruption=adversarial.")
        if self.corrupt == ():
            raise BadInput(f"corrupt must name at least one of {', '.join(COLUMNS)}.")
        if self.corruption == "random" and self.attacker is not None:
            raise BadInput("attacker applies only with --corruption=adversarial.")
        if self.searches and self.attacker is None:
            raise BadInput(
                "Adversarial corruption of obs, act or dynamics needs --attacker: a run with critics, such as edac "
                "trained on the clean dataset."
            )

    def in_effect(self) -> dict[str, Any]:
        """The fields, rate and scale, with defaults filled in; nothing without a corruption."""
        if self.corruption == "none":
            return {}
        return {name: value if (given := getattr(self, name)) is None else given for name, value in _DEFAULTS.items()}

    @property
    def searches(self) -> bool:
        """Whether any of the damage is found by following an attacker's gradient."""
        return self.corruption == "adversarial" and set(self.in_effect()["corrupt"]) != {"rew"}


def deviation(column: np.ndarray) -> np.ndarray:
    """Each component's standard deviation, summed in float64 without a float64 copy of the whole."""
    blocks = [column[start : start + _BLOCK] for start in range(0, len(column), _BLOCK)]
    mean = sum(block.sum(0, np.float64) for block in blocks) / len(column)
    return np.sqrt(sum(np.square(block - mean).sum(0) for block in blocks) / len(column)).astype(np.float32)


def damage(
    columns: Mapping[str, np.ndarray], settings: CorruptionSettings, seed: int, search: Search | None = None
) -> np.ndarray:
    """Damages the float32 `columns`, one entry a transition, in place. Returns which rows were chosen, (N,) bool.

    Each field has its own rows and noise, which depend on the seed alone: not on the kind of corruption, nor on the
    other fields. A later field's search sees the earlier damage.
    """
    fields, rate, scale = settings.in_effect().values()
    touched = np.zeros(len(columns["reward"]), bool)
    for field, name in COLUMNS.items():
        if field not in fields:
            continue
        column, rng = columns[name], seeds.generator(seed, "corruption", field)
        rows = np.flatnonzero(rng.random(len(column)) < rate)
        offsets = (2 * rng.random((len(rows), *column.shape[1:]), np.float32) - 1) * np.float32(scale)
        if field == "rew":
            column[rows] = RANDOM_REWARD * offsets if settings.corruption == "random" else -scale * column[rows]
        else:
            spread = deviation(column)
            if search:
                offsets = search(name, {one: columns[one][rows] for one in COLUMNS.values()}, spread, offsets)
            column[rows] += offsets * spread
        touched[rows] = True
    return touched
