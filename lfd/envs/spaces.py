"""Turns an environment's own observations and actions into flat float32 vectors, and back."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from lfd.errors import BadInput

_UNBOUNDED = 1e9  # MuJoCo writes "no limit" as 1e10


def from_unit(actions: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Actions (..., A) in [-1, 1] -> float32 in [low, high]. Bounds of ±1 change no bit."""
    return (np.asarray(actions, np.float32) * ((high - low) / 2) + (high + low) / 2).astype(np.float32, copy=False)


def to_unit(actions: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The inverse of `from_unit`, without clipping. A component whose bounds are equal is only centred."""
    half = np.where(high > low, (high - low) / 2, 1)
    return ((actions - (high + low) / 2) / half).astype(np.float32, copy=False)


class Actions:
    """A continuous action space of any shape, driven by vectors in [-1, 1]."""

    def __init__(self, space: spaces.Space, name: str) -> None:
        if not _continuous(space):
            raise BadInput(f"{name} has discrete actions, {space}. lfd needs continuous ones (a float Box).")
        flat: Any = spaces.flatten_space(space)
        low, high = flat.low.astype(np.float64), flat.high.astype(np.float64)
        no_low, no_high = low <= -_UNBOUNDED, high >= _UNBOUNDED
        if no_low.any() or no_high.any():
            _warn_unbounded(name)
            low = np.where(no_low, np.where(no_high, -1, high - 2), low)
            high = np.where(no_high, low + 2, high)
        self.low, self.high = low.astype(np.float32), high.astype(np.float32)
        self._half, self._centre = (self.high - self.low) / 2, (self.high + self.low) / 2
        self._limits = low.astype(flat.dtype), high.astype(flat.dtype)
        self._space = space
        self._is_flat = isinstance(space, spaces.Box) and len(space.shape) == 1

    def scale(self, actions: np.ndarray) -> np.ndarray:
        """float32 (..., A) -> a new array in the space's units and dtype, clipped to its bounds."""
        scaled = np.minimum(np.maximum(actions * self._half + self._centre, self._limits[0]), self._limits[1])
        return scaled.astype(self._limits[0].dtype, copy=False)

    def native(self, action: np.ndarray) -> Any:
        """float32 (A,) -> what the environment's `step` takes."""
        return self.scale(action) if self._is_flat else spaces.unflatten(self._space, self.scale(action))


@functools.cache  # one line, however many copies are made
def _warn_unbounded(name: str) -> None:
    logging.getLogger("lfd").warning("%s has unbounded actions, so lfd uses a range of width 2 for them.", name)


def _continuous(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_continuous, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def flattener(space: spaces.Space, name: str) -> tuple[int, Callable[[Any], np.ndarray]]:
    """The size of a flat observation, and a function that makes a new one in the order of `spaces.flatten`."""
    if not space.is_np_flattenable:
        raise BadInput(f"{name} has observations of no fixed size, {space}. Add a wrapper that gives them one.")
    size = spaces.flatdim(space)
    if isinstance(space, spaces.Box):
        return size, lambda observation: np.array(observation, np.float32).ravel()
    if isinstance(space, spaces.Dict) and all(isinstance(part, spaces.Box) for part in space.values()):
        keys = list(space)
        return size, lambda observation: np.concatenate([observation[key] for key in keys], None, dtype=np.float32)
    return size, lambda observation: np.array(spaces.flatten(space, observation), np.float32)
