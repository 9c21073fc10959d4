import numpy as np
import pytest

from lfd.envs import metaworld
from lfd.envs.restorable import check_restorable
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput
from tests.envs.fakes import build
from tests.envs.resuming import assert_resumes

pytest.importorskip("metaworld", reason='needs Meta-World, in an environment of its own: pip install ".[metaworld]"')


@pytest.mark.parametrize("name", ["metaworld_button-press-v2", "metaworld_drawer-open-v3", "metaworld_sweep-into-v2"])
def test_the_scripted_policy_succeeds_within_500_steps(name):
    env, policy = build(name), metaworld.scripted_policy(name)
    assert (env.spec.observation_size, env.spec.action_low.size, env.spec.max_episode_steps) == (39, 4, 500)
    env.reset(0)
    steps = [env.step(policy(env.observation.vector)) for _ in range(500)]
    assert steps[0].success is False and any(step.success for step in steps)
    assert steps[-1].truncated and not any(step.terminated for step in steps)


def test_each_seed_has_its_own_visible_goal():
    env = build("metaworld_reach-v2")
    goals = [env.reset(seed).vector[-3:] for seed in (1, 2, 1)]
    assert np.allclose(goals[2], env.gymnasium.unwrapped._target_pos)
    assert np.array_equal(goals[0], goals[2]) and not np.array_equal(goals[0], goals[1])


@pytest.mark.parametrize("name", ["metaworld_door-open-v2", "metaworld_push-v3"])
def test_resume_in_a_later_episode_is_identical(name):
    assert_resumes(name, stop=520, more=490)


@pytest.mark.full
def test_every_task_passes_the_start_up_check():
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS

    assert [task for task in ALL_V3_ENVIRONMENTS if check_restorable(EnvSettings(env=f"metaworld_{task}"))] == []


def test_an_unknown_task_gets_the_nearest_name():
    with pytest.raises(BadInput, match="metaworld_door-open-v3"):
        build("metaworld_dor-open-v2")
