"""Copies a user's live objects (arrays, variables, models, generators) to a storable tree, and back in place."""

import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lfd.errors import BadInput
from lfd.tree import Tree

_PLAIN = (type(None), bool, int, float, str, bytes)


def read(state: dict[str, Any]) -> tuple[Tree, dict[str, str]]:
    """A copy that shares no memory with `state`, and the kind, type and shape of each thing in it, by path."""
    layout: dict[str, str] = {}
    return {name: _read(value, name, layout) for name, value in state.items()}, layout


def _read(value: Any, path: str, layout: dict[str, str]) -> Tree:
    if type(value) in _PLAIN:
        layout[path] = "a value"
        return value
    if isinstance(value, dict):
        layout[path] = "a dict"
        if not all(type(key) in (str, int) for key in value):
            raise BadInput(f"'{path}' has keys that are neither text nor whole numbers, so it cannot be saved.")
        return {key: _read(child, f"{path}/{key}", layout) for key, child in value.items()}
    if isinstance(value, list | tuple):
        layout[path] = "a sequence"
        if all(type(child) in _PLAIN for child in value):  # a long list of numbers is one entry
            children = list(value)
        else:
            children = [_read(child, f"{path}/{index}", layout) for index, child in enumerate(value)]
        return children if isinstance(value, list) else tuple(children)
    if isinstance(value, np.ndarray | np.generic) or _is_variable(value) or _is_tensor(value):
        array = np.array(value if isinstance(value, np.ndarray | np.generic) else value.numpy())
        if array.dtype.kind not in "biufc":
            raise BadInput(f"'{path}' has the type {array.dtype}, and only arrays of NumPy's numbers can be saved.")
        layout[path] = f"{'a variable' if _is_variable(value) else 'an array'} of {array.dtype} {list(array.shape)}"
        return array[()] if isinstance(value, np.generic) else array
    if accessors := _accessors(value):
        layout[path] = f"a {type(value).__name__}"
        try:
            return _read(accessors[0](), path, {})
        except NotImplementedError:  # as TF-Agents' environments do by default
            raise BadInput(f"'{path}' cannot be saved: {type(value).__name__} does not implement get_state.") from None
    if (variables := _variables(value)) is not None:
        return _read(variables, path, layout)
    raise BadInput(
        f"'{path}' is a {type(value).__name__}, which cannot be saved. Give arrays, variables, generators, plain "
        "values, or objects with `variables` or with get_state and set_state."
    )


def write(value: Any, saved: Tree) -> Any:
    """Puts `saved` into `value` wherever that can be done in place. Returns what should now stand for `value`."""
    if isinstance(value, dict) and isinstance(saved, dict):
        restored = {key: write(value.get(key), child) for key, child in saved.items()}
        for key in [key for key in value if key not in saved]:
            del value[key]
        value.update(restored)
    elif isinstance(value, list | tuple) and isinstance(saved, list | tuple):
        children = [write(value[index] if index < len(value) else None, child) for index, child in enumerate(saved)]
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(children)
        value[:] = children
    elif _is_variable(value):
        value.assign(saved)
    elif _is_tensor(value):
        return sys.modules["tensorflow"].constant(saved)
    elif isinstance(value, np.ndarray):
        if not (isinstance(saved, np.ndarray) and value.flags.writeable):
            return saved
        if (value.shape, value.dtype) != (saved.shape, saved.dtype):
            return saved
        value[...] = saved
    elif accessors := _accessors(value):
        accessors[1](saved)
    elif (variables := _variables(value)) is not None:
        write(variables, saved)
    else:
        return saved
    return value


def _is_variable(value: Any) -> bool:
    """TensorFlow's or Keras's. Neither library is imported here, so a loop in NumPy alone stays light."""
    return hasattr(type(value), "assign") and hasattr(type(value), "numpy")


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("tensorflow"), "Tensor", ()))


def _accessors(value: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return lambda: bits.state, lambda saved: setattr(bits, "state", saved)
    if isinstance(value, random.Random):
        return value.getstate, value.setstate
    if hasattr(type(value), "get_state") and hasattr(type(value), "set_state"):
        return value.get_state, value.set_state
    return None


def _variables(value: Any) -> list[Any] | None:
    """Those of a module, model, optimiser, TF-Agents object or tf.random.Generator."""
    if hasattr(type(value), "make_seeds"):
        return [value.state]
    variables = getattr(value, "variables", None)
    return None if variables is None else list(variables() if callable(variables) else variables)
