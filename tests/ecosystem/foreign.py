"""Environments with other interfaces than Gymnasium's."""

import numpy as np


def old_gym():
    import gym

    return gym.make("Pendulum-v1")


def tf_agents_suite():
    from tf_agents.environments import suite_gym

    return suite_gym.load("Pendulum-v1")


def _drift(kind, specs, steps):
    """A point to be kept near zero against noise from a private generator and the global one."""

    class Drift(kind):
        def __init__(self):
            super().__init__()
            self.rng = np.random.RandomState()

        def observation_spec(self):
            return {"position": specs.Array((2,), np.float32)}

        def action_spec(self):
            return specs.BoundedArray((2,), np.float32, -0.5, 0.5)

        def _reset(self):
            self.position, self.time = self.rng.uniform(-1, 1, 2), 0
            return steps.restart({"position": np.float32(self.position)})

        def _step(self, action):
            self.position, self.time = self.position + action + np.random.normal(0, 0.1, 2), self.time + 1
            seen = {"observation": {"position": np.float32(self.position)}, "reward": -np.abs(self.position).sum()}
            if np.abs(self.position).max() > 2:
                return steps.termination(**seen)
            return (steps.truncation if self.time == 37 else steps.transition)(**seen)

    return Drift


def py_environment():
    from types import SimpleNamespace

    from tf_agents import environments, specs
    from tf_agents.trajectories import time_step

    names = SimpleNamespace(Array=specs.ArraySpec, BoundedArray=specs.BoundedArraySpec)
    return _drift(environments.PyEnvironment, names, time_step)()


def deepmind():
    import dm_env

    class Drift(_drift(dm_env.Environment, dm_env.specs, dm_env)):
        def reset(self):
            return self._reset()

        def step(self, action):
            return self._step(action)

    return Drift()
