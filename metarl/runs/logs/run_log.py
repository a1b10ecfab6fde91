"""Where a run's dowel logs go: the terminal, debug.log, progress.csv, TensorBoard and curves."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch
from dowel import LogOutput, TabularInput, logger, tabular
from tqdm import tqdm

from metarl.errors import RunError, note
from metarl.runs.logs.csv_writer import ProgressCsv, unescape
from metarl.runs.logs.curves import save_run_curves
from metarl.runs.logs.event_file import EventFile
from metarl.runs.run_folder import CURVES, DEBUG_LOG, PROGRESS, write_atomically, writing
from metarl.scoring.columns import BEFORE, HELD_OUT, OVERALL, PREFIXES

MOST_CLASSES = 128  # with columns of their own, over all splits
_COUNT = "/NumEpisodes"  # one of those
SECONDS_TO_FIRST_CURVES = 5
SECONDS_BETWEEN_CURVES = 120


class RunLog(LogOutput):
    """An output of dowel's global logger, starting from the rows in a checkpoint's `progress`.

    However often an algorithm logs the table, an iteration makes one row.
    """

    def __init__(self, folder: Path, progress: str) -> None:
        self._folder = folder
        self._csv = ProgressCsv(progress)
        self._held_open: set[str] = set()
        self._write_csv()
        self._events = EventFile(folder, self._csv.rows())
        self._values: dict[str, Any] = {}
        self._curves_due = time.monotonic() + SECONDS_TO_FIRST_CURVES

    def __enter__(self) -> "RunLog":
        _clear_table()
        logger.add_output(self)
        return self

    def __exit__(self, *exception: object) -> None:
        logger.remove_output_type(RunLog)
        _clear_table()

    @property
    def types_accepted(self) -> tuple[type, ...]:
        return (str, TabularInput)

    def record(self, data: str | TabularInput, prefix: str = "") -> None:
        """Text goes above the progress bar and into debug.log. The wide table goes to neither."""
        if isinstance(data, str):
            self.note(prefix + data)
            tqdm.write(prefix + data, file=sys.stdout)
            sys.stdout.flush()
            return
        for name, value in data.as_dict.items():
            # dowel takes tensors and arrays for tables, even those of one number.
            if isinstance(value, torch.Tensor | np.ndarray) and value.reshape(-1).shape == (1,):
                value = value.item()
            if np.isscalar(value):
                self._values[name] = int(value) if isinstance(value, bool | np.bool_) else value
                data.mark(name)

    @property
    def progress(self) -> str:
        return self._csv.text

    def say(self, text: str) -> None:
        logger.log(text)

    def note(self, text: str) -> None:
        """Write to debug.log alone."""
        path = self._folder / DEBUG_LOG
        with writing(path), path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} | {text}\n")

    def add_columns(self, columns: Mapping[str, Any]) -> None:
        for name, value in columns.items():
            tabular.record(name, value)

    def figures(self) -> dict[str, Any]:
        """What has been recorded in this iteration so far, here or on `dowel.tabular`."""
        self.record(tabular)
        return dict(self._values)

    def end_row(self) -> dict[str, Any]:
        """Add those figures to `progress`, and return them."""
        logger.log(tabular)
        values, self._values = self._values, {}
        self._last_row = self._csv.append(self._within_class_limit(values))
        return values

    def write_row(self, iteration: int) -> None:
        """Write the ended row to the files."""
        self._write_csv()
        self._events.append(self._last_row, iteration)
        logger.dump_all(iteration)  # for outputs that the user added
        tabular.clear()
        if time.monotonic() > self._curves_due:
            self.draw_curves()

    def draw_curves(self) -> None:
        self._curves_due = time.monotonic() + SECONDS_BETWEEN_CURVES
        with self._unless_held_open(CURVES), writing(self._folder / CURVES):
            save_run_curves(self._folder)

    def _within_class_limit(self, values: dict[str, Any]) -> dict[str, Any]:
        """Names that never repeat would add ten columns each, at every iteration."""
        known = set(map(unescape, self._csv.columns))
        room = MOST_CLASSES - sum(name.endswith(_COUNT) for name in known)
        new = [name for name in values if name.endswith(_COUNT) and name not in known]
        new = [name for name in new if not f"/{name}".endswith(f"/{OVERALL}{_COUNT}")]

        def owner(column: str) -> str:
            group = column.rpartition("/")[0].removeprefix(HELD_OUT).removeprefix(PREFIXES["val"])
            return group.removeprefix(BEFORE)

        dropped = set(map(owner, new[max(room, 0) :]))
        return {k: v for k, v in values.items() if k in known or owner(k) not in dropped}

    def _write_csv(self) -> None:
        with self._unless_held_open(PROGRESS):
            write_atomically(self._folder / PROGRESS, self._csv.text.encode())

    @contextmanager
    def _unless_held_open(self, name: str) -> Iterator[None]:
        """On Windows a spreadsheet locks its file. Each write is whole, so the next catches up."""
        try:
            yield
            self._held_open.discard(name)
        except RunError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            if name not in self._held_open:
                note(f"warning: {error}; close it there, and the next write or a resume updates it")
            self._held_open.add(name)


def _clear_table() -> None:
    tabular.mark_all()  # or dowel warns of each value that no output took
    tabular.clear()
