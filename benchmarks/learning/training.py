"""Training runs as a sweep does, and landing each one whole in its folder."""

import io
import json
import re
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from metarl import load_run
from metarl.config.resolving import resolve_config
from metarl.inputs.json_files import read_json
from metarl.runs import run_folder
from metarl.runs.sweeps import PlannedRun, run_all
from metarl.sampling.choice import usable_cores

# A run is made here and then moved, so that its folder is either finished or absent.
UNFINISHED = Path("runs/unfinished")
REDUNDANT = (run_folder.CURVES, run_folder.DEBUG_LOG, run_folder.EVENTS, run_folder.BEST, ".lock")
LOADING = ("untrained", "env_args", "env_revision")  # of the arguments of an evaluation
DECIMAL_CELL = re.compile(rb"(?<![^,\n])-?\d+\.\d+(e[-+]\d+)?(?![^,\r\n])")


class Run(NamedTuple):
    folder: Path  # relative to the repository
    settings: Mapping[str, Any]
    evaluations: Mapping[str, Mapping[str, Any]] = {}  # by the name of their file
    keeps_weights: bool = True


def finish_all(runs: Sequence[Run]) -> None:
    """Train and evaluate the runs that are missing, each on one core. Interrupted ones resume."""
    missing = {UNFINISHED / run.folder: run for run in runs if not run.folder.exists()}
    plan = [
        PlannedRun(draft, run.settings, resolve_config(run.settings).iterations)
        for draft, run in missing.items()
    ]
    cores = min(usable_cores(), len(plan) or 1)
    if failures := run_all(plan, then=partial(land, missing), workers=cores):
        raise SystemExit("\n".join(f"{folder}: {reason}" for folder, reason in failures.items()))


def land(runs: Mapping[Path, Run], draft: Path) -> None:
    run = runs[draft]
    for name, arguments in run.evaluations.items():
        evaluate(draft, name, **arguments)
    for file in draft.glob("evaluation*.json"):
        shorten_evaluation(file)
    round_log(draft / run_folder.PROGRESS)
    if run.keeps_weights:
        deflate(draft / run_folder.CHECKPOINT)
    else:
        (draft / run_folder.CHECKPOINT).unlink()
    for pattern in REDUNDANT:
        for file in draft.glob(pattern):
            file.unlink()
    shutil.rmtree(draft / run_folder.SHELF, ignore_errors=True)  # PEARL's replay
    run.folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(draft, run.folder)


def shorten_evaluation(path: Path) -> None:
    """Most of the file is each goal's return, so those are rounded. Means and intervals are not."""
    summary = read_json(path)
    entries = [*summary["steps"], summary.get("wrong_task")]
    for scores in (entry["per_goal"] for entry in entries if entry):
        scores["average_return"] = list(map(six_digits, scores["average_return"]))
    path.write_text(json.dumps(summary, separators=(",", ":")) + "\n", "utf-8")


def round_log(path: Path) -> None:
    """Six digits draw the same curves in half the space. A checkpoint keeps its log exact."""
    rounded = DECIMAL_CELL.sub(lambda m: b"%r" % six_digits(float(m[0])), path.read_bytes())
    path.write_bytes(rounded)


def six_digits(value: float) -> float:
    return float(f"{value:.6g}")


def deflate(checkpoint: Path) -> None:
    """torch writes a zip file without compression, and reads one with it."""
    packed = io.BytesIO()
    with zipfile.ZipFile(checkpoint) as source, zipfile.ZipFile(packed, "w") as target:
        for entry in source.infolist():
            target.writestr(entry, source.read(entry), zipfile.ZIP_DEFLATED)
    run_folder.write_atomically(checkpoint, packed.getvalue())


def evaluate(folder: Path, name: str, **arguments: Any) -> None:
    loading = {key: arguments.pop(key) for key in LOADING if key in arguments}
    summary = load_run(folder, **loading).evaluate(**arguments, workers=1)
    run_folder.write_json(folder / f"{name}.json", summary)
