"""The non-Markovian reward model (Early et al. 2022): r̂_t = MLP(x_t, LSTM(x_1, ..., x_t)), x_t = MLP(s_t, a_t)."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from lfd.fields import setting
from lfd.nn import initializers, layers, lstm, random
from lfd.nn.backend import Tensor, tf
from lfd.preferences.model import RewardModel, RewardModelSettings
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class RecurrentSettings(RewardModelSettings):
    embd_dim: int = setting(256, "Width of the first layer. The LSTM has half as many units.", low=4, high=1 << 13)
    dropout: float = setting(0.1, "Dropout rate after each hidden layer.", low=0, high=0.99)


class Recurrent(RewardModel):
    Settings: ClassVar[Any] = RecurrentSettings
    defaults: ClassVar[Mapping[str, Any]] = {**RewardModel.defaults, "train_type": "sum"}

    def init_weights(self, rng: np.random.Generator) -> Tree:
        def stack(*sizes: int) -> Tree:
            return [initializers.dense(rng, "lecun", *pair) for pair in itertools.pairwise(sizes)]

        width = self.settings.embd_dim
        half, quarter = width // 2, width // 4
        return {
            "encoder": stack(self.spec.observation_size + self.spec.action_size, width, half, half),
            "gates": initializers.dense(rng, "lecun", half, 4 * half),
            "recurrent": lstm.init_kernel(rng, half),
            "head": stack(2 * half, half, quarter, quarter),
            "reward": initializers.dense(rng, "lecun", quarter, 1),
        }

    def _hidden(self, weights: Tree, name: str, parts: list[Tensor], key: Tensor | None) -> Tensor:
        """The layers `name` on `parts` side by side, with every leading axis merged into one."""
        x = tf.concat([tf.reshape(part, [-1, part.shape[-1]]) for part in parts], -1)
        for index, layer in enumerate(weights[name]):
            noise = None if key is None else random.fold(key, name, index)
            x = layers.dropout(tf.nn.relu(layers.dense(layer, x)), self.settings.dropout, noise)
        return x

    def _head(self, weights: Tree, features: Tensor, outputs: Tensor, key: Tensor | None = None) -> Tensor:
        reward = layers.dense(weights["reward"], self._hidden(weights, "head", [features, outputs], key))
        return tf.transpose(tf.reshape(reward, outputs.shape[:2]))

    def rewards(self, weights: Tree, observation: Tensor, action: Tensor, key: Tensor | None = None) -> Tensor:
        batch, length = action.shape[:2]
        features = self._hidden(weights, "encoder", [tf.transpose(x, [1, 0, 2]) for x in (observation, action)], key)
        inputs = tf.reshape(layers.dense(weights["gates"], features), [length, batch, -1])
        return self._head(weights, features, lstm.unroll(weights["recurrent"], inputs), key)

    def window_rewards(self, weights: Tree, observation: Tensor, action: Tensor, real: Tensor, last: int) -> Tensor:
        # Only the recurrence depends on where a window starts, so all before it is computed once for each row.
        count, length = real.shape
        features = self._hidden(weights, "encoder", [observation, action], None)
        inputs = layers.dense(weights["gates"], features)

        def inputs_at(t: Tensor) -> Tensor:
            return tf.slice(inputs, [t, 0], [count, inputs.shape[1]])

        outputs = lstm.last_outputs(weights["recurrent"], inputs_at, tf.transpose(real), last)
        return self._head(weights, tf.stack([features[t : t + count] for t in range(length - last, length)]), outputs)
