"""Noise as a pure function of a key, an int32 pair.

The bits are a hash of the key and each element's position. Unlike TensorFlow's stateless generators, it gives the
same draws compiled and uncompiled, and fuses into the operation that uses it.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from lfd.nn.backend import Tensor, tf


def fold(key: Tensor, purpose: str, index: Tensor | int = 0) -> Tensor:
    """An independent key for one purpose, and one `index` within it."""
    offset, stride = np.frombuffer(hashlib.blake2b(purpose.encode(), digest_size=16).digest(), "<i4").reshape(2, 2)
    if isinstance(index, int):
        return key + (offset + np.int32(index) * (stride | 1))
    return key + offset + index * (stride | 1)


def _mix(x: Tensor) -> Tensor:
    for shift, multiplier in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
        x = tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, np.uint32(shift))) * np.uint32(multiplier)
    return x


def uniform(key: Tensor, shape: Sequence[int], low: float = 0.0, high: float = 1.0) -> Tensor:
    """Uniform draws on 2^23 points strictly inside (low, high)."""
    words = tf.bitcast(key, tf.uint32)
    position = tf.reshape(tf.cast(tf.range(math.prod(shape)), tf.uint32), shape)
    bits = _mix(tf.bitwise.bitwise_xor(_mix(position + words[0]), words[1]))
    unit = (tf.cast(tf.cast(tf.bitwise.right_shift(bits, np.uint32(9)), tf.int32), tf.float32) + 0.5) * 2.0**-23
    return unit if (low, high) == (0, 1) else low + (high - low) * unit


def normal(key: Tensor, shape: Sequence[int]) -> Tensor:
    return math.sqrt(2) * tf.math.erfinv(uniform(key, shape, -1.0, 1.0))


def integers(key: Tensor, shape: Sequence[int], count: int) -> Tensor:
    """Uniform draws from 0, ..., count - 1, for a small count."""
    return tf.minimum(tf.cast(uniform(key, shape) * count, tf.int32), count - 1)


def subset(key: Tensor, count: int, size: int) -> Tensor:
    """`size` distinct values from 0, ..., count - 1."""
    return tf.math.top_k(uniform(key, [count]), size).indices
