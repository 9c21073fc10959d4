"""Behaviour cloning: regression from observations to actions."""

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Agent, Batch, Metrics, Spec
from lfd.nn import layers
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


class BC(Agent):
    Settings = ac.ActorSettings
    kind = "offline"
    needs_rewards = False
    defaults = {"actor_lr": 1e-3, "weight_init": "fan_in"}
    presets = {"exorl": ac.EXORL}

    def __init__(self, settings: ac.ActorSettings, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.actor = ac.network(settings, settings.actor_network, spec.observation_size, spec.action_size)

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        return ac.trainable("policy", self.actor.init(rng))

    def act(self, policy: Tree, observation: Tensor, key: Tensor | None) -> Tensor:
        return tf.tanh(self.actor.apply(policy, observation))

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        def loss(policy: Tree) -> tuple[Tensor, Metrics]:
            value = layers.mean(tf.square(self.act(policy, batch["observation"], None) - batch["action"]))
            return value, {"actor_loss": value}

        return ac.minimize(state, "policy", loss, self.settings.actor_lr)
