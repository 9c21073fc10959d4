"""Implicit quantile networks (Dabney et al. 2018): a distribution of returns as a function of the fraction τ.

Rows are the last axis here, after the features. Every product and gradient then runs on the large tensors as they
lie in memory, and only kernels are ever transposed.
"""

import dataclasses
import math

import numpy as np

from lfd import tree
from lfd.nn import initializers, layers, random, robust
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree

COSINES = 64


def fractions(key: Tensor, members: int, count: int, rows: int) -> tuple[Tensor, Tensor]:
    """Cuts [0, 1] into `count` random intervals: their midpoints τ and widths p, each (members, count, rows)."""
    width = random.uniform(key, [members, count, rows], 0.1, 1.1)
    width /= tf.reduce_sum(width, 1, keepdims=True)
    before = np.tril(np.ones((count, count), np.float32), -1) + np.eye(count, dtype=np.float32) / 2
    return layers.matmul(tf.broadcast_to(before, [members, count, count]), width), width


def cos_pi(x: Tensor) -> Tensor:
    """cos(πx), as a polynomial that runs in vector registers; the library's cosine takes one value at a time."""
    angle = math.pi * (0.5 - tf.abs(x - 2 * tf.floor(0.5 * x + 0.5)))  # in [-π/2, π/2], and its sine is the answer
    square, series = angle * angle, 0.0
    for power in (11, 9, 7, 5, 3, 1):
        series = 1 / math.factorial(power) - square * series
    return angle * series


@dataclasses.dataclass(frozen=True)
class QuantileNetwork:
    """Dense(ReLU(Dense(g(x) ⊙ φ(τ)))), where g is an MLP and φ(τ) = ReLU(Dense(cos πjτ)). Parameters are stacked.

    The last of the `hidden` sizes is the width of g, φ and the layer after them.
    """

    inputs: int
    hidden: tuple[int, ...]
    scheme: initializers.Scheme

    def init(self, rng: np.random.Generator, members: int) -> Tree:
        """Kernels are (members, outputs, inputs)."""
        return tree.map(lambda *leaves: np.stack(leaves), *(self._member(rng) for _ in range(members)))

    def _member(self, rng: np.random.Generator) -> Tree:
        def layer(inputs: int, outputs: int, last: bool = False) -> Tree:
            return {name: x.T.copy() for name, x in initializers.dense(rng, self.scheme, inputs, outputs, last).items()}

        sizes, width = [self.inputs, *self.hidden], self.hidden[-1]
        return {
            "trunk": [layer(*pair) for pair in zip(sizes, self.hidden, strict=False)],
            "embedding": layer(COSINES, width),
            "mixing": layer(width, width),
            "output": layer(width, 1, last=True),
        }

    def embed(self, params: Tree, tau: Tensor) -> Tensor:
        """φ: (E, N, B) -> (E, width, N * B). One embedding serves every input that is judged at these fractions."""
        frequencies = np.arange(1, COSINES + 1, dtype=np.float32)[:, None]
        return tf.nn.relu(_dense(params["embedding"], cos_pi(frequencies * tf.reshape(tau, [tau.shape[0], 1, -1]))))

    def apply(self, params: Tree, x: Tensor, embedding: Tensor) -> Tensor:
        """Quantile values (E, N, B) for inputs (B, inputs), or (V, E, N, B) for V versions of them (V, B, inputs)."""
        (members, width, _), rows = embedding.shape, x.shape[-2]
        features = layers.transposed(tf.reshape(x, [-1, self.inputs]))
        features = _dense(params["trunk"][0], tf.broadcast_to(features, [members, *features.shape]))
        for layer in params["trunk"][1:]:
            features = _dense(layer, tf.nn.relu(features))
        values = []
        for version in tf.split(features, features.shape[-1] // rows, -1):
            mixed = version[:, :, None] * tf.reshape(embedding, [members, width, -1, rows])
            hidden = tf.nn.relu(_dense(params["mixing"], tf.reshape(mixed, embedding.shape)))
            values.append(_dense(params["output"], hidden))
        return tf.reshape(tf.stack(values), [*x.shape[:-2], members, -1, rows])


def _dense(params: Tree, x: Tensor) -> Tensor:
    return layers.matmul(params["w"], x) + params["b"][..., None]


def pairwise_loss(x: Tensor, tau: Tensor, targets: Tensor, sigma: float) -> Tensor:
    """ρ = Σ_j |τ - 1[x > y_j]| h_σ(x - y_j) for x and τ (..., N, B) and constant targets y (..., M, B)."""
    error = x[..., None, :, :] - tf.stop_gradient(targets)[..., None, :]
    tau = tau[..., None, :, :]
    return tf.reduce_sum(tf.where(error > 0, 1 - tau, tau) * robust.huber(error, sigma), -3)


def entropy(values: Tensor, widths: Tensor) -> Tensor:
    """H = -Σ_i (x_(i+1) - x_(i)) p̄_i log p̄_i over sorted values (E, N, B), p̄ being two neighbours' mean width."""
    values, widths = (tf.transpose(x, [1, 0, 2]) for x in (values, widths))
    place = tf.equal(robust.ranks(values)[:, None], np.arange(values.shape[0], dtype=np.float32)[:, None, None])
    values, widths = (tf.reduce_sum(tf.where(place, x[:, None], 0.0), 0) for x in (values, widths))
    between = 0.5 * (widths[1:] + widths[:-1])
    return -tf.reduce_sum((values[1:] - values[:-1]) * between * tf.math.log(between), 0)
