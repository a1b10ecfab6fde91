"""`metarl evaluate`: one evaluation of each run in a tree, kept beside the run under its name."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from metarl.envs.base import Task
from metarl.envs.points import Navigation
from metarl.envs.settings import EnvSettings
from metarl.errors import UsageError, note, unknown_choice
from metarl.evaluation.final_test import as_changes
from metarl.evaluation.trained_run import TrainedRun
from metarl.inputs.settings import checked, flag
from metarl.runs import run_folder
from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.loading import load_run
from metarl.runs.logs.protocol import CURVE, OWN_NAMES, SHIFTS, Protocol, own_name
from metarl.runs.sweeps import attempt
from metarl.sampling.choice import make_mapper, usable_cores
from metarl.sampling.mapper import Job

_LOADING = (
    *("env", "algo", "policy", "view", "untrained", "best", "inner_lr", "memory_gb"),
    *EnvSettings.kinds(),
)


def evaluate(
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    save: bool = False,
    replace: bool = False,
    workers: int | None = None,
    **options: Any,
) -> dict[Path, dict[str, Any]]:
    """The result of each run at or below `path`. A run that fails is left out with a warning.

    `options` are those of `load_run` and of `TrainedRun.evaluate`.
    """
    known = [*_LOADING, *inspect.signature(TrainedRun.evaluate).parameters.keys() - {"self"}]
    for key in sorted(options.keys() - known):
        raise unknown_choice("option", key, sorted(known))
    folders = runs_at(Path(path))
    if options.get("tasks") is not None:
        options["tasks"] = list(options["tasks"])  # every run goes through them
    if not _name_for(name, save, as_changes(options | {"env": None})) and replace:
        raise UsageError("--replace needs --name or --save")
    work: Callable[..., Any] = partial(
        _evaluate_one, name=name, save=save, replace=replace, **options
    )
    cores = checked("workers", workers, int | None, least=1) or usable_cores()
    if len(folders) == 1:
        results = {folders[0]: work(folders[0], workers=workers)}
    else:
        results = _over_cores(work, folders, cores)
    if name := _name_for(name, save, next(iter(results.values()))["changes"]):
        note(f"kept as {run_folder.evaluation_path(Path(), name)} beside each run")
    return results


def _over_cores(work: Callable[..., Any], folders: Sequence[Path], cores: int) -> dict[Path, Any]:
    at_once = min(cores, len(folders))
    function = partial(attempt, Path.cwd(), partial(work, workers=cores // at_once))
    jobs = [Job(function, Task(str(folder), folder), (0,)) for folder in folders]
    with make_mapper(Navigation(), at_once) as mapper:  # these jobs build their own families
        mapper.on_lost = str  # type: ignore[assignment, method-assign]
        results = dict(tqdm(mapper.run(jobs), total=len(jobs), unit="run", leave=False))
    failures = {folders[i]: why for i, why in sorted(results.items()) if isinstance(why, str)}
    if len(failures) == len(folders):
        raise UsageError(f"every run failed, as did {folders[0]}: {failures[folders[0]]}")
    for folder, reason in failures.items():
        note(f"warning: {folder} failed: {reason}")
    return {folder: results[i] for i, folder in enumerate(folders) if folder not in failures}


def runs_at(path: Path) -> Sequence[Path]:
    """Without any, `path` itself, which loading then refuses."""
    return run_folder.find_runs(path) or [path]


def _name_for(name: str | None, save: bool, changes: dict[str, Any]) -> str | None:
    """The name to keep an evaluation under, if it is to be kept."""
    own = own_name(changes.get("split", "test"), untrained="untrained" in changes)
    shifts = [flag(key) for key in SHIFTS if key in changes]
    if name is None and save and shifts:
        raise UsageError(f"--save is for the run's own test: keep one with {shifts[0]} by --name")
    if name in (None, CURVE) and [*changes] == ["episodes"] and type(changes["episodes"]) is list:
        return CURVE
    name = own if name is None and save else name
    if name is None:
        return None
    if not re.fullmatch(r"\w[\w .,=+-]{0,59}", checked("name", name, str)):
        raise UsageError(f"--name must be up to 60 letters, digits and signs of .,=+-_: {name!r}")
    if name.lower() in {*OWN_NAMES, CURVE} and (name != own or shifts):
        raise UsageError(f"the name {name!r} stands for another test of a run: choose your own")
    if name in OWN_NAMES and changes.get("steps") == 0 and "untrained" not in changes:
        raise UsageError("--save keeps a result for reports, which need --steps of at least 1")
    return name


def _evaluate_one(
    folder: Path, *, name: str | None, save: bool, replace: bool, **options: Any
) -> dict[str, Any]:
    run = load_run(folder, **{key: options.pop(key) for key in _LOADING if key in options})
    changes = as_changes(options | run.changes)  # only the run can tell whether `env` is its own
    if (name := _name_for(name, save, changes)) is None:
        return run.evaluate(**options)
    path, kept = run_folder.evaluation_path(folder, name), None
    if name in OWN_NAMES:  # one of earlier weights is of no more use
        kept = run_folder.stored_evaluation(path, run.iterations)
    elif name != CURVE:
        kept = run_folder.stored_evaluation(path)
    refusal = UsageError(f"{path} holds another test: add --replace, or choose a new --name")
    if kept and kept.get("changes", changes) != changes and not replace:
        raise refusal
    if not os.access(folder, os.W_OK):
        raise UsageError(f"cannot write {path}: its folder is not writable")
    summary = run.evaluate(**options) | {"changes": changes}  # as given, for the check above
    if kept and "changes" not in kept and _terms(kept) != _terms(summary) and not replace:
        raise refusal
    if "best" in changes:  # further training may find better weights
        summary["chosen_after"] = load_checkpoint(folder).iteration
    run_folder.write_json(path, summary)
    return summary


def _terms(summary: Mapping[str, Any]) -> Any:
    """What tells tests apart in the files of formats 1 and 2, which list no changes."""
    with suppress(LookupError, TypeError):
        return Protocol.of_evaluation(summary), summary["seed"], summary["steps"][0]["goals"]
    return None
