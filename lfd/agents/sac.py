"""SAC (Haarnoja et al. 2018), which with other settings is DrQ (Kostrikov et al. 2020) and RLPD (Ball et al. 2023)."""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from lfd.agents import actor_critic as ac
from lfd.agents.agent import Agent, Batch, Metrics, Spec
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn import adam, distributions, encoders, layers, networks, random
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class SoftSettings(ac.ActorCriticSettings):
    temperature_lr: float = setting(3e-4, "The learning rate of the log-temperature.", low=0)
    initial_temperature: float = setting(1.0, "The entropy's first weight, α.", low=1e-12)
    target_entropy: float | None = setting(None, "Entropy to steer to. Default: -1/2 an action component; -1 offline.")
    backup_entropy: bool = setting(True, "Include the entropy bonus in the critics' target.")
    num_min_qs: int | None = setting(None, "Random target critics to take the least of. Default: all.", low=1)
    pessimistic_actor: bool = setting(False, "The actor maximises the least of the critics, not their mean.")
    critic_layer_norm: bool = setting(False, "LayerNorm in each of the critics' hidden layers.")
    critic_dropout: float = setting(0.0, "Dropout rate in the critics.", low=0, high=0.99)
    critic_weight_decay: float = setting(0.0, "AdamW's decay on the critics, biases apart.", low=0)
    critic_residual: bool = setting(False, "Make each critic one residual block, as wide as the first hidden layer.")
    unit_features: bool = setting(False, "Scale the last hidden layer of the actor and plain critics to length 1.")

    def __post_init__(self) -> None:
        if (self.num_min_qs or 0) > self.num_qs:
            raise BadInput(f"num_min_qs ({self.num_min_qs}) cannot exceed num_qs ({self.num_qs}).")
        if self.critic_residual and (self.critic_network or self.critic_dropout or not self.hidden_dims):
            raise BadInput(
                "critic_residual needs hidden_dims, and goes with neither critic_network nor critic_dropout."
            )


@dataclasses.dataclass(frozen=True)
class SACSettings(SoftSettings):
    frame_stack: int = setting(3, "From pixels: frames in an observation.", low=1, high=64)
    cnn_channels: tuple[int, ...] = setting((32, 64, 128, 256), "From pixels: channels of each convolution.", low=1)
    latent_dim: int = setting(50, "From pixels: features for each camera.", low=1)
    shift_pad: int = setting(4, "From pixels: the largest random shift, in pixels.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.cnn_channels:
            raise BadInput("cnn_channels must name at least one convolution.")


class SAC(Agent):
    """`policy` and `critic` each hold a `trunk`, a `projection` (both empty for state vectors) and a `net`."""

    Settings: ClassVar[Any] = SACSettings
    takes_pixels = True
    log_std_range = (-20.0, 2.0)
    entropy_per_component = -0.5
    temperature_first = False
    """Whether the actor's loss already uses this update's new temperature."""

    def __init__(self, settings: Any, spec: Spec, actor_gain: float = 1.0) -> None:
        super().__init__(settings, spec)
        self.critic_steps = max(1, int(settings.utd_ratio)) if self.kind != "offline" else 1
        self.encoder: Any = encoders.Vector(spec.observation_size)
        if spec.frame_shape:
            self.frame_stack = settings.frame_stack
            self.encoder = encoders.Pixels(
                spec.frame_shape, self.frame_stack, spec.observation_size, settings.cnn_channels, settings.latent_dim
            )
        features, actions = self.encoder.size, spec.action_size
        options = {"unit_features": settings.unit_features}
        self.actor = ac.network(
            settings, settings.actor_network, features, 2 * actions, last_gain=actor_gain, **options
        )
        options |= {"dropout": settings.critic_dropout} | ({"norm": "all"} if settings.critic_layer_norm else {})
        self.critic = ac.network(settings, settings.critic_network, features + actions, 1, **options)
        if settings.critic_residual:
            self.critic = networks.Residual(features + actions, settings.hidden_dims[0], 1, settings.weight_init)
        self.target_entropy = settings.target_entropy
        if self.target_entropy is None:
            self.target_entropy = self.entropy_per_component * actions

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        trunk = self.encoder.init_trunk(rng)
        actor = {"projection": self.encoder.init_projection(rng), "net": self.actor.init(rng)}
        heads = networks.ensemble(self.critic, rng, self.settings.num_qs)
        critic = {"trunk": trunk, "projection": self.encoder.init_projection(rng), "net": heads}
        return {
            "policy": actor | {"trunk": trunk},
            "policy_optimizer": adam.init(actor),
            **ac.trainable("critic", critic, target=True),
            **ac.trainable("log_temperature", np.float32(math.log(self.settings.initial_temperature))),
        }

    def features(self, params: Tree, observation: Any) -> Tensor:
        return self.encoder.project(params["projection"], self.encoder.trunk(params["trunk"], observation))

    def distribution(self, policy: Tree, observation: Any) -> tuple[Tensor, Tensor]:
        """The mean and log-deviation of the action before tanh."""
        mean, log_std = tf.split(self.actor.apply(policy["net"], self.features(policy, observation)), 2, -1)
        return mean, tf.clip_by_value(log_std, *self.log_std_range)

    def act(self, policy: Tree, observation: Any, key: Tensor | None) -> Tensor:
        mean, log_std = self.distribution(policy, self.encoder.prepare(observation))
        return tf.tanh(mean) if key is None else distributions.sample_squashed(mean, log_std, key)[0]

    def q(self, critic: Tree, observation: Any, action: Tensor, key: Tensor | None = None) -> Tensor:
        return ac.q_values(self.critic, critic["net"], self.features(critic, observation), action, key)

    def q_values(self, state: Tree, observation: Any, action: Tensor) -> Tensor:
        return self.q(state["critic"], self.encoder.prepare(observation), action)

    def next_action(self, policy: Tree, observation: Any, key: Tensor) -> tuple[Tensor, Tensor]:
        return distributions.sample_squashed(*self.distribution(policy, observation), key)

    def target(self, state: Tree, batch: Batch, key: Tensor) -> Tensor:
        """y = r + γ m [min over a random subset of Q̄(s', a') - α log π(a'|s')]."""
        settings, critic = self.settings, state["critic_target"]
        action, log_prob = self.next_action(state["policy"], batch["next_observation"], random.fold(key, "target"))
        if settings.num_min_qs and settings.num_min_qs < settings.num_qs:
            chosen = random.subset(random.fold(key, "subset"), settings.num_qs, settings.num_min_qs)
            critic = critic | {"net": networks.member(critic["net"], chosen)}
        value = tf.reduce_min(self.q(critic, batch["next_observation"], action, random.fold(key, "target dropout")), 0)
        if settings.backup_entropy:
            value -= tf.exp(state["log_temperature"]) * log_prob
        return batch["reward"] + settings.discount * batch["mask"] * value

    def critic_step(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        target = self.target(state, batch, key)

        def loss(critic: Tree) -> tuple[Tensor, Metrics]:
            q = self.q(critic, batch["observation"], batch["action"], random.fold(key, "critic dropout"))
            value = layers.mean(tf.square(q - target))
            return value, {"critic_loss": value, "q": layers.mean(q)}

        gradients, metrics = layers.gradient(loss, state["critic"])
        return self.apply_critic_gradients(state, gradients), metrics

    def apply_critic_gradients(self, state: Tree, gradients: Tree) -> Tree:
        settings = self.settings
        if settings.critic_weight_decay:
            amount = settings.critic_lr * settings.critic_weight_decay
            state = state | {"critic": adam.decay_weights(state["critic"], amount, biases=False)}
        return ac.move_target(ac.descend(state, "critic", gradients, settings.critic_lr), "critic", settings.tau)

    def actor_step(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        """The actor descends mean [α log π - Q], and log α descends α (entropy - target entropy)."""
        policy, temperature = state["policy"], tf.exp(state["log_temperature"])
        reduce = tf.reduce_min if self.settings.pessimistic_actor else tf.reduce_mean

        def loss(actor: Tree) -> tuple[Tensor, tuple[Tree, Metrics]]:
            mean, log_std = self.distribution(policy | actor, batch["observation"])
            action, log_prob = distributions.sample_squashed(mean, log_std, random.fold(key, "actor"))
            q = reduce(self.q(state["critic"], batch["observation"], action, random.fold(key, "actor dropout")), 0)
            entropy = -tf.stop_gradient(layers.mean(log_prob))
            slope = temperature * (entropy - self.target_entropy)
            cooled = ac.descend(state, "log_temperature", slope, self.settings.temperature_lr)
            weight = tf.exp(cooled["log_temperature"]) if self.temperature_first else temperature
            value = layers.mean(weight * log_prob - q)
            return value, (cooled, {"actor_loss": value, "entropy": entropy, "temperature": temperature})

        actor = {name: policy[name] for name in ("projection", "net")}
        gradients, (state, metrics) = layers.gradient(loss, actor)
        state = ac.descend(state | {"policy": actor}, "policy", gradients, self.settings.actor_lr)
        return state | {"policy": policy | state["policy"]}, metrics

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        if self.spec.frame_shape:
            state = state | {"policy": state["policy"] | {"trunk": state["critic"]["trunk"]}}
            batch = self._augmented(batch, key)
        state, metrics = ac.for_each_slice(self.critic_steps, self.critic_step, state, batch, key)
        state, more = self.actor_step(state, ac.batch_slice(batch, self.critic_steps, self.critic_steps - 1), key)
        return state, metrics | more

    def _augmented(self, batch: Batch, key: Tensor) -> Batch:
        batch = dict(batch)
        frames = batch.pop("frames")
        for name, stack in (("observation", frames[:, :-1]), ("next_observation", frames[:, 1:])):
            shifted = encoders.random_shift(stack, random.fold(key, name), self.settings.shift_pad)
            batch[name] = self.encoder.prepare((batch[name], shifted))
        return batch


class DrQ(SAC):
    defaults = {"pixels": True, "initial_temperature": 0.1, "update_every": 1, "training_steps": 250_000}


_SPARSE = {"backup_entropy": False, "hidden_dims": (256, 256, 256)}


class RLPD(SAC):
    kind = "mixed"
    defaults = {
        "num_qs": 10,
        "num_min_qs": 2,
        "critic_layer_norm": True,
        "utd_ratio": 20,
        "random_actions": 5000,
        "update_every": 1,
        "training_steps": 250_000,
    }
    presets = {
        "locomotion": defaults,
        "antmaze": _SPARSE | {"num_min_qs": 1, "reward_shift": -1, "training_steps": 300_000},
        "adroit": _SPARSE | {"training_steps": 1_000_000},
        "pixels": {
            "pixels": True,
            "num_min_qs": 1,
            "backup_entropy": False,
            "initial_temperature": 0.1,
            "utd_ratio": 1,
            "training_steps": 150_000,
        },
        "sac": {
            "num_qs": 2,
            "num_min_qs": None,
            "critic_layer_norm": False,
            "utd_ratio": 1,
            "random_actions": 10_000,
            "training_steps": 1_000_000,
        },
    }
    presets["drq"] = presets["sac"] | DrQ.defaults | {"random_actions": 1000}

    @classmethod
    def implied(cls, given: Any) -> Any:
        return cls.presets["pixels"] if given.get("pixels") and not given.get("preset") else {}
