"""The settings and networks that the actor-critic algorithms share."""

import dataclasses
from typing import Any

import numpy as np

from lfd import tree
from lfd.agents.agent import Agent, AgentSettings, Batch, Metrics
from lfd.fields import setting
from lfd.nn import adam, initializers, layers, networks, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree

EXORL = {
    "hidden_dims": (1024, 1024),
    "trunk_norm": True,
    "weight_init": "orthogonal",
    "batch_size": 1024,
    "actor_lr": 1e-4,
    "training_steps": 500_000,
    "dataset_size": 1_000_000,
    "normalize_observations": False,
}
EXORL_CRITICS = EXORL | {"critic_lr": 1e-4, "tau": 0.01, "num_qs": 2}


@dataclasses.dataclass(frozen=True)
class ActorSettings(AgentSettings):
    hidden_dims: tuple[int, ...] = setting((256, 256), "Units in each hidden layer.", low=1, high=1 << 14)
    weight_init: initializers.Scheme = setting(
        "glorot", "Initial weights: glorot, orthogonal, orthogonal_relu (gain √2), fan_in (PyTorch's), edac or lecun."
    )
    trunk_norm: bool = setting(False, "End the first hidden layer in LayerNorm and tanh, as ExORL does.")
    actor_lr: float = setting(3e-4, "The actor's learning rate.", low=0)
    actor_network: str | None = setting(None, "Your own network for the actor, as module:name.", code=True)


@dataclasses.dataclass(frozen=True)
class ActorCriticSettings(ActorSettings):
    critic_lr: float = setting(3e-4, "The critics' learning rate.", low=0)
    critic_network: str | None = setting(None, "Your own network for each critic, as module:name.", code=True)
    num_qs: int = setting(2, "Number of critics.", low=1, high=1000)
    discount: float = setting(0.99, "The discount, γ.", low=0, high=1)
    tau: float = setting(
        0.005, "How far targets move towards the online networks at each of their updates.", low=0, high=1
    )


def network(settings: ActorSettings, own: Any, inputs: int, outputs: int, **options: Any) -> networks.Network:
    """The user's `own` network if there is one, else the MLP that the settings and `options` describe."""
    if own is not None:
        from lfd.nn import custom

        return custom.build(own, inputs, outputs)
    options = {"scheme": settings.weight_init, "norm": "first" if settings.trunk_norm else "none"} | options
    return networks.MLP(inputs, settings.hidden_dims, outputs, **options)


def q_values(critic: networks.Network, params: Tree, observation: Tensor, action: Tensor, key: Any = None) -> Tensor:
    """Q(s, a): (E, B) for stacked parameters, (B,) for one member. Actions (n, B, A) give (E, n, B)."""
    if action.shape.rank == 3:
        count, rows, size = action.shape
        values = q_values(critic, params, tf.tile(observation, [count, 1]), tf.reshape(action, [-1, size]), key)
        return tf.reshape(values, [-1, count, rows])
    return tf.squeeze(critic.apply(params, tf.concat([observation, action], -1), key), -1)


class WithCritics(Agent):
    """An agent whose `state["critic"]` is a stack of `critic` networks."""

    critic: networks.Network

    def q_values(self, state: Tree, observation: Tensor, action: Tensor) -> Tensor:
        return q_values(self.critic, state["critic"], observation, action)


def trainable(name: str, params: Tree, target: bool = False) -> dict[str, Tree]:
    """State entries for one set of parameters: `name`, `name_optimizer`, and optionally `name_target`."""
    entries = {name: params, f"{name}_optimizer": adam.init(params)}
    return entries | {f"{name}_target": tree.map(np.copy, params)} if target else entries


def descend(state: Tree, name: str, gradients: Tree, rate: Tensor | float) -> Tree:
    """The state after one Adam step on `state[name]`."""
    params, optimizer = adam.step(state[name], state[f"{name}_optimizer"], gradients, rate)
    return state | {name: params, f"{name}_optimizer": optimizer}


def minimize(state: Tree, name: str, loss: Any, rate: Tensor | float) -> tuple[Tree, Any]:
    """One Adam step on `state[name]` for `loss(params) -> (scalar, extras)`. Returns the new state and the extras."""
    gradients, extras = layers.gradient(loss, state[name])
    return descend(state, name, gradients, rate), extras


def move_target(state: Tree, name: str, tau: Tensor | float) -> Tree:
    return state | {f"{name}_target": adam.follow(state[f"{name}_target"], state[name], tau)}


def td_loss(q: Tensor, target: Tensor) -> Tensor:
    """The sum over critics of the mean squared error, for q (E, B) and targets (B,)."""
    return layers.mean(tf.square(q - target)) * q.shape[0]


def when(condition: Tensor | bool, step: Any, state: Tree) -> tuple[Tree, Tensor]:
    """`step(state) -> (state, scalar)` if the condition holds, else the same state and 0."""
    if condition is True:
        return step(state)
    return tf.cond(condition, lambda: step(state), lambda: (state, tf.constant(0.0)))


def for_each_slice(count: int, step: Any, state: Tree, batch: Tree, key: Tensor) -> tuple[Tree, Metrics]:
    """Runs `step(state, rows, key) -> (state, metrics)` on `count` consecutive slices; metrics are the last one's."""
    if count == 1:
        return step(state, batch, key)

    def body(index: Tensor, state: Tree, _: Metrics | None = None) -> tuple[Tensor, Tree, Metrics]:
        return index + 1, *step(state, batch_slice(batch, count, index), random.fold(key, "slice", index))

    if tf.executing_eagerly():  # a plain loop, for a debugger
        for index in range(count):
            _, state, metrics = body(tf.constant(index), state)
        return state, metrics
    shapes = tf.function(lambda: body(tf.constant(0), state)[2], autograph=False).get_concrete_function()
    blank = tree.map(lambda _: tf.constant(0.0), shapes.structured_outputs)
    return tuple(tf.while_loop(lambda index, *_: index < count, body, (tf.constant(0), state, blank))[1:])


def batch_slice(batch: Tree, count: int, index: Tensor | int) -> Tree:
    """Slice `index` of a batch cut into `count` equal runs of rows."""
    if count == 1:  # the very same tensors, so that XLA computes once what two losses share
        return batch
    return tree.map(
        lambda x: tf.gather(tf.reshape(x, [count, x.shape[0] // count, *x.shape[1:]]), index) if x.shape.rank else x,
        batch,
    )


def td_step(
    critic: networks.Network, settings: ActorCriticSettings, state: Tree, batch: Batch, next_action: Tensor
) -> tuple[Tree, Metrics]:
    """One step of every critic towards y = r + γ m min_k Q̄_k(s', a')."""
    following = q_values(critic, state["critic_target"], batch["next_observation"], next_action)
    target = batch["reward"] + settings.discount * batch["mask"] * tf.reduce_min(following, 0)

    def loss(params: Tree) -> tuple[Tensor, Metrics]:
        q = q_values(critic, params, batch["observation"], batch["action"])
        value = td_loss(q, target)
        return value, {"critic_loss": value, "q": layers.mean(q)}

    return minimize(state, "critic", loss, settings.critic_lr)


def every(period: int, updates: Tensor, value: float) -> Tensor | float:
    """`value` in each `period`-th update, else 0. `updates` counts those already finished."""
    return value if period == 1 else tf.where((updates + 1) % period == 0, value, 0.0)
