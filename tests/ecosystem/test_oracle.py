"""With the same weights, batch and noise, our losses and gradients are those of TF-Agents' own agents."""

import numpy as np
import pytest

from lfd import fields, tree
from lfd.agents.agent import Spec
from lfd.agents.sac import SAC
from lfd.agents.td3 import DDPG, TD3
from lfd.nn import adam, random
from lfd.nn.backend import tf

agents = pytest.importorskip("tf_agents", reason='needs TF-Agents: pip install ".[tf-agents]"')
tfp = pytest.importorskip("tensorflow_probability")

ROWS, OBSERVATIONS, ACTIONS, HIDDEN, DISCOUNT = 64, 5, 3, (16, 12), 0.9
OBSERVATION = tf.TensorSpec([OBSERVATIONS])
ACTION = agents.specs.BoundedTensorSpec([ACTIONS], tf.float32, -1, 1)
SPECS = agents.trajectories.time_step_spec(OBSERVATION), ACTION
KEY = tf.constant([11, 12])

pytestmark = pytest.mark.parametrize("seed", range(3))


def ours(kind, seed, actor_size=1.0, **settings):
    """An agent, and a state in which every network, target and bias has its own values."""
    values = {name: value for name, value in kind.defaults.items() if name in fields.declared(kind.Settings)}
    values |= {"hidden_dims": HIDDEN, "discount": DISCOUNT, "batch_size": ROWS} | settings
    agent, rng = kind(fields.build(kind.Settings, values), Spec(OBSERVATIONS, ACTIONS)), np.random.default_rng(seed)
    state = agent.init(rng)
    for name in sorted(state.keys() & {"policy", "policy_target", "critic", "critic_target"}):
        size = 0.3 * (actor_size if name == "policy_target" else 1)
        state[name] = tree.map(lambda x, size=size: np.float32(rng.normal(0, size, x.shape)), state[name])
    sizes = {"observation": [OBSERVATIONS], "next_observation": [OBSERVATIONS], "reward": []}
    batch = {name: rng.normal(size=(ROWS, *size)) for name, size in sizes.items()}
    batch |= {"action": rng.uniform(-1, 1, (ROWS, ACTIONS)), "mask": rng.random(ROWS) < 0.8}
    return agent, tree.map(tf.constant, state), tree.map(lambda x: tf.constant(np.float32(x)), batch)


def flat(layers, member=None):
    return [layer[name] if member is None else layer[name][member] for layer in layers for name in "wb"]


def fill(network, layers, member=None):
    for variable, value in zip(network.trainable_variables, flat(layers, member), strict=True):
        variable.assign(value)


def critic():
    return agents.agents.ddpg.critic_network.CriticNetwork((OBSERVATION, ACTION), joint_fc_layer_params=HIDDEN)


def deterministic(kind, state, **options):
    actor = agents.agents.ddpg.actor_network.ActorNetwork(OBSERVATION, ACTION, HIDDEN)
    theirs = kind(
        *SPECS, actor, critic(), None, None, gamma=DISCOUNT, td_errors_loss_fn=tf.math.squared_difference, **options
    )
    fill(theirs._actor_network, state["policy"])
    fill(theirs._target_actor_network, state["policy_target"])
    return theirs


def fill_twins(theirs, online, target):
    for member in (0, 1):
        fill(getattr(theirs, f"_critic_network_{member + 1}"), online, member)
        fill(getattr(theirs, f"_target_critic_network_{member + 1}"), target, member)


def transition(batch):
    middle, step = tf.ones([ROWS], tf.int32), agents.trajectories.TimeStep
    now = step(middle, tf.zeros([ROWS]), tf.ones([ROWS]), batch["observation"])
    return now, batch["action"], step(middle, batch["reward"], batch["mask"], batch["next_observation"])


@pytest.fixture
def noise(monkeypatch, seed):
    """The standard normal draws that both libraries get."""
    drawn = tf.constant(np.random.default_rng(seed + 100).normal(size=(ROWS, ACTIONS)), tf.float32)
    monkeypatch.setattr(random, "normal", lambda key, shape: drawn)
    samplers = tfp.distributions.Normal._sample_n.__globals__["samplers"]

    def normal(shape, *_, **__):  # a multivariate normal asks for its components first
        return tf.reshape(tf.transpose(drawn) if shape[-1] == ROWS else drawn, shape)

    monkeypatch.setattr(samplers, "normal", normal)
    return drawn


def with_gradient(loss, network):
    with tf.GradientTape() as tape:
        value = loss()
    return value, tape.gradient(value, network.trainable_variables)


def assert_gradient(moment, theirs, member=None, factor=1):
    """After Adam's first step its first moment is (1 - β1) times the gradient."""
    for mine, other in zip(flat(moment, member), theirs, strict=True):
        assert np.any(other)
        np.testing.assert_allclose(factor * mine / (1 - adam.BETA1), other, rtol=1e-3, atol=2e-5)


def test_td3s_critic_loss(seed, noise):
    # TF-Agents does not hold the noisy target action within its bounds, as the paper's code does. A small target
    # actor keeps it inside them.
    agent, state, batch = ours(TD3, seed, actor_size=0.3, target_noise="0.3", target_noise_clip=0.4)
    assert np.abs(agent.act(state["policy_target"], batch["next_observation"], None)).max() < 0.6
    assert np.abs(0.3 * noise).max() > 0.4
    theirs = deterministic(agents.agents.Td3Agent, state, target_policy_noise=0.3, target_policy_noise_clip=0.4)
    fill_twins(theirs, state["critic"], state["critic_target"])
    loss, gradient = with_gradient(lambda: theirs.critic_loss(*transition(batch)), theirs._critic_network_2)
    after, metrics = agent.update(state, batch, KEY)
    assert float(metrics["critic_loss"]) == pytest.approx(float(loss), rel=1e-5)
    assert_gradient(after["critic_optimizer"]["mean"], gradient, member=1)


def test_td3s_actor_loss(seed):
    agent, state, batch = ours(TD3, seed, policy_delay=1, critic_lr=0)
    theirs = deterministic(agents.agents.Td3Agent, state)
    fill_twins(theirs, state["critic"], state["critic_target"])
    loss, gradient = with_gradient(lambda: theirs.actor_loss(transition(batch)[0]), theirs._actor_network)
    after, metrics = agent.update(state, batch, KEY)
    assert float(metrics["actor_loss"][0]) == pytest.approx(float(loss), rel=1e-5, abs=1e-6)
    assert_gradient(after["policy_optimizer"]["mean"], gradient)


def test_ddpgs_critic_and_actor_losses(seed):
    agent, state, batch = ours(DDPG, seed, critic_lr=0)
    theirs = deterministic(agents.agents.DdpgAgent, state)
    fill(theirs._critic_network, state["critic"], 0)
    fill(theirs._target_critic_network, state["critic_target"], 0)
    after, metrics = agent.update(state, batch, KEY)
    loss, gradient = with_gradient(lambda: theirs.critic_loss(*transition(batch)), theirs._critic_network)
    assert float(metrics["critic_loss"]) == pytest.approx(float(loss), rel=1e-5)
    assert_gradient(after["critic_optimizer"]["mean"], gradient, member=0)

    # Their actor loss is a stand-in, mean (a + ∂Q/∂a - a)² over rows and components: its value is not -Q, but its
    # gradient is 2 / ACTIONS times that of -Q.
    now = transition(batch)[0]
    gradient = with_gradient(lambda: theirs.actor_loss(now), theirs._actor_network)[1]
    assert_gradient(after["policy_optimizer"]["mean"], gradient, factor=2 / ACTIONS)
    q = theirs._critic_network((now.observation, theirs._actor_network(now.observation)[0]))[0]
    assert float(metrics["actor_loss"][0]) == pytest.approx(-np.mean(q), rel=1e-5, abs=1e-6)


def test_sacs_critic_loss(seed, noise):
    from tf_agents.agents.sac.tanh_normal_projection_network import TanhNormalProjectionNetwork

    agent, state, batch = ours(SAC, seed, initial_temperature=0.3)
    actor = agents.networks.actor_distribution_network.ActorDistributionNetwork(
        OBSERVATION,
        ACTION,
        fc_layer_params=HIDDEN,
        continuous_projection_net=lambda spec: TanhNormalProjectionNetwork(  # with the paper's bounds
            spec, std_transform=lambda log_std: tf.exp(tf.clip_by_value(log_std, -20, 2))
        ),
    )
    theirs = agents.agents.SacAgent(*SPECS, critic(), actor, None, None, None, initial_log_alpha=np.log(0.3))
    fill(actor, state["policy"]["net"])
    fill_twins(theirs, state["critic"]["net"], state["critic_target"]["net"])
    loss, gradient = with_gradient(
        lambda: (
            theirs._critic_loss_weight * theirs.critic_loss(*transition(batch), tf.math.squared_difference, DISCOUNT)
        ),
        theirs._critic_network_1,
    )
    after, metrics = agent.update(state, batch, KEY)
    assert float(metrics["critic_loss"]) == pytest.approx(float(loss), rel=1e-4)
    assert_gradient(after["critic_optimizer"]["mean"]["net"], gradient, member=0)
