"""Matplotlib figures that need no display, and that stay out of pyplot's registry."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from metarl.runs.run_folder import write_atomically

WIDTH = 11.0  # inches

_STYLE: Any = {
    "text.parse_math": False,  # names may hold $
    "text.usetex": False,
    "pdf.fonttype": 42,  # TrueType: conferences refuse Type 3
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "figure.titleweight": "bold",
    "grid.alpha": 0.3,
}


@contextmanager
def saved_figure(path: Path | None, height: float, width: float = WIDTH) -> Iterator[Figure]:
    """A figure of this size in inches, which goes to any `path` in the format of its suffix."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        if path is None:
            figure.draw_without_rendering()  # ticks take the style when they are first drawn
            return
        content = io.BytesIO()
        figure.savefig(content, format=path.suffix[1:].lower(), dpi=110)
    write_atomically(path, content.getvalue())


def colour(index: int) -> Any:
    """The usual ten colours, then their paler forms."""
    return matplotlib.colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def add_legend(figure: Any, entries: Sequence[tuple[str, Artist]]) -> None:
    """A legend under the panels."""
    labels = [textwrap.fill(label, 120) for label, _ in entries]
    legend = figure.legend(
        [handle for _, handle in entries],
        ["-"] * len(entries),  # set below, since Matplotlib hides a label that starts with _
        loc="outside lower center",
        ncols=_legend_columns(labels, figure.bbox.width / figure.dpi),
        frameon=False,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def legend_height(labels: Sequence[str]) -> float:
    """In inches."""
    lines = sum(len(textwrap.wrap(label, 120)) for label in labels)
    return 0.22 * -(-lines // _legend_columns(labels))


def _legend_columns(labels: Sequence[str], width: float = WIDTH) -> int:
    return max(1, round(130 * width / WIDTH) // (max(map(len, labels)) + 8))
