"""Small environments, each with one habit that makes exact resume hard."""

import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces

from lfd.envs.make import make
from lfd.envs.settings import EnvSettings


class Drift(gymnasium.Env):
    """A point pushed by the action and by `noise()`."""

    def __init__(self, length=30):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.length, self.resets = length, 0

    def noise(self):
        return self.np_random.normal()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.begin()

    def begin(self):
        self.resets += 1
        self.time, self.position = 0, np.full(2, self.noise(), np.float64)
        return self.position, {}

    def step(self, action):
        self.time += 1
        self.position += action + self.noise()
        return self.position, -abs(self.position).sum(), False, self.time == self.length, {}


class GlobalDraws(Drift):
    def __init__(self):
        super().__init__()
        self.bias = np.random.normal() + random.random()

    def noise(self):
        return self.bias + np.random.normal() + random.gauss(0, 1)


class SpaceDraws(Drift):
    def noise(self):
        return self.action_space.sample()[0] + self.observation_space.sample()[0]


class ClassSpaces(SpaceDraws):
    observation_space = action_space = spaces.Box(-1, 1, (2,))

    def __init__(self):
        self.length, self.resets = 30, 0


class Sampler:
    def __init__(self):
        self.sources = [np.random.RandomState(), random.Random()]


class IgnoresSeed(Drift):
    def __init__(self):
        super().__init__()
        self.rng, self.sampler = np.random.default_rng(), Sampler()

    def reset(self, *, seed=None, options=None):
        return self.begin()

    def noise(self):
        return self.rng.normal() + self.np_random.normal() + sum(source.random() for source in self.sampler.sources)


class Curriculum(Drift):
    """Each episode depends on how many came before it."""

    def noise(self):
        return self.resets


class DeclaredCurriculum(Curriculum):
    def get_state(self):
        return {"resets": self.resets}

    def set_state(self, state):
        self.resets = state["resets"]


class Entropy(Drift):
    def noise(self):
        return int.from_bytes(os.urandom(6)) / 2**48


class Echo(gymnasium.Env):
    """Observes what it is told to, and remembers its actions."""

    def __init__(self, action_space=None, observation_space=None, observation=(0.0,), infos=()):
        self.action_space = action_space or spaces.Box(-1, 1, (1,))
        self.observation_space = observation_space or spaces.Box(-9, 9, (1,))
        self.observation, self.infos, self.actions = observation, list(infos), []

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        self.actions.append(action)
        return self.observation, np.array([1.5]), False, False, self.infos.pop(0) if self.infos else {}


def build(env, **settings):
    return make(EnvSettings(env=env, **settings))


def play(env, first, last):
    """Steps `first` to `last` of a run whose actions and seeds depend only on the step. Returns all it saw."""
    seen = []
    for step in range(first, last):
        if env.needs_reset:
            seen.append(env.reset(step).vector.tobytes())
        result = env.step(np.random.default_rng(step).uniform(-1, 1, env.spec.action_low.size))
        frame = result.observation.frame
        seen.append((result.observation.vector.tobytes(), frame is not None and frame.tobytes(), *result[1:]))
    return seen
