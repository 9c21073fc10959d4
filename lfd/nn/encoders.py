"""Turns an observation into features: a shared `trunk`, then a `project` that actor and critic each own."""

import dataclasses
import math

import numpy as np

from lfd.errors import BadInput
from lfd.nn import initializers, layers, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class Vector:
    """A state vector is its own features."""

    size: int

    def init_trunk(self, rng: np.random.Generator) -> Tree:
        return {}

    init_projection = init_trunk

    def trunk(self, params: Tree, observation: Tensor) -> Tensor:
        return observation

    project = trunk


@dataclasses.dataclass(frozen=True)
class Pixels:
    """For each camera, 3x3 convolutions of stride 2; then Dense -> LayerNorm -> tanh for each camera and the vector.

    An observation is (vectors (B, D), frames (B, stack, H, W, 3 * cameras) uint8).
    """

    frame_shape: tuple[int, ...]
    stack: int
    vector_size: int
    channels: tuple[int, ...]
    latent: int

    @property
    def cameras(self) -> int:
        return self.frame_shape[2] // 3

    @property
    def size(self) -> int:
        return self.latent * (self.cameras + bool(self.vector_size))

    def init_trunk(self, rng: np.random.Generator) -> Tree:
        def convolution(inputs: int, outputs: int) -> Tree:
            bound = math.sqrt(6 / (9 * inputs + 9 * outputs))
            kernel = bound * rng.uniform(-1, 1, (9 * inputs, outputs))
            return {"w": kernel.astype(np.float32), "b": np.zeros(outputs, np.float32)}

        pairs = list(zip([3 * self.stack, *self.channels], self.channels, strict=False))
        return [[convolution(*pair) for pair in pairs] for _ in range(self.cameras)]

    def init_projection(self, rng: np.random.Generator) -> Tree:
        sides = self.frame_shape[:2]
        for _ in self.channels:
            sides = tuple((side - 1) // 2 for side in sides)
        if min(sides) < 1:
            raise BadInput(
                f"image_size {min(self.frame_shape[:2])} is too small for {len(self.channels)} cnn_channels."
            )
        sizes = [math.prod(sides) * self.channels[-1]] * self.cameras + [self.vector_size] * bool(self.vector_size)
        return [initializers.dense(rng, "glorot", n, self.latent) | layers.init_layer_norm(self.latent) for n in sizes]

    def trunk(self, params: Tree, observation: tuple[Tensor, Tensor]) -> list[Tensor]:
        vector, frames = observation
        features = []
        for camera, convolutions in enumerate(params):
            stacked = tf.concat(tf.unstack(frames[..., 3 * camera : 3 * camera + 3], axis=1), -1)
            x = tf.cast(stacked, tf.float32) * (1 / 255)
            for layer in convolutions:
                x = tf.nn.relu(layers.dense(layer, patches(x)))
            features.append(tf.reshape(x, [x.shape[0], -1]))
        return features + [vector] * bool(self.vector_size)

    def project(self, params: Tree, features: list[Tensor]) -> Tensor:
        pairs = zip(params, features, strict=True)
        return tf.concat([tf.tanh(layers.layer_norm(layer, layers.dense(layer, x))) for layer, x in pairs], -1)


def patches(x: Tensor) -> Tensor:
    """(B, H, W, C) -> (B, H', W', 9C): the 3x3 windows at stride 2, which make a convolution a matrix product.

    The library's convolution has a gradient that differs between CPUs; the product's does not.
    """
    height, width = ((side - 1) // 2 for side in x.shape[1:3])
    return tf.concat(
        [x[:, i : i + 2 * height - 1 : 2, j : j + 2 * width - 1 : 2] for i in range(3) for j in range(3)], -1
    )


def random_shift(frames: Tensor, key: Tensor, pad: int) -> Tensor:
    """Moves each row's frames (B, stack, H, W, C) together by up to `pad` pixels each way, repeating the edge."""
    for axis in (2, 3):
        size = frames.shape[axis]
        offset = random.integers(random.fold(key, "shift", axis), [frames.shape[0], 1], 2 * pad + 1) - pad
        frames = tf.gather(frames, tf.clip_by_value(tf.range(size) + offset, 0, size - 1), axis=axis, batch_dims=1)
    return frames
