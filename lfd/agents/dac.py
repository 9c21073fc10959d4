"""DAC (Kostrikov et al. 2019): TD3 or DDPG on the reward of a discriminator, with a learned absorbing state."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Agent, Batch, Metrics, Spec
from lfd.agents.td3 import DDPG, TD3, TD3Settings
from lfd.fields import setting
from lfd.nn import layers, networks, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class DACSettings(TD3Settings):
    learner: Literal["td3", "ddpg"] = setting("td3", "The learner: td3 or ddpg.")
    gail_loss: Literal["airl", "gail"] = setting("airl", "The reward: airl, the logit f; or gail, softplus(f).")
    learn_absorbing: bool = setting(True, "Treat termination as entering a state whose reward is learned.")
    discriminator_dims: tuple[int, ...] = setting((256, 256), "Units in the discriminator's layers.", low=1)
    discriminator_lr: float = setting(1e-3, "The discriminator's learning rate.", low=0)
    gradient_penalty: float = setting(10.0, "Weight of the penalty on the discriminator's slope.", low=0)
    policy_updates_delay: int = setting(1000, "Critic updates before the actor's first.", low=0)
    actor_lr_halving: int = setting(100_000, "Steps between halvings of the actor's rate; 0 for never.", low=0)


class DAC(Agent):
    """An update is one discriminator step, then `critic_steps` of the learner, each on rows of its own."""

    Settings = DACSettings
    kind = "imitation"
    needs_rewards = False
    defaults = {
        "hidden_dims": (400, 300),
        "weight_init": "orthogonal",
        "batch_size": 100,
        "actor_lr": 1e-3,
        "critic_lr": 1e-3,
        "actor_grad_clip": 40,
        "random_actions": None,
        "min_samples_to_start": 1000,
        "replay_buffer_size": 10_000_000,
    }
    settings: DACSettings

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        td3 = {name: getattr(TD3Settings, name) for name in DDPG.one_critic}
        implied = dict({"ddpg": DDPG.one_critic, "td3": td3}.get(given.get("learner", ""), {}))
        if given.get("env"):
            long_warm_up = re.match(r"(HalfCheetah|Ant)\b", str(given["env"]), re.IGNORECASE)
            implied["random_actions"] = 10_000 if long_warm_up else 1000
        return implied

    def __init__(self, settings: DACSettings, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.absorbing = settings.learn_absorbing
        self.critic_steps = max(1, int(settings.utd_ratio))
        size = spec.observation_size + self.absorbing
        self.learner = TD3(settings, Spec(size, spec.action_size), last_gain=0.01)
        self.discriminator = networks.MLP(
            size + spec.action_size, settings.discriminator_dims, 1, settings.weight_init, activation="tanh"
        )

    @property
    def rows(self) -> int:
        return self.settings.batch_size * (self.critic_steps + 1)

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        state = self.learner.init(rng) | ac.trainable("discriminator", self.discriminator.init(rng))
        return state | {"policy": {"net": state["policy"], "trained": np.float32(0)}}

    def act(self, policy: Tree, observation: Tensor, key: Tensor | None) -> Tensor:
        """Explores uniformly until the actor has had its first update."""
        action = self.learner.act(policy["net"], self._real(observation), key)
        if key is None:
            return action
        return tf.where(policy["trained"] > 0, action, random.uniform(random.fold(key, "uniform"), action.shape, -1, 1))

    def q_values(self, state: Tree, observation: Tensor, action: Tensor) -> Tensor:
        return self.learner.q_values(state, self._real(observation), action)

    def _real(self, observation: Tensor) -> Tensor:
        return tf.pad(observation, [[0, 0], [0, int(self.absorbing)]])

    def _with_absorbing_state(self, batch: Batch) -> Batch:
        """Observations gain a last component, 1 in the absorbing state and there alone. The bootstrap is never cut."""
        if not self.absorbing:
            return batch

        def padded(observation: Tensor, absorbed: Tensor) -> Tensor:
            flag = absorbed[:, None]
            return tf.concat([tf.where(flag, 0.0, observation), tf.cast(flag, tf.float32)], -1)

        mask = batch["mask"]
        return batch | {
            "observation": padded(batch["observation"], mask < 0),
            "next_observation": padded(batch["next_observation"], mask <= 0),
            "mask": tf.ones_like(mask),
            "next_action_mask": tf.maximum(mask, 0.0),
            "actor_weight": tf.cast(mask >= 0, tf.float32),
        }

    def logit(self, discriminator: Tree, pairs: Tensor) -> Tensor:
        return tf.squeeze(self.discriminator.apply(discriminator, pairs), -1)

    def reward(self, discriminator: Tree, batch: Batch) -> Tensor:
        """log D - log(1 - D), or -log(1 - D + 1e-8), for D = sigmoid(f)."""
        logit = self.logit(discriminator, _pairs(batch))
        return logit if self.settings.gail_loss == "airl" else -tf.math.log(tf.sigmoid(-logit) + 1e-8)

    def discriminator_step(self, state: Tree, batch: Batch, expert: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        own, shown = _pairs(batch), _pairs(expert)
        share = random.uniform(random.fold(key, "interpolation"), [own.shape[0], 1])
        between = share * own + (1 - share) * shown

        def loss(params: Tree) -> tuple[Tensor, Metrics]:
            own_logit, shown_logit = tf.split(self.logit(params, tf.concat([own, shown], 0)), 2)
            gan = layers.mean(expert["weight"] * tf.nn.softplus(-shown_logit) + tf.nn.softplus(own_logit))
            slope, _ = layers.gradient(lambda x: (layers.total(self.logit(params, x)), None), between)
            penalty = layers.mean(tf.square(tf.sqrt(tf.reduce_sum(tf.square(slope), -1) + 1e-12) - 1))
            return gan + self.settings.gradient_penalty * penalty, {
                "gan_loss": gan,
                "gradient_penalty": penalty,
                "agent_logit": layers.mean(own_logit),
                "expert_logit": layers.mean(shown_logit),
            }

        return ac.minimize(state, "discriminator", loss, self.settings.discriminator_lr)

    def learner_step(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        settings = self.settings
        reward = self.reward(state["discriminator"], batch)
        rate = settings.actor_lr
        if settings.actor_lr_halving:
            halvings = tf.minimum(batch["step"] // settings.actor_lr_halving, 30)
            rate /= tf.cast(tf.bitwise.left_shift(1, halvings), tf.float32)
        actor_on = state["updates"] >= settings.policy_updates_delay
        if self.absorbing:
            actor_on &= tf.reduce_max(batch["actor_weight"]) > 0
        inner = state | {"policy": state["policy"]["net"]}
        inner, metrics = self.learner.update(inner, batch | {"reward": reward}, key, rate, actor_on)
        if self.absorbing:
            absorbed = layers.total(1 - batch["actor_weight"])
            total = layers.total(reward * (1 - batch["actor_weight"]))
            metrics["absorbing_reward"] = (total / tf.maximum(absorbed, 1.0), absorbed)
        trained = tf.maximum(state["policy"]["trained"], metrics["actor_loss"][1])
        return inner | {"policy": {"net": inner["policy"], "trained": trained}}, metrics

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        size, expert = self.settings.batch_size, self._with_absorbing_state(batch["expert"])
        own = self._with_absorbing_state({name: batch[name] for name in batch if name not in ("expert", "step")})
        state, metrics = self.discriminator_step(state, {name: x[:size] for name, x in own.items()}, expert, key)
        rest = {name: x[size:] for name, x in own.items()} | {"step": batch["step"]}
        state, more = ac.for_each_slice(self.critic_steps, self.learner_step, state, rest, key)
        return state, metrics | more


def _pairs(batch: Batch) -> Tensor:
    return tf.concat([batch["observation"], batch["action"]], -1)
