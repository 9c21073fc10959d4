"""An agent's `act`, compiled for one observation at a time."""

import functools

import numpy as np

from lfd import seeds
from lfd.agents.agent import Agent
from lfd.nn.backend import Tensor, tf
from lfd.run import learner
from lfd.run.compiled import Compiled, once
from lfd.tree import Tree


def act(agent: Agent, policy: Tree, vectors: Tensor, frames: Tensor | None, key: Tensor | None) -> Tensor:
    """Actions (B, A) in [-1, 1] for raw observations. `policy` is as `learner.policy_of` gives it."""
    vectors = learner.normalize(policy["normalizer"], vectors)
    action = agent.act(policy["policy"], vectors if frames is None else (vectors, frames), key)
    return tf.clip_by_value(tf.cast(action, tf.float32), -1.0, 1.0)


class Actor:
    """`policy` gives only the shapes: each call takes the leaves to act with."""

    def __init__(self, agent: Agent, policy: Tree, device: str) -> None:
        self.agent, self._policy, self._device = agent, policy, device

    def _compile(self, explore: bool) -> Compiled:
        spec = self.agent.spec

        def one(policy: Tree, vector: Tensor, *rest: Tensor) -> Tensor:
            frames = rest[0][None] if spec.frame_shape else None
            return act(self.agent, policy, vector[None], frames, rest[-1] if explore else None)[0]

        examples = [self._policy, np.zeros(spec.observation_size, np.float32)]
        examples += [np.zeros((self.agent.frame_stack, *spec.frame_shape), np.uint8)] if spec.frame_shape else []
        examples += [np.zeros(2, np.int32)] * explore
        return once(self.agent, (self._device, explore), lambda: Compiled(one, examples, self._device))

    @functools.cached_property
    def _exploring(self) -> Compiled:
        return self._compile(True)

    @functools.cached_property
    def _best(self) -> Compiled:
        return self._compile(False)

    def __call__(
        self, leaves: list[Tensor], vector: np.ndarray, frames: np.ndarray | None, seed: int | None = None
    ) -> np.ndarray:
        """An action (A,): exploring with a 63-bit `seed`, else the best guess."""
        compiled = self._best if seed is None else self._exploring
        arguments = [*leaves, compiled.tensor(vector)]
        if frames is not None:
            arguments.append(compiled.tensor(frames))
        if seed is not None:
            arguments.append(compiled.tensor(np.array([seed], np.int64).view(np.int32)))
        return compiled(arguments)[0]._numpy()


def random_action(size: int, seed: int) -> np.ndarray:
    """A uniform action (A,) for a 63-bit seed."""
    return seeds.unit(seeds.bits(seed, 0, 1, size))[0]
