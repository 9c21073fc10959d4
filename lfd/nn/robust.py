"""Statistics and losses that a few wild values cannot move far."""

import numpy as np

from lfd.nn.backend import Tensor, tf


def huber(x: Tensor, sigma: float) -> Tensor:
    """½σ²x² where |x| < 1/σ², and |x| - 1/(2σ²) beyond, so the slope never exceeds 1."""

    @tf.custom_gradient
    def loss(x: Tensor) -> Tensor:
        slope = tf.clip_by_value(sigma**2 * x, -1.0, 1.0)
        return slope * (x - slope * (0.5 / sigma**2)), lambda dy: dy * slope

    return loss(x)


def ranks(x: Tensor) -> Tensor:
    """Each value's place in ascending order along the first axis, as a float. Ties keep their order.

    On a short axis, comparing all pairs is far quicker than XLA's sort.
    """
    count = x.shape[0]
    earlier = np.triu(np.ones((count, count), bool), 1).reshape(count, count, *[1] * (x.shape.rank - 1))
    other, this = x[:, None], x[None]
    return tf.reduce_sum(tf.cast((other < this) | (tf.equal(other, this) & earlier), x.dtype), 0)


def quantile(x: Tensor, level: float) -> Tensor:
    """The quantile along the first axis, interpolated linearly at position level * (count - 1)."""
    share = tf.maximum(1 - tf.abs(ranks(x) - level * (x.shape[0] - 1)), 0.0)
    return tf.reduce_sum(tf.stop_gradient(share) * x, 0)
