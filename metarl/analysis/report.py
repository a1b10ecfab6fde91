"""How runs ended, as tables to read and as estimates to compute with."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from metarl.analysis.run_results import (
    OVER_WRONG_TASK,
    UNTRAINED,
    WRONG_TASK,
    Cohort,
    Steps,
    class_names,
    cohorts,
    foremost,
    mean_of,
    names_in,
    with_curves,
)
from metarl.analysis.runs import LoggedRun, differing_settings
from metarl.analysis.statistics import interquartile_mean, probability_of_improvement
from metarl.errors import note
from metarl.evaluation.intervals import Estimate
from metarl.evaluation.summary import ACTIONS
from metarl.runs.logs.csv_reader import STEPS
from metarl.runs.logs.protocol import CURVE
from metarl.scoring.columns import MEASURES, SPLITS, STYLES
from metarl.scoring.text_tables import format_number

_MISSING = "–"
_CONTROL = "Over wrong task"
_DETAILS = ["IQM", "Inner steps", "After, by seed"]  # columns that a paper does without


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]

    def without(self, headings: Sequence[str]) -> "Table":
        kept = [index for index, heading in enumerate(self.headings) if heading not in headings]
        first, *rows = ([row[index] for index in kept] for row in (self.headings, *self.rows))
        return Table(self.title, first, rows)


class Section:
    """One benchmark's tables. Each figure that goes into a cell also goes into `estimates`.

    `names` choose evaluations and `measure` a measure. `against` labels a group to compare with.
    """

    def __init__(
        self,
        benchmark: str,
        groups: Mapping[str, Sequence[LoggedRun]],
        against: str | None,
        names: Sequence[str],
        measure: str | None,
    ) -> None:
        self.benchmark, self._groups, self._against = benchmark, groups, against
        self._estimates: list[dict[str, Any]] = []
        found = [cohort for name in names or names_in(groups) for cohort in cohorts(groups, name)]
        self._caveats: dict[str, set[str]] = defaultdict(set)  # by label, whatever the split
        for cohort in (c for c in found if names or c.evaluation in SPLITS):
            self._caveats[cohort.label] |= cohort.caveats
        if not found and not names:
            note(f"{benchmark} has no column Average/AverageReturn, so no figures")
        named = [c for c in found if c.evaluation not in (*SPLITS, CURVE)]
        self._cohorts = [cohort for cohort in found if names or cohort.evaluation != CURVE]
        self._main = found if names else [*foremost(found), *named]
        self._curves = with_curves(found, names)
        self._measures = [m for m in reversed(MEASURES) if measure in (None, m)]
        self._leading = measure or _shared_measure(self._main)

    def tables(self, *, everything: bool, for_paper: bool = False) -> list[Table]:
        """By default the test tasks and the named evaluations, and for a paper one such table."""
        shown = self._cohorts if everything else self._main
        measures = [self._leading] if for_paper and not everything else self._measures
        tables = [self._score_table(shown, measure) for measure in measures]
        if everything or not for_paper:
            measures = measures if everything else [self._leading]
            tables += [self._curve_table(measure) for measure in measures]
        if everything:
            tables += [self._class_table(n) for n in dict.fromkeys(c.evaluation for c in shown)]
        tables.append(self._improvement_table(shown))
        if everything and not for_paper:
            tables += [_settings_table(self._groups), self._runs_table(self._groups)]
        hidden = _DETAILS if for_paper else [] if everything else _DETAILS[:2]
        return [
            table.without(hidden) if table.title in MEASURES.values() else table
            for table in tables
            if table.rows
        ]

    def estimates(self) -> list[dict[str, Any]]:
        """Every figure of every table, unrounded."""
        self._estimates = []
        self.tables(everything=True)
        return self._estimates

    def notes(self, *, everything: bool, for_paper: bool = False) -> list[str]:
        """How the tests were scored, and their caveats. Each names its groups, unless it is all."""
        whose: dict[str, dict[str, None]] = defaultdict(dict)
        shown = self._cohorts if everything else self._main
        shown = [*shown, *(self._curves if everything or not for_paper else ())]
        for cohort in shown:
            protocol, texts = cohort.protocol, self._caveats_of(cohort)
            if protocol.scoring and cohort.split != "train":
                texts.insert(0, f"Tests score {ACTIONS[protocol.scoring]} actions.")
            if length := protocol.adaptation_length:
                texts.append(f"Adaptation uses at most {length} steps of each episode.")
            if cohort.in_memory:
                texts.append("With memory, the first score is that of episode 1, which adapts too.")
            if protocol.changes:
                texts.append(f"{cohort.evaluation} has {textwrap.shorten(protocol.changes, 200)}.")
            for text in texts:
                whose[text][cohort.label] = None
        everyone = {cohort.label for cohort in shown}
        return [
            text if len(labels) == len(everyone) else f"{'; '.join(labels)}: {text}"
            for text, labels in whose.items()
        ]

    def _caveats_of(self, cohort: Cohort) -> list[str]:
        return sorted(
            self._caveats[cohort.label] if cohort.evaluation in SPLITS else cohort.caveats
        )

    def _score_table(self, shown: Sequence[Cohort], measure: str) -> Table:
        ends = ["Before", "After"]
        counts = {c.protocol.episodes_before(k) or 0 for c in shown for k in c.adapted}
        if any(counts) and all(cohort.in_memory for cohort in shown):
            last = f"Episode {max(counts) + 1}" if len(counts) == 1 else "Last episode"
            ends = ["Episode 1", last]
        headings = ["Algorithm", "Tasks", "Seeds", "Episodes", *ends, "Gain", _CONTROL, *_DETAILS]
        rows = [row for cohort in shown for row in self._measure_rows(cohort, measure)]
        has_control = any(cohort.stages(WRONG_TASK) for cohort in shown)
        return Table(MEASURES[measure], headings, rows).without([] if has_control else [_CONTROL])

    def _curve_table(self, measure: str) -> Table:
        curves = [(c, c.curve()) for c in self._curves if c.scores(c.steps, measure).size]
        counts, rows = sorted({count for _, curve in curves for count in curve}), []
        for cohort, curve in curves:
            cells = (
                self._cell(
                    mean_of(curve.get(n, []), measure),
                    STYLES[measure],
                    cohort,
                    cohort.protocol.steps,
                    measure,
                    "curve",
                    episodes=n,
                )
                for n in counts
            )
            rows.append([cohort.name, _tasks(cohort), str(len(cohort.results)), *cells])
        in_memory = all(cohort.in_memory for cohort, _ in curves)
        headings = [f"Episode {n + 1}" if in_memory else str(n) for n in counts]
        title = f"{MEASURES[measure]} by {'episode' if in_memory else 'episodes of experience'}"
        return Table(title, ["Algorithm", "Tasks", "Seeds", *headings], rows)

    def _measure_rows(self, cohort: Cohort, measure: str) -> Iterator[list[str]]:
        """A row for each number of inner steps that was measured."""
        style = STYLES[measure]
        if not (seeds := cohort.scores(cohort.steps, measure).size):
            return
        before = _MISSING
        if cohort.adapted != [0]:
            before = self._cell(cohort.mean(0, measure), style, cohort, 0, measure, "before")
        for steps in cohort.adapted:
            about = (cohort, steps, measure)
            middle = interquartile_mean(*_class_scores([(cohort, steps)], measure))
            if measure == "SuccessRate":
                middle = middle.clipped(0.0, 1.0)
            control = _MISSING
            if steps == cohort.adapted[-1]:  # the control took as many steps
                self._cell(cohort.mean(WRONG_TASK, measure), style, *about, "wrong task")
                lead = cohort.mean(OVER_WRONG_TASK, measure)
                control = self._cell(lead, f"+z{style}", *about, "over wrong task")
            each = (f"{r.run.config.seed}: " if r.run.config else "" for r in cohort.results)
            values = (stage[None][measure] for stage in cohort.stages(steps))
            yield [
                *(cohort.name, _tasks(cohort), str(seeds), _episodes(cohort, steps), before),
                self._cell(cohort.mean(steps, measure), style, *about, "after"),
                self._cell(cohort.gain(steps, measure), f"+z{style}", *about, "gain"),
                control,
                self._cell(middle, style, *about, "iqm"),
                _MISSING if steps is None else str(steps),
                "; ".join(
                    seed + format_number(value, style)
                    for seed, value in zip(each, values, strict=True)
                    if np.isfinite(value)
                ),
            ]

    def _class_table(self, evaluation: str) -> Table:
        columns = [cohort for cohort in self._cohorts if cohort.evaluation == evaluation]
        has_untrained = any(cohort.untrained for cohort in columns)

        def cell(cohort: Cohort, name: str) -> str:
            stages: dict[str, Steps] = {"untrained": UNTRAINED} if has_untrained else {}
            texts = []
            for statistic, steps in (stages | {"before": 0, "after": cohort.steps}).items():
                mean = cohort.mean(steps, "SuccessRate", name)
                text = self._cell(mean, ".0%", cohort, steps, "SuccessRate", statistic, task=name)
                texts.append(text if statistic == "after" else text.partition(" ")[0])
            seeds = cohort.scores(cohort.steps, "SuccessRate", name).size
            return " → ".join(texts) + f" (seeds: {seeds})" * (0 < seeds < len(cohort.results))

        return Table(
            f"Success by class on {SPLITS.get(evaluation, evaluation)}: "
            f"{'untrained → ' * has_untrained}before adaptation → after it",
            ["Class", *(cohort.caption for cohort in columns)],
            [[name, *(cell(cohort, name) for cohort in columns)] for name in class_names(columns)],
        )

    def _improvement_table(self, shown: Sequence[Cohort]) -> Table:
        rows = []
        for theirs in (cohort for cohort in shown if cohort.label == self._against):
            peers = (cohort for cohort in shown if cohort.evaluation == theirs.evaluation)
            for ours in (cohort for cohort in peers if cohort.label != theirs.label):
                measure = _shared_measure([ours, theirs]) if self._measures[1:] else self._leading
                scores = _class_scores([(ours, ours.steps), (theirs, theirs.steps)], measure)
                if all(map(len, scores)):
                    about = (ours, ours.steps, measure, "probability of improvement")
                    chance = probability_of_improvement(*scores)
                    cell = self._cell(chance, ".0%", *about, against=theirs.caption)
                    kind = MEASURES[measure].lower()
                    rows.append([ours.caption, theirs.caption, _tasks(ours), kind, cell])
        headings = ["Algorithm", "over", "Tasks", "in", "Probability"]
        return Table("Probability of improvement", headings, rows)

    def _runs_table(self, groups: Mapping[str, Sequence[LoggedRun]]) -> Table:
        """A row for the seeds of a group that trained equally long, with their mean costs."""
        sources = {(r.run.path, c.evaluation): r.source for c in self._cohorts for r in c.results}
        splits = dict.fromkeys(c.evaluation for c in self._cohorts if c.evaluation in SPLITS)
        pools = defaultdict(list)
        for label, runs in groups.items():
            for run in runs:
                planned = f" of {run.config.iterations}" if run.config and run.is_unfinished else ""
                used = (sources.get((run.path, split), _MISSING) for split in splits)
                pools[label, f"{len(run.progress)}{planned}", *used].append(run)
        rows = []
        for (label, iterations, *origins), runs in pools.items():
            steps = float(np.mean([run.progress[STEPS][-1] for run in runs]))
            seconds = float(np.mean([run.seconds for run in runs]))
            costs = [
                f"{steps:,.0f}" if np.isfinite(steps) else _MISSING,
                format_duration(seconds) if np.isfinite(seconds) else _MISSING,
            ]
            rows.append([label, str(len(runs)), iterations, *costs, *origins])
        headings = ["Algorithm", "Seeds", "Iterations", "Environment steps", "Wall time"]
        return Table("Runs", [*headings, *(f"Source for {SPLITS[s]}" for s in splits)], rows)

    def _cell(
        self,
        estimate: Estimate | None,
        style: str,
        cohort: Cohort,
        steps: Steps,
        measure: str,
        statistic: str,
        *,
        task: str | None = None,
        against: str | None = None,
        episodes: int | None = None,
    ) -> str:
        if estimate is None:
            return _MISSING
        (low, high), protocol = estimate.interval or (None, None), cohort.protocol
        seeds = cohort.scores(steps, measure, task).size
        if steps == UNTRAINED:
            steps, protocol = 0, protocol._replace(iterations=0, test_episodes=None)
        self._estimates.append(
            {"benchmark": self.benchmark, "algorithm": cohort.name, "split": cohort.split}
            | {"evaluation": cohort.evaluation}
            | {"measure": measure, "statistic": statistic, "seeds": seeds, "class": task}
            | {"inner_steps": steps, "against": against}
            | {"value": estimate.value, "low": low, "high": high}
            | protocol.columns(steps)
            | ({} if episodes is None else {"adaptation_episodes": episodes})
            | {"unfinished": cohort.results[0].run.is_unfinished}
            | {"caveats": " ".join(self._caveats_of(cohort))}
        )
        return estimate.text(style)


def format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def _shared_measure(found: Sequence[Cohort]) -> str:
    have_success = all(cohort.scores(cohort.steps, "SuccessRate").size for cohort in found)
    return "SuccessRate" if have_success else "AverageReturn"


def _class_scores(sides: Sequence[tuple[Cohort, Steps]], measure: str) -> list[np.ndarray]:
    """Each side's (seeds, classes) scores, over the classes that all have, or else overall."""

    def is_shared(name: str) -> bool:
        return all(len(c.scores(steps, measure, name)) == len(c.results) for c, steps in sides)

    first, steps = sides[0]
    names: list[str | None] = [n for n in first.stages(steps)[0] if n is not None and is_shared(n)]
    return [np.stack([c.scores(k, measure, n) for n in names or [None]], 1) for c, k in sides]


def _settings_table(groups: Mapping[str, Sequence[LoggedRun]]) -> Table:
    known = {label: runs for label, runs in groups.items() if runs[0].config}
    differing = differing_settings([runs[0] for runs in known.values()])
    rows = [[name, *(text or _MISSING for text in texts)] for name, texts in differing.items()]
    seeds = ["seeds", *(str(len(runs)) for runs in known.values())]
    return Table("Settings that differ", ["Setting", *known], rows and [seeds, *rows])


def _tasks(cohort: Cohort) -> str:
    return SPLITS[cohort.tasks].removesuffix(" tasks") if cohort.tasks in SPLITS else cohort.tasks


def _episodes(cohort: Cohort, steps: Steps) -> str:
    episodes = cohort.protocol.episodes_before(steps)
    return _MISSING if episodes is None else str(episodes)
