"""`metarl plot` and `report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metarl.cli.flags import add_command
from metarl.errors import UsageError


def add_commands(commands: Any) -> None:
    add = _add_comparison(commands, plot, ".png, .svg or .pdf: plot.png or trajectories.png")
    add("--trajectories", action="store_true", help="draw a 2D task's paths, and not the curves")
    add("--seed", type=int, metavar="N", help="draws the goals of --trajectories")
    panels = "such as test-return, adaptation-success, tasks-return, classes or a logged column"
    add("--panels", nargs="+", metavar="NAME", help=panels)
    add("--size", type=float, nargs=2, metavar=("W", "H"), help="in inches")

    add = _add_comparison(commands, report, ".md, .tex, .csv or .json: printed Markdown")
    add("--against", metavar="LABEL", help="add each group's probability of improving on this one")
    add("--measure", choices=["return", "success"], help="show this one alone")
    add("--all-tables", action="store_true", help="add every split, the classes and the costs")


def _add_comparison(commands: Any, function: Any, outputs: str) -> Any:
    """A command on runs, and the function that adds its own arguments."""
    add = add_command(commands, function.__name__, function).add_argument
    add("paths", type=Path, nargs="+", metavar="DIR", help="a run folder, a tree, or a CSV file")
    add("--out", type=Path, metavar="FILE", help=f"{outputs} by default")
    label = "rename a group, given by its label or its folder; may be repeated"
    add("--label", action="append", nargs=2, metavar=("OLD", "NEW"), help=label)
    names = "show only these evaluations: splits, or names given to `metarl evaluate`"
    add("--name", nargs="+", dest="names", metavar="NAME", help=names)
    return add


def plot(
    paths: list[Path],
    out: Path | None = None,
    trajectories: bool = False,
    label: Sequence[tuple[str, str]] = (),
    **options: Any,
) -> None:
    """Draw learning curves, adaptation curves and scores by task, with seeds as bands."""
    from metarl.analysis.outputs import prepare_output
    from metarl.analysis.plots import SUFFIXES, save_plot
    from metarl.analysis.runs import compare

    for name in options:
        if (name == "seed") != trajectories:
            shown = "name" if name == "names" else name
            raise UsageError(f"--{shown} applies only with{'out' * trajectories} --trajectories")
    out = out or Path("trajectories.png" if trajectories else "plot.png")
    comparison = compare(paths, dict(label))
    prepare_output(out, SUFFIXES, paths)
    if trajectories:
        from metarl.analysis.trajectories import save_trajectories

        save_trajectories(comparison, out, **options)
    else:
        save_plot(comparison, out, **options)
    print(f"Wrote {out}")


def report(
    paths: list[Path],
    out: Path | None = None,
    label: Sequence[tuple[str, str]] = (),
    **options: Any,
) -> None:
    """Tabulate final results, with intervals over seeds."""
    from metarl.analysis import report_formats

    tables = report_formats.report(*paths, out=out, labels=dict(label), **options)
    print(f"Wrote {out}" if out else str(tables).rstrip())
