"""Chooses and thins demonstrations as DAC does."""

import dataclasses

import numpy as np

from lfd import seeds
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.replay.table import Table

USUAL_TRAJECTORIES = 11


@dataclasses.dataclass(frozen=True)
class DemonstrationSettings:
    num_expert_trajectories: int | None = setting(
        None, "Demonstrations to draw from the file. Default: up to 11.", low=1
    )
    trajectory_size: int = setting(50, "Steps to keep of a full-length demonstration, evenly spaced.", low=1)


def choose(
    table: Table, lengths: np.ndarray, step_limit: int, settings: DemonstrationSettings, absorbing: bool, seed: int
) -> Table:
    """Every k-th step of some episodes, for k = step_limit // trajectory_size.

    With `absorbing`, each episode that terminates adds one row of mask -1. Those are not thinned, so they get a
    `weight` of 1 / k.
    """
    count = settings.num_expert_trajectories or min(USUAL_TRAJECTORIES, len(lengths))
    if count > len(lengths):
        raise BadInput(f"num_expert_trajectories is {count}, but the dataset has only {len(lengths)} episodes.")
    rng, stride = seeds.generator(seed, "demonstrations"), max(1, step_limit // settings.trajectory_size)
    episodes = rng.permutation(len(lengths))[:count]
    ends, lengths = np.cumsum(lengths)[episodes], lengths[episodes]
    offsets = rng.integers(np.minimum(stride, lengths))  # so that a very short episode still gives a step
    kept = np.concatenate(
        [np.arange(start, end, stride) for start, end in zip(ends - lengths + offsets, ends, strict=True)]
    )
    absorbed = ends[table.columns["mask"][ends - 1] == 0] - 1 if absorbing else ends[:0]
    index = np.concatenate([kept, absorbed])
    columns = {name: column[index] for name, column in table.columns.items()}
    columns["weight"] = np.ones(len(index), np.float32)
    for name, value in (("action", 0), ("mask", -1), ("weight", 1 / stride)):
        columns[name][len(kept) :] = value
    pairs = table.observations[table.rows[index][:, None] + [0, 1]]
    return Table(pairs.reshape(2 * len(index), -1), 2 * np.arange(len(index)), columns)
