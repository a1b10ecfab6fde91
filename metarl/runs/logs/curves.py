"""Learning curves: a run's `curves.png`, and the panels of `metarl plot`."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from metarl.config.schema import read_config
from metarl.errors import UsageError
from metarl.inputs.json_files import read_json
from metarl.runs.logs.csv_reader import ITERATION, STEPS, Progress, read_progress
from metarl.runs.logs.figures import add_legend, colour, legend_height, saved_figure
from metarl.runs.logs.protocol import Protocol
from metarl.runs.run_folder import CONFIG, CURVES, EVALUATION, PROGRESS
from metarl.scoring.columns import JSON_KEYS, MEASURES, SPLITS, column_name

# Each label's runs, which differ only in their seeds.
Groups = Mapping[str, Sequence[Progress]]

PANELS = [f"{split}-{label.lower()}" for label in MEASURES.values() for split in SPLITS]
_MOST_OTHER_COLUMNS = 8
_FEWEST_POINTS = 3  # of a panel that was not asked for
_BEFORE, _AFTER = "before adaptation", "after adaptation"


class _Panel(NamedTuple):
    title: str
    after: str
    before: str = ""
    name: str = ""  # by which it is chosen


def save_run_curves(folder: Path) -> None:
    """Draw `curves.png`. Whatever an algorithm has logged, that never stops its run."""
    try:
        groups, title = {"": [with_final_test(read_progress(folder / PROGRESS), folder)]}, ""
    except UsageError as error:
        groups, title = {}, str(error).removeprefix(f"{folder / PROGRESS}: ")
    with saved_figure(folder / CURVES, curves_height(groups)) as figure:
        draw_curves(figure, groups, title)


def with_final_test(progress: Progress, folder: Path) -> Progress:
    """The log, with the test that ended the run in its last row if that tested in the same way."""
    columns = dict(progress.columns)
    with suppress(UsageError, LookupError, TypeError):  # there may be none yet
        summary, config = read_json(folder / EVALUATION), read_config(folder / CONFIG)
        logged = Protocol.of_log(config, "test", int(progress[ITERATION][-1]))
        if Protocol.of_evaluation(summary, logged.steps) == logged:
            for before, step in ((True, 0), (False, logged.steps)):
                for measure, key in JSON_KEYS.items():
                    if (value := summary["steps"][step][key]) is not None:
                        name = column_name("test", measure, before=before)
                        columns[name] = np.append(progress[name][:-1], value)
    return Progress(columns)


def curves_height(groups: Groups, only: Collection[str] = ()) -> float:
    """The inches that `draw_curves` needs."""
    return (
        0.6 + 3.0 * -(-len(_panels(groups, only)) // 2) + legend_height([*groups, _BEFORE, _AFTER])
    )


def draw_curves(
    figure: FigureBase, groups: Groups, title: str = "", only: Collection[str] = ()
) -> None:
    """A panel for each measure and split, with a colour for each group. `only` names some."""
    panels = _panels(groups, only)
    if title or not panels:
        figure.suptitle(title or "Nothing to draw yet")
    if not panels:
        return
    runs = [run for group in groups.values() for run in group]
    x_name = STEPS if all((run[STEPS] > 0).all() for run in runs) else ITERATION
    grid = figure.add_gridspec(-(-len(panels) // 2), min(len(panels), 2))
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(grid[index])
        for number, group in enumerate(groups.values()):
            _draw_band(axes, group, x_name, panel.before, colour(number), "--")
            _draw_band(axes, group, x_name, panel.after, colour(number), "-")
        _label_axes(axes, panel, x_name, max(run[x_name].max(initial=1) for run in runs))

    entries = [
        (label + f" ({len(group)} seeds)" * (len(group) > 1), Line2D([], [], color=colour(i), lw=5))
        for i, (label, group) in enumerate(groups.items())
        if label
    ]
    if any(run.rows_with(panel.before).size for panel in panels for run in runs):
        key = "black" if entries else colour(0)
        entries.append((_BEFORE, Line2D([], [], color=key, linestyle="--", alpha=0.7)))
        entries.append((_AFTER, Line2D([], [], color=key)))
    if entries:
        add_legend(figure, entries)


def _panels(groups: Groups, only: Collection[str]) -> list[_Panel]:
    runs = [run for group in groups.values() for run in group]
    logged = {name: None for run in runs for name in run.columns if run.rows_with(name).size}
    panels = [
        _Panel(
            f"{label} on {tasks}",
            after,
            column_name(split, measure, before=True),
            f"{split}-{label.lower()}",
        )
        for measure, label in MEASURES.items()
        for split, tasks in SPLITS.items()
        if (after := column_name(split, measure)) in logged
    ]
    if only:
        named = {panel.name: panel for panel in panels} | {
            name: _Panel(name, name) for name in logged
        }
        return [named[name] for name in only if name in named]
    # Someone's own algorithm, or one of garage's for a single task, has other columns.
    others = [name for name in logged if not name.endswith((ITERATION, STEPS))]
    others.sort(key=lambda name: (name.startswith("Time/"), not name.endswith(tuple(MEASURES))))
    panels = panels or [_Panel(name, name) for name in others[:_MOST_OTHER_COLUMNS]]
    points = [max(run.rows_with(panel.after).size for run in runs) for panel in panels]
    filled = [panel for panel, count in zip(panels, points, strict=True) if count >= _FEWEST_POINTS]
    return filled or panels


def _draw_band(
    axes: Axes, runs: Sequence[Progress], x_name: str, name: str, color: Any, linestyle: str
) -> None:
    """The mean and range of the seeds as far as all of them go, and from there each on its own.

    A mean over fewer and fewer seeds would jump where one ends.
    """
    runs = [run for run in runs if run.rows_with(name).size]
    if not runs:
        return
    style = {"color": color, "linestyle": linestyle, "alpha": 1.0 if linestyle == "-" else 0.7}
    shared = reduce(np.intersect1d, (run[ITERATION][run.rows_with(name)] for run in runs))
    x, values = (
        np.stack([run[column][np.isin(run[ITERATION], shared)] for run in runs])
        for column in (x_name, name)
    )
    marker: dict[str, Any] = {"marker": "o", "markersize": 4} if len(shared) < 12 else {}
    fill = color if linestyle == "-" else "white"
    axes.plot(x.mean(0), values.mean(0), markerfacecolor=fill, **style, **marker)
    if len(runs) > 1:
        alpha = 0.2 if linestyle == "-" else 0.08
        axes.fill_between(x.mean(0), values.min(0), values.max(0), color=color, alpha=alpha, lw=0)
    for run in runs:
        rows = run.rows_with(name)
        rows = rows[run[ITERATION][rows] >= shared.max(initial=-np.inf)]
        if len(rows) > 1:
            axes.plot(run[x_name][rows], run[name][rows], linewidth=0.7, **style)


def _label_axes(axes: Axes, panel: _Panel, x_name: str, x_end: float) -> None:
    axes.set_title(panel.title)
    axes.set_xlabel("environment steps" if x_name == STEPS else "iteration")
    axes.set_xlim(-0.02 * x_end, 1.02 * x_end)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
    if panel.after.endswith("SuccessRate"):
        top = min(max(axes.get_ylim()[1], 0.1), 1.03)
        axes.set_ylim(-0.03 * top, top)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
