"""Old gym and TF-Agents, which need an environment of their own: pip install ".[tf-agents]"."""

import numpy as np
import pytest

from lfd.envs.restorable import check_restorable
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput
from tests.envs.fakes import build, play
from tests.envs.resuming import assert_resumes

gym = pytest.importorskip("gym", reason='needs gym and TF-Agents: pip install ".[tf-agents]"')


@pytest.fixture
def tf_agents(monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    return pytest.importorskip("tf_agents")


class OldStyle(gym.Env):
    """Has no `seed` of its own, and draws from a private generator and the global one."""

    observation_space = gym.spaces.Dict({"x": gym.spaces.Box(-9, 9, (1,)), "time": gym.spaces.Box(0, 9, (1,))})
    action_space = gym.spaces.Box(0, 2, (1,))

    def __init__(self):
        self.rng = np.random.RandomState()

    def reset(self):
        self.time = 0
        return self.observe()

    def observe(self):
        return {"x": [self.rng.rand() + np.random.rand() + self.action_space.sample()[0]], "time": [self.time]}

    def step(self, action):
        self.time += 1
        return self.observe(), action[0], self.time == 6, {"is_success": self.time == 6}

    def render(self, mode="human"):
        assert mode == "rgb_array"
        return np.full((16, 16, 3), self.time, np.uint8)


def assert_is_pendulum(constructor):
    env = build(constructor)
    assert (env.spec.max_episode_steps, env.spec.action_high.tolist()) == (200, [2])
    cosine, sine, speed = env.reset(3).vector
    steps = [env.step([0.5]) for _ in range(200)]
    assert steps[0].reward == pytest.approx(-(np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001), rel=1e-5)
    assert steps[-1].truncated and not steps[-1].terminated
    assert check_restorable(EnvSettings(env=constructor)) is None
    assert_resumes(constructor, stop=230, more=200)


def test_gyms_pendulum_steps_and_resumes():
    assert_is_pendulum(lambda: gym.make("Pendulum-v1"))


def test_a_users_old_environment_terminates_renders_and_resumes():
    env = build(OldStyle, pixels=True, pixel_state=True)
    env.reset(0)
    last = [env.step([0.5]) for _ in range(6)][-1]
    assert last[1:] == (1.5, True, False, True)
    assert last.observation.vector[0] == 6 and (last.observation.frame == 6).all()
    assert_resumes(OldStyle, stop=8)


def test_tf_agents_pendulum_steps_and_resumes(tf_agents):
    from tf_agents.environments import suite_gym

    assert_is_pendulum(lambda: suite_gym.load("Pendulum-v1"))


def test_a_py_environment_with_declared_state_resumes(tf_agents):
    from tf_agents.environments import py_environment, tf_py_environment, wrappers
    from tf_agents.specs import array_spec
    from tf_agents.trajectories import time_step

    class Counts(py_environment.PyEnvironment):
        episodes = 0

        def observation_spec(self):
            return array_spec.ArraySpec((2,), np.float32)

        def action_spec(self):
            return array_spec.BoundedArraySpec((), np.float32, -3, 3)

        def _reset(self):
            self.episodes += 1
            return time_step.restart(np.float32([self.episodes, 0]))

        def _step(self, action):
            end = time_step.termination if action > 2.5 else time_step.transition
            return end(np.float32([self.episodes, np.random.rand()]), action)

        def get_state(self):
            return self.episodes

        def set_state(self, state):
            self.episodes = state

    env = build(lambda: wrappers.TimeLimit(Counts(), 7))
    env.reset(0)
    assert env.step([1])[1:4] == (3, True, False) and env.spec.max_episode_steps == 7
    assert any(seen[4] is True for seen in play(env, 0, 40) if isinstance(seen, tuple))
    assert_resumes(lambda: wrappers.TimeLimit(Counts(), 7), stop=31)
    with pytest.raises(BadInput, match="one PyEnvironment"):
        build(lambda: tf_py_environment.TFPyEnvironment(Counts()))
