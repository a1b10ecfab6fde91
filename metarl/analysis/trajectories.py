"""Paths in the plane, before and after adaptation."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from metarl.analysis.runs import Comparison, LoggedRun
from metarl.envs.base import Task
from metarl.envs.points import PointFamily
from metarl.errors import UsageError
from metarl.evaluation.trained_run import TrainedRun
from metarl.runs.loading import load_run
from metarl.runs.logs.figures import add_legend, saved_figure
from metarl.scoring.text_tables import format_number

_GOALS, _PATHS = 4, 10
_BEFORE, _AFTER = "0.65", "tab:blue"
_GOAL: dict[str, Any] = {"marker": "*", "ms": 15, "mfc": "orange", "mec": "black", "ls": "none"}


def save_trajectories(comparison: Comparison, path: Path, seed: int = 1) -> None:
    """A row for the first seed of each group. Rows of one benchmark show the same goals."""
    rows = [
        (f"{benchmark}: {label}", *_load(runs[0]))
        for benchmark, groups in comparison.items()
        for label, runs in groups.items()
    ]
    with saved_figure(path, 0.3 + 3.5 * len(rows)) as figure:
        parts = figure.subfigures(len(rows), squeeze=False)
        for part, (title, run, extent) in zip(parts.flat, rows, strict=True):
            part.suptitle(f"{title} (seed {run.config.seed})", wrap=True)
            tasks = run.tasks(goals=_GOALS, seed=seed)
            one_of_each_class = tasks[:: len(tasks) // _GOALS]
            panels = part.subplots(1, _GOALS, sharey=True)
            for axes, task in zip(panels, one_of_each_class, strict=True):
                _draw_task(axes, run, task, seed)
                axes.set(xlim=(-extent, extent), ylim=(-extent, extent), aspect="equal")
        add_legend(
            parts.flat[-1],
            [
                ("before adaptation", Line2D([], [], color=_BEFORE)),
                ("after adaptation", Line2D([], [], color=_AFTER)),
                ("end of an episode", Line2D([], [], color="black", marker=".", ls="none")),
                ("goal", Line2D([], [], **_GOAL)),
            ],
        )


def _load(logged: LoggedRun) -> tuple[TrainedRun, float]:
    """The run, and half the side of its picture."""
    if logged.config is None:
        raise UsageError(f"--trajectories needs a run folder, and {logged.name} is only a log")
    run = load_run(logged.path.parent)
    if not isinstance(family := run.family.unwrapped, PointFamily):
        raise UsageError(
            f"--trajectories is for the points in the plane, and {logged.name} is a run on "
            f"{run.config.benchmark}: try `metarl video`"
        )
    if run.config.view not in ("raw", "scaled"):
        raise UsageError(f"--trajectories draws what the policy saw, and {logged.name} has a view")
    return run, 1.5 * family.extent


def _draw_task(axes: Axes, run: TrainedRun, task: Task, seed: int) -> None:
    batches = run.trial(task, test_episodes=_PATHS, tries=0, seed=seed).batches
    returns = []
    for episodes, color in ((batches[0], _BEFORE), (batches[-1], _AFTER)):
        for positions in episodes.observations[:, :2].split(episodes.lengths.tolist())[:_PATHS]:
            axes.plot(*positions.numpy().T, color=color, linewidth=0.7, alpha=0.6)
            axes.plot(*positions[-1].numpy(), color=color, marker=".", mec="black", zorder=3)
        returns.append(float(episodes.sum_per_episode(episodes.rewards).mean()))
    axes.plot(*task.value, zorder=4, **_GOAL)
    axes.set_title("return " + " → ".join(format_number(value, ".1f") for value in returns))
