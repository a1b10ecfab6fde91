"""Many runs at once: a grid of settings, spread over the cores or a cluster, and resumable."""

import io
import itertools
import json
import os
import re
import socket
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from metarl.envs.base import Task
from metarl.envs.points import Navigation
from metarl.errors import RunError, UsageError, note, refusing_exit
from metarl.experiment.config import resolve_config
from metarl.experiment.launch import launch
from metarl.experiment.runner import LocalRunner
from metarl.inputs.json_files import read_json
from metarl.sampling.choice import make_mapper, usable_cores
from metarl.sampling.mapper import Job
from metarl.sampling.workers import WorkerMapper
from metarl.store import run_folder
from metarl.store.checkpoints import load_checkpoint
from metarl.store.config import Config, RunnerSettings

MANIFEST = "sweep.json"  # from each run's folder to the settings that it was given


@dataclass(frozen=True)
class PlannedRun:
    folder: Path
    settings: Mapping[str, Any]  # as the flags of `metarl train`; none for a run that only resumes
    iterations: int


def sweep(
    out: str | os.PathLike[str],
    grid: Mapping[str, Sequence[Any]],
    *,
    workers: int | None = None,
    ray_address: str | None = None,
) -> dict[Path, str]:
    """Train a run for each combination in `grid`, unless that is done. Returns the failures."""
    out = Path(out)
    grid = {"algo": [Config.algo], **grid, "seed": grid.get("seed", [Config.seed])}
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise UsageError(f"a sweep needs a list of values for {name}, not {values!r}")
    combinations = [
        dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())
    ]
    totals = [resolve_config(settings).iterations for settings in combinations]  # refuses typos
    with run_folder.locked(out):
        folders = _assign_folders(out, combinations, [k for k, v in grid.items() if len(v) > 1])
        plan = zip(folders, combinations, totals, strict=True)
        runs = {folder: PlannedRun(folder, settings, total) for folder, settings, total in plan}
        return run_all(list(runs.values()), workers=workers, ray_address=ray_address)


def resume_tree(root: Path, iterations: int | None = None, **machine: Any) -> dict[Path, str]:
    """Continue every run below `root`, and start those that its sweeps have not reached."""
    runs = {}
    for manifest in sorted(root.rglob(MANIFEST)):
        for name, settings in _read_manifest(manifest).items():
            folder = manifest.parent / name
            if not (folder / run_folder.CHECKPOINT).exists():
                settings |= {"iterations": iterations} if iterations else {}
                runs[folder] = PlannedRun(folder, settings, resolve_config(settings).iterations)
    for folder in run_folder.find_runs(root):
        total = iterations or 0
        with suppress(UsageError):  # then that run fails, and the others go on
            total = iterations or load_checkpoint(folder).config.iterations
        runs[folder] = PlannedRun(folder, {}, total)
    if not runs:
        load_checkpoint(root)  # which says that there is none
    return run_all(list(runs.values()), **machine)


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
    for run in todo:
        run.folder.parent.mkdir(parents=True, exist_ok=True)
    function = partial(_finish, Path.cwd(), machine, then)
    jobs = [Job(function, Task(str(run.folder), run), (0,)) for run in todo]
    # Mappers hand a family to each job. These jobs build their own.
    unused = Navigation()
    mapper = make_mapper(unused, 1, ray_address) if ray_address else WorkerMapper(unused, at_once)
    mapper.on_lost = str  # type: ignore[assignment, method-assign]
    failures = {}
    with mapper, _progress(runs) as bar:
        for done, (index, failure) in enumerate(mapper.run(jobs), len(runs) - len(todo) + 1):
            if failure:
                failures[todo[index].folder] = failure
            bar.set_postfix_str(
                f"{done}/{len(runs)} runs" + f", {len(failures)} failed" * bool(failures)
            )
    return dict(sorted(failures.items()))


def _finish(
    home: Path,
    machine: Mapping[str, Any],
    then: Callable[[Path], object] | None,
    _family: Any,
    task: Task,
    _seed: Any,
) -> str | None:
    """In a worker: one run to its end. Returns why it failed, if it did."""
    run: PlannedRun = task.value
    if not (home / run.folder).parent.is_dir():
        return f"{socket.gethostname()} does not have the folder: a cluster's nodes must share it"
    os.chdir(home)
    output = io.StringIO()
    try:
        with redirect_stdout(output), redirect_stderr(output), refusing_exit("your code"):
            if not (run.folder / run_folder.CHECKPOINT).exists():
                launch({**run.settings, **machine}, None, run.folder)
            elif not _is_finished(run):
                runner = LocalRunner(run.folder, **machine)
                runner.restore()
                runner.resume(max(run.iterations, runner.step_itr))
            if then:
                then(run.folder)
    except (UsageError, RunError) as error:
        return str(error)
    except Exception:
        return traceback.format_exc()
    finally:
        for line in dict.fromkeys(re.findall(r"metarl: (warning: .*)", output.getvalue())):
            note(f"{run.folder}: {line}")
    return None


def _is_finished(run: PlannedRun) -> bool:
    try:
        checkpoint = load_checkpoint(run.folder)
    except UsageError:
        return False
    is_tested = (
        run.folder / run_folder.EVALUATION
    ).exists() or not checkpoint.config.evaluate_every
    return checkpoint.iteration >= run.iterations and is_tested


def _assign_folders(
    out: Path, combinations: Sequence[Mapping[str, Any]], varied: Sequence[str]
) -> list[Path]:
    """A run keeps its folder for good. A new one's is named by what differs from the others."""
    manifest = _read_manifest(out / MANIFEST) if (out / MANIFEST).exists() else {}
    # More iterations continue a run, unless the sweep compares several numbers of them.
    ignored = set() if "iterations" in varied else {"iterations"}

    def differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> set[str]:
        return {name for name in {*a, *b} - ignored if a.get(name) != b.get(name)}

    folders = []
    for settings in json.loads(json.dumps(combinations)):
        name = next((k for k, known in manifest.items() if not differences(settings, known)), None)
        if name is None:
            telling = {
                *varied,
                *(d for known in manifest.values() for d in differences(settings, known)),
            }
            parts = [_part(k, v) for k, v in settings.items() if k in telling - {"seed"}]
            name = "/".join([*parts, f"seed-{settings['seed']}"])
            while name.lower() in map(str.lower, manifest):  # it differs by a setting left out
                name = f"default/{name}"
            run_folder.require_no_run(out / name)
        manifest[name] = settings
        folders.append(out / name)
    run_folder.write_json(out / MANIFEST, manifest)
    return folders


def _part(name: str, value: Any) -> str:
    if isinstance(value, dict):
        text = ",".join(f"{key}={item}" for key, item in value.items())
    else:
        text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
    text = text.replace(":", "-") if name in ("benchmark", "algo") else f"{name}={text}"
    return re.sub(r'[\\/:*?"<>|%\x00-\x1f]|^\.', lambda unsafe: f"%{ord(unsafe[0]):02X}", text)[
        :200
    ]


def _read_manifest(path: Path) -> dict[str, dict[str, Any]]:
    manifest = read_json(path)
    if not isinstance(manifest, dict) or not all(
        isinstance(settings, dict) and not Path(name).is_absolute() and ".." not in Path(name).parts
        for name, settings in manifest.items()
    ):
        raise UsageError(f"{path} is not what `metarl sweep` writes: choose another --out")
    return manifest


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
