"""What an algorithm must provide to be trained, compiled, saved and resumed."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from lfd.errors import BadInput
from lfd.fields import setting
from lfd.nn.backend import Tensor
from lfd.tree import Tree

Batch = dict[str, Tensor]
"""`observation` and `next_observation` (B, D), `action` (B, A) in [-1, 1], `reward` (B,), `mask` (B,), which is 0 at
a true termination and otherwise 1, and `step`, the run's step as an int32 scalar."""

Metrics = dict[str, Tensor | tuple[Tensor, Tensor]]
"""Scalars to average over a logging window. A pair (value, weight) counts for `weight` updates. A name
without a slash is logged under `train/`."""

Preset = Mapping[str, Any] | Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""Values of settings, or a function that chooses them from the settings that the user gave."""


@dataclasses.dataclass(frozen=True)
class Spec:
    """The sizes of a task. `frame_shape` is (H, W, C) when learning from pixels."""

    observation_size: int
    action_size: int
    frame_shape: tuple[int, ...] | None = None


@dataclasses.dataclass(frozen=True)
class AgentSettings:
    """The settings of every algorithm. Subclass it to add an algorithm's own."""

    batch_size: int = setting(256, "Rows in a batch.", low=1, high=1 << 20)
    utd_ratio: float = setting(1.0, "Critic updates per environment step.", low=0.001, high=1000)


class Agent:
    """An algorithm. It holds its settings and nothing that changes: all state is in the tree that `init` returns.

    `kind` says where batches come from: `online` from the replay buffer (or from a dataset, if `also_offline`),
    `offline` from a dataset, `mixed` from both, `imitation` from the replay buffer with demonstrations beside it
    under `batch["expert"]`, and `reward` from labelled pairs of segments.
    """

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    kind: ClassVar[Literal["online", "offline", "mixed", "imitation", "reward"]] = "online"
    also_offline: ClassVar[bool] = False
    needs_rewards: ClassVar[bool] = True
    takes_pixels: ClassVar[bool] = False
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Other defaults than the declared ones, for any setting of a run."""
    presets: ClassVar[Mapping[str, Preset]] = {}

    critic_steps = 1
    """How much of `utd_ratio` one call of `update` stands for."""
    absorbing = False
    """Whether a termination is followed by a row with mask -1, for the absorbing state's loop."""
    frame_stack = 1
    """From pixels, `batch["frames"]` is (B, frame_stack + 1, H, W, C) uint8, oldest first."""
    stop_interval = 0
    """If not 0, an offline run asks `stopped` after every so many updates."""

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Defaults that depend on the settings given at a run's first start."""
        return {}

    def __init__(self, settings: Any, spec: Spec) -> None:
        self.settings = settings
        self.spec = spec

    @property
    def rows(self) -> int:
        """Rows in the batch that `update` takes."""
        return self.settings.batch_size * self.critic_steps

    def init(self, rng: np.random.Generator) -> dict[str, Tree]:
        """The first state: a tree of NumPy arrays, whose entry `policy` is all that `act` needs."""
        raise NotImplementedError

    def update(self, state: Tree, batch: Batch, key: Tensor) -> tuple[Tree, Metrics]:
        """The next state, as a pure function of tensors. All noise comes from `key`, an int32 pair."""
        raise NotImplementedError

    def act(self, policy: Tree, observation: Tensor, key: Tensor | None) -> Tensor:
        """Actions (B, A) in [-1, 1]: exploring with a key, the best guess without.

        From pixels, `observation` is a pair: vectors (B, D) and frames (B, frame_stack, H, W, C).
        """
        raise NotImplementedError

    def q_values(self, state: Tree, observation: Tensor, action: Tensor) -> Tensor:
        """Each critic's value (E, B), for an attack on a dataset."""
        raise BadInput(f"{type(self).__name__} has no critics.")

    def stopped(self, state: Tree) -> bool:
        """Whether the run is finished early, judged from the state as NumPy arrays."""
        return False
