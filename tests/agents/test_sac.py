import numpy as np
import pytest

from lfd import tree
from lfd.agents.agent import Spec
from lfd.nn import random
from lfd.nn.backend import tf
from tests.agents import reference as ref

SHAPE = (ref.ROWS, ref.ACTIONS)


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("sac", {}),
        ("sac", {"pessimistic_actor": True}),
        ("rlpd", {"utd_ratio": 1}),
        ("rlpd", {"utd_ratio": 1, "num_min_qs": 1, "backup_entropy": False}),
    ],
)
def test_losses_and_gradients_match_the_equations(algo, settings):
    agent = ref.make_agent(algo, **settings)
    state, batch = ref.make_state(agent), ref.make_batch()
    new, metrics = ref.update(agent, state, batch)
    old, batch = ref.double(state), ref.double(batch)
    alpha, count = np.exp(old["log_temperature"]), agent.settings.num_qs
    action, log_prob = ref.squashed(
        ref.mlp(old["policy"]["net"], batch["next_observation"]), ref.draw("normal", "target", SHAPE)
    )
    chosen = np.argsort(-ref.draw("uniform", "subset", [count]))[: agent.settings.num_min_qs]
    value = ref.q(old["critic_target"]["net"], batch["next_observation"], action)[chosen].min(0)
    target = batch["reward"] + 0.99 * batch["mask"] * (value - agent.settings.backup_entropy * alpha * log_prob)

    def critic_loss(net):
        return ((ref.q(net, batch["observation"], batch["action"]) - target) ** 2).mean()

    def sampled(net):
        return ref.squashed(ref.mlp(net, batch["observation"]), ref.draw("normal", "actor", SHAPE))

    def actor_loss(net):
        action, log_prob = sampled(net)
        q = ref.q(new["critic"]["net"], batch["observation"], action)
        return (alpha * log_prob - (q.min(0) if settings.get("pessimistic_actor") else q.mean(0))).mean()

    assert ("scale" in old["critic"]["net"][1]) == (algo == "rlpd")
    assert metrics["critic_loss"] == pytest.approx(critic_loss(old["critic"]["net"]), rel=1e-4)
    assert metrics["actor_loss"] == pytest.approx(actor_loss(old["policy"]["net"]), rel=1e-4)
    ref.assert_descends(critic_loss, old["critic"]["net"], {"mean": new["critic_optimizer"]["mean"]["net"]})
    ref.assert_descends(actor_loss, old["policy"]["net"], {"mean": new["policy_optimizer"]["mean"]["net"]})
    entropy = -sampled(old["policy"]["net"])[1].mean()
    ref.assert_descends(lambda x: np.exp(x) * (entropy + 1.5), old["log_temperature"], new["log_temperature_optimizer"])


def test_an_update_is_one_critic_step_a_slice_then_one_actor_step_on_the_last():
    agent = ref.make_agent("rlpd", utd_ratio=3)
    state, batch = tree.map(tf.constant, [ref.make_state(agent), ref.make_batch(3 * ref.ROWS)])
    key, expected = tf.constant(ref.KEY), state
    for index in range(3):
        rows = {name: x[index * ref.ROWS : (index + 1) * ref.ROWS] for name, x in batch.items() if name != "step"}
        expected, _ = agent.critic_step(expected, rows, random.fold(key, "slice", index))
    expected, _ = agent.actor_step(expected, rows, key)
    found, _ = tf.function(agent.update, jit_compile=True, autograph=False)(state, batch, key)
    tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), found, expected)


def test_optional_critics_match_their_definitions():
    batch = ref.make_batch()
    inputs = np.concatenate([batch["observation"], batch["action"]], -1)

    def values(key=None, **settings):
        agent = ref.make_agent("sac", **settings)
        critic = ref.make_state(agent)["critic"]
        return ref.double(critic["net"]), agent.q(
            tree.map(tf.constant, critic), batch["observation"], tf.constant(batch["action"]), key
        )

    net, found = values(critic_residual=True)
    block = [lambda x, layer=layer: ref.dense(layer, ref.relu(ref.layer_norm(layer, x))) for layer in net]
    x = ref.dense(net[0], inputs)
    np.testing.assert_allclose(found, block[3](x + block[2](block[1](x)))[..., 0], atol=1e-5)

    net, found = values(unit_features=True)
    x = ref.relu(ref.mlp(net[:-1], inputs))
    np.testing.assert_allclose(
        found, ref.dense(net[-1], x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-12))[..., 0], atol=1e-5
    )

    assert not np.allclose(values(tf.constant(ref.KEY), critic_dropout=0.5)[1], values(critic_dropout=0.5)[1])


def test_weight_decay_shrinks_all_but_biases():
    plain, decayed = (ref.make_agent("sac", critic_weight_decay=decay) for decay in (0, 100))
    state, batch = ref.make_state(plain), ref.make_batch()
    first, second = (ref.update(agent, state, batch)[0]["critic"]["net"][0] for agent in (plain, decayed))
    np.testing.assert_array_equal(first["b"], second["b"])
    np.testing.assert_allclose(first["w"] - second["w"], 0.03 * state["critic"]["net"][0]["w"], atol=1e-6)


def test_from_pixels_only_the_critic_trains_the_convolutions():
    agent = ref.make_agent(
        "drq", spec=Spec(ref.OBSERVATIONS, ref.ACTIONS, (15, 15, 6)), cnn_channels=(4, 4), latent_dim=3
    )
    frames = np.random.default_rng(0).integers(256, size=(ref.ROWS, 4, 15, 15, 6), dtype=np.uint8)
    state = ref.make_state(agent)
    new, _ = ref.update(agent, state, ref.make_batch() | {"frames": frames})
    tree.map(np.testing.assert_array_equal, new["policy"]["trunk"], state["critic"]["trunk"])
    assert (len(state["critic"]["trunk"]), len(state["critic"]["projection"])) == (2, 3)  # two cameras and a vector
    for owner, part in (
        ("critic", "trunk"),
        ("critic", "projection"),
        ("policy", "projection"),
        ("critic_target", "trunk"),
    ):
        assert not any(map(np.array_equal, tree.leaves(new[owner][part]), tree.leaves(state[owner][part])))
