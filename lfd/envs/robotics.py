"""Gymnasium-Robotics, loaded only when an id needs it."""

import contextlib
import functools
import io
import types
import warnings


def register() -> None:
    """Adds its ids to Gymnasium's registry."""
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):  # it prints release news
        import gymnasium_robotics  # noqa: F401


@functools.cache
def mend_joint_types() -> None:
    """Lets Fetch, the hand and the kitchen start on MuJoCo 4, whose enums no longer equal NumPy integers.

    Gymnasium-Robotics 1.4 asserts `joint_type in (mjJNT_HINGE, mjJNT_SLIDE)`, so that module is given plain numbers.
    """
    import mujoco
    from gymnasium_robotics.utils import mujoco_utils

    numbers = types.SimpleNamespace(**{name: int(kind) for name, kind in mujoco.mjtJoint.__members__.items()})
    mujoco_utils.mujoco = types.SimpleNamespace(**{**vars(mujoco), "mjtJoint": numbers})
