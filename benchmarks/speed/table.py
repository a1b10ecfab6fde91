"""The Markdown table, and the machine that it describes."""

import os
import platform
import re
from dataclasses import astuple, dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from metarl.sampling.choice import usable_cores

HEADER = "| measurement | metarl | compared with | ratio |\n|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    measurement: str
    ours: str
    other: str = ""
    ratio: str = ""

    def __str__(self) -> str:
        return f"| {' | '.join(astuple(self))} |"


def speedup(measurement: str, ours: float, other: float, other_name: str) -> Row:
    ratio = f"{other / ours:.2f}× as fast"
    return Row(measurement, seconds(ours), f"{seconds(other)} ({other_name})", ratio)


def cost(measurement: str, ours: float, other: float, other_name: str) -> Row:
    ratio = f"{ours / other:.2f}× the time"
    return Row(measurement, seconds(ours), f"{seconds(other)} ({other_name})", ratio)


def memory(measurement: str, ours: float, other: float, other_name: str) -> Row:
    ratio = f"{ours / other:.2f}× the memory" if other > 0 else ""
    return Row(measurement, megabytes(ours), f"{megabytes(other)} ({other_name})", ratio)


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.5 else f"{value * 1e3:.3g} ms"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ("torch", "numpy", "mujoco", "metaworld", "garage")
    return (
        f"{model[1] if model else platform.machine()}, {usable_cores()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f} at the "
        f"start. Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )
