import logging
import subprocess
import sys
from collections import OrderedDict

import dm_env
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from lfd import fields
from lfd.envs import control, make, settings
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput
from tests.envs import fakes
from tests.envs.fakes import build
from tests.envs.resuming import assert_resumes


@pytest.mark.parametrize("name", ["Pendulum-v1", "Hopper-v5", "PointMaze_UMaze-v3"])
def test_gymnasium_episodes_are_the_librarys_own(name):
    env = build(name)
    plain = gymnasium.make(name)
    flat = spaces.flatten(plain.observation_space, plain.reset(seed=7)[0])
    assert np.array_equal(env.reset(7).vector, flat.astype(np.float32))
    assert env.spec.max_episode_steps == plain.spec.max_episode_steps
    while not env.needs_reset:
        step = env.step(np.full(env.spec.action_low.size, 0.5))
        observation, reward, terminated, truncated, info = plain.step(plain.action_space.high / 2)
        flat = spaces.flatten(plain.observation_space, observation)
        assert np.array_equal(step.observation.vector, flat.astype(np.float32))
        assert step[1:] == (reward, terminated, truncated, info.get("success"))


@pytest.mark.parametrize("name", ["walker_walk", "walker-walk-v0", "dm_control/walker-walk-v0"])
def test_dm_control_episodes_are_the_librarys_own_in_its_key_order(name):
    env = build(name, env_kwargs={"time_limit": 0.5})
    from dm_control import suite

    plain = suite.load("walker", "walk", {"random": 7})
    env.reset(7), plain.reset()
    assert env.spec.max_episode_steps == 20
    for _ in range(20):
        step, expected = env.step(np.full(6, 0.25)), plain.step(np.full(6, 0.25))
        parts = [np.ravel(expected.observation[key]) for key in ("orientations", "height", "velocity")]
        assert np.array_equal(step.observation.vector, np.concatenate(parts).astype(np.float32))
        assert step.reward == expected.reward
    assert step.truncated and not step.terminated
    assert np.array_equal(env.physics(), plain.physics.get_state())


def test_every_dm_control_name_is_recognised_without_importing_it():
    assert len(control.names()) > 60
    for name in control.names():
        assert "_".join(settings.control_task(name)) == name
    assert settings.control_task("cup_catch") == settings.control_task("ball_in_cup-catch-v0")
    for other in ["hopper-medium-v2", "hopper-v4", "Hopper-v5", "walker_walk:make", None]:
        assert settings.control_task(other) is None


@pytest.mark.full
def test_every_dm_control_task_resumes():
    for name in control.names():
        assert_resumes(name, stop=3, more=2)


@pytest.mark.parametrize(("old", "new"), [("Hopper-v2", "Hopper-v4"), ("Pendulum-v0", "Pendulum-v1")])
def test_an_old_name_leads_to_todays_with_one_line(old, new, caplog):
    make._renamed.cache_clear()
    with caplog.at_level(logging.INFO, "lfd"):
        build(old)
        assert build(old).gymnasium.spec.id == new
    assert [new in message and old in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"env": None}, "needs an environment"),
        ({"env": "Hoper-v5"}, "Did you mean 'Hopper-v5'"),
        ({"env": "hopper-v5"}, "Did you mean 'Hopper-v5'"),
        ({"env": "Pendulum-v9"}, "Did you mean 'Pendulum-v1'"),
        ({"env": "walker_wlak"}, "Did you mean 'walker_walk'"),
        ({"env": "wakler_walk"}, "Did you mean 'walker_walk'"),
        ({"env": "?? !!"}, "Unknown environment"),
        ({"env": "CartPole-v1"}, "discrete actions"),
        ({"env": "Pendulum-v1", "env_kwargs": {"gravity": 3}}, "unexpected keyword argument 'gravity'"),
        ({"env": "walker_walk", "env_kwargs": {"speed": 3}}, "unexpected keyword argument 'speed'"),
        ({"env": "Pendulum-v1", "env_wrappers": ("TimeLimit",)}, "module:name"),
        ({"env": "Pendulum-v1", "env_wrappers": ("gymnasium.wrappers:TimeLimit",)}, "max_episode_steps"),
        ({"env": "Pendulum-v1", "cameras": ("0",)}, "cameras is for MuJoCo"),
        ({"env": "walker_walk", "cameras": ("sied",)}, "Did you mean 'side'"),
        ({"env": "no_such_module:make"}, "No module 'no_such_module'"),
        ({"env": dict}, "returned a dict"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(BadInput, match=message):
        make.make(EnvSettings(**given))


def test_kwargs_and_wrappers_as_typed_on_a_command_line():
    typed = {
        "env": "tests.envs.fakes:Drift",
        "env_kwargs": "{length: 9}",
        "env_wrappers": "[gymnasium.wrappers:FlattenObservation, {gymnasium.wrappers:ClipReward: {min_reward: 5}}]",
    }
    env = make.make(fields.build(EnvSettings, typed))
    env.reset(0)
    assert [env.step([0, 0]).reward for _ in range(9)] == [5] * 9 and env.needs_reset


@pytest.mark.parametrize("name", ["Registered-v0", "Unversioned"])
def test_gymnasiums_module_form_imports_the_module_that_registers_the_id(name, tmp_path, monkeypatch):
    module = f"registers_{name[0]}"
    source = f"import gymnasium\ngymnasium.register({name!r}, 'tests.envs.fakes:Drift', max_episode_steps=4)\n"
    (tmp_path / f"{module}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    assert build(f"{module}:{name}").spec.max_episode_steps == 4
    assert list(settings.code_hashes(EnvSettings(env=f"{module}:{name}"))) == [f"{module}:{name}"]
    del gymnasium.registry[name]


def test_values_that_import_code_are_told_apart_and_can_be_stored():
    assert all(map(settings.imports_code, ["my:make", "my:Env-v0", "a/b.py:make", fakes.Drift, ("my:Wrapper",)]))
    assert not any(map(settings.imports_code, ["Hopper-v5", "walker_walk", "ALE/Pong-v5", None, (), []]))
    stored = settings.storable([fakes.Drift, (fakes.Echo, {"a": 1}), "my:Wrapper"])
    assert stored == ["tests.envs.fakes:Drift", {"tests.envs.fakes:Echo": {"a": 1}}, "my:Wrapper"]
    assert settings.storable(stored) == stored


@pytest.mark.parametrize(
    ("env", "pixels", "repeat"),
    [("cartpole-swingup-v0", True, 8), ("cup_catch", True, 4), ("walker_walk", True, 2), ("cheetah_run", False, 1)],
)
def test_default_action_repeat(env, pixels, repeat):
    assert settings.default_action_repeat(EnvSettings(env=env, pixels=pixels)) == repeat


def test_actions_arrive_in_the_spaces_shape_type_and_bounds():
    space = spaces.Box(np.array([[0, -4], [0.1, 7]]), np.array([[10, 0], [0.3, 7]]), dtype=np.float64)
    env = build(lambda: fakes.Echo(space))
    env.reset(0)
    env.step([0, 0.5, 1, 0.3]), env.step([-9, 9, -1, 0])
    assert np.allclose(env.gymnasium.actions, [[[5, -1], [0.3, 7]], [[0, 0], [0.1, 7]]])
    assert all(action.dtype == np.float64 and action in space for action in env.gymnasium.actions)


def test_dict_actions_and_unbounded_ones():
    space = spaces.Dict(arm=spaces.Box(-np.inf, np.inf, (1,)), grip=spaces.Box(3, np.inf, ()))
    env = build(lambda: fakes.Echo(space))
    env.reset(0), env.step([0.5, 1])
    assert env.gymnasium.actions == [{"arm": [0.5], "grip": 5}]


def test_nested_observations_are_flattened_in_the_spaces_order():
    space = spaces.Dict({"b": spaces.Discrete(3), "a": spaces.Tuple([spaces.Box(-9, 9, (2, 1))])})
    env = build(lambda: fakes.Echo(observation_space=space, observation={"b": 2, "a": ([[4], [5]],)}))
    assert env.reset(0).vector.tolist() == [4, 5, 0, 0, 1] and env.spec.observation_size == 5


def test_an_observation_that_does_not_fit_its_space_is_refused():
    with pytest.raises(BadInput, match="2 values, but its observation space has 1"):
        build(lambda: fakes.Echo(observation=(1, 2))).reset(0)


class Falls(dm_env.Environment):
    def __init__(self):
        self.rng = np.random.RandomState()

    def observation_spec(self):
        return OrderedDict(z=dm_env.specs.Array((), float), count=dm_env.specs.Array((), np.int32))

    def action_spec(self):
        return dm_env.specs.BoundedArray((), np.float32, 0, 4)

    def reset(self):
        self.count = 0
        return dm_env.restart({"count": 0, "z": self.rng.rand()})

    def step(self, action):
        self.count += 1
        end = dm_env.termination if self.count == 5 else dm_env.transition
        return end(float(action), {"count": self.count, "z": self.rng.rand()})


def test_a_dm_env_terminates_on_a_zero_discount_and_resumes():
    env = build(Falls)
    env.reset(0)
    last = [env.step([0.5]) for _ in range(5)][-1]
    assert (last.observation.vector[1], last.reward, last.terminated, last.truncated) == (5, 3, True, False)
    assert_resumes(Falls, stop=7)


def test_settings_import_no_simulator():
    code = "import sys, lfd.envs.settings; print({'numpy', 'gymnasium', 'mujoco'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
