"""Where a run's dowel logs go: the terminal, debug.log, progress.csv, TensorBoard and curves."""

import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch
from dowel import LogOutput, TabularInput, logger, tabular
from tqdm import tqdm

from metarl.experiment.curves import save_run_curves
from metarl.experiment.event_file import EventFile
from metarl.experiment.progress_csv import ProgressCsv
from metarl.experiment.run_folder import CURVES, DEBUG_LOG, PROGRESS, write_atomically, writing

SECONDS_TO_FIRST_CURVES = 5
SECONDS_BETWEEN_CURVES = 120


class RunLog(LogOutput):
    """An output of dowel's global logger, starting from the rows in a checkpoint's `progress`.

    However often an algorithm logs the table, an iteration makes one row.
    """

    def __init__(self, folder: Path, progress: str) -> None:
        self._folder = folder
        self._csv = ProgressCsv(progress)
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
            with suppress(BrokenPipeError):  # as after `| head`, which must not end the run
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

    def end_row(self) -> dict[str, Any]:
        """Add what was recorded, here or on `dowel.tabular`, to `progress`, and return it."""
        logger.log(tabular)
        values, self._values = self._values, {}
        self._last_row = self._csv.append(values)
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
        with writing(self._folder / CURVES):
            save_run_curves(self._folder)

    def _write_csv(self) -> None:
        write_atomically(self._folder / PROGRESS, self._csv.text.encode())


def _clear_table() -> None:
    tabular.mark_all()  # or dowel warns of each value that no output took
    tabular.clear()
