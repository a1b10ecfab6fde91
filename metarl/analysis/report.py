"""How runs ended, as tables to read and as estimates to compute with."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from metarl.analysis.run_results import UNTRAINED, Cohort, Steps, class_names, cohorts
from metarl.analysis.runs import Comparison, LoggedRun, differing_settings
from metarl.analysis.statistics import interquartile_mean, probability_of_improvement
from metarl.errors import note, unknown_choice
from metarl.evaluation.intervals import Estimate
from metarl.evaluation.summary import ACTIONS
from metarl.runs.logs.csv_reader import STEPS
from metarl.runs.logs.curves import MEASURES, SPLITS
from metarl.scoring.text_tables import format_number

STYLES = {"AverageReturn": ".2f", "SuccessRate": ".1%"}
_MISSING = "–"
_IN_PAPERS = ["Algorithm", "Tasks", "Seeds", "Episodes", "Before", "After", "Gain"]


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


class Section:
    """One benchmark's tables. Each figure that goes into a cell also goes into `estimates`."""

    def __init__(
        self,
        benchmark: str,
        groups: Mapping[str, Sequence[LoggedRun]],
        against: str | None,
        all_tables: bool,
    ) -> None:
        self.benchmark = benchmark
        self.estimates: list[dict[str, Any]] = []  # unrounded
        self._cohorts = [cohort for split in SPLITS for cohort in cohorts(groups, split)]
        self._caveats: dict[str, set[str]] = defaultdict(set)  # by label, whatever the split
        for cohort in self._cohorts:
            self._caveats[cohort.label] |= cohort.caveats
        if not self._cohorts:
            note(f"{benchmark} has no column Average/AverageReturn, so no figures")

        rows = {
            measure: [(c, row) for c in self._cohorts for row in self._measure_rows(c, measure)]
            for measure in reversed(MEASURES)
        }
        headings = [*_IN_PAPERS, "IQM", "Inner steps", "After, by seed"]
        measures = [Table(MEASURES[m], headings, [row for _, row in rows[m]]) for m in rows]
        classes, improvement = [*map(self._class_table, SPLITS)], self._improvement_table(against)
        details = [_settings_table(groups), self._runs_table(groups)]
        self.tables = [t for t in (*measures, *classes, improvement, *details) if t.rows]

        # A paper shows each group on its test tasks if it has any, in success if all have that.
        last_split = {cohort.label: cohort.split for cohort in self._cohorts}
        foremost = [c for c in self._cohorts if c.split == last_split[c.label]]
        measure = _shared_measure(foremost)
        chosen = [row for c, row in rows[measure] if c.split == last_split[c.label]]
        main = measures if all_tables else [Table(MEASURES[measure], headings, chosen)]
        main = [Table(t.title, _IN_PAPERS, [r[: len(_IN_PAPERS)] for r in t.rows]) for t in main]
        self.for_paper = [t for t in (*main, *classes * all_tables, improvement) if t.rows]

    @property
    def notes(self) -> list[str]:
        """How the tests were scored, and their caveats. Each names its groups, unless it is all."""
        whose: dict[str, dict[str, None]] = defaultdict(dict)
        for cohort in self._cohorts:
            protocol, texts = cohort.protocol, sorted(self._caveats[cohort.label])
            if protocol.scoring and cohort.split != "train":
                texts.insert(0, f"Tests score {ACTIONS[protocol.scoring]} actions.")
            if length := protocol.adaptation_length:
                texts.append(f"Adaptation uses at most {length} steps of each episode.")
            for text in texts:
                whose[text][cohort.label] = None
        return [
            text if len(labels) == len(self._caveats) else f"{'; '.join(labels)}: {text}"
            for text, labels in whose.items()
        ]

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
            each = (f"{r.run.config.seed}: " if r.run.config else "" for r in cohort.results)
            values = (stage[None][measure] for stage in cohort.stages(steps))
            yield [
                *(cohort.name, _tasks(cohort), str(seeds), _episodes(cohort, steps), before),
                self._cell(cohort.mean(steps, measure), style, *about, "after"),
                self._cell(cohort.gain(steps, measure), f"+z{style}", *about, "gain"),
                self._cell(middle, style, *about, "iqm"),
                _MISSING if steps is None else str(steps),
                "; ".join(
                    seed + format_number(value, style)
                    for seed, value in zip(each, values, strict=True)
                    if np.isfinite(value)
                ),
            ]

    def _class_table(self, split: str) -> Table:
        columns = [cohort for cohort in self._cohorts if cohort.split == split]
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
            f"Success by class on {SPLITS[split]}: "
            f"{'untrained → ' * has_untrained}before adaptation → after it",
            ["Class", *(cohort.caption for cohort in columns)],
            [[name, *(cell(cohort, name) for cohort in columns)] for name in class_names(columns)],
        )

    def _improvement_table(self, against: str | None) -> Table:
        rows = []
        for theirs in (cohort for cohort in self._cohorts if cohort.label == against):
            for ours in (
                c for c in self._cohorts if c.split == theirs.split and c.label != against
            ):
                measure = _shared_measure([ours, theirs])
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
        sources = {(r.run.path, c.split): r.source for c in self._cohorts for r in c.results}
        splits = dict.fromkeys(cohort.split for cohort in self._cohorts)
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
    ) -> str:
        if estimate is None:
            return _MISSING
        (low, high), protocol = estimate.interval or (None, None), cohort.protocol
        seeds = cohort.scores(steps, measure, task).size
        if steps == UNTRAINED:
            steps, protocol = 0, protocol._replace(iterations=0, test_episodes=None)
        self.estimates.append(
            {"benchmark": self.benchmark, "algorithm": cohort.name, "split": cohort.split}
            | {"measure": measure, "statistic": statistic, "seeds": seeds, "class": task}
            | {"inner_steps": steps, "against": against}
            | {"value": estimate.value, "low": low, "high": high}
            | protocol.columns(steps)
            | {"unfinished": cohort.results[0].run.is_unfinished}
            | {"caveats": " ".join(sorted(self._caveats[cohort.label]))}
        )
        return estimate.text(style)


Report = Sequence[Section]


def make_report(
    comparison: Comparison, against: str | None = None, all_tables: bool = False
) -> Report:
    """`against` labels a group to compare the others with. `all_tables` go into a paper."""
    labels = {label: None for groups in comparison.values() for label in groups}
    if against is not None and against not in labels:
        raise unknown_choice("label", against, labels)
    return [
        Section(benchmark or "Logs", groups, against, all_tables)
        for benchmark, groups in comparison.items()
    ]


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
    return SPLITS[cohort.split].removesuffix(" tasks")


def _episodes(cohort: Cohort, steps: Steps) -> str:
    episodes = cohort.protocol.episodes_before(steps)
    return _MISSING if episodes is None else str(episodes)
