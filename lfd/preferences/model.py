"""What the reward models share: the Bradley-Terry loss, validation on held-out pairs, and keeping the best."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from lfd import tree
from lfd.agents.agent import Agent, AgentSettings, Batch, Metrics, Spec
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn import adam, layers, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree

Pooling = Literal["mean", "sum", "last"]

_NO_LOSS_YET = np.float32(1e30)  # an infinity in the state would count as divergence


@dataclasses.dataclass(frozen=True)
class RewardModelSettings(AgentSettings):
    batch_size: int = setting(64, "Pairs of segments in a batch.", low=1, high=1 << 16)
    learning_rate: float = setting(1e-3, "Adam's learning rate.", low=0)
    train_type: Pooling = setting("mean", "How a segment's score pools its steps: mean, sum or last.")
    validation_epochs: float = setting(5, "Passes over the training pairs between validations.", low=0, high=1e6)
    min_improvement: float = setting(1e-3, "By how much the validation loss must fall to count as the best.", low=0)
    early_stop: bool = setting(False, "Finish once more than `patience` validations in a row are not the best.")
    patience: int = setting(10, "See early_stop.", low=0, high=10**9)


class RewardModel(Agent):
    """A batch has `observation` (B, 2, L, D), `action` (B, 2, L, A) in [-1, 1], and `preference` (B,), which is 0 if
    the first segment is the better, 1 if the second is, and 0.5 for a tie.

    `state["policy"]` holds the best `weights` so far, and the segment `length` L that they were trained on.
    """

    Settings: ClassVar[Any] = RewardModelSettings
    kind = "reward"
    defaults: ClassVar[Mapping[str, Any]] = {"training_steps": 2000, "log_interval": 100}
    markovian = False
    """Whether a step's reward depends on that step alone."""
    steps_a_part = 800
    """The most steps that one pass takes. A batch's gradient is summed over such parts, which stay in the cache."""
    windows_a_call = 256
    """How many windows `window_rewards` is given at once: few enough to stay in the CPU's cache."""

    def __init__(
        self, settings: Any, spec: Spec, length: int = 1, held_out: Tree = None, updates_an_epoch: float = 1
    ) -> None:
        super().__init__(settings, spec)
        self.length, self.held_out = length, held_out
        self.validation_interval = min(max(1, round(settings.validation_epochs * updates_an_epoch)), 2**31 - 1)
        self.stop_interval = self.validation_interval if settings.early_stop else 0

    def init_weights(self, rng: np.random.Generator) -> Tree:
        raise NotImplementedError

    def rewards(self, weights: Tree, observation: Tensor, action: Tensor, key: Tensor | None = None) -> Tensor:
        """r̂ (B, L) for segments (B, L, D) and (B, L, A). A key turns dropout on."""
        raise NotImplementedError

    def window_rewards(self, weights: Tree, observation: Tensor, action: Tensor, real: Tensor, last: int) -> Tensor:
        """r̂ (R, last) at the last steps of R windows of W steps, where window i is rows i to i + W - 1.

        `observation` is (R + W - 1, D). `real` (R, W) is false for the padding at the start of a window.
        """
        raise NotImplementedError

    def scores(self, weights: Tree, observation: Tensor, action: Tensor, key: Tensor | None = None) -> Tensor:
        """S (B,) for segments (B, L, D) and (B, L, A)."""
        return self.pool(self.rewards(weights, observation, action, key))

    def pool(self, steps: Tensor) -> Tensor:
        if self.settings.train_type == "last":
            return steps[:, -1]
        return tf.reduce_sum(steps, -1) * (1 / steps.shape[1] if self.settings.train_type == "mean" else 1)

    def descend(self, state: Tree, gradients: Tree) -> tuple[Tree, Tree]:
        """The next weights and optimiser."""
        return adam.step(state["weights"], state["optimizer"], gradients, self.settings.learning_rate)

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        weights = self.init_weights(rng)
        return {
            "policy": {"weights": tree.map(np.copy, weights), "length": np.int32(self.length)},
            "weights": weights,
            "optimizer": adam.init(weights),
            "updates": np.int32(0),
            "best_loss": _NO_LOSS_YET,
            "recent_loss": np.float32(0),
            "failures": np.int32(0),
        }

    def act(self, policy: Tree, observation: Tensor, key: Tensor | None) -> Tensor:
        raise BadInput("This run is a reward model, which takes no actions. Give it to --reward_model.")

    def judge(self, weights: Tree, pairs: Batch, key: Tensor | None = None) -> Tensor:
        """(3, B): each pair's cross-entropy, whether it is ranked as labelled, and whether it is not a tie."""
        observation, action = (tf.reshape(x, [-1, *x.shape[2:]]) for x in (pairs["observation"], pairs["action"]))
        first, second = tf.unstack(tf.reshape(self.scores(weights, observation, action, key), [-1, 2]), axis=1)
        margin, preference = second - first, pairs["preference"]
        flags = [margin * (preference - 0.5) > 0, preference != 0.5]
        return tf.stack([tf.nn.softplus(margin) - preference * margin, *(tf.cast(x, tf.float32) for x in flags)])

    def parts(self, pairs: int) -> int:
        """How many passes so many pairs take."""
        return math.ceil(pairs / max(1, self.steps_a_part // (2 * self.length)))

    def _total(self, function: Callable[[Batch, Tensor, Tensor], Tree], pairs: Batch, zero: Tree) -> Tree:
        """The sum of `function(part, shares, index)` over equal parts of the pairs, which bounds the memory needed.

        `shares` (b,) weighs each pair 1 / B, and those that only fill up the last part 0.
        """
        count = pairs["action"].shape[0]
        parts = self.parts(count)
        rows = np.arange(parts * math.ceil(count / parts), dtype=np.int32).reshape(parts, -1)
        shares = tf.constant(((rows < count) / count).astype(np.float32))

        def add(total: Tree, index: Tensor) -> Tree:
            chosen = tf.gather(rows % count, index)
            part = {name: tf.gather(pairs[name], chosen) for name in ("observation", "action", "preference")}
            return tree.map(tf.add, total, function(part, tf.gather(shares, index), index))

        return tf.foldl(add, tf.range(parts), zero)

    def validate(self, weights: Tree) -> Tensor:
        """The three means of `judge` over the held-out pairs."""

        def means(pairs: Batch, shares: Tensor, index: Tensor) -> Tensor:
            return tf.reduce_sum(self.judge(weights, pairs) * shares, -1)

        return self._total(means, tree.map(tf.constant, self.held_out), tf.zeros(3))

    def gradient(self, weights: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Tensor]:
        """The gradient of the batch's mean loss, and the three means of `judge`."""

        def of_part(pairs: Batch, shares: Tensor, index: Tensor) -> tuple[Tree, Tensor]:
            def loss(weights: Tree) -> tuple[Tensor, Tensor]:
                means = tf.reduce_sum(self.judge(weights, pairs, random.fold(key, "part", index)) * shares, -1)
                return means[0], means

            return layers.gradient(loss, weights)

        return self._total(of_part, batch, (tree.map(tf.zeros_like, weights), tf.zeros(3)))

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        gradients, means = self.gradient(state["weights"], batch, key)
        weights, optimizer = self.descend(state, gradients)
        updates, recent = state["updates"] + 1, state["recent_loss"] + means[0]
        due = updates % self.validation_interval == 0
        metrics = _metrics("train", means, 1.0)
        criterion = recent * (1 / self.validation_interval)
        if self.held_out is not None:
            held_out = tf.cond(due, lambda: self.validate(weights), lambda: tf.zeros(3))
            criterion = held_out[0]
            metrics |= _metrics("eval", held_out, tf.cast(due, tf.float32))
        better = due & (criterion < state["best_loss"] - self.settings.min_improvement)
        keep = better | (updates < self.validation_interval)
        best = tree.map(lambda new, old: tf.where(keep, new, old), weights, state["policy"]["weights"])
        return {
            "policy": state["policy"] | {"weights": best},
            "weights": weights,
            "optimizer": optimizer,
            "updates": updates,
            "best_loss": tf.where(better, criterion, state["best_loss"]),
            "recent_loss": tf.where(due, 0.0, recent),
            "failures": tf.where(better, 0, state["failures"] + tf.cast(due, tf.int32)),
        }, metrics

    def stopped(self, state: Tree) -> bool:
        return bool(state["failures"] > self.settings.patience)


def _metrics(prefix: str, means: Tensor, weight: Tensor | float) -> Metrics:
    """Accuracy leaves ties out."""
    loss, right, decided = tf.unstack(means)
    return {f"{prefix}/loss": (loss, weight), f"{prefix}/accuracy": (right / tf.maximum(decided, 1e-9), decided)}
