"""Plain float64 NumPy versions of the pieces that losses are made of, and a way to run one update."""

import numpy as np

from lfd import fields, tree
from lfd.agents import registry
from lfd.agents.agent import Spec
from lfd.nn import random
from lfd.nn.backend import tf

OBSERVATIONS, ACTIONS, ROWS = 5, 3, 12
KEY = np.array([17, -4], np.int32)


def double(values):
    return tree.map(lambda leaf: np.asarray(leaf, np.float64), values)


def layer_norm(layer, x, epsilon=1e-6):
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return standard * layer["scale"][..., None, :] + layer["offset"][..., None, :]


def dense(layer, x):
    return x @ layer["w"] + layer["b"][..., None, :]


def relu(x):
    return np.maximum(x, 0)


def mlp(params, x, activation=relu, trunk_norm=False):
    """Works on stacked parameters too. Layers that have a scale are normalised."""
    for index, layer in enumerate(params[:-1]):
        x = dense(layer, x)
        if trunk_norm and index == 0:
            x = np.tanh(layer_norm(layer, x, 1e-5))
        else:
            x = activation(layer_norm(layer, x) if "scale" in layer else x)
    return dense(params[-1], x)


def q(params, observation, action, **options):
    observation = np.broadcast_to(observation, (*action.shape[:-1], observation.shape[-1]))
    return mlp(params, np.concatenate([observation, action], -1), **options)[..., 0]


def log_normal(x, mean, std):
    return (-0.5 * ((x - mean) / std) ** 2 - np.log(std * np.sqrt(2 * np.pi))).sum(-1)


def squashed(output, noise, log_std_range=(-20, 2)):
    """(action, log-density) of a tanh-Gaussian whose network gave `output`."""
    mean, log_std = np.split(output, 2, -1)
    std = np.exp(log_std.clip(*log_std_range))
    u = mean + std * noise
    return np.tanh(u), log_normal(u, mean, std) - np.log(1 - np.tanh(u) ** 2).sum(-1)


def draw(kind, purpose, shape, *arguments, key=KEY):
    """The noise that an update with KEY draws for one purpose."""
    return getattr(random, kind)(random.fold(tf.constant(key), purpose), shape, *arguments).numpy().astype(np.float64)


def make_agent(algo, preset=None, spec=None, **given):
    agent = registry.find(algo)
    values = {**agent.defaults, **agent.implied(given), **(agent.presets[preset] if preset else {})}
    values |= {"hidden_dims": (8, 7), "batch_size": ROWS, "schedule_steps": 100} | given
    own = {name: value for name, value in values.items() if name in fields.declared(agent.Settings)}
    return agent(fields.build(agent.Settings, own), spec or Spec(OBSERVATIONS, ACTIONS))


def make_state(agent, seed=0):
    """A state whose targets and biases all differ, as they do after some training."""
    rng = np.random.default_rng(seed)
    state = agent.init(rng)

    def shake(leaf):
        return (leaf + 0.1 * rng.standard_normal(np.shape(leaf))).astype("f") if leaf.dtype == np.float32 else leaf

    return {name: part if name.endswith("optimizer") else tree.map(shake, part) for name, part in state.items()}


def make_batch(rows=ROWS, seed=1):
    rng = np.random.default_rng(seed)
    batch = {
        "observation": rng.normal(size=(rows, OBSERVATIONS)),
        "next_observation": rng.normal(size=(rows, OBSERVATIONS)),
        "action": rng.uniform(-1, 1, (rows, ACTIONS)),
        "reward": rng.normal(size=rows),
        "mask": np.arange(rows) % 4 > 0,
    }
    return tree.map(lambda x: x.astype(np.float32), batch) | {"step": np.int32(0)}


def update(agent, state, batch):
    """One uncompiled update: (new state, metrics without their weights), in float64."""
    state, metrics = agent.update(*tree.map(tf.constant, [state, batch, KEY]))
    return double(state), double({name: x[0] if isinstance(x, tuple) else x for name, x in metrics.items()})


def assert_descends(loss, params, optimizer, seed=0):
    """The first Adam step left a tenth of the gradient in `optimizer`: compares it with finite differences."""
    rng = np.random.default_rng(seed)
    for _ in range(3):
        direction = tree.map(lambda leaf: rng.standard_normal(np.shape(leaf)), params)
        ahead, behind = (loss(tree.map(lambda p, d, h=h: p + h * d, params, direction)) for h in (1e-6, -1e-6))
        slope = sum(tree.leaves(tree.map(lambda m, d: 10 * np.sum(m * d), optimizer["mean"], direction)))
        np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=2e-3, atol=1e-4)
