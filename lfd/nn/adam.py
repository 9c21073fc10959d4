"""Adam, and the other ways in which parameters move."""

import math

import numpy as np

from lfd import tree
from lfd.nn import layers
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def init(params: Tree) -> Tree:
    """Both moments, and their bias corrections 1 - beta^t, which are carried so that no power is ever taken."""
    return {
        "mean": tree.map(np.zeros_like, params),
        "square": tree.map(np.zeros_like, params),
        "correction": np.zeros(2, np.float32),
    }


def step(params: Tree, optimizer: Tree, gradients: Tree, rate: Tensor | float) -> tuple[Tree, Tree]:
    """One step of Kingma and Ba's algorithm 1. Returns the new parameters and optimiser."""
    correction = optimizer["correction"] + (1 - optimizer["correction"]) * [1 - BETA1, 1 - BETA2]
    mean = tree.map(lambda old, g: BETA1 * old + (1 - BETA1) * g, optimizer["mean"], gradients)
    square = tree.map(lambda old, g: BETA2 * old + (1 - BETA2) * (g * g), optimizer["square"], gradients)
    root = tf.sqrt(correction[1])
    size, epsilon = rate * root / correction[0], EPSILON * root
    params = tree.map(lambda p, m, v: p - size * m / (tf.sqrt(v) + epsilon), params, mean, square)
    return params, {"mean": mean, "square": square, "correction": correction}


def decay_weights(params: Tree, amount: Tensor | float, biases: bool = True) -> Tree:
    """AdamW's decoupled decay, to apply just before `step`. `amount` is the decay times the learning rate."""
    return tree.unflatten(
        params,
        (
            leaf * (1 - amount) if biases or name.rpartition("/")[2] not in ("b", "offset") else leaf
            for name, leaf in tree.items(params)
        ),
    )


def clip_norm(gradients: Tree, limit: float) -> Tree:
    norm = tf.sqrt(tf.add_n([layers.total(tf.square(leaf)) for leaf in tree.leaves(gradients)]))
    scale = limit / tf.maximum(norm, limit)
    return tree.map(lambda leaf: leaf * scale, gradients)


def follow(target: Tree, online: Tree, tau: Tensor | float) -> Tree:
    """Polyak averaging: target <- (1 - tau) target + tau online."""
    return tree.map(lambda old, new: (1 - tau) * old + tau * new, target, online)


def cosine(count: Tensor, steps: int) -> Tensor:
    """Falls from 1 to 0 over `steps` updates, and stays there."""
    return 0.5 + 0.5 * tf.cos(math.pi * tf.minimum(tf.cast(count, tf.float32) / steps, 1.0))
