"""Networks: a description with `init` and `apply`, holding no parameters itself."""

import dataclasses
from typing import Literal, Protocol

import numpy as np

from lfd import tree
from lfd.nn import initializers, layers, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


class Network(Protocol):
    def init(self, rng: np.random.Generator) -> Tree:
        """Parameters, as float32 NumPy arrays."""

    def apply(self, params: Tree, x: Tensor, key: Tensor | None = None) -> Tensor:
        """(B, inputs) -> (B, outputs). `key` is given in training, for dropout."""


def ensemble(network: Network, rng: np.random.Generator, members: int) -> Tree:
    """Independent parameters for `members` copies, stacked so that a layer is one product."""
    return tree.map(lambda *leaves: np.stack(leaves), *(network.init(rng) for _ in range(members)))


def member(params: Tree, index: Tensor | int) -> Tree:
    """One member of an ensemble, or with a vector of indices a smaller ensemble."""
    return tree.map(lambda leaf: leaf[index] if isinstance(index, int) else tf.gather(leaf, index), params)


@dataclasses.dataclass(frozen=True)
class MLP:
    """Hidden layers of Dense -> dropout -> LayerNorm -> activation, then Dense. Takes stacked parameters too.

    `norm="first"` is ExORL's trunk, in which only the first layer is normalised and ends in tanh. `unit_features`
    scales the last hidden layer to length 1.
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    scheme: initializers.Scheme = "glorot"
    last_gain: float = 1.0
    activation: Literal["relu", "leaky_relu", "tanh"] = "relu"
    norm: Literal["none", "first", "all"] = "none"
    dropout: float = 0.0
    unit_features: bool = False

    def init(self, rng: np.random.Generator) -> Tree:
        sizes = [self.inputs, *self.hidden]
        params = [initializers.dense(rng, self.scheme, *pair) for pair in zip(sizes, self.hidden, strict=False)]
        for layer in params[: {"none": 0, "first": 1, "all": None}[self.norm]]:
            layer.update(layers.init_layer_norm(len(layer["b"])))
        last = initializers.dense(rng, self.scheme, sizes[-1], self.outputs, last=True)
        return [*params, tree.map(lambda leaf: leaf * np.float32(self.last_gain), last)]

    def apply(self, params: Tree, x: Tensor, key: Tensor | None = None) -> Tensor:
        for index, layer in enumerate(params[:-1]):
            x = layers.dense(layer, x)
            if key is not None and self.dropout:
                x = layers.dropout(x, self.dropout, random.fold(key, "dropout", index))
            if self.norm == "first" and index == 0:
                x = tf.tanh(layers.layer_norm(layer, x, 1e-5))
            else:
                x = getattr(tf.nn, self.activation)(layers.layer_norm(layer, x) if self.norm == "all" else x)
        if self.unit_features:
            x /= tf.sqrt(tf.reduce_sum(tf.square(x), -1, keepdims=True) + 1e-20)
        return layers.dense(params[-1], x)


@dataclasses.dataclass(frozen=True)
class Residual:
    """Dense, one pre-norm residual block, then LayerNorm -> ReLU -> Dense. Takes stacked parameters too."""

    inputs: int
    width: int
    outputs: int
    scheme: initializers.Scheme = "glorot"

    def init(self, rng: np.random.Generator) -> Tree:
        return [
            initializers.dense(rng, self.scheme, self.inputs, self.width),
            *(
                initializers.dense(rng, self.scheme, self.width, outputs, last) | layers.init_layer_norm(self.width)
                for outputs, last in ((self.width, False), (self.width, False), (self.outputs, True))
            ),
        ]

    def apply(self, params: Tree, x: Tensor, key: Tensor | None = None) -> Tensor:
        def layer(index: int, x: Tensor) -> Tensor:
            return layers.dense(params[index], tf.nn.relu(layers.layer_norm(params[index], x)))

        x = layers.dense(params[0], x)
        return layer(3, x + layer(2, layer(1, x)))
