"""An OpenGL context that needs no display."""

import functools
import importlib
import os
import sys
from typing import Any

from lfd.errors import BadInput

_INSTALL = "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0"


@functools.cache
def _backend() -> Any:
    name = os.environ.get("MUJOCO_GL", "").lower()
    if name not in ("egl", "osmesa", "glfw", "cgl"):
        name = {"linux": "egl", "darwin": "cgl"}.get(sys.platform, "glfw")
    return importlib.import_module(f"mujoco.{name}")


def context() -> Any:
    """A new context, with `make_current()` and `free()`."""
    try:
        return _backend().GLContext(1, 1)
    except (ImportError, AttributeError, OSError, RuntimeError) as error:
        raise BadInput(f"Rendering needs OpenGL, which did not start ({error}). Run: {_INSTALL}") from error


class Canvas:
    """Draws square pictures of one model."""

    def __init__(self, model: Any, size: int) -> None:
        import mujoco

        self.model, self._size = model, size
        self._gl = context()
        self._gl.make_current()
        shape = model.vis.global_
        before = shape.offwidth, shape.offheight
        shape.offwidth = shape.offheight = size
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        shape.offwidth, shape.offheight = before
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, 1000 + 2 * model.ngeom)

    def draw(self, data: Any, camera: Any, options: Any) -> Any:
        """(size, size, 3) uint8."""
        import mujoco
        import numpy as np

        self._gl.make_current()
        mujoco.mjv_updateScene(self.model, data, options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)
        area, image = mujoco.MjrRect(0, 0, self._size, self._size), np.empty((self._size, self._size, 3), np.uint8)
        mujoco.mjr_render(area, self._scene, self._context)
        mujoco.mjr_readPixels(image, None, area, self._context)
        return image[::-1]

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()
