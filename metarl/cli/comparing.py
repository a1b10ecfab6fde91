"""`metarl plot` and `report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metarl.cli.flags import add_command
from metarl.errors import UsageError

_PATHS_HELP = "a run folder, a tree of them, or a CSV file"


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "plot", plot)
    parser.add_argument("paths", type=Path, nargs="+", metavar="DIR", help=_PATHS_HELP)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .png, .svg or .pdf file: plot.png or trajectories.png by default",
    )
    parser.add_argument(
        "--trajectories", action="store_true", help="draw a 2D task's paths, and not the curves"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="draws the goals of --trajectories")
    parser.add_argument(
        "--panels",
        nargs="+",
        metavar="NAME",
        help="such as train-return, val-success, test-return, classes or a logged column",
    )
    parser.add_argument("--size", type=float, nargs=2, metavar=("W", "H"), help="in inches")
    _add_labels(parser)

    parser = add_command(commands, "report", report)
    parser.add_argument("paths", type=Path, nargs="+", metavar="DIR", help=_PATHS_HELP)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .md, .tex, .csv or .json file; or else Markdown is printed",
    )
    parser.add_argument(
        "--against", metavar="LABEL", help="add each group's probability of improving on this one"
    )
    parser.add_argument(
        "--all-tables", action="store_true", help="in .tex: every table of results, and not one"
    )
    _add_labels(parser)


def _add_labels(parser: Any) -> None:
    parser.add_argument(
        "--label",
        action="append",
        nargs=2,
        metavar=("OLD", "NEW"),
        help="rename a group, given by its label or its folder; may be repeated",
    )


def plot(
    paths: list[Path],
    out: Path | None = None,
    trajectories: bool = False,
    label: Sequence[tuple[str, str]] = (),
    **options: Any,
) -> None:
    """Draw learning curves before and after adaptation, with seeds as bands."""
    from metarl.analysis.outputs import prepare_output
    from metarl.analysis.plots import SUFFIXES, save_plot
    from metarl.analysis.runs import compare

    for name in options:
        if (name == "seed") != trajectories:
            raise UsageError(f"--{name} applies only with{'out' * trajectories} --trajectories")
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
    against: str | None = None,
    all_tables: bool = False,
) -> None:
    """Tabulate final results, with intervals over seeds."""
    from metarl.analysis.outputs import prepare_output
    from metarl.analysis.report import make_report
    from metarl.analysis.report_formats import FORMATS
    from metarl.analysis.runs import compare
    from metarl.runs.run_folder import write_atomically

    tables = make_report(compare(paths, dict(label)), against, all_tables)
    if out is None:
        print(FORMATS[".md"](tables), end="")
        return
    prepare_output(out, FORMATS, paths)
    write_atomically(out, FORMATS[out.suffix.lower()](tables).encode())
    print(f"Wrote {out}")
