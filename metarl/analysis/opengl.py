"""Rendering MuJoCo without a display."""

import ctypes.util
import importlib
import os
import subprocess
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from metarl.errors import UsageError

_PROBE = """
import mujoco
context = mujoco.GLContext(1, 1)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()
"""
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


def require_gl() -> None:
    """Try to render in another process, since a failure can abort the one that it happens in."""
    if subprocess.run([sys.executable, "-c", _PROBE], capture_output=True).returncode:
        raise UsageError(
            f"MuJoCo cannot render here (MUJOCO_GL is {os.environ.get('MUJOCO_GL') or 'unset'}): "
            "without a display, install OSMesa (Debian: libosmesa6) and set MUJOCO_GL=osmesa, "
            "or set MUJOCO_GL=egl on a GPU"
        ) from None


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
