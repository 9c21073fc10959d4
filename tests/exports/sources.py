"""Small runs to export."""

import gymnasium
import numpy as np

import lfd
from tests.running import SMALL

QUICK = SMALL | {"training_steps": 20, "eval_interval": 0}


class Lopsided(gymnasium.Env):
    """Observations far from zero, and action bounds that are neither symmetric nor alike."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = gymnasium.spaces.Box(np.float32([0, -3]), np.float32([1, 5]))
    metadata = {"render_modes": ["rgb_array"]}
    render_mode = "rgb_array"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        return self.np_random.normal([2, -1, 0], [3, 0.5, 1]).astype(np.float32)

    def step(self, action):
        self.time += 1
        return self.observe(), -float(action[0]), False, self.time == 10, {}

    def render(self):
        return np.full((16, 16, 3), 20 * self.time, np.uint8)


def online(data, name, **settings):
    given = QUICK | {"algo": "sac", "env": Lopsided, "random_actions": 10, "update_every": 5} | settings
    return lfd.Run(data.cached(f"export-{name}", lambda path: lfd.train(**given, save_dir=path)), given)


def offline(data, name, **settings):
    dataset = data.recorded("lopsided.hdf5", env=Lopsided, episodes=6)
    given = QUICK | {"dataset": dataset} | settings
    return lfd.Run(data.cached(f"export-{name}", lambda path: lfd.train(**given, save_dir=path)), given)


def normalized(data):
    return offline(data, "normalized", algo="bc", normalize_observations=True, trunk_norm=True)


def pixels(data, with_state):
    sizes = {"image_size": 16, "cnn_channels": (4, 4), "latent_dim": 6}
    return online(data, f"pixels-{with_state}", pixels=True, pixel_state=with_state, **sizes)
