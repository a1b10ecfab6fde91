"""`metarl plot`: for each benchmark, its learning curves, its evaluations and success by class."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from metarl.analysis import adaptation_plots
from metarl.analysis.outputs import prepare_output
from metarl.analysis.run_results import Cohort, class_names, cohorts, names_in, require_names
from metarl.analysis.runs import Comparison, LoggedRun, compare
from metarl.errors import UsageError, note, unknown_choice
from metarl.inputs.settings import checked
from metarl.runs.logs.curves import PANELS, curves_height, draw_curves, with_final_test
from metarl.runs.logs.figures import WIDTH, add_legend, colour, saved_figure
from metarl.scoring.columns import SPLITS

SUFFIXES = (".png", ".svg", ".pdf")
# Beyond this, the names are those of single tasks, and would not fit.
_MOST_CLASSES = 60
_BEFORE: dict[str, Any] = {"marker": "D", "ms": 4, "mec": "black", "mfc": "white", "ls": "none"}


def plot(
    *paths: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    labels: Mapping[str, str] | None = None,
    panels: Sequence[str] = (),
    size: Sequence[float] | None = None,
    names: Sequence[str] = (),
) -> Figure:
    """The figure of `metarl plot`, written to `out` if that is given. `size` is in inches."""
    comparison = compare(map(Path, paths), labels)
    if out is not None:
        prepare_output(Path(out), SUFFIXES, map(Path, paths))
    return save_plot(comparison, None if out is None else Path(out), panels, size, names)


def save_plot(
    comparison: Comparison,
    path: Path | None,
    panels: Sequence[str] = (),
    size: Sequence[float] | None = None,
    names: Sequence[str] = (),
) -> Figure:
    every = [run for groups in comparison.values() for runs in groups.values() for run in runs]
    final = [*adaptation_plots.PANELS, "classes"]
    for name in panels:
        if name not in (*PANELS, *final) and not any(name in r.progress.columns for r in every):
            raise unknown_choice("panel", name, [*PANELS, *final, "any logged column"])
    require_names(comparison, names)
    size = checked("size", size, tuple[float, ...] | None, least=1, most=200)
    sections: list[tuple[float, Callable[[FigureBase], None]]] = []
    for benchmark, groups in comparison.items():
        logs = {
            label + _unfinished(runs): [
                with_final_test(run.progress, run.path.parent) if run.config else run.progress
                for run in runs
            ]
            for label, runs in groups.items()
        }
        if not panels or set(panels) - {*final}:
            draw = partial(draw_curves, groups=logs, title=benchmark, only=panels)
            sections.append((curves_height(logs, panels), draw))
        evaluations = {name: cohorts(groups, name) for name in names or names_in(groups)}
        found = [cohort for each in evaluations.values() for cohort in each]
        for caveat in sorted({caveat for cohort in found for caveat in cohort.caveats}):
            note(f"{benchmark}: {caveat}")
        title = benchmark if len(comparison) > 1 and panels and set(panels) <= {*final} else ""
        sections += adaptation_plots.sections(found, list(groups), panels, names, title)
        splits = {
            name: found
            for name, found in evaluations.items()
            if (names or name in SPLITS) and 0 < len(class_names(found)) <= _MOST_CLASSES
        }
        if splits and (not panels or "classes" in panels):
            height = 1.2 + max(
                len(class_names(found)) * (0.12 + 0.11 * len(found)) + 0.2 * len(found)
                for found in splits.values()
            )
            sections.append((height, partial(_draw_classes, splits=splits, labels=list(groups))))
    if not sections:
        raise UsageError(f"these runs have nothing to draw in {', '.join(panels)}")
    heights = [height for height, _ in sections]
    width, height = size or (WIDTH, sum(heights))
    with saved_figure(path, height, width) as figure:
        parts = figure.subfigures(len(sections), height_ratios=heights, squeeze=False)
        for part, (_, section) in zip(parts.flat, sections, strict=True):
            section(part)
    return figure


def _unfinished(runs: Sequence[LoggedRun]) -> str:
    count = sum(run.is_unfinished for run in runs)
    return "" if not count else ", unfinished" if len(runs) == 1 else f", {count} unfinished"


def _draw_classes(
    figure: FigureBase, splits: Mapping[str, Sequence[Cohort]], labels: Sequence[str]
) -> None:
    """A bar for each class and cohort. A whole group has the colour of its curves."""
    keys = list(dict.fromkeys([*labels, *(c.name for found in splits.values() for c in found)]))
    panels, legend = figure.subplots(1, len(splits), squeeze=False), {}
    for axes, (split, found) in zip(panels.flat, splits.items(), strict=True):
        names, thickness = class_names(found), 0.8 / len(found)
        for number, cohort in enumerate(found):
            color = colour(keys.index(cohort.name))
            legend[cohort.caption] = Line2D([], [], color=color, lw=5)
            for row, name in enumerate(names):
                y = row - 0.4 + (number + 0.5) * thickness
                if (after := cohort.scores(cohort.steps, "SuccessRate", name)).size:
                    axes.barh(y, after.mean(), thickness, color=color)
                    axes.hlines(y, after.min(), after.max(), color="0.3", linewidth=1)
                if (before := cohort.scores(0, "SuccessRate", name)).size:
                    axes.plot(before.mean(), y, **_BEFORE)
        axes.set_title(f"Final success by class\non {SPLITS.get(split, split)}")
        axes.set_yticks(np.arange(len(names)), names)
        axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x")
    add_legend(
        figure,
        [
            *legend.items(),
            ("before adaptation", Line2D([], [], **_BEFORE)),
            ("after adaptation", Line2D([], [], color="0.6", linewidth=7)),
            ("range over seeds", Line2D([], [], color="0.3", linewidth=1)),
        ],
    )
