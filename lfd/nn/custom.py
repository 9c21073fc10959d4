"""The user's own network, made to look like a built-in one."""

import random as python_random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lfd import imports, tree
from lfd.errors import BadInput
from lfd.nn import backend, layers, networks, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree

_OUR_NAMES = {"kernel": "w", "bias": "b", "gamma": "scale", "beta": "offset"}  # weight decay goes by these


def build(reference: Any, inputs: int, outputs: int) -> networks.Network:
    """The network that `factory(inputs, outputs)` returns: an object with `init` and `apply`, or a Keras model."""
    factory = imports.resolve(reference)
    backend.load()

    def make(seed: int) -> Any:
        before = python_random.getstate(), np.random.get_state()
        python_random.seed(seed)  # Keras's initialisers take their seeds from here
        np.random.seed(seed)
        try:
            made = factory.object(inputs, outputs)
            if _is_keras(made):
                made(tf.zeros([1, inputs]))  # creates the weights
            return made
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            raise BadInput(f"{factory.name}({inputs}, {outputs}) failed: {type(error).__name__}: {cause}") from error
        finally:
            python_random.setstate(before[0])
            np.random.set_state(before[1])

    made = make(0)
    if _is_keras(made):
        made = _Keras(factory.name, made, make)
    elif not (hasattr(made, "init") and hasattr(made, "apply")):
        raise BadInput(
            f"{factory.name} returned a {type(made).__module__}.{type(made).__name__}. "
            "Return a Keras 3 model, or an object with init(rng) and apply(params, x, key)."
        )
    return _Own(factory.name, made, outputs)


def _is_keras(value: Any) -> bool:
    return "keras" in sys.modules and isinstance(value, sys.modules["keras"].Layer)


class _Own:
    """Checks a network written for one set of parameters and one batch, and applies it to ensembles too."""

    def __init__(self, name: str, network: Any, outputs: int) -> None:
        self._name, self._network, self._outputs = name, network, outputs
        self._first_rank = np.ndim(tree.leaves(self.init(np.random.default_rng(0)))[0])

    def init(self, rng: np.random.Generator) -> Tree:
        params = self._network.init(rng)
        if not tree.leaves(params):
            raise BadInput(f"{self._name} has no parameters to train.")
        for path, leaf in tree.items(params):
            if np.asarray(leaf).dtype.kind != "f":
                raise BadInput(f"{self._name}: every parameter is trained, so '{path}' must be an array of floats.")
        return tree.map(lambda leaf: np.asarray(leaf, np.float32), params)

    def apply(self, params: Tree, x: Tensor, key: Tensor | None = None) -> Tensor:
        first = tree.leaves(params)[0]
        if len(first.shape) == self._first_rank:
            return self._one(params, x, key)
        members = zip(*map(tf.unstack, tree.leaves(params)), strict=True)
        return tf.stack(
            [
                self._one(
                    tree.unflatten(params, leaves),
                    x[index] if x.shape.rank == 3 else x,
                    None if key is None else random.fold(key, "member", index),
                )
                for index, leaves in enumerate(members)
            ]
        )

    def _one(self, params: Tree, x: Tensor, key: Tensor | None) -> Tensor:
        if x.shape.rank > 2:
            return tf.reshape(self._one(params, tf.reshape(x, [-1, x.shape[-1]]), key), [*x.shape[:-1], self._outputs])
        with tf.GradientTape() as tape:  # only to see which variables are read
            y = self._network.apply(params, x, key)
        for variable in tape.watched_variables():
            raise BadInput(
                f"{self._name} reads the tf.Variable '{variable.name}', which would be neither trained nor saved."
            )
        if not tf.is_tensor(y) or not y.shape.is_compatible_with([x.shape[0], self._outputs]):
            found = tuple(y.shape) if tf.is_tensor(y) else f"a {type(y).__name__}"
            raise BadInput(f"{self._name} must give outputs of shape {(x.shape[0], self._outputs)}, not {found}.")
        return y


class _Keras:
    """A Keras model as a pure function. `make(seed)` builds another, for its initial weights."""

    def __init__(self, name: str, model: Any, make: Callable[[int], Any]) -> None:
        import keras

        if keras.backend.backend() != "tensorflow":
            raise BadInput(f"{name} needs Keras's TensorFlow backend: set KERAS_BACKEND=tensorflow.")
        for weight in model.weights:
            if reason := _unsupported(weight):
                raise BadInput(f"{name}: the weight '{weight.path}' {reason}.")
        for layer in model._flatten_layers():
            if layer.activity_regularizer or layer._losses:
                raise BadInput(f"{name}: the layer '{layer.name}' adds a loss, which no algorithm would use.")
            if type(layer) is keras.layers.Dense:
                layer.call = _exact_call(layer)
        self._model, self._make = model, make

    def init(self, rng: np.random.Generator) -> Tree:
        model = self._make(int(rng.integers(2**32)))
        return [{_OUR_NAMES.get(one.name, "value"): one.numpy()} for one in model.trainable_variables]

    def apply(self, params: Tree, x: Tensor, key: Tensor | None) -> Tensor:
        # All that is left untrained are the seeds of layers such as Dropout.
        seeds = [
            tf.zeros(2, one.dtype) if key is None else tf.cast(random.fold(key, "keras", index), one.dtype)
            for index, one in enumerate(self._model.non_trainable_variables)
        ]
        return self._model.stateless_call(tree.leaves(params), seeds, x, training=key is not None)[0]


def _unsupported(weight: Any) -> str | None:
    if not weight.trainable:
        return "is not trainable, so it cannot be kept in the state. Use LayerNormalization, and freeze no layer"
    if weight.regularizer or weight.constraint:
        return "has a regularizer or a constraint, which no algorithm would apply"
    return None if weight.dtype == "float32" else f"is {weight.dtype}, not float32"


def _exact_call(layer: Any) -> Callable[..., Tensor]:
    """Dense with lfd's product, whose gradient does not depend on the CPU or its number of threads."""

    def call(x: Tensor, training: bool | None = None) -> Tensor:
        bias = layer.bias.value if layer.use_bias else tf.zeros(layer.units)
        return layer.activation(layers.dense({"w": layer.kernel.value, "b": bias}, x))

    return call
