"""Environments of the kinds that users bring."""

import random
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Reach(gymnasium.Env):
    """Dict observations, lopsided action bounds, early termination and `is_success`."""

    def __init__(self, radius=0.4):
        self.radius = radius
        self.observation_space = spaces.Dict({name: spaces.Box(-9, 9, (2,), np.float64) for name in ("goal", "hand")})
        self.action_space = spaces.Box(np.float32([-1, 0]), np.float32([3, 10]))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.goal, self.steps = np.zeros(2), self.np_random.uniform(-1, 1, 2), 0
        return {"goal": self.goal, "hand": self.hand}, {}

    def drift(self):
        return 0.0

    def step(self, action):
        assert self.action_space.contains(action), action
        self.hand = self.hand + (action - [1, 5]) * [0.1, 0.04] + self.drift()
        self.steps += 1
        distance = float(np.abs(self.hand - self.goal).max())
        arrived = distance < self.radius
        return {"goal": self.goal, "hand": self.hand}, -distance, arrived, self.steps == 30, {"is_success": arrived}


class Windy(Reach):
    """Draws from every global generator, and from its action space's."""

    def drift(self):
        import tensorflow as tf

        draws = [random.gauss(0, 1), np.random.normal(), float(tf.random.normal([])), self.action_space.sample()[0]]
        return 0.01 * sum(draws)


class Forgetful(Reach):
    """Keeps a count across episodes that it does not offer for saving."""

    resets = 0

    def reset(self, seed=None, options=None):
        self.resets += 1
        return super().reset(seed=seed)

    def drift(self):
        return 0.001 * self.resets


class Poisoned(Reach):
    """Every reward is NaN once enough steps have been taken."""

    taken = 0

    def get_state(self):
        return self.taken

    def set_state(self, taken):
        self.taken = taken

    def step(self, action):
        self.taken += 1
        observation, reward, *rest = super().step(action)
        return observation, np.nan if self.taken > 100 else reward, *rest


class Slow(Reach):
    """Announces each step in a file, and takes its time."""

    def __init__(self, marker, pause=0.01):
        super().__init__(radius=0)
        self.marker, self.pause = marker, pause

    def drift(self):
        with open(self.marker, "a") as file:
            file.write(".")
        time.sleep(self.pause)
        return 0.0


class Painted(Reach):
    """Draws its own pictures, in whole numbers, so that they are the same on any system."""

    metadata = {"render_modes": ["rgb_array"]}
    render_mode = "rgb_array"

    def render(self):
        x, y = (self.hand * 40).astype(int)
        return (
            (np.arange(64)[:, None, None] * (x + 3) + np.arange(64)[:, None] * (y + 5) + [0, 80, 160]) % 256
        ).astype(np.uint8)
