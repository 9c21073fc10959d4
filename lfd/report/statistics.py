"""The interquartile mean across seeds and its bootstrap interval (Agarwal et al. 2021)."""

import dataclasses
from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
MOST_POINTS = 200


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis: the mean without the lowest and highest quarter, rounded down. Up to 3 values, the mean."""
    count = values.shape[-1]
    return np.sort(values, -1)[..., count // 4 : count - count // 4].mean(-1)


def interval(values: np.ndarray) -> np.ndarray:
    """(points, seeds) -> (2, points): the 95% percentile interval. The same values always give the same interval."""
    count = values.shape[-1]
    picks = np.sort(np.random.default_rng(0).integers(count, size=(RESAMPLES, count)))
    kept = picks[:, count // 4 : count - count // 4]
    # Among sorted values the middle picks are the middle values, so a resample is one row of weights.
    weights = np.array([np.bincount(row, minlength=count) for row in kept]) / kept.shape[1]
    return np.percentile(np.sort(values, -1) @ weights.T, [2.5, 97.5], axis=-1)


@dataclasses.dataclass(frozen=True)
class Curve:
    """Each (points,). With one seed, `low` and `high` equal `middle`."""

    steps: np.ndarray
    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seeds: int


def combine(series: Sequence[tuple[np.ndarray, np.ndarray]]) -> Curve | None:
    """One curve from each seed's (steps, values), over the steps that all of them span. None if there are none."""
    if not series:
        return None
    steps = np.unique(np.concatenate([one for one, _ in series]))
    steps = steps[(steps >= max(one[0] for one, _ in series)) & (steps <= min(one[-1] for one, _ in series))]
    if not steps.size:
        return None
    steps = steps[thinned(steps.size)]
    values = np.stack([np.interp(steps, *one) for one in series], -1)
    low, high = interval(values)
    return Curve(steps, interquartile_mean(values), low, high, len(series))


def thinned(count: int) -> np.ndarray:
    """Evenly spread indices, the first and last among them."""
    return np.linspace(0, count - 1, min(count, MOST_POINTS)).round().astype(int)
