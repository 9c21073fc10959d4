"""Scores a policy in an environment of its own, without disturbing training."""

import dataclasses
from collections.abc import Callable

import numpy as np

from lfd import seeds
from lfd.envs import generators
from lfd.envs.environment import Environment
from lfd.run import episodes
from lfd.run.actor import random_action
from lfd.run.episodes import Choose, Score

RANDOM_EPISODES = 10


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """`check` is called at every step, and may raise to abandon the episode."""

    env: Environment
    frame_stack: int
    seed: int
    step_limit: int
    check: Callable[[], None] = lambda: None

    def episode(self, choose: Choose, step: int, index: int, film: list[np.ndarray] | None = None) -> Score:
        """Episode `index` of the evaluation at `step`. Pictures of it are appended to `film`."""
        return self._score(choose, seeds.derive(self.seed, "eval", step, index), film)

    def random_return(self) -> float:
        """The mean return of uniformly random actions."""

        def total(seed: int) -> float:
            size = self.env.spec.action_low.size
            return self._score(lambda _, __, taken: random_action(size, seeds.derive(seed, taken)), seed).total

        return float(np.mean([total(seeds.derive(self.seed, "random", index)) for index in range(RANDOM_EPISODES)]))

    def _score(self, choose: Choose, seed: int, film: list[np.ndarray] | None = None) -> Score:
        score = Score()
        with generators.preserved():
            for played in episodes.play(self.env, choose, seed, self.frame_stack, self.step_limit):
                self.check()
                if played:
                    score.add(played[1])
                if film is not None:
                    film.append(self.env.render())
        return score
