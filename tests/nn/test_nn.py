import re

import numpy as np
import pytest

from lfd.nn import adam, encoders, initializers, layers, random
from lfd.nn.backend import tf

KEY = np.int32([5, 6])


@pytest.mark.parametrize("shape", [(3, 40), (40, 3), (120, 120)])
def test_orthogonal_weights_are_orthonormal(shape):
    matrix = initializers.orthogonal(np.random.default_rng(0), *shape)
    gram = matrix @ matrix.T if shape[0] < shape[1] else matrix.T @ matrix
    assert matrix.shape == shape
    np.testing.assert_allclose(gram, np.eye(min(shape)), atol=1e-6)


@pytest.mark.parametrize(
    ("scheme", "variance"),
    [("glorot", 2 / 500), ("fan_in", 1 / 600), ("edac", 1 / 900), ("lecun", 1 / 200), ("orthogonal_relu", 2 / 300)],
)
def test_initial_weights_have_their_variance(scheme, variance):
    assert initializers.dense(np.random.default_rng(0), scheme, 200, 300)["w"].var() == pytest.approx(
        variance, rel=0.03
    )


def test_noise_has_its_distribution_and_keys_are_independent():
    key = tf.constant(KEY)
    draws = np.array(
        [
            random.normal(one, [100_000])
            for one in (key, key + [1, 0], key + [0, 1], random.fold(key, "a"), random.fold(key, "a", 1))
        ]
    )
    np.testing.assert_allclose(np.cov(draws), np.eye(5), atol=0.015)
    np.testing.assert_allclose(np.quantile(draws, [0.025, 0.5, 0.841]), [-1.96, 0, 1], atol=0.015)
    np.testing.assert_allclose(np.bincount(random.integers(key, [90_000], 9)), 10_000, rtol=0.04)


def test_noise_is_the_same_compiled_and_uncompiled():
    def draw(key, index):
        return random.uniform(random.fold(key, "a", index), [7, 9])

    np.testing.assert_array_equal(tf.function(draw, jit_compile=True)(KEY, tf.constant(3)), draw(tf.constant(KEY), 3))


def test_adam_follows_the_paper():
    gradients = np.random.default_rng(0).normal(size=(30, 4)).astype("f")
    params, optimizer = tf.zeros(4), adam.init(np.zeros(4, "f"))
    optimizer["correction"] = tf.constant(optimizer["correction"])
    expected, mean, square = np.zeros((3, 4))
    for count, gradient in enumerate(gradients, 1):
        params, optimizer = adam.step(params, optimizer, tf.constant(gradient), 0.01)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected -= 0.01 * mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-8)
    np.testing.assert_allclose(params, expected, atol=1e-6)


def test_clipping_bounds_the_global_norm():
    gradients = {"a": tf.constant([3.0]), "b": tf.constant([[4.0]])}
    assert adam.clip_norm(gradients, 1.0)["b"].numpy() == pytest.approx(0.8)
    assert adam.clip_norm(gradients, 40.0)["b"].numpy() == 4


@pytest.mark.parametrize("outputs", [12, 300])
def test_no_gradient_compiles_to_a_product_with_a_transposed_left_side(outputs):
    def gradient(params, x):
        return layers.gradient(lambda p: (layers.mean(tf.square(layers.dense(p, tf.nn.relu(x)))), None), params)[0]

    params = {"w": tf.ones([256, outputs]), "b": tf.ones([outputs])}
    program = tf.function(gradient, jit_compile=True).experimental_get_compiler_ir(params, tf.ones([100, 256]))(
        "optimized_hlo"
    )
    assert re.findall(r"lhs_contracting_dims=\{(\d)\}", program) == ["1", "1"]


def test_the_encoder_is_a_strided_convolution_with_its_gradient():
    encoder = encoders.Pixels((18, 15, 3), 2, 0, (4, 5), 6)
    rng = np.random.default_rng(0)
    params = [[{name: tf.constant(x + 0.1) for name, x in layer.items()} for layer in encoder.init_trunk(rng)[0]]]
    frames = rng.integers(256, size=(3, 2, 18, 15, 3), dtype=np.uint8)

    def library(params):
        x = np.concatenate([frames[:, 0], frames[:, 1]], -1) / np.float32(255)
        for layer in params[0]:
            kernel = tf.reshape(layer["w"], [3, 3, -1, layer["b"].shape[0]])
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, 2, "VALID") + layer["b"])
        return tf.reshape(x, [3, -1])

    results = [
        layers.gradient(lambda p, f=f: (layers.mean(tf.square(f(p))), f(p)), params)
        for f in (library, lambda p: encoder.trunk(p, encoder.prepare((None, tf.constant(frames))))[0])
    ]
    tf.nest.map_structure(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), *results)


def test_a_random_shift_is_a_crop_of_the_edge_padded_stack():
    frames = np.random.default_rng(0).integers(256, size=(300, 2, 9, 8, 3), dtype=np.uint8)
    padded = np.pad(frames, [(0, 0), (0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    shifted = encoders.random_shift(tf.constant(frames), tf.constant(KEY), 2).numpy()
    offsets = [
        [(i, j) for i in range(5) for j in range(5) if np.array_equal(found, whole[:, i : i + 9, j : j + 8])]
        for found, whole in zip(shifted, padded, strict=True)
    ]
    assert all(offsets)
    assert len({one[0] for one in offsets}) == 25
