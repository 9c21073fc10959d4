"""The MuJoCo simulation inside an environment, if it has one."""

import sys
from typing import Any

import numpy as np


class Physics:
    """Reads and writes the state [qpos, qvel, act], the layout of ExORL's files."""

    def __init__(self, owner: Any, is_control: bool, maze: Any = None) -> None:
        """`owner` is the environment that holds the simulation; `maze` is Gymnasium-Robotics' maze around it."""
        self.owner, self.is_control, self.maze = owner, is_control, maze

    def simulation(self) -> tuple[Any, Any]:
        """The current (MjModel, MjData). Some tasks build new ones at every reset."""
        if self.is_control:
            physics = self.owner.physics
            return physics.model.ptr, physics.data.ptr
        return self.owner.model, self.owner.data

    def get(self) -> np.ndarray:
        """(P,) float64."""
        _, data = self.simulation()
        return np.concatenate([data.qpos, data.qvel, data.act])

    def set(self, state: np.ndarray) -> None:
        """Writes (P,) and works out everything that follows from it."""
        model, data = self.simulation()
        write(model, data, state)


def write(model: Any, data: Any, state: np.ndarray) -> None:
    """Puts a state (P,) into `data`, and runs a forward pass."""
    import mujoco

    data.qpos[:], data.qvel[:], data.act[:] = np.split(state, [model.nq, model.nq + model.nv])
    mujoco.mj_forward(model, data)


def find(layers: list[Any]) -> Physics | None:
    """The simulation of a dm_control task, or of a Gymnasium, Gymnasium-Robotics or Meta-World environment."""
    mujoco, core = sys.modules.get("mujoco"), layers[-1]
    if mujoco is None:
        return None
    if isinstance(getattr(getattr(getattr(core, "physics", None), "data", None), "ptr", None), mujoco.MjData):
        return Physics(core, is_control=True)
    for owner in (core, *getattr(core, "__dict__", {}).values()):  # the mazes hold their robot as an attribute
        if isinstance(getattr(owner, "__dict__", {}).get("data"), mujoco.MjData) and hasattr(owner, "model"):
            return Physics(owner, is_control=False, maze=None if owner is core else getattr(core, "maze", None))
    return None
