"""The Markovian reward model (Christiano et al. 2017): r̂_t = MLP(s_t, a_t)."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from lfd.fields import setting
from lfd.nn import networks
from lfd.nn.backend import Tensor, tf
from lfd.preferences.model import RewardModel, RewardModelSettings
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class MarkovianSettings(RewardModelSettings):
    hidden_dims: tuple[int, ...] = setting((256, 256), "Widths of the hidden layers.", low=1, high=1 << 14)
    activation: Literal["relu", "leaky_relu"] = setting("relu", "relu or leaky_relu.")
    bounded_reward: bool = setting(False, "Pass the reward through tanh.")
    orthogonal_init: bool = setting(False, "Start from orthogonal kernels rather than LeCun-normal ones.")


class Markovian(RewardModel):
    Settings: ClassVar[Any] = MarkovianSettings
    defaults: ClassVar[Mapping[str, Any]] = {**RewardModel.defaults, "learning_rate": 3e-4}
    markovian = True
    windows_a_call = 1024

    @property
    def network(self) -> networks.MLP:
        settings, inputs = self.settings, self.spec.observation_size + self.spec.action_size
        scheme: Any = "orthogonal_relu" if settings.orthogonal_init else "lecun"
        return networks.MLP(inputs, settings.hidden_dims, 1, scheme, 0.01 / math.sqrt(2), settings.activation)

    def init_weights(self, rng: np.random.Generator) -> Tree:
        weights = self.network.init(rng)
        if not self.settings.orthogonal_init:
            shape = weights[-1]["w"].shape
            weights[-1]["w"] = (math.sqrt(3 * 0.01 / shape[0]) * rng.uniform(-1, 1, shape)).astype(np.float32)
        return weights

    def rewards(self, weights: Tree, observation: Tensor, action: Tensor, key: Tensor | None = None) -> Tensor:
        steps = tf.concat([observation, action], -1)
        reward = tf.reshape(self.network.apply(weights, tf.reshape(steps, [-1, steps.shape[-1]])), steps.shape[:-1])
        return tf.tanh(reward) if self.settings.bounded_reward else reward

    def window_rewards(self, weights: Tree, observation: Tensor, action: Tensor, real: Tensor, last: int) -> Tensor:
        return tf.signal.frame(self.rewards(weights, observation, action)[real.shape[1] - last :], last, 1)
