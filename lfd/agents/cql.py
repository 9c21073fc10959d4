"""CQL (Kumar et al. 2020): SAC whose critics are pushed down on actions that the data does not hold."""

import dataclasses
import math
from typing import Literal

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Batch, Metrics
from lfd.agents.sac import SAC, SoftSettings
from lfd.fields import setting
from lfd.nn import distributions, layers, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class CQLSettings(SoftSettings):
    conservative_weight: float = setting(5.0, "Weight of the penalty, before the multiplier α.", low=0)
    num_action_samples: int = setting(10, "Actions drawn uniformly, and from each of π(s) and π(s').", low=1)
    importance_sampling: bool = setting(True, "Weigh drawn actions by their density; else add the data's action.")
    alpha_lr: float = setting(1e-4, "Learning rate of log α, the Lagrange multiplier; 0 keeps α at 1.", low=0)
    alpha_threshold: float = setting(10.0, "The penalty for each critic above which α grows.")
    target_action: Literal["mean", "sample"] = setting("mean", "The next action in the target: mean or sample.")


class CQL(SAC):
    Settings = CQLSettings
    kind = "offline"
    takes_pixels = False
    entropy_per_component = -1.0
    temperature_first = True
    defaults = {
        "actor_lr": 1e-4,
        "temperature_lr": 1e-4,
        "backup_entropy": False,
        "pessimistic_actor": True,
        "weight_init": "fan_in",
    }
    presets = {
        "exorl": ac.EXORL_CRITICS
        | {"conservative_weight": 0.01, "num_action_samples": 3, "importance_sampling": False, "alpha_lr": 0}
        | {"alpha_threshold": 2.5, "target_action": "sample"}
    }
    settings: CQLSettings

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        return super().init(rng) | ac.trainable("log_alpha", np.float32(0))

    def next_action(self, policy: Tree, observation: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        if self.settings.target_action == "sample" or self.settings.backup_entropy:
            return super().next_action(policy, observation, key)
        return self.act(policy, observation, None), 0.0

    def candidates(self, policy: Tree, batch: Batch, key: Tensor) -> tuple[Tensor, Tensor]:
        """3n actions for each row, (3n, B, A), and their log-densities (3n, B)."""
        count, (rows, size) = self.settings.num_action_samples, batch["action"].shape
        uniform = random.uniform(random.fold(key, "uniform"), [count, rows, size], -1, 1)
        draws = [(uniform, tf.fill([count, rows], size * math.log(0.5)))]
        for name in ("observation", "next_observation"):
            mean, log_std = self.distribution(policy, batch[name])
            draws.append(distributions.sample_squashed(mean, log_std, random.fold(key, name), count))
        actions, log_densities = zip(*draws, strict=True)
        return tf.concat(actions, 0), tf.concat(log_densities, 0)

    def critic_step(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        """The TD error plus α w Σ_k [mean logsumexp_c Q_k(s, c) - mean Q_k(s, a)]."""
        settings, target = self.settings, self.target(state, batch, key)
        drawn, log_density = self.candidates(state["policy"], batch, key)
        actions = tf.concat([batch["action"][None], drawn], 0)

        def loss(critic: Tree) -> tuple[Tensor, tuple[Tree, Metrics]]:
            q = self.q(critic, batch["observation"], actions, random.fold(key, "critic dropout"))
            scores = q[:, 1:] - log_density if settings.importance_sampling else q
            gap = layers.mean(tf.reduce_logsumexp(scores, 1) - q[:, 0])
            excess = settings.conservative_weight * tf.stop_gradient(gap - settings.alpha_threshold)
            raised = ac.descend(state, "log_alpha", -_alpha(state) * excess, settings.alpha_lr)
            td = ac.td_loss(q[:, 0], target)
            value = td + _alpha(raised) * settings.conservative_weight * settings.num_qs * gap
            metrics = {"critic_loss": value, "td_loss": td, "gap": gap, "alpha": _alpha(raised)}
            return value, (raised, metrics | {"q": layers.mean(q[:, 0])})

        gradients, (state, metrics) = layers.gradient(loss, state["critic"])
        return self.apply_critic_gradients(state, gradients), metrics


def _alpha(state: Tree) -> Tensor:
    return tf.exp(tf.minimum(state["log_alpha"], math.log(1e6)))
