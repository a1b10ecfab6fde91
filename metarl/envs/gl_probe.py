"""Whether MuJoCo can render here. This imports no MuJoCo, whose import fixes the backend."""

import os
import subprocess
import sys

from metarl.errors import UsageError

_PROBE = """
import mujoco
context = mujoco.GLContext(1, 1)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()
"""


def require_gl() -> None:
    """Try to render in another process, since a failure can abort the one that it happens in."""
    if subprocess.run([sys.executable, "-c", _PROBE], capture_output=True).returncode:
        raise UsageError(
            f"MuJoCo cannot render here (MUJOCO_GL is {os.environ.get('MUJOCO_GL') or 'unset'}): "
            "without a display, install OSMesa (Debian: libosmesa6) and set MUJOCO_GL=osmesa, "
            "or set MUJOCO_GL=egl on a GPU"
        ) from None
