"""Python's, NumPy's and TensorFlow's global random generators, which users' environments draw from.

TensorFlow's take part only if it is already imported, so import it before `seed` in a process that will use it.
"""

import contextlib
import random
import struct
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from lfd.tree import Tree

_TWISTER = struct.Struct("<625I")
_last_set: dict[str, Tree] = {}


def seed(number: int) -> None:
    """Seeds all of them, each with a stream of its own."""
    python, numpy, operations, stateful = np.random.SeedSequence(number).generate_state(4).tolist()
    random.seed(python)
    np.random.seed(numpy)
    _restore_tensorflow(
        {
            "seed": operations,
            "operations": _capture_python(random.Random(operations)),
            "generator": np.array([stateful, 0, 0], np.int64),
        }
    )


def capture() -> Tree:
    """Their state now, sharing no memory with them."""
    return {
        "python": _capture_python(random),
        "numpy": np.random.get_state(legacy=False),
        "tensorflow": _capture_tensorflow(),
    }


def restore(state: Tree) -> None:
    """Puts back what `capture` returned."""
    _restore_python(random, state["python"])
    numpy = state["numpy"]
    if numpy["bit_generator"] == "MT19937":  # NumPy reads the key one element at a time, far faster from a list
        numpy = {**numpy, "state": {**numpy["state"], "key": numpy["state"]["key"].tolist()}}
    np.random.set_state(numpy)
    if state["tensorflow"] is not None:
        _restore_tensorflow(state["tensorflow"])


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Leaves the generators as it found them."""
    state = capture()
    try:
        yield
    finally:
        restore(state)


def _capture_python(generator: Any) -> Tree:
    _, words, gaussian = generator.getstate()
    return {"words": _TWISTER.pack(*words), "gaussian": gaussian}


def _restore_python(generator: Any, state: Tree) -> None:
    generator.setstate((random.Random.VERSION, _TWISTER.unpack(state["words"]), state["gaussian"]))


def _tensorflow() -> tuple[Any, Any] | None:
    """The eager context, which seeds `tf.random.uniform` and its kin, and the module of `tf.random.Generator`."""
    if not hasattr(sys.modules.get("tensorflow"), "random"):
        return None
    modules = sys.modules
    return modules["tensorflow.python.eager.context"].context(), modules["tensorflow.python.ops.stateful_random_ops"]


def _capture_tensorflow() -> Tree:
    if (loaded := _tensorflow()) is None:
        return None
    context, stateful = loaded
    return {
        "seed": None if context._seed is None else int(context._seed),
        "operations": None if context._seed is None else _capture_python(context._rng),
        "generator": None if stateful.global_generator is None else stateful.global_generator.state.numpy(),
    }


def _restore_tensorflow(state: Tree) -> None:
    if (loaded := _tensorflow()) is None:
        return
    context, stateful = loaded
    if context._seed is not None and _capture_python(context._rng) != _last_set.get("operations"):
        context.clear_kernel_cache()  # a random kernel that has run keeps a counter, and would not repeat itself
    _last_set["operations"] = state["operations"]
    context._seed = state["seed"]  # tf.random.set_seed would drop the kernels even if nothing had been drawn
    if state["operations"] is not None:
        context._rng = random.Random(0)
        _restore_python(context._rng, state["operations"])
    if state["generator"] is None:
        stateful.global_generator = None
    elif stateful.global_generator is None:
        stateful.global_generator = stateful.Generator.from_state(state["generator"], "philox")
    else:
        stateful.global_generator.reset(state["generator"])
