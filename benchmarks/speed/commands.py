"""The `metarl train` command as a user runs it: its start, its memory, and ML45."""

import csv
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.speed import first_step
from benchmarks.speed.instruments import FreshProcess, peak_memory
from benchmarks.speed.table import Row, cost, megabytes, memory, seconds
from benchmarks.speed.workload import Workload
from metarl.cli import main


class Costs(NamedTuple):
    sampling: float
    update: float
    peak: int


def measure(workload: Workload, sections: set[str]) -> list[Row]:
    rows = []
    if sections & {"driver", "ml45"}:
        ml10 = _in_fresh_process(workload)
        parts = f"sampling {seconds(ml10.sampling)}, update {seconds(ml10.update)}"
        rows += [
            Row("first SG-MRL iteration of the command, 2 workers, with their start", parts),
            Row("peak memory of the driver", megabytes(ml10.peak)),
        ]
    if "ml45" in sections:
        larger = replace(workload, benchmark="ml45")
        ml45, other = _in_fresh_process(larger), f"ML10, 1/{larger.steps / workload.steps:g} of it"
        rows += [
            cost("ML45 sampling, 2 workers", ml45.sampling, ml10.sampling, other),
            cost("ML45 update, 2 cores", ml45.update, ml10.update, other),
            memory("ML45 peak memory of the driver", ml45.peak, ml10.peak, other),
        ]
    if "start" in sections:
        _, second = (seconds_to_first_step(workload) for _ in range(2))
        rows.append(Row("command to first environment step, second start", seconds(second)))
    return rows


def _in_fresh_process(workload: Workload) -> Costs:
    with FreshProcess(__name__) as process:
        return process.call("train_one_iteration", workload)


def train_one_iteration(workload: Workload) -> Costs:
    with TemporaryDirectory() as folder:
        config, run, log = (Path(folder, name) for name in ("config.json", "run", "log"))
        config.write_text(json.dumps(workload.size))
        flags = f"{workload.benchmark} --iterations 1 --workers 2 --evaluate-every 0".split()
        with log.open("w") as file, redirect_stdout(file), redirect_stderr(file):
            status = main(["train", *flags, "--config", str(config), "--out", str(run)])
        if status != 0:
            raise RuntimeError(log.read_text())
        [row] = csv.DictReader((run / "progress.csv").read_text().splitlines())
    assert int(row["TotalEnvSteps"]) == workload.steps
    return Costs(float(row["Time/Sampling"]), float(row["Time/Update"]), peak_memory())


def seconds_to_first_step(workload: Workload) -> float:
    with TemporaryDirectory() as folder:
        stamps, log = Path(folder, "stamps"), Path(folder, "log")
        stamps.touch()
        environment = os.environ | {first_step.STAMP_FILE: str(stamps)}
        command = [str(Path(sys.executable).with_name("metarl")), "train", workload.benchmark]
        command += ["--policy", f"{first_step.__name__}:StampingPolicy", "--out", f"{folder}/run"]
        start = time.time()
        with (
            log.open("w") as file,
            subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process,
        ):
            try:
                while not stamps.read_text():
                    if process.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.1)
            finally:
                process.terminate()
        return min(map(float, stamps.read_text().split())) - start
