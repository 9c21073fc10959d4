"""TD3 (Fujimoto et al. 2018), with DDPG (Lillicrap et al. 2016) and TD3+BC (Fujimoto and Gu 2021) as its cases."""

import dataclasses

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Batch, Metrics, Spec
from lfd.fields import setting
from lfd.nn import adam, distributions, layers, networks, random, schedules
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class TD3Settings(ac.ActorCriticSettings):
    exploration_noise: float = setting(0.1, "Deviation of the noise on actions in training, in [-1, 1] units.", low=0)
    target_noise: str = setting(
        "0.2", "Deviation of the noise on target actions: a number, linear(a,b,T) or step_linear(a,b,T1,c,T2)."
    )
    target_noise_clip: float = setting(0.5, "Largest noise on a target action.", low=0)
    policy_delay: int = setting(2, "Critic updates for each update of the actor and the targets.", low=1)
    actor_grad_clip: float | None = setting(None, "Largest norm of the actor's gradient.", low=1e-12)
    target_actor: bool = setting(True, "Take target actions from a slow copy of the actor.")
    smooth_actor_loss: bool = setting(False, "The actor maximises the least critic at a noisy action, as in ExORL.")

    def __post_init__(self) -> None:
        schedules.parse("target_noise", self.target_noise)


_EXORL = ac.EXORL_CRITICS | {
    "target_noise_clip": 0.3,
    "policy_delay": 1,
    "target_actor": False,
    "smooth_actor_loss": True,
}


class TD3(ac.WithCritics):
    Settings = TD3Settings
    also_offline = True
    defaults = {"actor_lr": 1e-3, "critic_lr": 1e-3, "weight_init": "fan_in"}
    presets = {"exorl": _EXORL}
    settings: TD3Settings

    def __init__(self, settings: TD3Settings, spec: Spec, last_gain: float = 1.0) -> None:
        super().__init__(settings, spec)
        observations, actions = spec.observation_size, spec.action_size
        self.actor = ac.network(settings, settings.actor_network, observations, actions, last_gain=last_gain)
        self.critic = ac.network(settings, settings.critic_network, observations + actions, 1)
        self.noise = schedules.parse("target_noise", settings.target_noise)

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        return {
            **ac.trainable("policy", self.actor.init(rng), target=self.settings.target_actor),
            **ac.trainable("critic", networks.ensemble(self.critic, rng, self.settings.num_qs), target=True),
            "updates": np.int32(0),
        }

    def act(self, policy: Tree, observation: Tensor, key: Tensor | None) -> Tensor:
        action = tf.tanh(self.actor.apply(policy, observation))
        return action if key is None else distributions.add_noise(action, self.settings.exploration_noise, key)

    def smoothed(self, state: Tree, action: Tensor, key: Tensor) -> Tensor:
        if self.noise == [0]:
            return action
        std = schedules.value(self.noise, state["updates"])
        return distributions.add_noise(action, std, key, self.settings.target_noise_clip)

    def critic_step(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        """Where the batch has `next_action_mask`, a' is multiplied by it: nothing is done in an absorbing state."""
        policy = state["policy_target" if self.settings.target_actor else "policy"]
        action = self.smoothed(state, self.act(policy, batch["next_observation"], None), random.fold(key, "target"))
        if "next_action_mask" in batch:
            action *= batch["next_action_mask"][:, None]
        return ac.td_step(self.critic, self.settings, state, batch, action)

    def actor_loss(self, q: Tensor, action: Tensor, batch: Batch) -> Tensor:
        """-mean Q(s, μ(s)), over the rows that `actor_weight` keeps where the batch has it."""
        if "actor_weight" in batch:
            return -layers.total(q * batch["actor_weight"]) / tf.maximum(layers.total(batch["actor_weight"]), 1.0)
        return -layers.mean(q)

    def actor_step(self, state: Tree, batch: Batch, key: Tensor, rate: Tensor | float) -> tuple[Tree, Tensor]:
        def loss(policy: Tree) -> tuple[Tensor, Tensor]:
            action = self.act(policy, batch["observation"], None)
            if self.settings.smooth_actor_loss:
                noisy = self.smoothed(state, action, random.fold(key, "actor"))
                q = tf.reduce_min(ac.q_values(self.critic, state["critic"], batch["observation"], noisy), 0)
            else:
                q = ac.q_values(self.critic, networks.member(state["critic"], 0), batch["observation"], action)
            value = self.actor_loss(q, action, batch)
            return value, value

        gradients, value = layers.gradient(loss, state["policy"])
        if self.settings.actor_grad_clip:
            gradients = adam.clip_norm(gradients, self.settings.actor_grad_clip)
        state = ac.descend(state, "policy", gradients, rate)
        return ac.move_target(state, "policy", self.settings.tau) if self.settings.target_actor else state, value

    def update(
        self, state: Tree, batch: Batch, key: Tensor, actor_lr: Tensor | None = None, actor_on: Tensor | bool = True
    ) -> tuple[Tree, Metrics]:
        settings = self.settings
        state, metrics = self.critic_step(state, batch, key)
        due = True if settings.policy_delay == 1 else (state["updates"] + 1) % settings.policy_delay == 0
        rate = settings.actor_lr if actor_lr is None else actor_lr

        def train_actor(state: Tree) -> tuple[Tree, Tensor]:
            return self.actor_step(state, batch, key, rate)

        def delayed(state: Tree) -> tuple[Tree, Tensor]:
            state, value = ac.when(actor_on, train_actor, state)
            return ac.move_target(state, "critic", settings.tau), value

        state, value = ac.when(due, delayed, state)
        metrics["actor_loss"] = (value, tf.cast(tf.logical_and(due, actor_on), tf.float32))
        return state | {"updates": state["updates"] + 1}, metrics


class DDPG(TD3):
    also_offline = False
    one_critic = {"num_qs": 1, "policy_delay": 1, "target_noise": "0"}
    defaults = {**TD3.defaults, **one_critic, "actor_lr": 1e-4}
    presets = {}


@dataclasses.dataclass(frozen=True)
class TD3BCSettings(TD3Settings):
    alpha: float = setting(2.5, "Weight of the value against cloning in the actor's loss.", low=0)


class TD3BC(TD3):
    Settings = TD3BCSettings
    kind = "offline"
    defaults = {"weight_init": "fan_in", "normalize_observations": True}
    settings: TD3BCSettings

    def actor_loss(self, q: Tensor, action: Tensor, batch: Batch) -> Tensor:
        """-α mean Q / mean |Q| + mean (μ(s) - a)²."""
        scale = self.settings.alpha / tf.stop_gradient(layers.mean(tf.abs(q)) + 1e-8)
        return -scale * layers.mean(q) + layers.mean(tf.square(action - batch["action"]))
