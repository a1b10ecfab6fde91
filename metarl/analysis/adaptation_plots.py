"""Panels of evaluations: scores against episodes of experience, and against a task's parameter."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator, PercentFormatter

from metarl.analysis.run_results import (
    WRONG_TASK,
    Cohort,
    foremost,
    read_result,
    scores_of,
    with_curves,
)
from metarl.evaluation.task_values import parameters
from metarl.runs.logs.figures import add_legend, colour, legend_height
from metarl.runs.logs.protocol import CURVE
from metarl.scoring.columns import JSON_KEYS, MEASURES, SPLITS

PANELS = [f"{x}-{y.lower()}" for x in ("adaptation", "tasks") for y in MEASURES.values()]
_MOST_PARAMETERS, _MOST_UNASKED = 8, 2
_BINS = 8
_SAME_RANGE = 0.05  # of its width: a range is known only from draws
_MARKERS = "osD^vP*<>"
_WRONG: dict[str, Any] = {"marker": "x", "ms": 8, "mew": 1.8, "ls": "none"}
_TRAINING: dict[str, Any] = {"color": "0.9", "lw": 0, "zorder": 0}

Key = list[tuple[str, Any]]  # a legend's entries
Style = Callable[[Cohort], dict[str, Any]]
Panel = tuple[Sequence[Cohort], Callable[[Axes, Sequence[Cohort], Style], Key]]


def sections(
    found: Sequence[Cohort],
    labels: Sequence[str],
    only: Sequence[str],
    names: Sequence[str],
    title: str,
) -> list[tuple[float, Callable[[FigureBase], None]]]:
    """The height and the drawing of these panels, if any has something to show."""
    curves = with_curves(found, names) or (foremost(found) if only else [])
    named = [cohort for cohort in found if cohort.evaluation not in (*SPLITS, CURVE)]
    by_task = [c for c in (found if names else [*foremost(found), *named]) if _points(c)]
    varying = list({name: None for cohort in by_task for name in _points(cohort)})
    # Across classes, one parameter need not mean one thing.
    is_simple = len(varying) <= _MOST_UNASKED and all(len(c.stages(0)[0]) <= 2 for c in by_task)
    panels: list[Panel] = []
    for name in only or PANELS[: 2 + is_simple]:
        if name not in PANELS:
            continue
        measure = next(key for key, label in MEASURES.items() if name.endswith(label.lower()))
        chosen = curves if name.startswith("adaptation") else by_task
        if not (chosen := [c for c in chosen if c.scores(c.steps, measure).size]):
            continue
        if name.startswith("adaptation"):
            panels.append((chosen, partial(_draw_adaptation, measure=measure)))
        else:
            draw = partial(_draw_tasks, measure=measure, trained=_training_ranges(found))
            panels += [(chosen, partial(draw, parameter=p)) for p in varying[:_MOST_PARAMETERS]]
    height = 0.4 + 3.0 * -(-len(panels) // 2) + legend_height([*labels, "adapted on a wrong task"])
    return [(height, partial(_draw, panels=panels, labels=labels, title=title))] if panels else []


def _draw(figure: FigureBase, panels: Sequence[Panel], labels: Sequence[str], title: str) -> None:
    """A group has the colour of its learning curves, and an evaluation its own marker."""
    shown = [cohort for chosen, _ in panels for cohort in chosen]
    groups = list(dict.fromkeys([*labels, *(cohort.name for cohort in shown)]))
    evaluations = list(dict.fromkeys(map(_evaluation, shown)))

    def style(cohort: Cohort) -> dict[str, Any]:
        marker = _MARKERS[evaluations.index(_evaluation(cohort)) % len(_MARKERS)]
        return {"color": colour(groups.index(cohort.name)), "marker": marker, "ms": 4.5}

    key: dict[str, Any] = {}
    for cohort in shown:
        seeds = f" ({len(cohort.results)} seeds)" * (len(cohort.results) > 1)
        key[cohort.name + seeds] = Line2D([], [], color=style(cohort)["color"], lw=5)
    for cohort in shown if evaluations != [SPLITS["test"]] else ():
        key[_evaluation(cohort)] = Line2D([], [], color="black", marker=style(cohort)["marker"])
    grid = figure.add_gridspec(-(-len(panels) // 2), min(len(panels), 2))
    for index, (chosen, draw) in enumerate(panels):
        key |= draw(figure.add_subplot(grid[index]), chosen, style)
    if title:
        figure.suptitle(title)
    add_legend(figure, list(key.items()))


def _evaluation(cohort: Cohort) -> str:
    return SPLITS.get(cohort.tasks, cohort.tasks)


def _draw_adaptation(axes: Axes, shown: Sequence[Cohort], style: Style, *, measure: str) -> Key:
    key: Key = []
    for cohort in shown:
        curve, color = cohort.curve(), style(cohort)["color"]
        seeds = [scores_of(stages, measure) for stages in curve.values()]
        if len(curve) == 1:  # it does not adapt
            axes.axhline(seeds[0].mean(), color=color, linestyle=":")
        axes.plot(list(curve), [np.mean(s) for s in seeds], **style(cohort))
        low, high = [s.min() for s in seeds], [s.max() for s in seeds]
        axes.fill_between(list(curve), low, high, color=color, alpha=0.2, lw=0)
        if (wrong := cohort.scores(WRONG_TASK, measure)).size:
            axes.plot(max(curve), wrong.mean(), color=color, **_WRONG)
            key = [("adapted on a wrong task", Line2D([], [], color="black", **_WRONG))]
    counts = sorted({count for cohort in shown for count in cohort.curve()})
    in_memory = all(cohort.in_memory for cohort in shown)
    if max(counts, default=0) > 10:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(counts, [str(count + in_memory) for count in counts])
    _label(axes, measure, "by experience", "episode" if in_memory else "episodes of experience")
    return key


def _draw_tasks(
    axes: Axes,
    shown: Sequence[Cohort],
    style: Style,
    *,
    measure: str,
    parameter: str,
    trained: dict[tuple[str, str], list[float]],
) -> Key:
    """A dot for each task of each seed, and a line through the means of equally full bins."""
    for cohort in (cohort for cohort in shown if parameter in _points(cohort)):
        x, y = np.array(_points(cohort, measure)[parameter]).T
        edges = np.unique(x)
        is_chosen = "tasks" in cohort.results[0].saved["changes"]
        if not is_chosen and len(edges) > (bins := int(np.clip(len(x) // 4, 1, _BINS))):
            edges = np.unique(np.quantile(x, np.arange(bins) / bins, method="lower"))
        members = [np.digitize(x, edges) == number + 1 for number in range(len(edges))]
        axes.scatter(x, y, s=6, color=style(cohort)["color"], alpha=0.2, lw=0)
        axes.plot(*([values[m].mean() for m in members] for values in (x, y)), **style(cohort))
    _label(axes, measure, "after adaptation, by task", parameter)
    ends = {style(c)["color"]: trained.get((c.label, parameter)) for c in shown}
    if not (spans := {color: (min(x), max(x)) for color, x in ends.items() if x}):
        return []
    hull = np.min([*spans.values()]), np.max([*spans.values()])
    if np.allclose([*spans.values()], hull, rtol=0, atol=_SAME_RANGE * np.ptp(hull)):
        axes.axvspan(*hull, **_TRAINING)
    else:
        for color, span in spans.items():
            axes.axvspan(*span, **_TRAINING | {"color": color, "alpha": 0.12})
    return [("training range", Patch(**_TRAINING))]


def _points(cohort: Cohort, measure: str = "AverageReturn") -> dict[str, list[tuple[float, float]]]:
    """For each parameter that varies, its value and the adapted policy's score in every task."""
    points = defaultdict(list)
    for saved in (result.saved for result in cohort.results if "tasks" in result.saved):
        scores = saved["steps"][cohort.steps]["per_goal"][JSON_KEYS[measure]]
        for task, score in zip(saved["tasks"], scores or (), strict=False):
            for name, value in parameters(task):
                points[name].append((value, score))
    is_shifted = bool(cohort.protocol.changes)  # then one value tells, beside those of training
    return {k: pairs for k, pairs in points.items() if is_shifted or len({x for x, _ in pairs}) > 1}


def _training_ranges(found: Sequence[Cohort]) -> dict[tuple[str, str], list[float]]:
    """By group and parameter, each run's ends. A shifted environment cannot tell them."""
    ends: dict[tuple[str, str], list[float]] = defaultdict(list)
    for label, result in ((c.label, result) for c in found for result in c.results):
        own = result if result.saved.get("training_range") else read_result(result.run, "test")
        for name, both in (own.saved.get("training_range", {}) if own else {}).items():
            ends[label, name] += both
    return dict(ends)


def _label(axes: Axes, measure: str, title: str, x_label: str) -> None:
    axes.set(title=f"{MEASURES[measure]} {title}", xlabel=x_label)
    axes.grid()
    if measure == "SuccessRate":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        top = min(max(axes.get_ylim()[1], 0.1), 1.03)
        axes.set_ylim(-0.03 * top, top)
