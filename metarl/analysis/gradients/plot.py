"""The picture of a comparison on a benchmark."""

import os
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from metarl.analysis.gradients.sampled import SampledGradients
from metarl.errors import UsageError, unknown_choice


def require_plot_path(path: Path) -> None:
    """Refuse now what would otherwise fail after the sampling."""
    formats = FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise unknown_choice("--out format", path.suffix[1:], formats)
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UsageError(f"--out {path} is not a file in a folder that exists and is writable")


def save_plot(result: SampledGradients, path: str | os.PathLike[str]) -> None:
    """Variances relative to MAML's, beside the cosines between the mean gradients."""
    entries = result.as_dict()["estimators"]
    figure = Figure(figsize=(11, 2.2 + 0.36 * len(entries)), layout="constrained")
    figure.suptitle(result.title)
    left, right = figure.subplots(1, 2, sharey=True)
    _draw_variances(left, np.array([e["relative_variance"] for e in entries.values()], float))
    _draw_cosines(right, np.array([list(e["cosines"].values()) for e in entries.values()], float))
    left.set_yticks(range(len(entries)), entries)
    right.set_xticks(range(len(entries)), entries, rotation=35, ha="right")
    figure.savefig(path, dpi=130)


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


def _draw_cosines(axes: Axes, cosines: np.ndarray) -> None:
    """(E, E), with NaN for a mean of zero."""
    axes.imshow(cosines, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for row, column in np.argwhere(np.isfinite(cosines)):
        cosine = cosines[row, column]
        colour = "white" if abs(cosine) > 0.6 else "black"
        axes.text(column, row, f"{cosine:.2f}", ha="center", va="center", color=colour, size=8)
    axes.set_title("Cosine between mean gradients")
