"""Namespaces for Ray, which otherwise binds to the outward address and asks for cloud metadata.

The network namespace has only loopback, and the PID namespace ends with its first process, so
nothing started in it can outlive it.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
RAY_SWITCHES = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"
_UNSHARE = [
    "unshare",
    *([] if os.geteuid() == 0 else ["--map-root-user"]),
    *["--net", "--pid", "--fork", "--mount-proc", "--kill-child"],
    *["sh", "-c", 'ip link set lo up && "$@"', "sh"],
]


def why_unavailable():
    """None if the namespaces can be made here."""
    try:
        probe = run_isolated("-c", f"import {__name__} as m; m.require_isolation()", seconds=60)
    except FileNotFoundError as error:
        return str(error)
    return (
        None if probe.returncode == 0 else probe.stderr.strip().rpartition("\n")[2] or "no reason"
    )


def run_isolated(*python_arguments, seconds):
    """Run Python in new namespaces, in a temporary home folder."""
    # Not pytest's folder: Ray's sockets go here, and their paths are limited to 107 bytes.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as home:
        Path(home, BOOTSTRAP_CONFIG).write_text("{}\n")
        environment = RAY_SWITCHES | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
            "PYTHONPATH": str(ROOT),
            "OMP_NUM_THREADS": "1",
        }
        # The limit is kept inside, so that it holds even if pytest is killed.
        command = [*_UNSHARE, "timeout", "-s", "KILL", str(seconds), sys.executable]
        return subprocess.run(
            [*command, *python_arguments], cwd=home, env=environment, capture_output=True, text=True
        )


def require_isolation():
    """Exit unless this process is where `run_isolated` puts it."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit(f"the network has more than loopback: {interfaces}")
    switched = RAY_SWITCHES.items() <= os.environ.items()
    if not (switched and (Path.home() / BOOTSTRAP_CONFIG).exists()):
        sys.exit("Ray's environment is not prepared")
