"""A one-block transformer's attention over windows that overlap, at a cost that hardly grows with their length.

Row j's token at time t is LN(LN(e_j + p_t)). A layer norm only centres and scales, so that token is

    scale_jt (U_j + V_t) + lift_jt C + β

for vectors U_j, V_t and C. Keys and values are linear in it. They are therefore computed once for each of those
vectors rather than for each token of each window, and a window's attention is a set of coefficients on them.
"""

import math

import numpy as np

from lfd.nn import attention, layers
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


def _centred(x: Tensor) -> Tensor:
    return x - tf.reduce_mean(x, -1, keepdims=True)


def _mean_squares(rows: Tensor, times: Tensor) -> Tensor:
    """(M, W): the mean square of rows[m] + times[t], for every m and t."""
    own, others = (tf.reduce_sum(tf.square(x), -1) for x in (rows, times))
    return tf.maximum(own[:, None] + 2 * layers.matmul(rows, times, True) + others, 0.0) * (1 / rows.shape[1])


def _factor(first: Tree, second: Tree, rows: Tensor, times: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """For embeddings (M, E) and (W, E) under two layer norms: U, V and C as (M + W + 1, E), `scale` and `lift`."""
    rows, times = _centred(rows), _centred(times)
    inner = 1 / tf.sqrt(_mean_squares(rows, times) + epsilon)
    rows, times, offset = map(_centred, (rows * first["scale"], times * first["scale"], first["offset"][None]))
    along = tf.reduce_mean(rows * offset, -1)[:, None] + tf.reduce_mean(times * offset, -1)
    variance = inner * (inner * _mean_squares(rows, times) + 2 * along) + layers.mean(tf.square(offset))
    lift = 1 / tf.sqrt(tf.maximum(variance, 0.0) + epsilon)
    return tf.concat([rows, times, offset], 0) * second["scale"], inner * lift, lift


def attend(weights: Tree, embedded: Tensor, real: Tensor, position: int, heads: int, epsilon: float) -> Tensor:
    """(R, E): the state token at `position` in each window, after the first block's attention and its residual.

    `embedded` (R + W - 1, 2, E) has each row's action and state tokens without time, and `real` is (R, W).
    """
    (count, length), (rows, _, width) = real.shape, embedded.shape
    first, params, time = weights["first_norm"], weights["blocks"][0]["attention"], weights["time"][:length]
    starts = np.arange(count, dtype=np.int32)[:, None] + length - tf.reduce_sum(tf.cast(real, tf.int32), 1)[:, None]
    asking = np.arange(count, dtype=np.int32)[:, None] + position
    row = np.arange(rows, dtype=np.int32)
    visible, times = (row >= starts) & (row <= asking), tf.clip_by_value(row - starts, 0, length - 1)  # both (R, rows)

    def split(x: Tensor) -> Tensor:
        return tf.transpose(tf.reshape(x, [-1, heads, width // heads]), [1, 0, 2])

    def pick(table: Tensor, columns: Tensor) -> Tensor:
        """(K, R, n) -> (K, R, m): each window's own `columns` (R, m)."""
        flat = tf.gather(tf.reshape(table, [table.shape[0], -1]), columns + table.shape[2] * row[:count, None], axis=1)
        return tf.reshape(flat, [table.shape[0], count, -1])

    own = embedded[position : position + count, 1] + tf.gather(time, tf.maximum(asking - starts, 0)[:, 0])
    x = layers.layer_norm(first, own, epsilon)
    query = split(layers.dense(params["query"], layers.layer_norm(params, x, epsilon)) * math.sqrt(heads / width))

    vectors, *tables = _factor(first, params, tf.concat(tf.unstack(embedded, axis=1), 0), time, epsilon)
    cells = tf.concat([times + length * row, times + length * (row + rows)], 1)
    scale, lift = (tf.gather(tf.reshape(table, [-1]), cells) for table in tables)  # (R, 2 rows): actions, then states
    sizes = [2 * rows, length, 1]
    on_rows, on_times, on_offset = tf.split(
        layers.matmul(query, split(layers.matmul(vectors, params["key"])), True), sizes, 2
    )
    logits = scale * (on_rows + tf.tile(pick(on_times, times), [1, 1, 2])) + lift * on_offset
    shares = attention.weigh(logits, tf.tile(visible, [1, 2]))

    of_rows = shares * scale
    rows_at = starts + row[:length]
    of_times = pick(of_rows[..., :rows] + of_rows[..., rows:], tf.minimum(rows_at, rows - 1))
    of_offset = tf.reduce_sum(shares * lift, -1, keepdims=True)
    coefficients = tf.concat([of_rows, tf.where(rows_at <= asking, of_times, 0.0), of_offset], -1)
    taken = layers.matmul(coefficients, split(layers.matmul(vectors, params["value"]["w"])))
    taken = tf.reshape(tf.transpose(taken, [1, 0, 2]), [count, width])
    return x + layers.dense(params["out"], taken + layers.dense(params["value"], params["offset"][None]))
