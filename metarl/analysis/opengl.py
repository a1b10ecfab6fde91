"""Rendering MuJoCo without a display."""

import ctypes.util
import importlib
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from metarl.envs.gl_probe import require_gl

_GL_PACKAGES = {"mujoco", "OpenGL", "glfw"}


def choose_backend() -> None:
    """Pick OSMesa where there is no display and no choice. MuJoCo reads this once, at import."""
    if sys.platform != "linux" or "mujoco" in sys.modules:
        return
    settled = any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY")))
    # Without the library, choosing it would break `import mujoco`.
    if not settled and ctypes.util.find_library("OSMesa"):
        os.environ["MUJOCO_GL"] = "osmesa"
    # Triton, which CUDA builds of torch import late, crashes if Mesa's LLVM is loaded first.
    with suppress(ImportError):
        importlib.import_module("triton")


@contextmanager
def explaining_missing_gl() -> Iterator[None]:
    """A missing backend raises all sorts of errors from within MuJoCo: name their cause."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="glfw")
            yield
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
        if _GL_PACKAGES & {part for module in modules for part in module.split(".")}:
            require_gl()
        raise
