"""TRACER (Yang et al. 2024): RIQL with quantile critics, tied to a model that explains each row from the rest of it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents import riql
from lfd.agents.agent import Batch, Metrics, Spec
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn import layers, networks, quantiles, random, robust, schedules
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree

FIELDS = ("observation", "action", "reward")
"""What the observation model reconstructs, in the order of a critic's input."""

_F2, _F3, _SHARP = {"target_update_every": 2}, {"target_update_every": 3}, {"model_huber_sigma": 0.01}


def _rates(rate: float) -> dict[str, float]:
    return dict.fromkeys(("actor_lr", "critic_lr", "value_lr"), rate)


_TUNED: dict[str, tuple[riql.Cell, riql.Cell, riql.Cell]] = {
    "random obs": ((0.1, 0.25), (0.1, 0.25), (0.1, 0.25)),
    "random act": ((0.1, 0.25), (0.1, 0.25), (0.1, 0.25)),
    "random rew": ((0.1, 0.25), (0.1, 0.5), (0.1, 0.5, _F3)),
    "random dynamics": ((0.1, 0.25), (1, 0.25), (0.1, 0.25, _F3)),
    "random mixed": ((0.1, 0.25, _F2), (0.1, 0.25, _F2), (0.1, 0.25, _F2)),
    "adversarial obs": ((0.1, 0.1), (1, 0.25), (0.5, 0.25, _F2 | _rates(1e-3))),
    "adversarial act": ((0.1, 0.1), (1, 0.1), (0.1, 0.25, _F2 | _SHARP | _rates(1e-4))),
    "adversarial rew": ((0.1, 0.1), (0.1, 0.1), (0.1, 0.5, _F2)),
    "adversarial dynamics": ((0.1, 0.1), (0.1, 0.25), (0.1, 0.5)),
    "adversarial mixed": ((0.1, 0.25), (0.1, 0.25), (0.001, 0.5, _SHARP)),
}


def _paper(given: Mapping[str, Any]) -> dict[str, Any]:
    chosen = riql.tuned(_TUNED, given)
    return {"batch_size": 16} | ({"target_update_every": 1} if "huber_sigma" in chosen else {}) | chosen


@dataclasses.dataclass(frozen=True)
class TRACERSettings(riql.RIQLSettings):
    num_quantiles: int = setting(32, "Fractions drawn for each row and critic, N.", low=2, high=256)
    observation_model: Literal["gaussian", "mean"] = setting("gaussian", "What it predicts: gaussian or mean.")
    models_per_field: int = setting(1, "Observation models for each field; the best so far is sampled.", low=1, high=64)
    model_lr: float = setting(3e-4, "The observation model's learning rate.", low=0)
    model_huber_sigma: float = setting(0.1, "σ of the reconstruction's Huber loss.", low=1e-6, high=1e6)
    entropy_weighting: bool = setting(True, "Weigh down rows whose distribution of returns is wide.")
    consistency_weight: str = setting(
        "step_linear(1e-4,1e-4,5000,1e-2,1995000)", "η: a number, linear(a,b,T) or step_linear(a,b,T1,c,T2)."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        schedules.parse("consistency_weight", self.consistency_weight)
        if not self.hidden_dims:
            raise BadInput("hidden_dims must name at least one layer for tracer.")
        for name in ("critic_network", "trunk_norm"):
            if getattr(self, name):
                raise BadInput(f"{name} does not apply to tracer, whose critics are quantile networks.")


class TRACER(riql.RIQL):
    """Critics D(s, a, r; τ) and the value Z(s; τ) give quantiles of the return, as (members, N, B)."""

    Settings = TRACERSettings
    defaults = {**riql.RIQL.defaults, "huber_sigma": 0.1}
    presets = {"paper": _paper}

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        sizes = (spec.observation_size, spec.action_size, 1)
        self.owned = np.repeat(np.eye(len(FIELDS), dtype=np.float32), sizes, 1)[:, None]
        """(3, 1, D + A + 1): 1 on the components of each field."""
        self.returns = quantiles.QuantileNetwork(sum(sizes), settings.hidden_dims, settings.critic_init)
        self.values = quantiles.QuantileNetwork(sizes[0], settings.hidden_dims, settings.critic_init)
        outputs = sum(sizes) * (2 if settings.observation_model == "gaussian" else 1)
        self.model = networks.MLP(sum(sizes) + sizes[0] + settings.num_quantiles, settings.hidden_dims, outputs)
        self.eta = schedules.parse("consistency_weight", settings.consistency_weight)

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        members, sizes = len(FIELDS) * self.settings.models_per_field, [self.model.inputs, *self.model.hidden]

        def model_layer(inputs: int, outputs: int, fan_out: int) -> Tree:
            shapes = {"w": (members, inputs, outputs), "b": (members, outputs)}
            return {
                name: (rng.uniform(-1, 1, shape) / math.sqrt(fan_out)).astype("f") for name, shape in shapes.items()
            }

        model = [model_layer(inputs, outputs, outputs) for inputs, outputs in zip(sizes, sizes[1:], strict=False)]
        return {
            **ac.trainable("policy", {"net": self.actor.init(rng), "log_std": np.zeros(self.spec.action_size, "f")}),
            **ac.trainable("critic", self.returns.init(rng, self.settings.num_qs), target=True),
            **ac.trainable("value", self.values.init(rng, 1)),
            **ac.trainable("model", [*model, model_layer(sizes[-1], self.model.outputs, self.returns.inputs)]),
            "model_losses": np.zeros((self.settings.models_per_field, len(FIELDS)), np.float32),
            "mean_reward": np.float32(0),
            "updates": np.int32(0),
        }

    def q_values(self, state: Tree, observation: Tensor, action: Tensor) -> Tensor:
        """The mean over N evenly spaced fractions. The critics also take a reward: they get the mean of training's."""
        count, rows = self.settings.num_quantiles, observation.shape[0]
        tau = tf.broadcast_to((tf.range(float(count))[:, None] + 0.5) / count, [self.settings.num_qs, count, rows])
        x = tf.concat([observation, action, tf.fill([rows, 1], state["mean_reward"])], -1)
        return tf.reduce_mean(self.returns.apply(state["critic"], x, self.returns.embed(state["critic"], tau)), 1)

    def fractions(self, key: Tensor, purpose: str, members: int) -> tuple[Tensor, Tensor]:
        return quantiles.fractions(random.fold(key, purpose), members, self.settings.num_quantiles, self.rows)

    def z(self, value: Tree, observation: Tensor, key: Tensor, purpose: str) -> Tensor:
        """Z(s; τ) at a fresh draw, (N, B)."""
        return self.values.apply(value, observation, self.values.embed(value, self.fractions(key, purpose, 1)[0]))[0]

    def value_step(self, state: Tree, batch: Batch, x: Tensor, key: Tensor) -> tuple[Tree, Tensor, Metrics]:
        """Z moves to an expectile of the target critics' α-quantile. Also gives the advantages (N, B)."""
        target, (tau, _) = state["critic_target"], self.fractions(key, "target", self.settings.num_qs)
        slow, metrics = self.combine(self.returns.apply(target, x, self.returns.embed(target, tau)), batch)

        def loss(value: Tree) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            z = self.z(value, batch["observation"], key, "value")
            total = self.expectile_loss(slow - z)
            return total, (total, z)

        state, (total, z) = ac.minimize(state, "value", loss, self.settings.value_lr)
        if self.settings.fresh_advantage:
            z = self.z(state["value"], batch["observation"], key, "value")
        return state, slow - z, metrics | {"value_loss": total, "v": layers.mean(z)}

    def critic_step(self, state: Tree, batch: Batch, x: Tensor, key: Tensor) -> tuple[Tree, Metrics]:
        """Quantile regression on y_j = r + γ m Z(s'; τ_j)."""
        settings, following = self.settings, self.z(state["value"], batch["next_observation"], key, "next")
        target = self.clipped(batch["reward"] + settings.discount * batch["mask"] * following)
        tau, _ = self.fractions(key, "critic", settings.num_qs)

        def loss(critic: Tree) -> tuple[Tensor, Metrics]:
            q = self.returns.apply(critic, x, self.returns.embed(critic, tau))
            total = layers.mean(quantiles.pairwise_loss(q, tau, target, settings.huber_sigma))
            return total, {"critic_loss": total, "q": layers.mean(q)}

        return ac.minimize(state, "critic", loss, settings.critic_lr)

    def predict(self, model: Tree, x: Tensor, following: Tensor, returns: Tensor) -> tuple[Tensor, Tensor | None]:
        """μ and ℓ for x = (s, a, r), each (M, 3, B, D + A + 1). Model (m, f) does not see field f."""
        copies, context = self.settings.models_per_field, tf.concat([following, tf.transpose(returns)], -1)
        inputs = tf.concat([x * (1 - self.owned), tf.broadcast_to(context, [len(FIELDS), *context.shape])], -1)
        outputs = self.model.apply(model, tf.tile(inputs, [copies, 1, 1]))
        outputs = tf.reshape(outputs, [copies, len(FIELDS), *outputs.shape[1:]])
        if self.settings.observation_model == "mean":
            return outputs, None
        mean, log_std = tf.split(outputs, 2, -1)
        return mean, tf.clip_by_value(log_std, -5.0, 2.0)

    def misfit(self, error: Tensor, log_std: Tensor | None) -> Tensor:
        """h((μ - x) / e^ℓ) + 2ℓ for each component."""
        sigma = self.settings.model_huber_sigma
        if log_std is None:
            return robust.huber(error, sigma)
        return robust.huber(error * tf.exp(-log_std), sigma) + 2 * log_std

    def entropy_weights(self, values: Tensor, widths: Tensor) -> tuple[Tensor, Tensor]:
        """H and w in [0.9, 1], each (3, K, B), for quantile values (3, K, N, B) and their intervals (K, N, B)."""
        flat = tf.reshape(values, [-1, *values.shape[2:]])
        entropy = tf.reshape(quantiles.entropy(flat, tf.tile(widths, [len(FIELDS), 1, 1])), [*values.shape[:2], -1])
        if not self.settings.entropy_weighting:
            return entropy, tf.ones_like(entropy)
        # The mean size, not the mean: that would turn the weights round for negative returns, and overflow near 0.
        certainty = tf.exp(-entropy / (layers.mean(tf.abs(values)) + 1e-6))
        least, most = tf.reduce_min(certainty), tf.reduce_max(certainty)
        return entropy, 0.9 + 0.1 * (certainty - least) / (most - least + 1e-6)

    def variational_step(self, state: Tree, batch: Batch, x: Tensor, key: Tensor) -> tuple[Tree, Metrics]:
        """The model and the critics descend L_rec + η L_con.

        L_rec asks that each field be recovered from the others and the returns; L_con, that the returns stay the
        same when a field is replaced by the model's sample of it.
        """
        settings, following = self.settings, batch["next_observation"]
        tau, widths = self.fractions(key, "variational", settings.num_qs)
        eta = schedules.value(self.eta, state["updates"] + 1)
        best = tf.one_hot(tf.argmin(state["model_losses"], 0), settings.models_per_field, axis=0)[..., None, None]

        def loss(params: Tree) -> tuple[Tensor, tuple[Tensor, Metrics]]:
            critic, model = params["critic"], params["model"]
            embedding = self.returns.embed(critic, tau)
            given = self.returns.apply(critic, x, embedding)
            returns = robust.quantile(given, settings.ensemble_quantile)
            mean, log_std = self.predict(model, x, following, returns)
            misfit = tf.reduce_sum(self.owned * self.misfit(mean - x, log_std), -1) / x.shape[-1]

            drawn, log_std = self.predict(model, x, following, tf.stop_gradient(returns))
            if log_std is not None:
                drawn += tf.exp(log_std) * random.normal(random.fold(key, "sample"), x.shape)
            inputs = self.owned * tf.reduce_sum(best * drawn, 0) + (1 - self.owned) * x
            values = self.returns.apply(critic, inputs, embedding)
            entropy, weight = self.entropy_weights(tf.stop_gradient(values), widths)

            drift = quantiles.pairwise_loss(values, tau, given, settings.huber_sigma)
            consistency = layers.mean(weight[:, :, None] * drift)
            parts = tf.reduce_mean(tf.reduce_mean(weight, 1) * misfit, -1)
            by_field = tf.unstack(tf.reduce_mean(parts, 0))
            metrics = {f"{name}_model_loss": part for name, part in zip(FIELDS, by_field, strict=True)}
            entropy, weight = (tf.reduce_mean(tf.reshape(one, [-1, self.rows]), 0) for one in (entropy, weight))
            metrics |= riql.by_corruption(batch, entropy=entropy, entropy_weight=weight)
            metrics |= {"consistency_loss": consistency, "consistency_weight": eta}
            return tf.add_n(by_field) + eta * consistency, (parts, metrics)

        gradients, (parts, metrics) = layers.gradient(loss, {name: state[name] for name in ("critic", "model")})
        state = ac.descend(state, "critic", gradients["critic"], settings.critic_lr)
        state = ac.descend(state, "model", gradients["model"], settings.model_lr)
        totals = state["model_losses"] + parts
        return state | {"model_losses": totals - tf.reduce_min(totals, 0)}, metrics  # small, so that they stay precise

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        x = tf.concat([batch["observation"], batch["action"], batch["reward"][:, None]], -1)
        state, advantage, value_metrics = self.value_step(state, batch, x, key)
        state, critic_metrics = self.critic_step(state, batch, x, key)
        state, actor_metrics = self.actor_step(state, batch, tf.reduce_mean(self.cloning_weight(advantage), 0), key)
        state, model_metrics = self.variational_step(state, batch, x, key)
        drift = (layers.mean(batch["reward"]) - state["mean_reward"]) / tf.cast(state["updates"] + 1, tf.float32)
        state = self.finish(state | {"mean_reward": state["mean_reward"] + drift})
        return state, value_metrics | critic_metrics | actor_metrics | model_metrics
