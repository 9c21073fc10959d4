"""Preference Transformer (Kim et al. 2023): a causal transformer gives r̂_t, and attention over time weighs it."""

import dataclasses
import math
from typing import Any, ClassVar, Literal

import numpy as np

from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn import adam, attention, initializers, layers, random
from lfd.nn.backend import Tensor, tf
from lfd.preferences import sliding
from lfd.preferences.model import RewardModel, RewardModelSettings
from lfd.tree import Tree

_EPSILON = 1e-5
_WARMUP = 0.1


@dataclasses.dataclass(frozen=True)
class TransformerSettings(RewardModelSettings):
    embd_dim: int = setting(256, "Width of a token.", low=2, high=1 << 13)
    num_layers: int = setting(1, "Transformer blocks.", low=1, high=48)
    num_heads: int = setting(4, "Attention heads in a block.", low=1)
    dropout: float = setting(0.1, "Dropout rate on embeddings, attention weights and residuals.", low=0, high=0.99)
    use_weighted_sum: bool = setting(True, "Weigh a segment's rewards by preference attention. Off: a plain head.")
    bounded_reward: bool = setting(False, "Pass the reward through tanh.")
    weight_decay: float = setting(1e-4, "AdamW's decay, on all weights.", low=0)
    lr_schedule: Literal["cosine", "warmup", "constant"] = setting(
        "cosine",
        "cosine rises from a tenth of learning_rate and falls back; warmup rises from 0 and stays; or constant.",
    )
    schedule_steps: int | None = setting(
        None, "Updates in the schedule, of which a tenth warm up. Default: the run's length at its first start.", low=1
    )

    def __post_init__(self) -> None:
        if self.embd_dim % self.num_heads:
            raise BadInput(f"embd_dim ({self.embd_dim}) must be a multiple of num_heads ({self.num_heads}).")


class Transformer(RewardModel):
    """Tokens are a_1, s_1, a_2, s_2, ..., held as one matrix (B T, E), and step t is read at s_t."""

    Settings: ClassVar[Any] = TransformerSettings
    windows_a_call = 64

    def init_weights(self, rng: np.random.Generator) -> Tree:
        width = self.settings.embd_dim

        def dense(inputs: int, outputs: int) -> Tree:
            return initializers.dense(rng, "lecun", inputs, outputs)

        def block() -> Tree:
            norm = layers.init_layer_norm
            return {
                "attention": attention.init(rng, width) | norm(width),
                "widen": dense(width, 4 * width) | norm(width),
                "narrow": dense(4 * width, width),
            }

        if self.settings.use_weighted_sum:
            head = {"query": dense(width, width), "key": dense(width, width)["w"], "reward": dense(width, 1)}
        else:
            head = {"hidden": dense(width, width // 2), "reward": dense(width // 2, 1)}
        return head | {
            "observation": dense(self.spec.observation_size, width),
            "action": dense(self.spec.action_size, width),
            "time": (rng.standard_normal((self.length, width)) / math.sqrt(width)).astype(np.float32),
            "first_norm": layers.init_layer_norm(width),
            "blocks": [block() for _ in range(self.settings.num_layers)],
            "last_norm": layers.init_layer_norm(width),
        }

    def _embed(self, weights: Tree, observation: Tensor, action: Tensor) -> Tensor:
        """(..., 2, E): each step's two tokens, without their time."""
        return tf.stack(
            [layers.dense(weights["action"], action), layers.dense(weights["observation"], observation)], -2
        )

    def _drop(self, x: Tensor, key: Tensor | None, purpose: str, block: int = 0) -> Tensor:
        return x if key is None else layers.dropout(x, self.settings.dropout, random.fold(key, purpose, block))

    def _feed_forward(self, block: Tree, x: Tensor) -> Tensor:
        wide = layers.dense(block["widen"], layers.layer_norm(block["widen"], x, _EPSILON))
        return layers.dense(block["narrow"], tf.nn.relu(wide))

    def _features(self, weights: Tree, tokens: Tensor, real: Tensor, last: int, key: Tensor | None) -> Tensor:
        """x_t (B last, E) at the last steps, from tokens (B, L, 2, E) of which `real` (B or 1, L) are not padding."""
        settings, (_, length, _, width) = self.settings, tokens.shape
        visible = np.tri(2 * length, dtype=bool) & tf.repeat(real, 2, 1)[:, None]
        x = layers.layer_norm(weights["first_norm"], tf.reshape(tokens, [-1, width]), _EPSILON)
        x = self._drop(x, key, "embedding")
        for index, block in enumerate(weights["blocks"]):
            asking = seen = layers.layer_norm(block["attention"], x, _EPSILON)
            if index == settings.num_layers - 1:  # nothing reads the other tokens' outputs
                x, asking = (tf.reshape(y, tokens.shape)[:, length - last :, 1] for y in (x, seen))
                x, asking = (tf.reshape(y, [-1, width]) for y in (x, asking))
                visible = visible[:, 2 * (length - last) + 1 :: 2]
            noise = None if key is None else random.fold(key, "attention", index)
            taken = attention.attend(
                block["attention"], asking, seen, visible, settings.num_heads, settings.dropout, noise
            )
            x += self._drop(taken, key, "taken", index)
            x += self._drop(self._feed_forward(block, x), key, "fed", index)
        return layers.layer_norm(weights["last_norm"], x, _EPSILON)

    def _segment_features(self, weights: Tree, observation: Tensor, action: Tensor, key: Tensor | None) -> Tensor:
        length = action.shape[1]
        tokens = self._embed(weights, observation, action) + tf.stack([weights["time"][:length]] * 2, 1)
        return self._features(weights, tokens, tf.ones([1, length], tf.bool), length, key)

    def _reward(self, weights: Tree, features: Tensor, steps: int) -> Tensor:
        if not self.settings.use_weighted_sum:
            features = tf.nn.relu(layers.dense(weights["hidden"], features))
        reward = tf.reshape(layers.dense(weights["reward"], features), [-1, steps])
        return tf.tanh(reward) if self.settings.bounded_reward else reward

    def rewards(self, weights: Tree, observation: Tensor, action: Tensor, key: Tensor | None = None) -> Tensor:
        return self._reward(weights, self._segment_features(weights, observation, action, key), action.shape[1])

    def importance(self, weights: Tree, features: Tensor, length: int) -> Tensor:
        """(B, L, L): softmax_t(q_i·k_t) over the whole segment. Dividing by √E gave worse rewards for single steps."""
        shape = [-1, length, self.settings.embd_dim]
        query = tf.reshape(layers.dense(weights["query"], features), shape)
        key = tf.reshape(layers.matmul(features, weights["key"]), shape)
        return tf.nn.softmax(layers.matmul(query, key, transpose_b=True))

    def scores(self, weights: Tree, observation: Tensor, action: Tensor, key: Tensor | None = None) -> Tensor:
        features, length = self._segment_features(weights, observation, action, key), action.shape[1]
        steps = self._reward(weights, features, length)
        if self.settings.use_weighted_sum:
            steps = tf.reduce_sum(self.importance(weights, features, length) * steps[:, None], -1)
        return self.pool(steps)

    def window_rewards(self, weights: Tree, observation: Tensor, action: Tensor, real: Tensor, last: int) -> Tensor:
        (count, length), embedded = real.shape, self._embed(weights, observation, action)
        if self.settings.num_layers == 1 and last <= 2:
            heads, positions = self.settings.num_heads, range(length - last, length)
            x = tf.stack([sliding.attend(weights, embedded, real, at, heads, _EPSILON) for at in positions], 1)
            x = tf.reshape(x, [count * last, -1])
            x += self._feed_forward(weights["blocks"][0], x)
            return self._reward(weights, layers.layer_norm(weights["last_norm"], x, _EPSILON), last)
        times = tf.maximum(tf.cumsum(tf.cast(real, tf.int32), 1) - 1, 0)
        tokens = tf.gather(embedded, np.arange(count)[:, None] + np.arange(length))
        tokens += tf.gather(weights["time"], times)[:, :, None]
        return self._reward(weights, self._features(weights, tokens, real, last, None), last)

    def learning_rate(self, updates: Tensor) -> Tensor | float:
        settings = self.settings
        if settings.lr_schedule == "constant":
            return settings.learning_rate
        warmup = max(1, int(_WARMUP * settings.schedule_steps))
        rise = tf.minimum(tf.cast(updates, tf.float32) / warmup, 1.0)
        if settings.lr_schedule == "warmup":
            return settings.learning_rate * rise
        fall = adam.cosine(tf.maximum(updates - warmup, 0), max(1, settings.schedule_steps - warmup))
        return settings.learning_rate * (0.1 + 0.9 * rise * fall)

    def descend(self, state: Tree, gradients: Tree) -> tuple[Tree, Tree]:
        rate = self.learning_rate(state["updates"])
        weights = adam.decay_weights(state["weights"], rate * self.settings.weight_decay)
        return adam.step(weights, state["optimizer"], gradients, rate)
