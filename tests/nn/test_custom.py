import random as python_random
import types

import numpy as np
import pytest

import lfd
from lfd import tree
from lfd.nn import custom, layers, networks
from lfd.nn.backend import tf
from tests import manual
from tests.running import TD3, assert_identical, command, flags


def sequential(*middle):
    def factory(inputs, outputs):
        import keras

        made = [make(keras) for make in middle]
        return keras.Sequential([keras.layers.Dense(8, "relu"), *made, keras.layers.Dense(outputs)])

    return factory


def plain(init=lambda rng: {"w": rng.normal(size=(3, 2))}, apply=lambda params, x, key: x @ params["w"]):
    return lambda inputs, outputs: types.SimpleNamespace(init=init, apply=apply)


def tensors(params):
    return tree.map(tf.constant, params)


X = np.random.default_rng(0).normal(size=(4, 5, 3)).astype(np.float32)


def test_a_keras_model_computes_what_numpy_does_alone_and_stacked():
    network = custom.build(sequential(), 3, 2)
    params = networks.ensemble(network, np.random.default_rng(1), 4)
    params = tree.map(lambda leaf: leaf + np.float32(0.1), params)
    w1, b1, w2, b2 = tree.leaves(params)

    def expected(x):
        return np.maximum(x @ w1 + b1[:, None], 0) @ w2 + b2[:, None]

    for x in (X, X[0]):
        np.testing.assert_allclose(network.apply(tensors(params), tf.constant(x)), expected(x), atol=1e-5)
    alone = network.apply(networks.member(tensors(params), 2), tf.constant(X))
    np.testing.assert_allclose(alone, [expected(x)[2] for x in X], atol=1e-5)


def test_a_keras_dense_has_the_gradient_of_a_built_in_layer_with_no_transposed_product():
    network = custom.build(sequential(), 3, 2)
    params = tensors(network.init(np.random.default_rng(1)))

    def gradient(apply, params):
        return layers.gradient(lambda p: (layers.total(apply(p, tf.constant(X[0])) ** 2), None), params)[0]

    ours = gradient(networks.MLP(3, (8,), 2).apply, [params[0] | params[1], params[2] | params[3]])
    theirs = gradient(network.apply, params)
    np.testing.assert_array_equal(theirs[0]["w"], ours[0]["w"])
    assert np.any(ours[0]["w"])
    graph = tf.function(lambda p: gradient(network.apply, p), autograph=False).get_concrete_function(params).graph
    products = [op for op in graph.get_operations() if op.type == "MatMul"]
    assert products and not any(op.get_attr("transpose_a") for op in products)


def test_initial_weights_follow_the_generator_given_and_leave_the_global_ones_alone():
    before = python_random.getstate(), np.random.get_state()[1].tolist()
    network = custom.build(sequential(), 3, 2)
    first, again, other = (network.init(np.random.default_rng(seed))[0]["w"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert (python_random.getstate(), np.random.get_state()[1].tolist()) == before


def test_dropout_follows_the_key_and_differs_between_members():
    network = custom.build(sequential(lambda keras: keras.layers.Dropout(0.5)), 3, 2)
    twins = tensors(tree.map(lambda leaf: np.stack([leaf, leaf]), network.init(np.random.default_rng(1))))
    apply = tf.function(lambda key: network.apply(twins, tf.constant(X[0]), key), jit_compile=True, autograph=False)
    off, first, again, other = (apply(key and tf.constant(key)).numpy() for key in (None, [1, 2], [1, 2], [3, 4]))
    assert np.array_equal(*off) and np.array_equal(first, again)
    assert not np.array_equal(first, other) and not np.array_equal(*first)


def with_a_variable(inputs, outputs):
    gain = tf.Variable(1.0, name="gain")
    return plain(apply=lambda params, x, key: gain * x @ params["w"])(inputs, outputs)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (sequential(lambda keras: keras.layers.BatchNormalization()), "moving_mean' is not trainable"),
        (sequential(lambda keras: keras.layers.Dense(2, kernel_regularizer="l2")), "kernel' has a regularizer"),
        (sequential(lambda keras: keras.layers.ActivityRegularization(l2=1, name="tax")), "'tax' adds a loss"),
        (lambda inputs, outputs: "a network", "returned a builtins.str"),
        (lambda: None, r"\(3, 2\) failed: TypeError"),
        (plain(init=lambda rng: {"count": np.int32(0)}), "'count' must be an array of floats"),
        (plain(init=lambda rng: {}), "no parameters"),
        (plain(apply=lambda params, x, key: x), r"shape \(5, 2\), not \(5, 3\)"),
        (with_a_variable, "reads the tf.Variable 'gain"),
    ],
)
def test_what_cannot_be_trained_and_saved_is_refused_by_name(factory, message):
    with pytest.raises(lfd.BadInput, match=message):
        network = custom.build(factory, 3, 2)
        network.apply(tensors(network.init(np.random.default_rng(0))), tf.constant(X[0]))


@pytest.mark.full
@pytest.mark.parametrize("algo", ["td3", "sac"])
def test_keras_networks_resume_exactly_in_another_process(algo, tmp_path):
    manual.write_files("extending.md", tmp_path)
    settings = TD3 | {"algo": algo} | dict.fromkeys(["actor_network", "critic_network"], f"{tmp_path}/nets.py:wide")
    lfd.train(**settings, save_dir=tmp_path / "unbroken")
    command("train", *flags(settings | {"save_dir": tmp_path / "resumed", "stop_at": 130}))
    lfd.train(**settings, save_dir=tmp_path / "resumed")
    assert_identical(tmp_path / "unbroken", tmp_path / "resumed")


@pytest.mark.full
def test_the_manuals_own_algorithm_passes_verify(tmp_path):
    manual.write_files("extending.md", tmp_path)
    settings = {"env": "Pendulum-v1", "width": 16, "training_steps": 1500, "kills": 1}
    command("verify", "--algo=weighted:Weighted", *flags(settings), cwd=tmp_path)
