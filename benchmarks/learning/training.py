"""Training runs as a sweep does, and landing each one whole in `results/`."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.learning.storage import store_packed, store_with_weights
from metarl import load_run
from metarl.config.resolving import resolve_config
from metarl.runs import run_folder
from metarl.runs.sweeps import PlannedRun, run_all
from metarl.sampling.choice import usable_cores

# A run is made here and then stored, so that it is either finished or absent.
UNFINISHED = Path("runs/unfinished")
LOADING = ("untrained", "env_args", "env_revision")  # of the arguments of an evaluation


class Run(NamedTuple):
    folder: Path  # relative to the repository
    settings: Mapping[str, Any]
    evaluations: Mapping[str, Mapping[str, Any]] = {}  # by the name of their file
    keeps_weights: bool = True
    per_goal: Collection[str] = ()  # the evaluations that keep each goal's scores

    @property
    def stored(self) -> Path:
        return self.folder if self.keeps_weights else self.folder.with_suffix(".json")


def finish_all(runs: Sequence[Run]) -> None:
    """Train and evaluate the runs that are missing, each on one core. Interrupted ones resume."""
    missing = {UNFINISHED / run.folder: run for run in runs if not run.stored.exists()}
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
    store = store_with_weights if run.keeps_weights else store_packed
    store(draft, run.stored, run.per_goal)
    shutil.rmtree(draft)


def evaluate(folder: Path, name: str, **arguments: Any) -> None:
    loading = {key: arguments.pop(key) for key in LOADING if key in arguments}
    summary = load_run(folder, **loading).evaluate(**arguments, workers=1)
    run_folder.write_json(folder / f"{name}.json", summary)
