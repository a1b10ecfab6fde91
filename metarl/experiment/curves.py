"""`curves.png`: a run's learning curves."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

from metarl.experiment.run_folder import CURVES, PROGRESS


def save_run_curves(folder: Path) -> None:
    with (folder / PROGRESS).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    figure = Figure()
    axes = figure.subplots()
    for column in ("PreAdaptation/Average/AverageReturn", "Average/AverageReturn"):
        axes.plot([float(row[column]) for row in rows if row.get(column)], label=column)
    axes.legend()
    figure.savefig(folder / CURVES)
