import numpy as np
import pytest

from lfd import tree
from lfd.errors import BadInput
from lfd.nn import layers, robust
from lfd.nn.backend import tf
from lfd.run.settings import resolve
from tests.agents import reference as ref


def huber(x, sigma):
    return np.where(np.abs(x) < 1 / sigma**2, 0.5 * sigma**2 * x**2, np.abs(x) - 0.5 / sigma**2)


def expectile(error):
    return np.mean(np.abs(0.7 - (error < 0)) * error**2)


@pytest.mark.parametrize("sigma", [0.1, 1.0, 3.0])
def test_huber_is_linear_beyond_one_over_sigma_squared(sigma):
    x = (np.linspace(-3, 3, 61) / sigma**2).astype("f")
    slope, value = layers.gradient(lambda x: (layers.total(h := robust.huber(x, sigma)), h), tf.constant(x))
    np.testing.assert_allclose(value, huber(x.astype(float), sigma), rtol=1e-5)
    np.testing.assert_allclose(slope, np.where(np.abs(x) < sigma**-2, sigma**2 * x, np.sign(x)), rtol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 10])
def test_quantile_is_numpys_with_and_without_ties(count):
    rng = np.random.default_rng(count)
    x = np.concatenate([rng.normal(size=(count, 30)), rng.integers(0, 3, (count, 30))], 1).astype("f")
    for level in (0, 0.1, 0.25, 0.5, 1, rng.random()):
        np.testing.assert_allclose(robust.quantile(tf.constant(x), level), np.quantile(x, level, 0), atol=1e-5)


@pytest.mark.parametrize(
    "given", [{}, {"huber_sigma": 3, "ensemble_quantile": 0.1, "target_clip": (-0.5, 0.7), "deterministic_actor": True}]
)
def test_losses_and_gradients_match_float64(given):
    agent, batch = ref.make_agent("riql", **given), ref.make_batch()
    state = ref.make_state(agent)
    after, metrics = ref.update(agent, state, batch)
    state, batch = ref.double([state, batch])
    s, a = batch["observation"], batch["action"]
    slow = np.quantile(ref.q(state["critic_target"], s, a), given.get("ensemble_quantile", 0.25), 0)
    weight = np.minimum(np.exp(3 * (slow - ref.mlp(state["value"], s)[:, 0])), 100)
    target = batch["reward"] + 0.99 * batch["mask"] * ref.mlp(after["value"], batch["next_observation"])[:, 0]
    target = target.clip(*given.get("target_clip", (-np.inf, np.inf)))

    def actor(policy):
        mean = ref.mlp(policy["net"], s)
        if given:
            return np.mean(weight * ((np.tanh(mean) - a) ** 2).sum(-1))
        return -np.mean(weight * ref.log_normal(a, mean, np.exp(policy["log_std"])))

    losses = {
        ("value", "value_loss"): lambda value: expectile(slow - ref.mlp(value, s)[:, 0]),
        ("critic", "critic_loss"): lambda q: huber(target - ref.q(q, s, a), given.get("huber_sigma", 1)).mean(),
        ("policy", "actor_loss"): actor,
    }
    for (part, metric), loss in losses.items():
        np.testing.assert_allclose(metrics[metric], loss(state[part]), rtol=1e-5)
        ref.assert_descends(loss, state[part], after[f"{part}_optimizer"])


def test_diagnostics_are_split_by_corruption_and_weighted_by_rows():
    agent, q = ref.make_agent("riql"), np.random.default_rng(0).normal(size=(5, ref.ROWS)).astype("f")
    hit = np.arange(ref.ROWS) < 3
    _, metrics = agent.combine(tf.constant(q), {"corrupted": tf.constant(hit, tf.float32)})
    for name, values in {"q_std": q.std(0), "q_penalty": q.mean(0) - np.quantile(q, 0.25, 0)}.items():
        np.testing.assert_allclose(metrics[f"{name}_corrupted"], (values[hit].mean(), 3), rtol=1e-5)
        np.testing.assert_allclose(metrics[f"{name}_clean"], (values[~hit].mean(), 9), rtol=1e-5)
    _, metrics = agent.combine(tf.constant(q), {"corrupted": tf.zeros(ref.ROWS)})
    np.testing.assert_array_equal(metrics["q_std_corrupted"], (0, 0))


def test_the_corruption_flag_never_reaches_learning():
    agent, batch = ref.make_agent("riql"), ref.make_batch()
    plain, flagged = (
        ref.update(agent, ref.make_state(agent), one)[0] for one in (batch, batch | {"corrupted": batch["mask"]})
    )
    tree.map(np.testing.assert_array_equal, plain, flagged)


def test_only_the_critics_start_as_edacs():
    state = ref.make_agent("riql").init(np.random.default_rng(0))
    assert (state["critic"][0]["b"] == np.float32(0.1)).all() and np.abs(state["critic"][-1]["w"]).max() <= 0.003
    assert np.abs(state["value"][-1]["w"]).max() > 0.1


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"dataset": "hopper-medium-replay-v2", "corrupt": "dynamics"}, (1, 0.5, 5)),
        ({"dataset": "hopper/Walker2d_medium.hdf5", "corrupt": "dynamics"}, (1, 0.25, 3)),
        ({"dataset": "data.hdf5", "env": "HalfCheetah-v5", "corrupt": "rew,act"}, (0.5, 0.25, 3)),
        ({"dataset": "hopper-medium-v2"}, (0.1, 0.25, 3)),
        ({"dataset": "walker2d-medium-v2", "corruption": "adversarial", "corrupt": "rew"}, (3, 0.1, 5)),
        ({"dataset": "hopper-medium-v2", "huber_sigma": 1.0, "num_qs": 5}, (1, 0.25, 5)),
        ({"dataset": "pen-human-v1"}, (1, 0.25, 5)),
        ({"dataset": "hopper-medium-v2", "corruption": "none"}, (1, 0.25, 5)),
    ],
)
def test_paper_preset_follows_task_and_corruption_but_yields_to_the_user(given, expected):
    values = resolve({"algo": "riql", "preset": "paper", "corruption": "random"} | given).values
    assert (values["huber_sigma"], values["ensemble_quantile"], values["num_qs"]) == expected
    assert values["target_clip"] == (-100, 1000)


@pytest.mark.parametrize("bounds", ["5", "3,1", "1,2,3"])
def test_target_clip_needs_two_rising_numbers(bounds):
    with pytest.raises(BadInput, match="target_clip"):
        ref.make_agent("riql", target_clip=bounds)
