import itertools

import numpy as np
import pytest

from lfd.errors import BadInput
from tests.agents import reference as ref

K = 4


def similarity(net, s, a):
    """Pair by pair, with each critic's slope taken by finite differences."""
    slopes = np.stack([ref.q(net, s, a + h) - ref.q(net, s, a - h) for h in 1e-5 * np.eye(ref.ACTIONS)], -1)
    unit = slopes / (np.linalg.norm(slopes, axis=-1, keepdims=True) + 1e-300)
    return sum((unit[i] * unit[j]).sum(-1).mean() for i, j in itertools.permutations(range(K), 2)) / (K - 1)


@pytest.mark.parametrize("given", [{}, {"critic_layer_norm": True}, {"hidden_dims": (16,)}])
def test_temperature_actor_and_critic_steps_match_float64_in_order(given):
    given = {"num_qs": K, "diversity_weight": 2, "hidden_dims": (16, 14, 12), "temperature_lr": 0.1} | given
    agent, batch = ref.make_agent("edac", **given, actor_lr=0.01), ref.make_batch()
    state = ref.make_state(agent)
    after, metrics = ref.update(agent, state, batch)
    state, batch = ref.double([state, batch])
    s, a, following = batch["observation"], batch["action"], batch["next_observation"]
    alpha = np.exp(after["log_temperature"])

    def sample(net, observation, purpose):
        return ref.squashed(ref.mlp(net, observation), ref.draw("normal", purpose, a.shape), (-5, 2))

    def actor_loss(policy):
        action, log_prob = sample(policy["net"], s, "actor")
        return np.mean(alpha * log_prob - ref.q(state["critic"]["net"], s, action).min(0))

    action, log_prob = sample(after["policy"]["net"], following, "target")
    soft = ref.q(state["critic_target"]["net"], following, action).min(0) - alpha * log_prob
    y = batch["reward"] + 0.99 * batch["mask"] * soft

    def critic_loss(critic):
        return ((ref.q(critic["net"], s, a) - y) ** 2).mean(1).sum() + 2 * similarity(critic["net"], s, a)

    excess = -sample(state["policy"]["net"], s, "actor")[1].mean() + ref.ACTIONS
    ref.assert_descends(lambda x: np.exp(x) * excess, state["log_temperature"], after["log_temperature_optimizer"])
    np.testing.assert_allclose(metrics["actor_loss"], actor_loss(state["policy"]), rtol=1e-4)
    np.testing.assert_allclose(metrics["critic_loss"], critic_loss(state["critic"]), rtol=1e-4)
    np.testing.assert_allclose(metrics["similarity"], similarity(state["critic"]["net"], s, a), atol=1e-5)
    ref.assert_descends(actor_loss, {"net": state["policy"]["net"], "projection": {}}, after["policy_optimizer"])
    ref.assert_descends(critic_loss, state["critic"], after["critic_optimizer"])


def test_a_critic_that_ignores_the_action_stays_finite():
    agent = ref.make_agent("edac")
    state = ref.make_state(agent)
    state["critic"]["net"][0]["w"][0, ref.OBSERVATIONS :] = 0
    after, _ = ref.update(agent, state, ref.make_batch())
    assert all(np.isfinite(layer["w"]).all() for layer in after["critic_optimizer"]["square"]["net"])


def test_heads_start_small():
    state = ref.make_agent("edac").init(np.random.default_rng(0))
    assert 0.0009 < np.abs(state["policy"]["net"][-1]["w"]).max() <= 0.001
    assert 0.0027 < np.abs(state["critic"]["net"][-1]["w"]).max() <= 0.003


def test_one_critic_cannot_be_diverse():
    with pytest.raises(BadInput, match="num_qs"):
        ref.make_agent("edac", num_qs=1)
