"""What an environment and its wrappers keep from one episode to the next: generators, statistics, declared state."""

import copy
import inspect
import random
import zlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from lfd.errors import BadInput
from lfd.tree import Tree

_INNER = ("env", "gym_env", "_env", "_environment", "_gym_env")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_SEARCH_DEPTH = 4
_SEARCH_WIDTH = 256


def unwrap(env: Any) -> list[Any]:
    """The wrappers from the outside in, then the environment itself."""
    layers = [env]
    while True:
        attributes = getattr(layers[-1], "__dict__", {})
        inner = [attributes[name] for name in _INNER if hasattr(attributes.get(name), "step")]
        if not inner or any(inner[0] is layer for layer in layers):
            return layers
        layers.append(inner[0])


class OwnGenerators:
    """The generators held by the layers, their spaces and their other attributes.

    Seeding them all at each reset makes an episode a function of its seed, even where `reset` ignores the seed.
    """

    def __init__(self, layers: list[Any]) -> None:
        for layer in layers:  # a space declared on the class would share its generator with every other copy
            for name in ("action_space", "observation_space"):
                if hasattr(space := getattr(type(layer), name, None), "sample"):
                    vars(layer).setdefault(name, copy.deepcopy(space))
        seen = {id(np.random.random.__self__), id(random.random.__self__)}  # type: ignore[attr-defined]
        seen.update(map(id, layers))
        self._places = [place for index, layer in enumerate(layers) for place in _find(layer, str(index), 0, seen)]

    def seed(self, seed: int) -> None:
        """Seeds each in place, with a stream that depends on where it is kept."""
        for holder, key, salt in self._places:
            generator, number = holder[key], (seed ^ salt) % 2**32
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(number).state
            elif isinstance(generator, np.random.RandomState | random.Random):
                generator.seed(number)


def _find(value: Any, path: str, depth: int, seen: set[int]) -> Iterator[tuple[Any, Any, int]]:
    """Yields (container, key, salt). The place is kept, not the generator, because `reset` may put a new one there."""
    is_space = hasattr(type(value), "sample")  # Gymnasium's or gym's
    if is_space or (depth == 0 and getattr(value, "unwrapped", None) is value):
        getattr(value, "np_random", None)  # made on first use, which would be too late to find it
    holder = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", None)
    if not isinstance(holder, dict | list | tuple) or len(holder) > _SEARCH_WIDTH or isinstance(value, ModuleType):
        return
    for key, child in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        if id(child) in seen or not isinstance(key, str | int):
            continue
        if isinstance(child, _GENERATORS):
            seen.add(id(child))
            yield holder, key, zlib.crc32(f"{path}.{key}".encode())
        elif depth < _SEARCH_DEPTH and not inspect.isroutine(child):
            seen.add(id(child))
            yield from _find(child, f"{path}.{key}", depth + 1, seen)


class CarriedState:
    """What `reset` does not clear: Gymnasium's normalisers, and any layer with `get_state` and `set_state`."""

    def __init__(self, layers: list[Any]) -> None:
        self._layers = [
            layer for layer in layers if isinstance(layer, NormalizeObservation | NormalizeReward) or _declares(layer)
        ]

    def get(self, before_first_reset: bool = False) -> Tree:
        """A copy, with one entry for each such layer."""
        return [_plain(_get(layer, before_first_reset), layer) for layer in self._layers]

    def fits(self, state: Tree) -> bool:
        """Whether `state` came from as many layers as there are here."""
        return len(state) == len(self._layers)

    def set(self, state: Tree) -> None:
        """Puts back what `get` returned."""
        for layer, saved in zip(self._layers, state, strict=True):
            saved = _plain(saved, layer)
            if isinstance(layer, NormalizeObservation):
                vars(layer.obs_rms).update(saved)
            elif isinstance(layer, NormalizeReward):
                vars(layer.return_rms).update(saved["statistics"])
                layer.discounted_reward = saved["return"]
            elif saved is not None:
                layer.set_state(saved)

    def freeze(self) -> None:
        """Stops the statistics from moving, and leaves rewards unscaled so that returns can be compared."""
        for layer in self._layers:
            if isinstance(layer, NormalizeObservation | NormalizeReward):
                layer.update_running_mean = False
            if isinstance(layer, NormalizeReward):
                layer.return_rms.var = np.float64(1 - layer.epsilon)


def _declares(layer: Any) -> bool:
    getter, setter = getattr(type(layer), "get_state", None), getattr(type(layer), "set_state", None)
    if getter is None or setter is None or getter.__module__.startswith("tf_agents."):  # those only raise or forward
        return False
    try:
        inspect.signature(setter).bind(layer, None)
    except TypeError:  # MuJoCo environments have set_state(qpos, qvel), which is something else
        return False
    return True


def _get(layer: Any, before_first_reset: bool) -> Any:
    if isinstance(layer, NormalizeObservation):
        return vars(layer.obs_rms)
    if isinstance(layer, NormalizeReward):
        return {"statistics": vars(layer.return_rms), "return": layer.discounted_reward}
    try:
        return layer.get_state()
    except AttributeError:
        if before_first_reset:  # it reads something that reset creates
            return None
        raise


def _plain(value: Any, layer: Any) -> Tree:
    """A deep copy made only of what a checkpoint can hold."""
    if value is None or isinstance(value, bool | int | float | str | bytes | np.number | np.bool_):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.copy()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(child, layer) for key, child in value.items()}
    if isinstance(value, list | tuple):
        children = [_plain(child, layer) for child in value]
        return children if isinstance(value, list) else tuple(children)
    raise BadInput(
        f"{type(layer).__name__}.get_state() returned a {type(value).__name__} that cannot be stored. "
        "Return numbers, text and NumPy arrays, in lists, tuples and dicts with text keys."
    )
