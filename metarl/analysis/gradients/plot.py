"""The picture of a comparison on a benchmark."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.ticker import NullFormatter

from metarl.analysis.gradients.sampled import SampledGradients
from metarl.runs.logs.figures import saved_figure

SUFFIXES = [f".{name}" for name in FigureCanvasBase.get_supported_filetypes()]


def save_plot(result: SampledGradients, path: Path) -> None:
    """Variances relative to MAML's, beside the cosines between the mean gradients."""
    entries = result.as_dict()["estimators"]
    variances = np.array([entry["relative_variance"] for entry in entries.values()], float)
    cosines = np.array([list(entry["cosines"].values()) for entry in entries.values()], float)
    with saved_figure(path, 2.2 + 0.36 * len(entries)) as figure:
        figure.suptitle(result.title)
        left, right = figure.subplots(1, 2, sharey=True)
        _draw_variances(left, variances)
        _draw_cosines(right, cosines)
        left.set_yticks(range(len(entries)), entries)
        right.set_xticks(range(len(entries)), entries, rotation=35, ha="right")


def _draw_variances(axes: Axes, ratios: np.ndarray) -> None:
    """(E,) ratios as dots: on a log scale a bar would have no meaningful start."""
    rows = np.flatnonzero(ratios > 0)
    axes.axvline(1, color="grey", linewidth=1)
    axes.hlines(rows, 1, ratios[rows])
    axes.plot(ratios[rows], rows, "o")
    for row in rows:
        side = 1 if ratios[row] >= 1 else -1
        axes.annotate(
            f"{ratios[row]:,.0f}" if ratios[row] >= 100 else f"{ratios[row]:.3g}",
            (ratios[row], row),
            (7 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
        )
    axes.set(xscale="log", xmargin=0.2, title="Variance / MAML's")
    # The usual labels are mathtext, which `saved_figure` turns off.
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_cosines(axes: Axes, cosines: np.ndarray) -> None:
    """(E, E), with NaN for a mean of zero."""
    axes.imshow(cosines, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for row, column in np.argwhere(np.isfinite(cosines)):
        cosine = cosines[row, column]
        colour = "white" if abs(cosine) > 0.6 else "black"
        axes.text(column, row, f"{cosine:.2f}", ha="center", va="center", color=colour, size=8)
    axes.set_title("Cosine between mean gradients")
