"""Many runs at once: a grid of settings, spread over the cores or a cluster, and resumable."""

import io
import itertools
import math
import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from metarl.config.building import build_family
from metarl.config.describing import stand_ins
from metarl.config.resolving import resolve_config
from metarl.config.schema import (
    MACHINE,
    PARTS,
    Config,
    RunnerSettings,
    RunSettings,
    read_config,
)
from metarl.envs.base import Task
from metarl.envs.points import Navigation
from metarl.envs.registry import is_users, make_family
from metarl.errors import RunError, UsageError, note, refusing_exit, taking_notes
from metarl.inputs.importing import announce_import, is_out_of_reach
from metarl.runs import run_folder
from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.launch import launch
from metarl.runs.restoring import shown_iterations
from metarl.runs.runner import LocalRunner
from metarl.runs.sweep_folders import (
    MANIFEST,
    assign_folders,
    read_manifest,
    recorded,
    require_run_of,
)
from metarl.sampling.choice import make_mapper, usable_cores
from metarl.sampling.mapper import Job
from metarl.sampling.workers import WorkerMapper

MOST_RUNS = 10_000


@dataclass(frozen=True)
class PlannedRun:
    folder: Path
    settings: Mapping[str, Any]  # as the flags of `metarl train`; none for a run outside any sweep
    iterations: int


def sweep(
    out: str | os.PathLike[str],
    grid: Mapping[str, Sequence[Any]],
    *,
    workers: int | None = None,
    ray_address: str | None = None,
) -> dict[Path, str]:
    """Train a run for each combination in `grid`, unless that is done. Returns the failures.

    Classes may stand in for names, and an instance for that of the benchmark.
    """
    out = Path(out)
    grid = {"algo": [Config.algo], **grid, "seed": grid.get("seed", [Config.seed])}
    combinations = combinations_of(grid)
    totals = [resolve_config(settings).iterations for settings in combinations]  # refuses typos
    for key in grid.keys() & PARTS.values():
        names = {
            id(v): recorded(combinations[0] | {key: v})[key]
            for v in grid[key]
            if stand_ins({key: v})
        }
        if len(set(names.values())) < len(names):
            raise UsageError(
                f"two values of {key} have one name, so their runs could not be told apart: "
                "give one class, and sweep over its arguments"
            )
    for benchmark in grid["benchmark"]:
        if isinstance(benchmark, str) and not is_users(
            benchmark
        ):  # a user's own code runs in the workers alone
            make_family(benchmark).close()
    with run_folder.locked(out), run_folder.restored_if_refused(out, [MANIFEST]):
        varied = {name for name, values in grid.items() if len(values) > 1}
        folders = assign_folders(out, list(map(recorded, combinations)), totals, varied)
        plan = zip(folders, combinations, totals, strict=True)
        runs = {folder: PlannedRun(folder, settings, total) for folder, settings, total in plan}
        return run_all(list(runs.values()), workers=workers, ray_address=ray_address)


def combinations_of(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise UsageError(f"a sweep needs a list of values for {name}, not {values!r}")
    if (count := math.prod(map(len, grid.values()))) > MOST_RUNS:
        raise UsageError(f"this sweep has {count:,} runs, and {MOST_RUNS:,} is the most: split it")
    return [dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())]


def resume_tree(root: Path, iterations: int | None = None, **machine: Any) -> dict[Path, str]:
    """Continue every run below `root`, and start those that its sweeps have not reached."""
    total = (
        {} if iterations is None else {"iterations": RunSettings.check("iterations", iterations)}
    )
    cells = {
        manifest.parent / name: {k: v for k, v in settings.items() if k not in MACHINE} | total
        for manifest in sorted(root.rglob(MANIFEST))
        for name, settings in read_manifest(manifest).items()
    }
    unstarted = {k: v for k, v in cells.items() if not (k / run_folder.CHECKPOINT).exists()}
    _announce_imports(root, unstarted.values())
    runs = [PlannedRun(k, v, resolve_config(v).iterations) for k, v in unstarted.items()]
    for folder in run_folder.find_runs(root):
        settings, planned = cells.get(folder, {}), 0
        with suppress(UsageError):  # then that run fails, and the others go on
            checkpoint = load_checkpoint(folder)
            if checkpoint.iteration and run_folder.is_copy(folder):
                note(f"{folder} is a saved copy, and stays as it is unless it is resumed by name")
                continue
            planned = shown_iterations(folder, checkpoint.config)
            # A sweep that extends its runs may not have reached this one.
            planned = max(planned, RunSettings.check("iterations", settings.get("iterations", 1)))
        runs.append(PlannedRun(folder, settings, iterations or planned))
    if not runs:
        load_checkpoint(root)  # which says that there is none
    return run_all(runs, **machine)


def _announce_imports(root: Path, cells: Iterable[Mapping[str, Any]]) -> None:
    """As for a single run: code is named first, and none runs that came with the tree unseen."""
    keys = PARTS.values()
    paths = sorted({str(cell[key]) for cell in cells for key in keys if key in cell})
    for path in filter(is_out_of_reach, paths):
        raise UsageError(f"{root} was swept with a script's own {path}: call metarl.sweep again")
    paths, shown = [path for path in paths if ":" in path], set()
    for config in root.rglob(run_folder.CONFIG) if paths else ():
        with suppress(UsageError):
            shown |= {getattr(read_config(config), key, None) for key in keys}
    for path in paths:
        announce_import(path, root, MANIFEST, is_shown=path in shown)


def run_all(
    runs: Sequence[PlannedRun],
    *,
    then: Callable[[Path], object] | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    **machine: Any,
) -> dict[Path, str]:
    """Finish each run, and call `then` on its folder in its worker. Returns the failures."""
    cores = RunnerSettings(workers=workers).workers or usable_cores()
    todo = [run for run in runs if then or not _is_finished(run)]
    if not todo:
        return {}
    at_once = min(cores, len(todo))
    machine["workers"] = 1 if ray_address else cores // at_once
    work = (partial(attempt, Path.cwd(), partial(_finish, run, machine, then)) for run in todo)
    jobs = [Job(f, Task(str(r.folder), r.folder), (0,)) for f, r in zip(work, todo, strict=True)]
    # Mappers hand a family to each job. These jobs build their own.
    unused = Navigation()
    mapper = make_mapper(unused, 1, ray_address) if ray_address else WorkerMapper(unused, at_once)
    mapper.on_lost = str  # type: ignore[assignment, method-assign]
    failures = {}
    with mapper, _progress(runs) as bar:
        for run in todo:
            run.folder.parent.mkdir(parents=True, exist_ok=True)
        for done, (index, failure) in enumerate(mapper.run(jobs), len(runs) - len(todo) + 1):
            if failure:
                failures[todo[index].folder] = failure
            bar.set_postfix_str(
                f"{done}/{len(runs)} runs" + f", {len(failures)} failed" * bool(failures)
            )
    return dict(sorted(failures.items()))


def attempt(home: Path, work: Callable[[Path], Any], _family: Any, task: Task, _seed: Any) -> Any:
    """A job: `work` on the run folder that is the task's value, or as text why that failed."""
    folder: Path = task.value
    if not (home / folder).parent.is_dir():
        return f"{socket.gethostname()} does not have the folder: a cluster's nodes must share it"
    os.chdir(home)
    output, terminal = io.StringIO(), sys.stderr

    @cache  # once for each text, and at once, since a note may name what is about to be imported
    def show(text: str) -> None:
        print(f"metarl: {folder}: {text}", file=terminal, flush=True)

    try:
        with (
            redirect_stdout(output),
            redirect_stderr(output),
            taking_notes(show, shown=False),
            refusing_exit("your code"),
        ):
            return work(folder)
    except (UsageError, RunError) as error:
        return str(error)
    except Exception:
        return traceback.format_exc()


def _finish(
    run: PlannedRun, machine: Mapping[str, Any], then: Callable[[Path], object] | None, folder: Path
) -> None:
    if not (folder / run_folder.CHECKPOINT).exists():
        launch({**run.settings, **machine}, None, folder)
    elif not _is_finished(run):
        config, given = load_checkpoint(folder).config, stand_ins(run.settings)
        require_run_of(run.settings, config)
        if "env" in given:
            given["env"] = build_family(config, given["env"], given.get("view"))
        runner = LocalRunner(folder, **machine)
        runner.restore(**given)
        runner.resume(max(run.iterations, runner.step_itr))
    if then:
        then(folder)


def _is_finished(run: PlannedRun) -> bool:
    try:
        checkpoint = load_checkpoint(run.folder)
        require_run_of(run.settings, checkpoint.config)
    except UsageError:
        return False
    test = run_folder.stored_evaluation(run.folder / run_folder.EVALUATION, checkpoint.iteration)
    is_tested = bool(test) or not checkpoint.config.evaluate_every
    return checkpoint.iteration >= run.iterations and is_tested


@contextmanager
def _progress(runs: Sequence[PlannedRun]) -> Iterator[tqdm]:
    """One bar for the iterations of all runs, counted from their logs."""

    rows: dict[Path, int] = {}  # kept, since a finished run's folder may be moved

    def count() -> int:
        for run in runs:
            with suppress(OSError):
                lines = (run.folder / run_folder.PROGRESS).read_bytes().count(b"\n")
                rows[run.folder] = min(max(lines - 1, 0), run.iterations)
        return sum(rows.values())

    def follow() -> None:
        while not stop.wait(2):
            bar.update(count() - bar.n)

    stop, total = threading.Event(), sum(run.iterations for run in runs)
    with tqdm(total=total, initial=count(), unit="iteration", smoothing=0) as bar:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield bar
        finally:
            stop.set()
            follower.join()
            bar.update(count() - bar.n)
