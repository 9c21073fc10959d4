"""The tasks that ExORL adds to dm_control's suite, built from the installed models (Yarats et al. 2022)."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from dm_control.rl import control
from dm_control.suite import cheetah, common, hopper, point_mass, quadruped, walker
from dm_control.utils.rewards import tolerance
from lxml import etree

_CORNERS = {
    f"reach_{row}_{column}": (x, y)
    for (row, y), (column, x) in itertools.product([("top", 1), ("bottom", -1)], [("left", -1), ("right", 1)])
}
_SPIN = 5.0  # the angular momentum that earns the full reward


def _ramp(value: float, target: float, margin: float, at_margin: float) -> float:
    """1 from `target` up, falling in a straight line through `at_margin` at `target - margin`, down to 0."""
    return min(1.0, max(0.0, 1 - (1 - at_margin) * (target - float(value)) / margin))


def _spin(physics: Any, sign: int) -> float:
    return _ramp(sign * physics.named.data.subtree_angmom["torso"][1], _SPIN, _SPIN, 0)


def _walker_flip(physics: Any) -> float:
    standing = (3 * tolerance(physics.torso_height(), (1.2, np.inf), 0.6) + (1 + physics.torso_upright()) / 2) / 4
    return standing * (5 * _spin(physics, 1) + 1) / 6


def _hopper_stands(physics: Any) -> float:
    return float(0.6 <= physics.height() <= 2)


def _upright(physics: Any) -> float:
    return (1 + float(physics.torso_upright())) / 2


def _jump(physics: Any) -> float:
    return _upright(physics) * _ramp(physics.named.data.sensordata["center_of_mass"][2], 1, 1, 0.5)


def _roll(physics: Any, speed: float) -> float:
    return _upright(physics) * _ramp(float(np.linalg.norm(physics.torso_velocity())), speed, speed, 0.5)


def _rewarded(stock: Callable[..., Any], reward: Callable[[Any], float]) -> Callable[..., Any]:
    """A stock task's model, resets and observations, with another reward."""

    def construct(**arguments: Any) -> Any:
        env = stock(**arguments)
        env.task.get_reward = reward
        return env

    return construct


class _Maze(point_mass.PointMass):
    """Four rooms around a cross. Every episode starts in the top-left one."""

    def initialize_episode(self, physics: Any) -> None:
        physics.data.qpos[:] = self.random.uniform([-0.29, 0.15], [-0.15, 0.29])
        self.after_step(physics)


def _maze(corner: tuple[int, int], time_limit: float = 20, random: Any = None) -> Any:
    model = etree.fromstring(common.read_model("point_mass.xml"))
    model.find("option/flag").set("contact", "enable")
    world = model.find("worldbody")
    for name, size in [("maze_x", ".18 .02 .02"), ("maze_y", ".02 .18 .02")]:
        etree.SubElement(world, "geom", name=name, type="box", pos="0 0 .02", size=size, material="decoration")
    target = world.find("geom[@name='target']")
    target.attrib.update({"pos": f"{0.15 * corner[0]} {0.15 * corner[1]} .01", "contype": "0", "conaffinity": "0"})
    physics = point_mass.Physics.from_xml_string(etree.tostring(model), common.ASSETS)
    return control.Environment(physics, _Maze(randomize_gains=False, random=random), time_limit=time_limit)


def _jaco(corner: tuple[int, int], **arguments: Any) -> Any:
    from lfd.envs import jaco  # dm_control's composer takes a second to import

    return jaco.reach((0.09 * corner[0], 0.09 * corner[1], 0.001), **arguments)


TASKS: dict[tuple[str, str], Callable[..., Any]] = {
    ("walker", "flip"): _rewarded(walker.walk, _walker_flip),
    ("cheetah", "run_backward"): _rewarded(cheetah.run, lambda physics: _ramp(-physics.speed(), 10, 10, 0)),
    ("cheetah", "flip"): _rewarded(cheetah.run, lambda physics: _spin(physics, 1)),
    ("cheetah", "flip_backward"): _rewarded(cheetah.run, lambda physics: _spin(physics, -1)),
    ("hopper", "hop_backward"): _rewarded(
        hopper.hop, lambda physics: _hopper_stands(physics) * _ramp(-physics.speed(), 2, 1, 0.5)
    ),
    ("hopper", "flip"): _rewarded(hopper.hop, lambda physics: _hopper_stands(physics) * _spin(physics, 1)),
    ("hopper", "flip_backward"): _rewarded(hopper.hop, lambda physics: _hopper_stands(physics) * _spin(physics, -1)),
    ("quadruped", "stand"): _rewarded(quadruped.walk, _upright),
    ("quadruped", "jump"): _rewarded(quadruped.walk, _jump),
    ("quadruped", "roll"): _rewarded(quadruped.walk, lambda physics: _roll(physics, 0.5)),
    ("quadruped", "roll_fast"): _rewarded(quadruped.walk, lambda physics: _roll(physics, 5)),
    **{("point_mass_maze", task): functools.partial(_maze, corner) for task, corner in _CORNERS.items()},
    **{("jaco", task): functools.partial(_jaco, corner) for task, corner in _CORNERS.items()},
}
