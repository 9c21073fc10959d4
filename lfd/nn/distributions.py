"""The Gaussians that policies draw actions from. The last axis holds an action's components."""

import math

from lfd.nn import random
from lfd.nn.backend import Tensor, tf

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def gaussian_log_prob(x: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    return tf.reduce_sum(-0.5 * tf.square((x - mean) * tf.exp(-log_std)) - log_std - _HALF_LOG_2PI, -1)


def sample_squashed(mean: Tensor, log_std: Tensor, key: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
    """a = tanh(mean + std * noise), reparameterised, and its log-density. `count` adds a leading axis of draws."""
    noise = random.normal(key, [*([count] if count else []), *mean.shape])
    u = mean + tf.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - u - tf.nn.softplus(-2 * u))  # log(1 - tanh(u)^2), without cancellation
    return tf.tanh(u), tf.reduce_sum(-0.5 * tf.square(noise) - log_std - _HALF_LOG_2PI - log_slope, -1)


def add_noise(action: Tensor, std: Tensor | float, key: Tensor, clip: float | None = None) -> Tensor:
    """action + clip(std * noise), held within [-1, 1]. The gradient passes through the bound."""
    noise = std * random.normal(key, action.shape)
    noisy = action + (noise if clip is None else tf.clip_by_value(noise, -clip, clip))
    return tf.stop_gradient(tf.clip_by_value(noisy, -1.0, 1.0)) + (action - tf.stop_gradient(action))
