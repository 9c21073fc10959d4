"""Plays whole episodes, for evaluation and for recording."""

import collections
import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from lfd import seeds
from lfd.envs import generators
from lfd.envs.environment import Environment, Observation, Step

Choose = Callable[[np.ndarray, np.ndarray | None, int], np.ndarray]
"""(vector, stacked frames, steps taken) -> action in [-1, 1]."""


def begin(env: Environment, seed: int) -> Observation:
    """Starts an episode that depends on `seed` alone, even if the environment draws from the global generators."""
    generators.seed(seeds.derive(seed, "global"))
    return env.reset(seed)


def play(
    env: Environment, choose: Choose, seed: int, frame_stack: int, limit: int
) -> Iterator[tuple[np.ndarray, Step] | None]:
    """Yields None after the reset, then each (action, step). `limit` ends an episode that has no limit of its own."""
    observation = begin(env, seed)
    frames = collections.deque([observation.frame] * frame_stack, frame_stack)
    yield None
    taken = 0
    while not env.needs_reset and (env.spec.max_episode_steps or taken < limit):
        action = choose(observation.vector, None if observation.frame is None else np.array(frames), taken)
        step = env.step(action)
        observation, taken = step.observation, taken + 1
        frames.append(observation.frame)
        yield action, step


@dataclasses.dataclass
class Score:
    """An episode so far. `success` is None unless the environment reports it, and true if any step succeeded."""

    total: float = 0.0
    length: int = 0
    success: bool | None = None

    def add(self, step: Step) -> None:
        self.total += step.reward
        self.length += 1
        if step.success is not None:
            self.success = self.success or step.success


def summarize(scores: list[Score], references: dict[str, tuple[float, float]]) -> dict[str, float]:
    """Means over episodes. Each of `references` is a scale, given by the returns that it calls 0 and 1."""
    returns = np.array([score.total for score in scores])
    summary = {"return": returns.mean(), "return_std": returns.std(), "length": np.mean([s.length for s in scores])}
    if any(score.success is not None for score in scores):
        summary["success_rate"] = np.mean([bool(score.success) for score in scores])
    for name, (zero, one) in references.items():
        if one != zero:
            summary[name] = (returns.mean() - zero) / (one - zero)
            summary[f"{name}_std"] = returns.std() / abs(one - zero)
    return {name: float(value) for name, value in summary.items()}
