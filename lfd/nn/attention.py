"""Multi-head attention. Keys have no bias, because softmax cancels it."""

import math

import numpy as np

from lfd.nn import initializers, layers
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


def init(rng: np.random.Generator, width: int) -> Tree:
    params: Tree = {name: initializers.dense(rng, "lecun", width, width) for name in ("query", "key", "value", "out")}
    return params | {"key": params["key"]["w"]}


def weigh(logits: Tensor, visible: Tensor) -> Tensor:
    """Softmax over the last axis, with exactly 0 where `visible` is false."""
    return tf.nn.softmax(tf.where(visible, logits, -1e30))


def attend(
    params: Tree, asking: Tensor, tokens: Tensor, visible: Tensor, heads: int, dropout: float, key: Tensor | None
) -> Tensor:
    """What the queries `asking` (B Q, E) take from `tokens` (B T, E), as (B Q, E). `visible` is (B or 1, Q, T)."""
    _, queries, length = visible.shape
    width = tokens.shape[1]

    def split(x: Tensor, rows: int) -> Tensor:
        return tf.transpose(tf.reshape(x, [-1, rows, heads, width // heads]), [0, 2, 1, 3])

    query = split(layers.dense(params["query"], asking) * math.sqrt(heads / width), queries)
    logits = layers.matmul(query, split(layers.matmul(tokens, params["key"]), length), transpose_b=True)
    weights = layers.dropout(weigh(logits, visible[:, None]), dropout, key)
    taken = layers.matmul(weights, split(layers.dense(params["value"], tokens), length))
    return layers.dense(params["out"], tf.reshape(tf.transpose(taken, [0, 2, 1, 3]), [-1, width]))
