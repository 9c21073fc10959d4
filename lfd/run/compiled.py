"""Functions compiled by XLA, and called with as little Python in between as TensorFlow allows."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from lfd import fields, tree
from lfd.agents.agent import Agent
from lfd.errors import BadInput
from lfd.nn import backend
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree

T = TypeVar("T")


def select_device(device: str, threads: int = 0) -> str:
    """Sets TensorFlow up, and gives the name of the device to compute on."""
    if threads and tf.config.threading.get_intra_op_parallelism_threads() != threads:
        try:
            tf.config.threading.set_intra_op_parallelism_threads(threads)
        except RuntimeError:
            logging.getLogger("lfd").warning("threads is ignored, because TensorFlow has already started.")
    if device == "gpu":
        gpus = tf.config.list_physical_devices("GPU")
        if not gpus:
            raise BadInput(
                'device is gpu, but TensorFlow finds none. For CUDA, in the lfd checkout: pip install ".[cuda]"'
            )
        tf.config.experimental.enable_op_determinism()
        with contextlib.suppress(RuntimeError):  # already started; runs that share a GPU need this
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
    return f"/{device.upper()}:0"


_REUSABLE: dict[Any, Any] = {}


def once(agent: Agent, purpose: Any, build: Callable[[], T]) -> T:
    """`build()`, reused by later runs of this process with an equal agent and `purpose`.

    Only built-in agents and networks are known to be nothing but their settings.
    """
    declared = fields.declared(type(agent.settings))
    own_code = any(field.code and getattr(agent.settings, name) for name, field in declared.items())
    if own_code or not type(agent).__module__.startswith("lfd.agents."):
        return build()
    key = (type(agent), agent.settings, agent.spec, purpose)
    if key not in _REUSABLE:
        _REUSABLE[key] = build()
    return _REUSABLE[key]


class Compiled:
    """`function(*trees)`, traced once for the shapes of `examples`. Calls take and give flat lists of tensors."""

    def __init__(self, function: Callable[..., Tree], examples: Sequence[Tree], device: str) -> None:
        backend.load()
        from tensorflow.python import pywrap_tfe
        from tensorflow.python.eager import context
        from tensorflow.python.framework import ops

        def flat(*leaves: Tensor) -> list[Tensor]:
            return tree.leaves(function(*tree.unflatten(list(examples), leaves)))

        specs = [tf.TensorSpec(np.shape(leaf), np.asarray(leaf).dtype) for leaf in tree.leaves(list(examples))]
        with tf.device(device):
            self._function = tf.function(flat, jit_compile=True, autograph=False, input_signature=specs)
            self._traced = self._function.get_concrete_function()
            self._traced.add_to_graph()
        self._context = context.context()
        self._context.ensure_initialized()
        self._execute, self._wrap = pywrap_tfe.TFE_Py_Execute, ops.EagerTensor
        self._device = f"/job:localhost/replica:0/task:0/device:{device[1:]}"
        self._name, self._outputs = self._traced.name, len(self._traced.outputs)
        self._captured = self._traced.captured_inputs

    def program(self) -> str:
        """What XLA made of it, as HLO text."""
        zeros = [tf.zeros(spec.shape, spec.dtype) for spec in self._function.input_signature]
        return self._function.experimental_get_compiler_ir(*zeros)(stage="optimized_hlo")

    def tensor(self, array: np.ndarray | np.generic) -> Tensor:
        """An argument for a call. It may share the array's memory, so never write to the array again."""
        return self._wrap(array, self._device)

    def __call__(self, tensors: list[Tensor]) -> list[Tensor]:
        # Calling the traced function itself checks and rebinds every argument, which costs more than acting does.
        return self._execute(
            self._context._handle, self._device, self._name, tensors + self._captured, (), self._outputs
        )
