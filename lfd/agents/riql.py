"""RIQL (Yang et al. 2024): IQL for corrupted data, with a Huber loss and a quantile of many critics."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any, cast

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Batch, Metrics, Spec
from lfd.agents.iql import IQL, IQLSettings
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn import initializers, layers, robust
from lfd.nn.backend import Tensor, tf

_TASKS = ("halfcheetah", "walker2d", "hopper")
_FIELDS = ("obs", "act", "rew", "dynamics")

PAPER = {"training_steps": 3_000_000, "target_clip": (-100, 1000)}

Cell = tuple[float, float] | tuple[float, float, Mapping[str, Any]]
"""`huber_sigma`, `ensemble_quantile`, and any other settings."""

_THREE = {"num_qs": 3}
_TUNED: dict[str, tuple[Cell, Cell, Cell]] = {
    "random obs": ((0.1, 0.1), (0.1, 0.25), (0.1, 0.25, _THREE)),
    "random act": ((0.5, 0.25, _THREE), (0.5, 0.1), (0.1, 0.25)),
    "random rew": ((3, 0.25), (3, 0.1), (1, 0.25, _THREE)),
    "random dynamics": ((3, 0.25), (1, 0.25, _THREE), (1, 0.5)),
    "adversarial obs": ((0.1, 0.1), (1, 0.25), (1, 0.25)),
    "adversarial act": ((1, 0.1), (1, 0.1), (1, 0.25)),
    "adversarial rew": ((1, 0.1), (3, 0.1), (0.1, 0.25)),
    "adversarial dynamics": ((1, 0.1), (1, 0.25), (1, 0.5)),
}


def tuned(table: Mapping[str, tuple[Cell, Cell, Cell]], given: Mapping[str, Any]) -> dict[str, Any]:
    """A paper's settings for the task and corruption in `given`; its general ones where it tuned none.

    The task is the first of halfcheetah, walker2d and hopper (the table's columns) to be named by the environment or
    the dataset. Several corrupted fields take the row `mixed` if there is one, else that of the first field.
    """
    names = [os.path.normpath(name) for name in (given.get("env"), given.get("dataset")) if isinstance(name, str)]
    words = [word for name in names for part in name.lower().split("/")[::-1] for word in re.split(r"[\W_]", part)]
    task = next((word for word in words if word in _TASKS), None)
    fields = [field for field in _FIELDS if field in (given.get("corrupt") or _FIELDS)]
    rows = [f"{given.get('corruption')} {field}" for field in ["mixed"] * (len(fields) > 1) + fields]
    row = next((table[row] for row in rows if row in table), None)
    if task is None or row is None:
        return PAPER
    sigma, level, *others = row[_TASKS.index(task)]
    return PAPER | {"huber_sigma": sigma, "ensemble_quantile": level} | dict(*others)


def by_corruption(batch: Batch, **values: Tensor) -> Metrics:
    """The mean of each (B,) value: over clean and corrupted rows apart, if the batch marks them."""
    if "corrupted" not in batch:
        return {name: layers.mean(value) for name, value in values.items()}
    metrics: Metrics = {}
    for kind, chosen in (("clean", 1 - batch["corrupted"]), ("corrupted", batch["corrupted"])):
        count = layers.total(chosen)
        for name, value in values.items():
            metrics[f"{name}_{kind}"] = (layers.total(chosen * value) / tf.maximum(count, 1.0), count)
    return metrics


@dataclasses.dataclass(frozen=True)
class RIQLSettings(IQLSettings):
    ensemble_quantile: float = setting(0.25, "The quantile of the target critics that V learns from, α.", low=0, high=1)
    huber_sigma: float = setting(1.0, "σ of the critics' Huber loss, which is linear beyond 1/σ².", low=1e-6, high=1e6)
    target_clip: tuple[float, ...] = setting((), "Bounds on the critics' target, as low,high. Default: none.")
    critic_init: initializers.Scheme = setting("edac", "The critics' initial weights, named as for weight_init.")

    def __post_init__(self) -> None:
        if self.target_clip and (len(self.target_clip) != 2 or self.target_clip[0] >= self.target_clip[1]):
            found = ",".join(f"{bound:g}" for bound in self.target_clip)
            raise BadInput(f"target_clip must be two rising numbers such as -100,1000, not {found}.")


class RIQL(IQL):
    Settings = RIQLSettings
    defaults = {**cast(Mapping[str, Any], IQL.presets["robust"])} | {"num_qs": 5, "normalize_observations": True}
    presets = {"paper": lambda given: tuned(_TUNED, given)}

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        inputs = spec.observation_size + spec.action_size
        self.critic = ac.network(settings, settings.critic_network, inputs, 1, scheme=settings.critic_init)

    def combine(self, q: Tensor, batch: Batch) -> tuple[Tensor, Metrics]:
        """The α-quantile over critics, of (E, B) or (E, N, B); and how much they disagree."""
        value, mean = robust.quantile(q, self.settings.ensemble_quantile), tf.reduce_mean(q, 0)
        spread = {"q_std": tf.sqrt(tf.reduce_mean(tf.square(q - mean), 0)), "q_penalty": mean - value}
        rows = {name: tf.reduce_mean(tf.reshape(x, [-1, q.shape[-1]]), 0) for name, x in spread.items()}
        return value, by_corruption(batch, **rows)

    def clipped(self, target: Tensor) -> Tensor:
        return tf.clip_by_value(target, *self.settings.target_clip) if self.settings.target_clip else target

    def critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        return layers.mean(robust.huber(self.clipped(target) - q, self.settings.huber_sigma))
