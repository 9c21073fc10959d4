"""IQL (Kostrikov et al. 2022): an expectile of the critics as the value, and advantage-weighted cloning."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Batch, Metrics, Spec
from lfd.fields import setting
from lfd.nn import adam, distributions, layers, networks, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class IQLSettings(ac.ActorCriticSettings):
    expectile: float = setting(0.7, "The expectile of Q that V learns.", low=0, high=1)
    temperature: float = setting(3.0, "β in the cloning weight min(exp(β A), 100).", low=0)
    value_lr: float = setting(3e-4, "The value network's learning rate.", low=0)
    actor_dropout: float = setting(0.0, "Dropout rate in the actor.", low=0, high=0.99)
    squash_mean: bool = setting(True, "Pass the actor's mean through tanh, rather than clip it when acting.")
    deterministic_actor: bool = setting(False, "Clone by squared error rather than likelihood.")
    fresh_advantage: bool = setting(True, "Weigh actions by the advantage after V's step, not before.")
    target_update_every: int = setting(1, "Updates between moves of the target critics.", low=1)
    schedule_steps: int | None = setting(
        None, "Updates over which the actor's rate falls to 0. Default: the run's length at its first start.", low=1
    )


class IQL(ac.WithCritics):
    Settings: ClassVar[Any] = IQLSettings
    kind = "offline"
    defaults: ClassVar[Mapping[str, Any]] = {"weight_init": "orthogonal_relu"}
    presets: ClassVar[Any] = {
        "antmaze": {"expectile": 0.9, "temperature": 10, "eval_interval": 100_000, "eval_episodes": 100},
        "adroit": {"temperature": 0.5, "actor_dropout": 0.1, "eval_interval": 50_000},
        "robust": {"weight_init": "fan_in", "squash_mean": False, "fresh_advantage": False, "target_update_every": 2},
    }

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        observations, actions = spec.observation_size, spec.action_size
        self.actor = ac.network(settings, settings.actor_network, observations, actions, dropout=settings.actor_dropout)
        self.critic = ac.network(settings, settings.critic_network, observations + actions, 1)
        self.value = ac.network(settings, None, observations, 1)

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        return {
            **ac.trainable("policy", {"net": self.actor.init(rng), "log_std": np.zeros(self.spec.action_size, "f")}),
            **ac.trainable("critic", networks.ensemble(self.critic, rng, self.settings.num_qs), target=True),
            **ac.trainable("value", self.value.init(rng)),
            "updates": np.int32(0),
        }

    def distribution(self, policy: Tree, observation: Tensor, key: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mean = self.actor.apply(policy["net"], observation, key)
        squash = self.settings.squash_mean or self.settings.deterministic_actor
        return tf.tanh(mean) if squash else mean, tf.clip_by_value(policy["log_std"], -5.0, 2.0)

    def act(self, policy: Tree, observation: Tensor, key: Tensor | None) -> Tensor:
        mean, log_std = self.distribution(policy, observation)
        if key is None:
            return tf.clip_by_value(mean, -1.0, 1.0)
        return distributions.add_noise(mean, 0.1 if self.settings.deterministic_actor else tf.exp(log_std), key)

    def expectile_loss(self, error: Tensor) -> Tensor:
        """mean |e - 1[u < 0]| u²."""
        return layers.mean(tf.where(error < 0, 1 - self.settings.expectile, self.settings.expectile) * tf.square(error))

    def cloning_weight(self, advantage: Tensor) -> Tensor:
        return tf.exp(tf.minimum(self.settings.temperature * advantage, math.log(100)))

    def actor_step(self, state: Tree, batch: Batch, weight: Tensor, key: Tensor) -> tuple[Tree, Metrics]:
        def loss(policy: Tree) -> tuple[Tensor, Metrics]:
            mean, log_std = self.distribution(policy, batch["observation"], random.fold(key, "actor"))
            if self.settings.deterministic_actor:
                value = layers.mean(weight * tf.reduce_sum(tf.square(mean - batch["action"]), -1))
            else:
                value = -layers.mean(weight * distributions.gaussian_log_prob(batch["action"], mean, log_std))
            return value, {"actor_loss": value}

        rate = self.settings.actor_lr * adam.cosine(state["updates"], self.settings.schedule_steps)
        return ac.minimize(state, "policy", loss, rate)

    def combine(self, q: Tensor, batch: Batch) -> tuple[Tensor, Metrics]:
        """One value (B,) from the target critics' (E, B), and any diagnostics."""
        return tf.reduce_min(q, 0), {}

    def critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        return ac.td_loss(q, target)

    def finish(self, state: Tree) -> Tree:
        """Moves the targets if it is their turn, and counts the update."""
        tau = ac.every(self.settings.target_update_every, state["updates"], self.settings.tau)
        return ac.move_target(state, "critic", tau) | {"updates": state["updates"] + 1}

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        settings, observation, action = self.settings, batch["observation"], batch["action"]
        slow, metrics = self.combine(ac.q_values(self.critic, state["critic_target"], observation, action), batch)

        def value(params: Tree, observation: Tensor) -> Tensor:
            return tf.squeeze(self.value.apply(params, observation), -1)

        def value_loss(params: Tree) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            v = value(params, observation)
            loss = self.expectile_loss(slow - v)
            return loss, (loss, v)

        state, (metrics["value_loss"], v) = ac.minimize(state, "value", value_loss, settings.value_lr)
        if settings.fresh_advantage:
            v = value(state["value"], observation)
        state, more = self.actor_step(state, batch, self.cloning_weight(slow - v), key)
        target = batch["reward"] + settings.discount * batch["mask"] * value(state["value"], batch["next_observation"])

        def critic_loss(critic: Tree) -> tuple[Tensor, Metrics]:
            q = ac.q_values(self.critic, critic, observation, action)
            loss = self.critic_loss(q, target)
            return loss, {"critic_loss": loss, "q": layers.mean(q), "v": layers.mean(v)}

        state, last = ac.minimize(state, "critic", critic_loss, settings.critic_lr)
        return self.finish(state), metrics | more | last
