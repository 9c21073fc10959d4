"""EDAC (An et al. 2021): offline SAC with many critics, kept different in how they respond to the action."""

import dataclasses
from typing import Any

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Batch, Metrics, Spec
from lfd.agents.sac import SAC, SoftSettings
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn import layers, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class EDACSettings(SoftSettings):
    diversity_weight: float = setting(1.0, "Weight of the similarity of the critics' action gradients, η.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.diversity_weight and self.num_qs < 2:
            raise BadInput("diversity_weight compares critics, so num_qs must be at least 2.")


def similarity(slopes: Tensor) -> Tensor:
    """mean over rows of Σ_{i≠j} cos(g_i, g_j) / (E - 1), for g (E, B, A). The sum over pairs is |Σ u|² - Σ |u|²."""
    unit = slopes / tf.sqrt(tf.reduce_sum(tf.square(slopes), -1, keepdims=True) + 1e-20)
    pairs = tf.square(tf.reduce_sum(unit, 0)) - tf.reduce_sum(tf.square(unit), 0)
    return layers.mean(tf.reduce_sum(pairs, -1)) / max(1, slopes.shape[0] - 1)


class EDAC(SAC):
    Settings = EDACSettings
    kind = "offline"
    takes_pixels = False
    log_std_range = (-5.0, 2.0)
    entropy_per_component = -1.0
    pessimistic_actor = temperature_first = True
    defaults = {"num_qs": 10, "hidden_dims": (256, 256, 256), "weight_init": "edac"}
    presets = {"paper": {"training_steps": 3_000_000}}

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec, actor_gain=1 / 3 if settings.weight_init == "edac" else 1.0)

    def critic_step(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        """Σ_k mean (Q_k - y)² + η similarity(∇_a Q)."""
        settings, target = self.settings, self.target(state, batch, key)
        observation, action = (
            tf.broadcast_to(batch[name], [settings.num_qs, *batch[name].shape]) for name in ("observation", "action")
        )

        def loss(critic: Tree) -> tuple[Tensor, Metrics]:
            def total(action: Tensor) -> tuple[Tensor, Tensor]:
                x = tf.concat([observation, action], -1)
                q = tf.squeeze(self.critic.apply(critic["net"], x, random.fold(key, "critic dropout")), -1)
                return layers.total(q), q

            slopes, q = layers.gradient(total, action)
            td, alike = ac.td_loss(q, target), similarity(slopes)
            value = td + settings.diversity_weight * alike if settings.diversity_weight else td
            return value, {"critic_loss": value, "td_loss": td, "similarity": alike, "q": layers.mean(q)}

        gradients, metrics = layers.gradient(loss, state["critic"])
        return self.apply_critic_gradients(state, gradients), metrics

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        state, metrics = self.actor_step(state, batch, key)
        state, more = self.critic_step(state, batch, key)
        return state, metrics | more
