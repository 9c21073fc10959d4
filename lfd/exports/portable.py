"""All that an export is made from."""

import dataclasses

import numpy as np

from lfd import tree
from lfd.agents.agent import Agent
from lfd.nn.backend import Tensor, tf
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class Portable:
    """The agent sees (observation - mean) * scale, each (D,), and its actions are stretched to [low, high], (A,).

    `learner` is the agent's whole state, where that is to be exported too.
    """

    agent: Agent
    policy: Tree
    mean: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    step: int
    learner: Tree = None

    @property
    def inputs(self) -> dict[str, tuple[tuple[int, ...], type]]:
        """The shape and type of one row of each input. From pixels alone there is no `observation`."""
        size, frame = self.agent.spec.observation_size, self.agent.spec.frame_shape
        inputs: dict[str, tuple[tuple[int, ...], type]] = {"observation": ((size,), np.float32)} if size else {}
        return inputs | ({"frames": ((self.agent.frame_stack, *frame), np.uint8)} if frame else {})

    def act(self, observation: Tensor | None = None, frames: Tensor | None = None) -> Tensor:
        """The best actions (B, A) in the environment's units."""
        vectors = tf.zeros([frames.shape[0], 0]) if observation is None else (observation - self.mean) * self.scale  # type: ignore[union-attr]
        action = self.agent.act(
            tree.map(tf.constant, self.policy), vectors if frames is None else (vectors, frames), None
        )
        unit = tf.clip_by_value(tf.cast(action, tf.float32), -1.0, 1.0)
        stretched = unit * ((self.high - self.low) / 2) + (self.high + self.low) / 2
        return tf.clip_by_value(stretched, self.low, self.high)
