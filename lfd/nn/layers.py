"""Layers whose values and gradients do not depend on the CPU or its number of threads.

Parameters may carry a leading ensemble axis E. Inputs are then (B, n), shared, or (E, B, n).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lfd import tree
from lfd.nn import random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


def transposed(x: Tensor) -> Tensor:
    """The last two axes swapped, in memory: XLA may not fold this into a product before or after it."""
    from tensorflow.compiler.tf2xla.python import xla

    def barrier(x: Tensor) -> Tensor:
        return x if tf.executing_eagerly() else xla.optimization_barrier(x)[0]

    @tf.custom_gradient
    def swap(x: Tensor) -> Any:
        return barrier(tf.linalg.matrix_transpose(barrier(x))), transposed

    return swap(x)


def matmul(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
    """a @ b over equal leading axes.

    A product whose left side is transposed, as in every kernel's gradient, is summed in an order that depends on
    the thread count and instruction set. Here no derivative, of any order, contains one.
    """

    @tf.custom_gradient
    def product(a: Tensor, b: Tensor) -> Any:
        def gradient(dy: Tensor) -> tuple[Tensor, Tensor]:
            left, right = (dy, a) if transpose_b else (a, dy)
            if left.shape[-1] <= right.shape[-1]:
                db = matmul(transposed(left), right)
            else:  # moving the thin side and the small result is cheaper
                db = transposed(matmul(transposed(right), left))
            return matmul(dy, b, not transpose_b), db

        return tf.matmul(a, b, transpose_b=transpose_b), gradient

    return product(a, b)


def dense(params: Tree, x: Tensor) -> Tensor:
    kernel, bias = params["w"], params["b"]
    if kernel.shape.rank == 2 and x.shape.rank > 2:
        return tf.reshape(dense(params, tf.reshape(x, [-1, x.shape[-1]])), [*x.shape[:-1], bias.shape[-1]])
    if kernel.shape.rank > x.shape.rank:
        x = tf.broadcast_to(x, [kernel.shape[0], *x.shape])
    return matmul(x, kernel) + _per_row(bias)


def _per_row(vector: Tensor) -> Tensor:
    return vector if vector.shape.rank == 1 else vector[:, None]


def init_layer_norm(size: int) -> Tree:
    return {"scale": np.ones(size, np.float32), "offset": np.zeros(size, np.float32)}


def layer_norm(params: Tree, x: Tensor, epsilon: float = 1e-6) -> Tensor:
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    inverse = 1 / tf.sqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + epsilon)
    return centred * inverse * _per_row(params["scale"]) + _per_row(params["offset"])


def dropout(x: Tensor, rate: float, key: Tensor | None) -> Tensor:
    """Inverted dropout; off without a key."""
    if key is None or not rate:
        return x
    return tf.where(random.uniform(key, x.shape) >= rate, x * (1 / (1 - rate)), 0.0)


def total(x: Tensor) -> Tensor:
    """The sum of all elements. One long sum would be split by thread count, so this goes an axis at a time."""
    for _ in range(x.shape.rank):
        x = tf.reduce_sum(x, -1)
    return x


def mean(x: Tensor) -> Tensor:
    return total(x) * (1 / x.shape.num_elements())


def gradient(loss: Callable[[Tree], tuple[Tensor, Any]], params: Tree) -> tuple[Tree, Any]:
    """For `loss(params) -> (scalar, extras)`: its gradient, shaped like `params`, and the extras."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        # Copies, so that the same tensors used elsewhere in the loss (as a target, say) stay constants.
        watched = tree.map(tf.identity, params)
        tape.watch(watched)
        value, extras = loss(watched)
    return tape.gradient(value, watched, unconnected_gradients="zero"), extras
