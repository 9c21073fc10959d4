import copy
import pickle

import gymnasium
import numpy as np
import pytest

from lfd.checkpoint import encoding
from lfd.envs import generators
from lfd.envs.environment import from_unit, to_unit
from lfd.envs.restorable import check_restorable
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput
from tests.envs import fakes
from tests.envs.fakes import build, play
from tests.envs.resuming import assert_resumes

REAL = ["Pendulum-v1", "Hopper-v5", "Ant-v5", "walker_walk", "FetchPush-v4", "AdroitHandDoor-v1", "AntMaze_UMaze-v5"]
AWKWARD = [fakes.GlobalDraws, fakes.ClassSpaces, fakes.SpaceDraws, fakes.IgnoresSeed, fakes.DeclaredCurriculum]
NORMALISERS = ("gymnasium.wrappers:NormalizeObservation", "gymnasium.wrappers:NormalizeReward")


@pytest.mark.parametrize("env", [*REAL, "jaco_reach_top_left"])
def test_resume_mid_episode_is_identical(env):
    assert_resumes(env, stop=73)


@pytest.mark.parametrize("env", AWKWARD)
@pytest.mark.parametrize("stop", [0, 1, 29, 30, 31, 75])
def test_awkward_environments_resume_at_any_step(env, stop):
    assert_resumes(env, stop)


def test_resume_during_contact_keeps_the_solvers_warm_start():
    first, second = build("Ant-v5"), build("Ant-v5")
    steps = 0
    while steps < 20 or first.gymnasium.unwrapped.data.ncon == 0:
        play(first, steps, steps + 1)
        steps += 1
    assert second.restore(first.snapshot()) is None
    warm = [env.gymnasium.unwrapped.data.qacc_warmstart for env in (first, second)]
    assert warm[0].any() and np.array_equal(*warm)
    assert play(first, steps, steps + 50) == play(second, steps, steps + 50)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_restore_is_right_where_a_copied_environment_is_wrong(duplicate):
    original, restored = build("Hopper-v5"), build("Hopper-v5")
    play(original, 0, 8)
    copied = duplicate(original.gymnasium)
    restored.restore(original.snapshot())
    action = np.zeros(3, np.float32)
    expected = original.step(action).observation.vector
    assert np.array_equal(restored.step(action).observation.vector, expected)
    assert not np.allclose(copied.step(action)[0], expected)


@pytest.mark.parametrize("env", [*REAL, fakes.SpaceDraws, fakes.IgnoresSeed])
def test_an_episode_depends_on_its_seed_and_not_on_earlier_ones(env):
    used, fresh = build(env), build(env)
    play(used, 0, 40)
    other = used.reset(6).vector
    assert np.array_equal(used.reset(5).vector, fresh.reset(5).vector)
    assert not np.array_equal(other, fresh.observation.vector)
    assert play(used, 0, 10) == play(fresh, 0, 10)


@pytest.mark.parametrize("stop", [0, 5, 12, 30])
def test_time_limit_stack_statistics_and_repeat_all_continue(stop):
    wrappers = (
        {"gymnasium.wrappers:TimeLimit": {"max_episode_steps": 23}},
        *NORMALISERS,
        ("gymnasium.wrappers:FrameStackObservation", {"stack_size": 3}),
    )
    assert_resumes("Pendulum-v1", stop, env_wrappers=wrappers, action_repeat=2)


def test_a_target_moved_at_reset_is_put_back():
    first, second = build("reacher_easy"), build("reacher_easy")
    first.reset(3), second.reset(4)
    targets = [env.gymnasium.env.physics.named.model.geom_pos for env in (first, second)]
    assert not np.array_equal(targets[0]["target"], targets[1]["target"])
    assert second.restore(first.snapshot()) is None
    assert np.array_equal(targets[0]["target"], targets[1]["target"])


def test_resume_on_the_last_step_of_an_episode_resets_once():
    first, second = build(fakes.DeclaredCurriculum), build(fakes.DeclaredCurriculum)
    play(first, 0, 60)
    assert second.restore(first.snapshot()) is None
    assert second.needs_reset
    play(second, 60, 62)
    assert second.gymnasium.resets == 3


def test_restoring_a_used_environment_to_before_its_first_reset():
    env = build("Pendulum-v1", env_wrappers=NORMALISERS)
    snapshot = env.snapshot()
    expected = play(env, 0, 10)
    assert env.restore(snapshot) is None and env.needs_reset
    assert play(env, 0, 10) == expected


def test_later_steps_do_not_change_a_snapshot_or_an_observation():
    env = build(fakes.Drift, env_wrappers=NORMALISERS)
    play(env, 0, 5)
    held = [env.snapshot(), env.observation.vector]
    before = encoding.digest(held)
    play(env, 5, 50)
    assert encoding.digest(held) == before


def test_snapshots_of_an_endless_episode_share_their_past():
    env, other = (build(fakes.Drift, env_kwargs={"length": -1}) for _ in range(2))
    env.reset(0)
    for action in np.random.default_rng(0).uniform(-1, 1, (20_000, 2)):
        env.step(action)
    first, second = (env.snapshot()["episode"]["actions"] for _ in range(2))
    assert sum(len(a) for a, b in zip(first, second, strict=True) if a is not b) <= 65_536 < sum(map(len, first))
    assert other.restore(env.snapshot()) is None
    assert encoding.digest(other.snapshot()) == encoding.digest(env.snapshot())


def test_a_random_environment_starts_a_new_episode_and_says_so():
    first, second = build(fakes.Entropy), build(fakes.Entropy)
    play(first, 0, 5)
    snapshot = first.snapshot()
    np.random.random()
    assert "starting a new episode" in second.restore(snapshot)
    assert second.needs_reset
    assert encoding.digest(generators.capture()) == encoding.digest(snapshot["generators"])


def test_changed_physics_goes_on_from_the_saved_state_and_resumes_exactly_after_that():
    def heavier():
        env = gymnasium.make("HalfCheetah-v5", max_episode_steps=40)
        env.unwrapped.model.opt.gravity[2] *= 1.001
        return env

    first, second, third = build("HalfCheetah-v5"), build(heavier), build(heavier)
    play(first, 0, 25)
    assert "going on from the saved physics" in second.restore(first.snapshot())
    assert np.array_equal(second.physics(), first.physics())
    assert np.array_equal(second.observation.vector, first.observation.vector)
    assert third.restore(second.snapshot()) is None
    play(second, 25, 30)
    assert third.restore(second.snapshot()) is None
    assert play(second, 30, 40) == play(third, 30, 40)
    assert third.needs_reset


@pytest.mark.parametrize("env", ["Pendulum-v1", "Hopper-v5", "cartpole_swingup", *AWKWARD])
def test_start_up_check_passes_and_leaves_the_generators_alone(env):
    before = encoding.digest(generators.capture())
    assert check_restorable(EnvSettings(env=env)) is None
    assert encoding.digest(generators.capture()) == before


@pytest.mark.parametrize("env", [fakes.Entropy, fakes.Curriculum])
def test_start_up_check_names_an_environment_that_cannot_be_restored(env):
    reason = check_restorable(EnvSettings(env=env))
    assert env.__name__ in reason and "get_state" in reason


def test_evaluation_uses_the_training_statistics_and_true_rewards_without_moving_them():
    training, evaluation = (build("Pendulum-v1", env_wrappers=NORMALISERS) for _ in range(2))
    play(training, 0, 100)
    before = encoding.digest(training.carried())
    evaluation.adopt(training.carried())
    plain, statistics = gymnasium.make("Pendulum-v1"), training.gymnasium.env.obs_rms
    for seed in (1, 2):
        evaluation.reset(seed), plain.reset(seed=seed)
        for _ in range(5):
            step, (observation, reward, *_) = evaluation.step([0.5]), plain.step(np.float32([1]))
            assert np.allclose(step.observation.vector, (observation - statistics.mean) / np.sqrt(statistics.var))
            assert step.reward == pytest.approx(reward)
    assert encoding.digest(training.carried()) == before


def test_state_that_cannot_be_stored_is_refused_by_name():
    class Opaque(fakes.DeclaredCurriculum):
        def get_state(self):
            return {"seen": {1, 2}}

    with pytest.raises(BadInput, match=r"Opaque.get_state\(\) returned a set"):
        build(Opaque).reset(0)


def test_action_repeat_sums_rewards_and_stops_at_the_end():
    env, plain = build("Pendulum-v1", action_repeat=3), gymnasium.make("Pendulum-v1")
    env.reset(1), plain.reset(seed=1)
    expected = [plain.step(np.float32([1]))[1] for _ in range(200)]
    steps = [env.step([0.5]) for _ in range(env.spec.max_episode_steps)]
    assert [step.reward for step in steps] == pytest.approx([sum(expected[i : i + 3]) for i in range(0, 200, 3)])
    assert steps[-1].truncated and not steps[-1].terminated
    with pytest.raises(RuntimeError, match="reset"):
        env.step([0.5])


def test_success_is_read_from_either_key():
    env = build(lambda: fakes.Echo(infos=[{"is_success": np.float32(1)}, {"success": 0.0}, {"other": 1}]))
    env.reset(0)
    assert [env.step([0]).success for _ in range(3)] == [True, False, None]


@pytest.mark.parametrize("seed", range(5))
def test_unit_actions_map_onto_the_bounds_and_back(seed):
    random = np.random.default_rng(seed)
    low = random.normal(size=4).astype(np.float32)
    high = low + random.uniform(0.5, 9, 4).astype(np.float32)
    unit = random.uniform(-1, 1, (50, 4)).astype(np.float32)
    assert np.allclose(from_unit(unit, low, high), low + (unit + 1) / 2 * (high - low), atol=1e-5)
    assert np.allclose(to_unit(from_unit(unit, low, high), low, high), unit, atol=1e-5)
    assert np.array_equal(from_unit(unit, -np.ones(4), np.ones(4)), unit)
    assert not to_unit(low, low, low).any()
