"""`metadata.json`: the software and hardware that a run started on."""

import platform
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from metarl.sampling.choice import usable_cores

PACKAGES = ("metarl", "torch", "numpy", "gymnasium", "mujoco", "metaworld")


def collect_metadata() -> dict[str, Any]:
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "commit": _commit(),
        "hardware": {
            "system": platform.system(),
            "machine": platform.machine(),
            "cores": usable_cores(),
            "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        },
    }


def _commit() -> str | None:
    """The commit of the checkout that metarl runs from. An installed wheel has none."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--exclude=*", "--abbrev=12"]
    try:
        return subprocess.check_output(
            command, cwd=checkout, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
