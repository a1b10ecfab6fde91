"""`metadata.json`: the software and hardware that a run started on, and any later versions."""

import platform
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from metarl import __version__
from metarl.errors import UsageError, note
from metarl.inputs.json_files import read_json
from metarl.runs.run_folder import METADATA, write_json
from metarl.sampling.choice import usable_cores

PACKAGES = ("torch", "numpy", "gymnasium", "mujoco", "metaworld")


def update_metadata(folder: Path, iteration: int) -> None:
    """Write the file for a new run. For a resumed one, add the versions if they have changed."""
    path = folder / METADATA
    if not path.exists():
        return write_json(path, collect_metadata())
    if warn_of_other_versions(folder):
        metadata = read_json(path)
        change = {"iteration": iteration, "versions": _versions()}
        write_json(path, metadata | {"resumed": [*metadata.get("resumed", []), change]})


def warn_of_other_versions(folder: Path) -> bool:
    """Whether the run last trained under other versions, which is then said."""
    try:
        metadata = read_json(folder / METADATA)
        last = [metadata, *metadata.get("resumed", [])][-1]["versions"]
        changed = {k: (last[k], now) for k, now in _versions().items() if last.get(k, now) != now}
    except (UsageError, LookupError, TypeError, AttributeError):  # it is only a record
        return False
    # metarl's own releases continue a stored run exactly.
    if others := [f"{k} {then} (now {now})" for k, (then, now) in changed.items() if k != "metarl"]:
        note(f"warning: the run trained with {', '.join(others)}, so its figures may differ")
    return bool(changed)


def _versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "metarl": __version__}
    return own | {package: version(package) for package in PACKAGES}


def collect_metadata() -> dict[str, Any]:
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": _versions(),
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
