"""How runs ended, and which of them may be pooled.

A run's figures come from its saved evaluation, or else from the last row that measured it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metarl.analysis.runs import LoggedRun
from metarl.errors import UsageError
from metarl.evaluation.intervals import Estimate, student, success_over_seeds
from metarl.inputs.json_files import read_json
from metarl.runs.logs.csv_reader import ITERATION
from metarl.runs.logs.protocol import Protocol
from metarl.runs.run_folder import evaluation_path
from metarl.scoring.columns import (
    BEFORE,
    HELD_OUT,
    JSON_KEYS,
    OVERALL,
    PREFIXES,
    class_of,
    column_name,
)

# A policy's scores by task class, None being all classes, and then by measure, NaN if not measured.
# Beside the measures is the number of "tasks" that they rest on.
Stage = Mapping[str | None, Mapping[str, float]]
# The number of adaptation steps, which a bare log does not state.
Steps = int | None
UNTRAINED = -1  # in the place of steps: the seed's random weights


@dataclass(frozen=True)
class Result:
    """One run's final scores on one split."""

    run: LoggedRun
    source: str
    protocol: Protocol
    stages: Mapping[Steps, Stage]
    caveats: Sequence[str] = ()


@dataclass(frozen=True)
class Cohort:
    """The seeds of a group that trained equally long and were tested in the same way."""

    label: str  # of the group
    name: str  # the label, and whatever sets these seeds apart
    split: str
    results: Sequence[Result]
    untrained: Sequence[Stage]  # of every seed or of none

    @property
    def protocol(self) -> Protocol:
        return self.results[0].protocol

    @property
    def caveats(self) -> set[str]:
        return {caveat for result in self.results for caveat in result.caveats}

    @property
    def adapted(self) -> list[Steps]:
        """The steps after which there is a score, or 0 for a method that takes none."""
        return [steps for steps in self.results[0].stages if steps != 0] or [0]

    @property
    def steps(self) -> Steps:
        """As many as in training, or else the most that were measured."""
        trained = _inner_steps(self.results[0].run)
        return trained if trained in self.results[0].stages else self.adapted[-1]

    @property
    def caption(self) -> str:
        episodes = self.protocol.episodes_before(self.steps)
        counts = {"seed": len(self.results), "episode": episodes}
        parts = (f"{n} {unit}{'s' * (n != 1)}" for unit, n in counts.items() if n is not None)
        return f"{self.name} ({', '.join(parts)})"

    def stages(self, steps: Steps) -> Sequence[Stage]:
        return self.untrained if steps == UNTRAINED else [r.stages[steps] for r in self.results]

    def scores(self, steps: Steps, measure: str, task: str | None = None) -> np.ndarray:
        """(seeds,), of those seeds that measured it."""
        values = np.array([stage[task][measure] for stage in self.stages(steps) if task in stage])
        return values[np.isfinite(values)]

    def mean(self, steps: Steps, measure: str, task: str | None = None) -> Estimate | None:
        if not (scores := self.scores(steps, measure, task)).size:
            return None
        if measure == "SuccessRate":
            return success_over_seeds(scores, self.scores(steps, "tasks", task).sum())
        return student(scores)

    def gain(self, steps: Steps, measure: str) -> Estimate | None:
        before, after = self.scores(0, measure), self.scores(steps, measure)
        if steps == 0 or not before.size == after.size == len(self.results):
            return None
        gain = student(after - before)
        return gain.clipped(-1.0, 1.0) if measure == "SuccessRate" else gain


def cohorts(groups: Mapping[str, Sequence[LoggedRun]], split: str) -> list[Cohort]:
    """The runs that measured this split, pooled as far as they are comparable."""
    found = []
    for label, runs in groups.items():
        pools = defaultdict(list)
        for result in filter(None, (read_result(run, split) for run in runs)):
            pools[_shortfall(result.run), result.protocol].append(result)
        for (shortfall, protocol), results in pools.items():
            peers = [other for their_shortfall, other in pools if their_shortfall == shortfall]
            differences = [
                f", {name}={value}"
                for name, value in protocol._asdict().items()
                if any(getattr(other, name) != value for other in peers)
            ]
            name = "".join([label, *differences, shortfall])
            found.append(Cohort(label, name, split, results, _untrained(results, split)))
    return found


def class_names(found: Iterable[Cohort]) -> list[str]:
    """The task classes that have a success rate, in the runs that have several."""
    each = (
        [k for k, scores in stage.items() if k is not None and np.isfinite(scores["SuccessRate"])]
        for cohort in found
        for stage in cohort.stages(cohort.steps)
    )
    return sorted({name for names in each if len(names) > 1 for name in names})


def read_result(run: LoggedRun, split: str) -> Result | None:
    """None if the run never measured this split."""
    saved = _from_evaluation(run, split)
    if saved and (saved.protocol.steps or _inner_steps(run) == 0):
        has_gone_on = (saved.protocol.iterations or 0) <= run.progress[ITERATION][-1]
        if not has_gone_on:
            return saved
    logged = _from_log(run, split)
    return replace(logged, caveats=saved.caveats) if logged and saved else logged


def _shortfall(run: LoggedRun) -> str:
    if run.config and run.is_unfinished:
        return f", unfinished ({len(run.progress)} of {run.config.iterations} iterations)"
    return ""


def _untrained(results: Sequence[Result], split: str) -> list[Stage]:
    """What `metarl evaluate --untrained --save` gave, if every seed was scored alike."""
    saved = [*filter(None, (_from_evaluation(r.run, split, untrained=True) for r in results))]
    ways = {(result.protocol.scoring, result.protocol.test_episodes) for result in saved}
    is_alike = [scoring for scoring, _ in ways] == [results[0].protocol.scoring]
    return [result.stages[0] for result in saved] if is_alike and len(saved) == len(results) else []


def _from_evaluation(run: LoggedRun, split: str, *, untrained: bool = False) -> Result | None:
    path = evaluation_path(run.path.parent, split, untrained=untrained)
    if not run.config or not path.is_file():
        return None

    def scores(entry: Mapping[str, Any]) -> dict[str, float]:
        keys = (JSON_KEYS | {"tasks": "goals"}).items()
        return {name: np.nan if entry[key] is None else float(entry[key]) for name, key in keys}

    summary = read_json(path)
    try:
        stages: dict[Steps, Stage] = {
            steps: {
                name: scores(entry) for name, entry in ({None: step} | step["per_task"]).items()
            }
            for steps, step in enumerate(summary["steps"])
        }
        source = f"{path.name}, {summary['steps'][0]['goals']} tasks"
        protocol = Protocol.of_evaluation(summary)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise UsageError(f"{path} is not what `metarl evaluate --save` writes") from None
    return Result(run, source, protocol, stages, summary.get("caveats", ()))


def _from_log(run: LoggedRun, split: str) -> Result | None:
    rows = run.progress.rows_with(column_name(split, "AverageReturn"))
    if not rows.size:
        return None
    row = {name: float(values[rows[-1]]) for name, values in run.progress.columns.items()}
    protocol, prefix = Protocol.of_log(run.config, split, int(row[ITERATION])), PREFIXES[split]
    labels = {
        name.removeprefix(prefix).rpartition("/")[0]
        for name, value in row.items()
        if name.startswith(prefix) and name.endswith(tuple(JSON_KEYS)) and np.isfinite(value)
    }
    classes: dict[str | None, str] = {
        None if label == OVERALL else class_of(label): label
        for label in sorted(labels)
        if label and not label.startswith((HELD_OUT, BEFORE, PREFIXES["val"]))
    }

    def scores(label: str, before: bool) -> dict[str, float]:
        episodes = row.get(column_name(split, "NumEpisodes", label), 0)
        tasks = max(1, episodes / (protocol.test_episodes or np.inf))
        names = {
            measure: column_name(split, measure, label, before=before) for measure in JSON_KEYS
        }
        return {measure: row.get(name, np.nan) for measure, name in names.items()} | {
            "tasks": tasks
        }

    stages: dict[Steps, Stage] = {
        steps: {name: scores(label, before) for name, label in classes.items()}
        for steps, before in ((0, True), (protocol.steps, False))
    }
    return Result(run, f"CSV row of iteration {row[ITERATION]:.0f}", protocol, stages)


def _inner_steps(run: LoggedRun) -> Steps:
    return run.config.as_dict().get("inner_steps") if run.config else None
