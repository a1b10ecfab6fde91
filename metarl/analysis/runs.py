"""Finding runs, and grouping those that differ only in their seeds."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from metarl.config.schema import Config, RunnerSettings, read_config
from metarl.envs.settings import EnvSettings
from metarl.errors import UsageError, note, unknown_choice
from metarl.runs.logs.csv_reader import Progress, read_progress
from metarl.runs.run_folder import CONFIG, PROGRESS

# These change neither what is learned nor what a test measures, other than by chance.
_INCIDENTAL = {
    *RunnerSettings.kinds(),
    "goal_seed",
    "evaluate_every",
    "test_goals",
    "final_test_goals",
    "val_goals",
    "log_info",
}
_NOT_GIVEN = "default"  # an argument that is left out differs from one that is given
_TIMES = ("Time/Sampling", "Time/Update", "Time/Evaluation")


@dataclass(frozen=True)
class LoggedRun:
    """A run's log. `config` is None for a CSV file on its own, and for a run of garage."""

    path: Path  # of the CSV file
    progress: Progress
    config: Config | None

    @property
    def name(self) -> str:
        return str(self.path.parent if self.path.name == PROGRESS else self.path)

    @property
    def seconds(self) -> float:
        """The wall time of its iterations, or NaN if none is logged."""
        parts = np.concatenate([self.progress[name] for name in _TIMES])
        return float(np.nansum(parts)) if np.isfinite(parts).any() else np.nan

    @property
    def is_unfinished(self) -> bool:
        return self.config is not None and len(self.progress) < self.config.iterations

    @cached_property
    def settings(self) -> dict[str, str]:
        """Those that have an effect, as text. An argument is named like `env_args.mass`."""
        if self.config is None:
            return {}
        values = self.config.as_dict()
        settings: dict[str, str] = {}
        # Last, so that a label names the setting that it follows by default.
        episodes = values.pop("adaptation_episodes") or values.get("episodes_per_task")
        for name, value in (values | {"adaptation_episodes": episodes}).items():
            if name.endswith("_args") and isinstance(value, dict):
                settings |= {f"{name}.{key}": _json(item) for key, item in value.items()}
            elif name not in {"algo", *_INCIDENTAL, *self.config.unused}:
                settings[name] = _text(value)
        return settings | ({"env": self.config.env_digest} if self.config.env_digest else {})


# Benchmark, then label, then runs by seed.
Comparison = dict[str, dict[str, list[LoggedRun]]]


def compare(paths: Iterable[Path], labels: Mapping[str, str] | None = None) -> Comparison:
    """Group the runs at these paths, each a run folder, a tree of them or a CSV file.

    `labels` renames groups, each given by its label or by a folder that holds its runs.
    """
    runs = _read_runs(paths)
    by_benchmark: dict[str, list[LoggedRun]] = defaultdict(list)
    for run in runs:
        if run.config:
            by_benchmark[run.config.benchmark].append(run)
    comparison = {benchmark: _group(members) for benchmark, members in by_benchmark.items()}
    # A bare log names no benchmark. Beside a single one, it is there to be compared with it.
    home = next(iter(comparison)) if len(comparison) == 1 else "Other logs" if comparison else ""
    for run in runs:
        if not run.config:
            comparison.setdefault(home, {})[run.name] = [run]
    for old, new in (labels or {}).items():
        _rename(comparison, old, new)
    return comparison


def differing_settings(runs: Sequence[LoggedRun]) -> dict[str, list[str]]:
    """Each run's value of the settings that differ: empty where a run has no use for one."""
    table = {
        name: [run.settings.get(name, _NOT_GIVEN if _is_argument(name) else "") for run in runs]
        for name in {name: None for run in runs for name in run.settings}
    }
    return {name: texts for name, texts in table.items() if len(set(texts) - {""}) > 1}


def _rename(comparison: Comparison, old: str, new: str) -> None:
    def is_meant(label: str, runs: Sequence[LoggedRun]) -> bool:
        return label == old or all(
            r.path.resolve().is_relative_to(Path(old).resolve()) for r in runs
        )

    if not any(is_meant(*group) for groups in comparison.values() for group in groups.items()):
        raise unknown_choice("label", old, {k: 0 for groups in comparison.values() for k in groups})
    for benchmark, groups in comparison.items():
        renamed = {new if is_meant(k, runs) else k: runs for k, runs in groups.items()}
        if len(renamed) < len(groups):
            raise UsageError(f"the label {new!r} would stand for runs with different settings")
        comparison[benchmark] = renamed


def _read_runs(paths: Iterable[Path]) -> list[LoggedRun]:
    logs = {log.resolve(): log for path in paths for log in _find_logs(path)}
    runs, faults = [], []
    for log in logs.values():
        try:
            runs.append(LoggedRun(log, read_progress(log), _read_config(log)))
        except UsageError as error:
            faults.append(error)
    if not runs:
        raise faults[0]
    for fault in faults:
        note(f"warning: {fault}; that run is left out")
    if not any(len(run.progress) for run in runs):
        raise UsageError(f"{runs[0].path} has no finished iteration yet")
    for run in runs:
        if not len(run.progress):
            note(f"{run.path}: no iteration yet, left out")
    return [run for run in runs if len(run.progress)]


def _find_logs(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UsageError(f"there is no file or folder {path}")
    if logs := sorted(path.rglob(PROGRESS)):
        return logs
    raise UsageError(f"there is no run in {path}: no {PROGRESS} in it or below it")


def _read_config(log: Path) -> Config | None:
    path = log.with_name(CONFIG)
    if log.name != PROGRESS or not path.is_file():
        return None
    return read_config(path)


def _group(runs: Sequence[LoggedRun]) -> dict[str, list[LoggedRun]]:
    configs = [(run, run.config) for run in runs if run.config]
    algos = {config.algo for _, config in configs}
    # An algorithm's name implies its own settings, but neither arguments nor another environment.
    of_env = EnvSettings.kinds() if len(algos) > 1 else {}
    always = [name for name in differing_settings(runs) if _is_argument(name) or name in of_env]
    shown = {
        algo: _telling_settings([run for run, config in configs if config.algo == algo], always)
        for algo in algos
    }
    groups: dict[str, dict[tuple[int, int], LoggedRun]] = defaultdict(dict)
    for run, config in sorted(configs, key=lambda pair: -len(pair[0].progress)):
        names = (name for name in shown[config.algo] if name in run.settings)
        label = ", ".join([config.algo, *(f"{name}={run.settings[name]}" for name in names)])
        kept = groups[label].setdefault((config.seed, config.goals_seed), run)
        if kept is not run:  # counted twice, it would narrow the intervals
            note(f"warning: {run.name} has the settings and seed of {kept.name}, and is left out")
    return {
        label: [group[seeds] for seeds in sorted(group)] for label, group in sorted(groups.items())
    }


def _telling_settings(runs: Sequence[LoggedRun], always: Sequence[str]) -> list[str]:
    """As few settings beside `always` as tell all these runs' groups apart."""
    differing = list(differing_settings(runs))

    def groups(names: Sequence[str]) -> int:
        return len({tuple(map(run.settings.get, names)) for run in runs})

    chosen = list(always)
    # A label cannot name a setting that its runs have no use for, so those of all runs come first.
    shared = [name for name in differing if all(name in run.settings for run in runs)]
    for names in (shared, differing):
        while groups(chosen) < groups([*chosen, *names]):
            chosen.append(max(names, key=lambda name: groups([*chosen, name])))
    return [name for name in dict.fromkeys([*always, *differing]) if name in chosen]


def _is_argument(name: str) -> bool:
    return "_args." in name or name == "env"


def _json(value: Any) -> str:
    """Text that tells 1 from "1"."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _text(value: Any) -> str:
    is_list = isinstance(value, tuple | list)
    return ("×".join(map(str, value)) or "none") if is_list else str(value)
