"""How runs ended, as tables to read and as estimates to compute with."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from metarl.analysis.run_results import (
    FinalFigures,
    Stage,
    class_names,
    class_success,
    final_figures,
)
from metarl.analysis.runs import Comparison, LoggedRun, differing_settings
from metarl.analysis.statistics import Estimate, interquartile_mean, probability_of_improvement
from metarl.errors import note
from metarl.evaluation.summary import format_mean, interval
from metarl.logs.csv_reader import STEPS
from metarl.logs.curves import MEASURES, SPLITS
from metarl.scoring.text_tables import format_number

STYLES = {"AverageReturn": ".2f", "SuccessRate": ".1%"}
KEY = (
    "Figures are those of the last checkpoint or the last row that has them, never of the best "
    "iteration. Brackets are 95% bootstrap intervals over seeds. The gain is after minus before "
    "adaptation, seed by seed. The IQM is the mean of the middle half of all seeds' and classes' "
    "scores after adaptation."
)
_MISSING = "–"

# The figures of each seed, by label and split.
Results = Mapping[tuple[str, str], Sequence[FinalFigures]]


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    for_papers: int = 0  # how many of its columns belong in a paper


@dataclass
class Report:
    tables: dict[str, list[Table]] = field(default_factory=dict)  # by benchmark
    notes: dict[str, list[str]] = field(default_factory=dict)
    estimates: list[dict[str, Any]] = field(default_factory=list)  # every figure, unrounded


def make_report(comparison: Comparison) -> Report:
    report = Report()
    for benchmark, groups in comparison.items():
        results = {
            (label, split): figures
            for split in SPLITS
            for label, runs in groups.items()
            if (figures := final_figures(runs, split))
        }
        if not results:
            note(f"{benchmark or 'the log'} has no column Average/AverageReturn, so no figures")
        section = _Section(benchmark or "Logs", results, report.estimates)
        tables = [
            *map(section.measure_table, reversed(MEASURES)),
            *map(section.class_table, SPLITS),
            section.improvement_table(),
            _settings_table(groups),
            _runs_table(groups, results),
        ]
        report.tables[section.benchmark] = [table for table in tables if table.rows]
        report.notes[section.benchmark] = _notes(results)
    return report


def format_report(comparison: Comparison) -> str:
    """In Markdown."""
    from metarl.analysis.report_formats import as_markdown  # which imports this module

    return as_markdown(make_report(comparison))


@dataclass
class _Section:
    """One benchmark's tables. Each figure that goes into a cell also goes into `estimates`."""

    benchmark: str
    results: Results
    estimates: list[dict[str, Any]]

    def measure_table(self, measure: str) -> Table:
        headings = ["Algorithm", "Tasks", "Inner steps", "Before", "After", "Gain"]
        rows = [row for key in self.results for row in self._measure_rows(*key, measure)]
        return Table(MEASURES[measure], [*headings, "IQM", "After, by seed"], rows, 7)

    def class_table(self, split: str) -> Table:
        columns = {label: seeds for (label, side), seeds in self.results.items() if side == split}
        names = class_names(entry for figures in columns.values() for entry in figures)
        # A log's first held-out figures follow one update, so they cannot stand in for these.
        untrained = all(entry.untrained for figures in columns.values() for entry in figures)
        start = "untrained" if untrained else "unadapted at iteration 0"

        def cell(label: str, name: str) -> str:
            figures, about = columns[label], (label, split, "SuccessRate")
            stages = {
                start: [(untrained and entry.untrained) or entry.first_logged for entry in figures],
                "before": [entry.before for entry in figures],
                "after": [entry.after for entry in figures],
            }
            cells = [
                self._mean(class_success(stage, name), ".0%", *about, statistic, task=name)
                for statistic, stage in stages.items()
            ]
            return " → ".join([*(text.partition(" ")[0] for text in cells[:2]), cells[2]])

        return Table(
            f"Success by class on {SPLITS[split]}: {start} → before adaptation → after it",
            ["Class", *columns],
            [[name, *(cell(label, name) for label in columns)] for name in names],
            1 + len(columns),
        )

    def improvement_table(self) -> Table:
        rows = []
        for (first, split), (second, side) in combinations(self.results, 2):
            pair = [self.results[label, split] for label in (first, second) if split == side]
            for measure in reversed(MEASURES) if pair else ():
                scores = _scores([[entry.after for entry in seeds] for seeds in pair], measure)
                if all(np.isfinite(matrix).all() for matrix in scores):
                    about = (first, split, measure, "probability of improvement", len(pair[0]))
                    chance = probability_of_improvement(*scores)
                    cell = self._record(chance, ".2f", *about, against=second)
                    rows.append([first, second, _tasks(split), MEASURES[measure].lower(), cell])
                    break
        headings = ["Algorithm", "over", "Tasks", "in", "Probability"]
        return Table("Probability of improvement", headings, rows, 5)

    def _measure_rows(self, label: str, split: str, measure: str) -> Iterator[list[str]]:
        """A row for each number of inner steps that was measured."""
        by_steps = defaultdict(list)
        for entry in self.results[label, split]:
            for steps, stage in entry.adapted.items():
                if np.isfinite(stage.overall[measure]):
                    by_steps[steps].append(entry)
        style, about = STYLES[measure], (label, split, measure)
        for steps, entries in sorted(by_steps.items()):
            stages = [entry.adapted[steps] for entry in entries]
            before = np.array([entry.before.overall[measure] for entry in entries])
            after = np.array([stage.overall[measure] for stage in stages])
            each = (
                f"{_seed(entry.run)}: {format_number(value, style)}"
                + " (unfinished)" * entry.run.is_unfinished
                for entry, value in zip(entries, after, strict=True)
            )
            middle = interquartile_mean(*_scores([stages], measure))
            yield [
                *(label, _tasks(split), _MISSING if steps is None else str(steps)),
                self._mean(before, style, *about, "before", steps=steps),
                self._mean(after, style, *about, "after", steps=steps),
                self._mean(after - before, f"+z{style}", *about, "gain", steps=steps),
                self._record(middle, style, *about, "iqm", len(entries), steps=steps),
                "; ".join(each).removeprefix(f"{_MISSING}: "),
            ]

    def _mean(self, seeds: np.ndarray, style: str, *about: str, **more: Any) -> str:
        if not (seeds.size and np.isfinite(seeds).all()):
            return _MISSING
        return self._record(
            (float(seeds.mean()), interval(seeds)), style, *about, len(seeds), **more
        )

    def _record(
        self,
        estimate: Estimate,
        style: str,
        *about: Any,
        task: str | None = None,
        steps: int | None = None,
        against: str | None = None,
    ) -> str:
        (value, bounds), keys = estimate, ("algorithm", "split", "measure", "statistic", "seeds")
        low, high = bounds or (None, None)
        self.estimates.append(
            {"benchmark": self.benchmark, **dict(zip(keys, about, strict=True))}
            | {"class": task, "inner_steps": steps, "against": against}
            | {"value": value, "low": low, "high": high}
        )
        return format_mean(value, bounds, style)


def _scores(groups: Sequence[Sequence[Stage]], measure: str) -> list[np.ndarray]:
    """Each group's (seeds, classes) scores, over the classes that all have, or else overall."""
    stages = [stage for group in groups for stage in group]
    names = sorted(set.intersection(*(set(stage.by_class[measure]) for stage in stages)))

    def row(stage: Stage) -> list[float]:
        return [stage.by_class[measure][name] for name in names] or [stage.overall[measure]]

    return [np.array([row(stage) for stage in group]) for group in groups]


def _notes(results: Results) -> list[str]:
    """How the tests were scored, and what their benchmark warns of."""
    tested = [entry for seeds in results.values() for entry in seeds if entry.scoring]
    ways = {"mode": "the likeliest actions", "sample": "sampled actions"}
    labels = {
        way: {label for (label, _), seeds in results.items() for e in seeds if e.scoring == way}
        for way in ways
    }
    used = [way for way in ways if labels[way]]
    whose = {way: f"of {'; '.join(sorted(labels[way]))} " * (len(used) > 1) for way in used}
    notes = [f"Tests {whose[way]}score {ways[way]}." for way in used]
    return [*notes, *sorted({caveat for entry in tested for caveat in entry.caveats})]


def _settings_table(groups: Mapping[str, Sequence[LoggedRun]]) -> Table:
    configs = {label: runs[0].config for label, runs in groups.items() if runs[0].config}
    differing = differing_settings(list(configs.values()))
    rows = [[name, *(text or _MISSING for text in texts)] for name, texts in differing.items()]
    return Table("Settings that differ", ["Setting", *configs], rows)


def _runs_table(groups: Mapping[str, Sequence[LoggedRun]], results: Results) -> Table:
    sources = {
        (entry.run.path, split): entry.source
        for (_, split), figures in results.items()
        for entry in figures
    }
    splits = [split for split in SPLITS if split != "val" or any(s == split for _, s in sources)]
    headings = ["Algorithm", "Seed", "Iterations", "Environment steps", "Wall time"]
    rows = [
        [
            label,
            _seed(run),
            _iterations(run),
            _steps(run),
            format_duration(run.seconds) if np.isfinite(run.seconds) else _MISSING,
            *(sources.get((run.path, split), _MISSING) for split in splits),
        ]
        for label, runs in groups.items()
        for run in runs
    ]
    return Table("Runs", [*headings, *(f"Source for {SPLITS[split]}" for split in splits)], rows)


def _tasks(split: str) -> str:
    return SPLITS[split].removesuffix(" tasks")


def _seed(run: LoggedRun) -> str:
    return str(run.config.seed) if run.config else _MISSING


def _iterations(run: LoggedRun) -> str:
    planned = f" of {run.config.iterations}" if run.config and run.is_unfinished else ""
    return f"{len(run.progress)}{planned}"


def _steps(run: LoggedRun) -> str:
    steps = run.progress[STEPS]
    return f"{np.nanmax(steps):,.0f}" if np.isfinite(steps).any() else _MISSING


def format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def format_seeds(seeds: np.ndarray, style: str) -> str:
    """The mean of (seeds,) values, with its interval."""
    if not np.isfinite(seeds).all():
        return _MISSING
    return format_mean(seeds.mean(), interval(seeds), style)
