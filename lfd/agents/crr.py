"""CRR (Wang et al. 2020): cloning, with each action weighted by its advantage."""

import dataclasses
import math
from typing import Literal

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Batch, Metrics, Spec
from lfd.fields import setting
from lfd.nn import distributions, layers, networks, random, schedules
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class CRRSettings(ac.ActorCriticSettings):
    weight_func: Literal["exp", "indicator", "identity"] = setting(
        "exp",
        "An action's weight, from its advantage A: exp, min(e^(A/β), max_weight); indicator; identity, max(A, 0).",
    )
    beta: float = setting(1.0, "The temperature of the exp weight.", low=1e-12)
    max_weight: float = setting(20.0, "The largest exp weight.", low=1e-12)
    num_value_samples: int = setting(4, "Actions drawn to estimate a state's value.", low=1)
    policy_std: str | None = setting(None, "A fixed deviation or schedule for the policy. Default: learned.")
    policy_noise_clip: float | None = setting(None, "Largest noise on a drawn action.", low=0)
    target_actor: bool = setting(True, "Take target actions from a slow copy of the actor.")
    target_update_every: int = setting(100, "Updates between moves of the targets.", low=1)

    def __post_init__(self) -> None:
        if self.policy_std is not None:
            schedules.parse("policy_std", self.policy_std)


class CRR(ac.WithCritics):
    Settings = CRRSettings
    kind = "offline"
    defaults = {"num_qs": 1, "tau": 1.0, "weight_init": "fan_in"}
    presets = {
        "exorl": ac.EXORL_CRITICS
        | {"weight_func": "indicator", "num_value_samples": 10, "policy_std": "0.2", "policy_noise_clip": 0.3}
        | {"target_actor": False, "target_update_every": 1}
    }
    settings: CRRSettings

    def __init__(self, settings: CRRSettings, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.std = None if settings.policy_std is None else schedules.parse("policy_std", settings.policy_std)
        outputs = spec.action_size * (1 if self.std else 2)
        self.actor = ac.network(settings, settings.actor_network, spec.observation_size, outputs)
        self.critic = ac.network(settings, settings.critic_network, spec.observation_size + spec.action_size, 1)

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        return {
            **ac.trainable("policy", self.actor.init(rng), target=self.settings.target_actor),
            **ac.trainable("critic", networks.ensemble(self.critic, rng, self.settings.num_qs), target=True),
            "updates": np.int32(0),
        }

    def distribution(self, policy: Tree, observation: Tensor, updates: Tensor | int) -> tuple[Tensor, Tensor]:
        output = self.actor.apply(policy, observation)
        if self.std:
            return tf.tanh(output), tf.math.log(tf.maximum(schedules.value(self.std, updates), 1e-6))
        mean, log_std = tf.split(output, 2, -1)
        return tf.tanh(mean), tf.clip_by_value(log_std, -20.0, 2.0)

    def draw(self, mean: Tensor, log_std: Tensor, key: Tensor) -> Tensor:
        return distributions.add_noise(mean, tf.exp(log_std), key, self.settings.policy_noise_clip)

    def act(self, policy: Tree, observation: Tensor, key: Tensor | None) -> Tensor:
        mean, log_std = self.distribution(policy, observation, 2**31 - 1)  # a schedule's last value
        return mean if key is None else self.draw(mean, log_std, key)

    def weight(self, advantage: Tensor) -> Tensor:
        if self.settings.weight_func == "exp":
            return tf.exp(tf.minimum(advantage / self.settings.beta, math.log(self.settings.max_weight)))
        return tf.cast(advantage > 0, tf.float32) if self.settings.weight_func == "indicator" else tf.nn.relu(advantage)

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        settings, observation, updates = self.settings, batch["observation"], state["updates"]
        slow = state["policy_target" if settings.target_actor else "policy"]
        action = self.draw(*self.distribution(slow, batch["next_observation"], updates), random.fold(key, "target"))
        state, metrics = ac.td_step(self.critic, settings, state, batch, action)

        def loss(policy: Tree) -> tuple[Tensor, Metrics]:
            mean, log_std = self.distribution(policy, observation, updates)
            many = tf.broadcast_to(mean, [settings.num_value_samples, *mean.shape])
            actions = tf.concat([batch["action"][None], self.draw(many, log_std, random.fold(key, "value"))], 0)
            q = tf.reduce_min(ac.q_values(self.critic, state["critic"], observation, actions), 0)
            weight = tf.stop_gradient(self.weight(q[0] - tf.reduce_mean(q[1:], 0)))
            value = -layers.mean(weight * distributions.gaussian_log_prob(batch["action"], mean, log_std))
            return value, {"actor_loss": value, "weight": layers.mean(weight)}

        state, more = ac.minimize(state, "policy", loss, settings.actor_lr)
        tau = ac.every(settings.target_update_every, updates, settings.tau)
        for name in ("critic", "policy") if settings.target_actor else ("critic",):
            state = ac.move_target(state, name, tau)
        return state | {"updates": updates + 1}, metrics | more
