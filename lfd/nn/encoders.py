"""Turns an observation into features: a shared `trunk`, then a `project` that actor and critic each own."""

import dataclasses
import math
from typing import Any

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

    def prepare(self, observation: Tensor) -> Tensor:
        return observation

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

    def prepare(self, observation: tuple[Tensor, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """What `trunk` takes: each camera's stack as one image (B, H, W, 3 * stack) in [0, 1]."""
        vector, frames = observation
        cameras = (frames[..., 3 * camera : 3 * camera + 3] for camera in range(self.cameras))
        return vector, [tf.cast(tf.concat(tf.unstack(one, axis=1), -1), tf.float32) * (1 / 255) for one in cameras]

    def trunk(self, params: Tree, observation: tuple[Tensor, list[Tensor]]) -> list[Tensor]:
        vector, images = observation
        features = []
        for x, convolutions in zip(images, params, strict=True):
            for layer in convolutions:
                x = tf.nn.relu(convolve(x, layer["w"]) + layer["b"])
            features.append(tf.reshape(x, [x.shape[0], -1]))
        return features + [vector] * bool(self.vector_size)

    def project(self, params: Tree, features: list[Tensor]) -> Tensor:
        pairs = zip(params, features, strict=True)
        return tf.concat([tf.tanh(layers.layer_norm(layer, layers.dense(layer, x))) for layer, x in pairs], -1)


def convolve(x: Tensor, kernel: Tensor) -> Tensor:
    """(B, H, W, C) -> (B, H', W', n) for a kernel (9C, n): 3x3 windows at stride 2, without padding.

    The library's convolution gives the same bits everywhere, but its gradients do not, so they are matrix products.
    """
    rows, height, width, channels = x.shape
    tall, wide = (height - 1) // 2, (width - 1) // 2

    @tf.custom_gradient
    def convolution(x: Tensor, kernel: Tensor) -> Any:
        def gradient(dy: Tensor) -> tuple[Tensor, Tensor]:
            dy = tf.reshape(dy, [-1, kernel.shape[1]])
            corners = 2 * (np.arange(tall)[:, None] * width + np.arange(wide)).reshape(-1, 1)
            pixels = corners + (np.arange(3)[:, None] * width + np.arange(3)).ravel()
            windows = tf.gather(tf.reshape(x, [rows, -1, channels]), pixels.astype(np.int32).ravel(), axis=1)
            d_kernel = layers.matmul(layers.transposed(dy), tf.reshape(windows, [-1, 9 * channels]))
            d_windows = tf.reshape(layers.matmul(dy, kernel, transpose_b=True), [rows, tall, wide, 3, 3, channels])
            return _overlap_add(d_windows)[:, :height, :width], layers.transposed(d_kernel)

        return tf.nn.conv2d(x, tf.reshape(kernel, [3, 3, channels, -1]), 2, "VALID"), gradient

    return convolution(x, kernel)


def _overlap_add(windows: Tensor) -> Tensor:
    """(B, h, w, 3, 3, C) -> (B, 2h + 2, 2w + 2, C): each window added where it came from."""
    rows, tall, wide, _, _, channels = windows.shape

    def pixels(row: int, column: int) -> Tensor:
        """Those of one parity. A window's third row or column is the next window's first."""
        return tf.add_n(
            [
                tf.pad(windows[:, :, :, i, j], [[0, 0], [i // 2, 1 - i // 2], [j // 2, 1 - j // 2], [0, 0]])
                for i in range(row, 3, 2)
                for j in range(column, 3, 2)
            ]
        )

    lines = [tf.concat([pixels(row, 0), pixels(row, 1)], -1) for row in (0, 1)]
    return tf.reshape(tf.stack(lines, 2), [rows, 2 * tall + 2, 2 * wide + 2, channels])


def random_shift(frames: Tensor, key: Tensor, pad: int) -> Tensor:
    """Moves each row's frames (B, stack, H, W, C) together by up to `pad` pixels each way, repeating the edge."""
    for axis in (2, 3):
        size = frames.shape[axis]
        offset = random.integers(random.fold(key, "shift", axis), [frames.shape[0], 1], 2 * pad + 1) - pad
        frames = tf.gather(frames, tf.clip_by_value(tf.range(size) + offset, 0, size - 1), axis=axis, batch_dims=1)
    return frames
