import numpy as np
import pytest

from tests.envs.fakes import build, play


def line(value, target, margin, at_margin):
    from dm_control.utils.rewards import tolerance

    return tolerance(value, (target, np.inf), margin, "linear", at_margin)


def gauss(distance, radius):
    return 0.1 ** (max(0, distance - radius) / radius) ** 2


def spin(data):
    return data.subtree_angmom["torso"][1]


def speed(data):
    return data.sensordata["torso_subtreelinvel"][0]


def upright(data):
    return (1 + data.xmat["torso", "zz"]) / 2


def hopper_up(data):
    return 0.6 <= data.xipos["torso", "z"] - data.xipos["foot", "z"] <= 2


def walker_up(data):
    return (3 * 0.1 ** (max(0, 1.2 - data.xpos["torso", "z"]) / 0.6) ** 2 + upright(data)) / 4


def rolling(data):
    return np.linalg.norm(data.sensordata["velocimeter"])


FORMULAS = {
    "walker_flip": lambda data: walker_up(data) * (5 * line(spin(data), 5, 5, 0) + 1) / 6,
    "cheetah_run_backward": lambda data: np.clip(-speed(data) / 10, 0, 1),
    "cheetah_flip": lambda data: np.clip(spin(data) / 5, 0, 1),
    "cheetah_flip_backward": lambda data: np.clip(-spin(data) / 5, 0, 1),
    "hopper_hop_backward": lambda data: hopper_up(data) * line(-speed(data), 2, 1, 0.5),
    "hopper_flip": lambda data: hopper_up(data) * np.clip(spin(data) / 5, 0, 1),
    "hopper_flip_backward": lambda data: hopper_up(data) * np.clip(-spin(data) / 5, 0, 1),
    "quadruped_stand": upright,
    "quadruped_jump": lambda data: upright(data) * line(data.subtree_com["torso"][2], 1, 1, 0.5),
    "quadruped_roll": lambda data: upright(data) * line(rolling(data), 0.5, 0.5, 0.5),
    "quadruped_roll_fast": lambda data: upright(data) * line(rolling(data), 5, 5, 0.5),
}
CORNERS = {"top_left": (-1, 1), "top_right": (1, 1), "bottom_left": (-1, -1), "bottom_right": (1, -1)}


@pytest.mark.parametrize("task", FORMULAS)
def test_rewards_follow_their_formulas(task):
    control = build(task).gymnasium.env
    physics, random, rewards = control.physics, np.random.default_rng(0), []
    for _ in range(60):
        with physics.reset_context():
            physics.data.qpos[:] += random.normal(0, 0.3, physics.model.nq)
            physics.data.qvel[:] = random.normal(0, 2, physics.model.nv)
        rewards.append(control.task.get_reward(physics))
        assert rewards[-1] == pytest.approx(FORMULAS[task](physics.named.data))
    assert np.ptp(rewards) > 0.05


@pytest.mark.parametrize(
    ("task", "sizes"),
    [
        ("cartpole_swingup", (5, 1, 4, 1000)),
        ("cheetah_run_backward", (17, 6, 18, 1000)),
        ("walker_flip", (24, 6, 18, 1000)),
        ("quadruped_jump", (78, 12, 57, 1000)),
        ("jaco_reach_top_left", (42, 9, 18, 250)),
        ("point_mass_maze_reach_top_left", (4, 2, 4, 1000)),
    ],
)
def test_sizes_are_those_of_the_published_data(task, sizes):
    env = build(task)
    assert (
        env.spec.observation_size,
        env.spec.action_low.size,
        env.physics().size,
        env.spec.max_episode_steps,
    ) == sizes


@pytest.mark.parametrize("corner", CORNERS)
def test_maze_reward_is_for_its_corner_less_the_control_cost(corner):
    env = build(f"point_mass_maze_reach_{corner}")
    env.reset(0)
    target, physics = 0.15 * np.array(CORNERS[corner]), env.gymnasium.env.physics
    with physics.reset_context():
        physics.data.qpos[:] = target + 0.015
    step = env.step([0.5, 0])
    assert step.reward == pytest.approx(gauss(np.linalg.norm(env.physics()[:2] - target), 0.015) * (4 + 0.875) / 5)
    assert step.reward > 0.3


def test_maze_starts_top_left_and_its_cross_is_solid():
    env = build("point_mass_maze_reach_top_right")
    starts = np.array([env.reset(seed).vector for seed in range(50)])
    assert ((starts >= [-0.29, 0.15, 0, 0]) & (starts <= [-0.15, 0.29, 0, 0])).all()
    for y, passes in [(0.1, False), (0.25, True)]:
        with env.gymnasium.env.physics.reset_context() as physics:
            physics.data.qpos[:] = -0.1, y
        assert ([env.step([1, 0]) for _ in range(150)][-1].observation.vector[0] > 0) == passes


@pytest.mark.parametrize("corner", CORNERS)
def test_jaco_reward_is_for_a_fixed_target(corner):
    env = build(f"jaco_reach_{corner}")
    control, target = env.gymnasium.env, [*(0.09 * np.array(CORNERS[corner])), 0.001]
    for seed in range(2):
        env.reset(seed)
        reward = env.step(np.zeros(9)).reward
        hand = control.physics.bind(control.task.hand.tool_center_point).xpos
        assert np.log(reward) == pytest.approx(np.log(gauss(np.linalg.norm(hand - target), 0.05)))


def test_jaco_episodes_last_250_steps():
    env = build("jaco_reach_top_left")
    assert [seen[4] for seen in play(env, 0, 250)[1:]] == [False] * 249 + [True]
