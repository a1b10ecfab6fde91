"""How runs ended, and which of them may be pooled.

A run's figures come from its saved evaluation, or else from the last row that measured it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from metarl.analysis.runs import Comparison, LoggedRun
from metarl.errors import UsageError, note, unknown_choice
from metarl.evaluation.intervals import Estimate, student, success_over_seeds
from metarl.inputs.json_files import read_json
from metarl.inputs.settings import checked
from metarl.runs.logs.csv_reader import ITERATION
from metarl.runs.logs.protocol import CURVE, OWN_NAMES, Protocol, own_name
from metarl.runs.run_folder import evaluation_names, evaluation_path
from metarl.scoring.columns import (
    BEFORE,
    HELD_OUT,
    JSON_KEYS,
    OVERALL,
    PREFIXES,
    SPLITS,
    class_of,
    column_name,
)

# A policy's scores by task class, None being all classes, and then by measure, NaN if not measured.
# Beside the measures is the number of "tasks" that they rest on.
Stage = Mapping[str | None, Mapping[str, float]]
# The number of adaptation steps, which a bare log does not state.
Steps = int | None
# In the place of steps: the seed's random weights, the last policy if it adapted on a wrong task,
# and how far the one that adapted on the right task is ahead of that.
UNTRAINED, WRONG_TASK, OVER_WRONG_TASK = -1, -2, -3


@dataclass(frozen=True)
class Result:
    """One run's final scores in one evaluation."""

    run: LoggedRun
    source: str
    split: str
    protocol: Protocol
    stages: Mapping[Steps, Stage]
    caveats: Sequence[str] = ()
    curve: Mapping[int, Stage] = field(default_factory=dict)  # by episodes of experience
    controls: Mapping[Steps, Stage] = field(default_factory=dict)
    saved: Mapping[str, Any] = field(default_factory=dict)  # the file, if there is one

    @property
    def is_stale(self) -> bool:
        """Whether the run has trained on since."""
        iterations = self.saved.get("chosen_after", self.saved["iterations"])
        is_untrained = self.saved.get("changes", {}).get("untrained")
        return not is_untrained and iterations <= self.run.progress[ITERATION][-1]


@dataclass(frozen=True)
class Cohort:
    """The seeds of a group that trained equally long and were tested in the same way."""

    label: str  # of the group
    name: str  # the label, and whatever sets these seeds apart
    evaluation: str  # a split, or a name
    results: Sequence[Result]
    untrained: Sequence[Stage]  # of every seed or of none

    @property
    def protocol(self) -> Protocol:
        return self.results[0].protocol

    @property
    def split(self) -> str:
        return self.results[0].split

    @property
    def tasks(self) -> str:
        """The split or the name that says what was tested."""
        return self.split if self.evaluation == CURVE else self.evaluation

    @property
    def in_memory(self) -> bool:
        """Whether the method adapts within its episodes, the first included."""
        first = self.results[0]
        settings = first.run.config.parts if first.run.config else {}
        return first.saved.get("sequential", "trial_episodes" in settings)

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
        if steps in (WRONG_TASK, OVER_WRONG_TASK):  # of every seed or of none
            found = [result.controls[steps] for result in self.results if result.controls]
            return found if len(found) == len(self.results) else []
        return self.untrained if steps == UNTRAINED else [r.stages[steps] for r in self.results]

    def scores(self, steps: Steps, measure: str, task: str | None = None) -> np.ndarray:
        return scores_of(self.stages(steps), measure, task)

    def mean(self, steps: Steps, measure: str, task: str | None = None) -> Estimate | None:
        return mean_of(self.stages(steps), measure, task, is_difference=steps == OVER_WRONG_TASK)

    def curve(self) -> dict[int, Sequence[Stage]]:
        """By episodes of experience: the points that every seed has, or else the steps."""
        if shared := set.intersection(*(set(result.curve) for result in self.results)):
            return {n: [result.curve[n] for result in self.results] for n in sorted(shared)}
        points = {self.protocol.episodes_before(k): self.stages(k) for k in self.results[0].stages}
        return {episodes: stages for episodes, stages in points.items() if episodes is not None}

    def gain(self, steps: Steps, measure: str) -> Estimate | None:
        before, after = self.scores(0, measure), self.scores(steps, measure)
        if steps == 0 or not before.size == after.size == len(self.results):
            return None
        gain = student(after - before)
        return gain.clipped(-1.0, 1.0) if measure == "SuccessRate" else gain


def scores_of(stages: Sequence[Stage], measure: str, task: str | None = None) -> np.ndarray:
    """(seeds,), of those seeds that measured it."""
    values = np.array([stage[task][measure] for stage in stages if task in stage])
    return values[np.isfinite(values)]


def mean_of(
    stages: Sequence[Stage], measure: str, task: str | None = None, *, is_difference: bool = False
) -> Estimate | None:
    if not (scores := scores_of(stages, measure, task)).size:
        return None
    if measure != "SuccessRate":
        return student(scores)
    if is_difference:
        return student(scores).clipped(-1.0, 1.0)
    return success_over_seeds(scores, scores_of(stages, "tasks", task).sum())


def names_in(groups: Mapping[str, Sequence[LoggedRun]]) -> list[str]:
    """The splits, and the named evaluations that any of these runs keeps."""
    folders = (run.path.parent for runs in groups.values() for run in runs if run.config)
    return [*SPLITS, *sorted({n for f in folders for n in evaluation_names(f)} - OWN_NAMES)]


def require_names(comparison: Comparison, names: Sequence[str]) -> None:
    known = {name: None for groups in comparison.values() for name in names_in(groups)}
    for name in checked("name", names, tuple[str, ...]):
        if name not in known:
            raise unknown_choice("evaluation", name, known)


def foremost(found: Sequence[Cohort]) -> list[Cohort]:
    """Each group on its test tasks if it has any, and otherwise on the last split that it has."""
    last = {cohort.label: cohort.evaluation for cohort in found if cohort.evaluation in SPLITS}
    return [cohort for cohort in found if cohort.evaluation == last.get(cohort.label)]


def with_curves(found: Sequence[Cohort], names: Sequence[str]) -> list[Cohort]:
    """Whose curves to show: those named, one that a whole group has, or its final test's."""
    seeds = Counter(cohort.label for cohort in foremost(found) for _ in cohort.results)
    own = [c for c in found if c.evaluation == CURVE and len(c.results) >= seeds[c.label]]
    rest = [c for c in foremost(found) if all(c.label != other.label for other in own)]
    chosen = [c for c in found if c.evaluation in names] if names else [*own, *rest]
    return chosen if names or any(len(cohort.curve()) > 2 for cohort in chosen) or own else []


def cohorts(groups: Mapping[str, Sequence[LoggedRun]], evaluation: str) -> list[Cohort]:
    """The runs that have this split or named evaluation, pooled as far as they are comparable."""
    found = []
    for label, runs in groups.items():
        pools = defaultdict(list)
        for result in filter(None, (read_result(run, evaluation) for run in runs)):
            pools[_shortfall(result.run), result.split, result.protocol].append(result)
        for (shortfall, split, protocol), results in pools.items():
            peers = [{"split": s, **p._asdict()} for theirs, s, p in pools if theirs == shortfall]
            differences = [
                f", {value or 'no changes'}" if name == "changes" else f", {name}={value}"
                for name, value in {"split": split, **protocol._asdict()}.items()
                if any(other[name] != value for other in peers)
            ]
            name = "".join([label, *differences, shortfall])
            untrained = _untrained(results) if evaluation in SPLITS else []
            found.append(Cohort(label, name, evaluation, results, untrained))
    return found


def class_names(found: Iterable[Cohort]) -> list[str]:
    """The task classes that have a success rate, in the runs that have several."""
    each = (
        [k for k, scores in stage.items() if k is not None and np.isfinite(scores["SuccessRate"])]
        for cohort in found
        for stage in cohort.stages(cohort.steps)
    )
    return sorted({name for names in each if len(names) > 1 for name in names})


def read_result(run: LoggedRun, evaluation: str) -> Result | None:
    """None if the run has no such split or named evaluation."""
    if evaluation not in SPLITS:
        try:
            saved = _from_evaluation(run, evaluation)
        except UsageError as error:
            note(f"warning: {error}; it is left out")
            return None
        if saved and saved.is_stale:
            note(f"warning: {run.name} has trained on since {evaluation!r}, which is left out")
            return None
        return saved
    saved = _from_evaluation(run, evaluation)
    if saved and (saved.protocol.steps or _inner_steps(run) == 0) and not saved.is_stale:
        return saved
    logged = _from_log(run, evaluation)
    return replace(logged, caveats=saved.caveats) if logged and saved else logged


def _shortfall(run: LoggedRun) -> str:
    if run.config and run.is_unfinished:
        return f", unfinished ({len(run.progress)} of {run.config.iterations} iterations)"
    return ""


def _untrained(results: Sequence[Result]) -> list[Stage]:
    """What `metarl evaluate --untrained --save` gave, if every seed was scored alike."""
    name = own_name(results[0].split, untrained=True)
    saved = [*filter(None, (_from_evaluation(result.run, name) for result in results))]
    ways = {(result.protocol.scoring, result.protocol.test_episodes) for result in saved}
    is_alike = [scoring for scoring, _ in ways] == [results[0].protocol.scoring]
    return [result.stages[0] for result in saved] if is_alike and len(saved) == len(results) else []


def _from_evaluation(run: LoggedRun, name: str) -> Result | None:
    path = evaluation_path(run.path.parent, name)
    if not run.config or not path.is_file():
        return None

    def scores(entry: Mapping[str, Any]) -> dict[str, float]:
        keys = (JSON_KEYS | {"tasks": "goals"}).items()
        return {name: np.nan if entry[key] is None else float(entry[key]) for name, key in keys}

    def stage(entry: Mapping[str, Any]) -> Stage:
        return {key: scores(x) for key, x in {None: entry, **entry.get("per_task", {})}.items()}

    summary = read_json(path)
    try:
        controls: dict[Steps, Stage] = {}
        if wrong := summary.get("wrong_task"):
            controls = {WRONG_TASK: stage(wrong), OVER_WRONG_TASK: stage(wrong["own_minus_wrong"])}
        return Result(
            run,
            f"{path.name}, {summary['steps'][0]['goals']} tasks",
            name if name in SPLITS else summary.get("split", "test"),
            Protocol.of_evaluation(summary),
            dict(enumerate(map(stage, summary["steps"]))),
            summary.get("caveats", ()),
            {point["episodes"]: stage(point) for point in summary.get("curve", ())},
            controls,
            summary,
        )
    except (LookupError, TypeError, ValueError, AttributeError):
        raise UsageError(f"{path} is not what `metarl evaluate` writes") from None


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
    return Result(run, f"CSV row of iteration {row[ITERATION]:.0f}", split, protocol, stages)


def _inner_steps(run: LoggedRun) -> Steps:
    return run.config.as_dict().get("inner_steps") if run.config else None
