"""EDAC (An et al. 2021): offline SAC with many critics, kept different in how they respond to the action."""

import dataclasses
from collections.abc import Callable
from typing import Any

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Batch, Metrics, Spec
from lfd.agents.sac import SAC, SoftSettings
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn import layers, networks, random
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


Loss = Callable[[list[Tensor]], tuple[Tensor, Metrics]]
"""A function of [Q (E, B), ∇_x Q (E, B, inputs)]."""


def relu_gradient(params: Tree, x: Tensor, loss: Loss) -> tuple[Tree, Metrics]:
    """The gradient of `loss` for stacked ReLU MLPs with one output, in four products a layer where autodiff takes six.

    With δ = ∂Q/∂(a layer's sums), the kernel's gradient is (e h + t)ᵀ δ. Here h is the layer's input, e = ∂loss/∂Q,
    and t is ∂loss/∂(∇_x Q) carried forward through the units that are on. Both terms share δ and the last product.
    """
    inputs = [x]
    for layer in params[:-1]:
        inputs.append(tf.nn.relu(layers.dense(layer, inputs[-1])))
    q = layers.dense(params[-1], inputs[-1])
    deltas, slope = [tf.ones_like(q)], tf.linalg.matrix_transpose(params[-1]["w"]) * tf.ones_like(q)
    for layer, output in zip(params[-2::-1], inputs[:0:-1], strict=True):
        deltas.insert(0, tf.where(output > 0, slope, 0.0))
        slope = layers.matmul(deltas[0], layer["w"], transpose_b=True)
    (error, tangent), metrics = layers.gradient(loss, [q[..., 0], slope])
    gradients = []
    for index, (h, delta) in enumerate(zip(inputs, deltas, strict=True)):
        if index:
            tangent = tf.where(h > 0, layers.matmul(tangent, params[index - 1]["w"]), 0.0)
        kernel = layers.matmul(layers.transposed(error[..., None] * h + tangent), delta)
        gradients.append({"w": kernel, "b": tf.reduce_sum(error[..., None] * delta, 1)})
    return gradients, metrics


def any_gradient(network: networks.Network, params: Tree, x: Tensor, loss: Loss, key: Tensor) -> tuple[Tree, Metrics]:
    """The same for any network, by differentiating twice."""

    def outer(params: Tree) -> tuple[Tensor, Metrics]:
        def inner(x: Tensor) -> tuple[Tensor, Tensor]:
            q = tf.squeeze(network.apply(params, x, key), -1)
            return layers.total(q), q

        slope, q = layers.gradient(inner, x)
        return loss([q, slope])

    return layers.gradient(outer, params)


class EDAC(SAC):
    Settings = EDACSettings
    kind = "offline"
    takes_pixels = False
    log_std_range = (-5.0, 2.0)
    entropy_per_component = -1.0
    temperature_first = True
    defaults = {"num_qs": 10, "pessimistic_actor": True, "hidden_dims": (256, 256, 256), "weight_init": "edac"}
    presets = {"paper": {"training_steps": 3_000_000}}

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec, actor_gain=1 / 3 if settings.weight_init == "edac" else 1.0)

    def critic_step(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        """Σ_k mean (Q_k - y)² + η similarity(∇_a Q)."""
        settings, target = self.settings, self.target(state, batch, key)
        x = tf.concat([batch["observation"], batch["action"]], -1)
        x, critic, params = tf.broadcast_to(x, [settings.num_qs, *x.shape]), self.critic, state["critic"]["net"]

        def loss(outputs: list[Tensor]) -> tuple[Tensor, Metrics]:
            q, slope = outputs
            td, alike = ac.td_loss(q, target), similarity(slope[..., self.spec.observation_size :])
            value = td + settings.diversity_weight * alike if settings.diversity_weight else td
            return value, {"critic_loss": value, "td_loss": td, "similarity": alike, "q": layers.mean(q)}

        if critic == networks.MLP(x.shape[-1], settings.hidden_dims, 1, settings.weight_init):
            gradients, metrics = relu_gradient(params, x, loss)
        else:
            gradients, metrics = any_gradient(critic, params, x, loss, random.fold(key, "critic dropout"))
        return self.apply_critic_gradients(state, state["critic"] | {"net": gradients}), metrics

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        state, metrics = self.actor_step(state, batch, key)
        state, more = self.critic_step(state, batch, key)
        return state, metrics | more
