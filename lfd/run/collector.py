"""Steps the training environment, and writes what happens into the replay buffer."""

import dataclasses

import numpy as np

from lfd import seeds
from lfd.envs.environment import Environment
from lfd.nn.backend import Tensor
from lfd.replay.buffer import ReplayBuffer
from lfd.run import episodes
from lfd.run.actor import Actor, random_action
from lfd.run.episodes import Score
from lfd.tree import Tree


class Collector:
    def __init__(self, env: Environment, buffer: ReplayBuffer, actor: Actor, seed: int) -> None:
        self.env, self.buffer, self._actor, self._seed = env, buffer, actor, seed
        self._episodes = 0
        self._score = Score()

    def step(self, number: int, policy: list[Tensor] | None) -> Score | None:
        """Takes the run's step `number`, at random without a policy. Gives the episode's score if that ended it."""
        env, buffer = self.env, self.buffer
        if env.needs_reset:
            buffer.begin(*episodes.begin(env, seeds.derive(self._seed, "episode", self._episodes)))
            self._episodes += 1
            self._score = Score()
        seed, (vector, frame) = seeds.derive(self._seed, "act", number), env.observation
        if policy is None:
            action = random_action(env.spec.action_low.size, seed)
        else:
            action = self._actor(policy, vector, None if frame is None else buffer.newest_frames(), seed)
        step = env.step(action)
        buffer.add(action, step.reward, 0.0 if step.terminated else 1.0, *step.observation)
        if step.terminated and self._actor.agent.absorbing:
            buffer.add(0.0, 0.0, -1.0, np.zeros_like(vector), frame)
        self._score.add(step)
        return self._score if env.needs_reset else None

    def state(self) -> tuple[Tree, Tree]:
        """The episode in progress; and apart, the global generators' states, which its seed and actions determine."""
        snapshot = dict(self.env.snapshot())
        generators = {"now": snapshot.pop("generators")}
        if episode := snapshot["episode"]:
            start = dict(episode["start"])
            generators["start"] = start.pop("generators")
            snapshot["episode"] = episode | {"start": start}
        counts = {"episodes": self._episodes, "score": dataclasses.asdict(self._score), "replay": self.buffer.state()}
        return counts | {"environment": snapshot}, generators

    def load(self, state: Tree, generators: Tree | None) -> str | None:
        """Returns why the episode could not be restored exactly, if so. Without `generators`, starts a new one."""
        self._episodes, self._score = state["episodes"], Score(**state["score"])
        if generators is None:
            return None
        snapshot = state["environment"] | {"generators": generators["now"]}
        if episode := snapshot["episode"]:
            snapshot["episode"] = episode | {"start": episode["start"] | {"generators": generators["start"]}}
        return self.env.restore(snapshot)
