"""A run's dowel outputs: the terminal, debug.log, progress.csv and TensorBoard."""

import contextlib
import sys
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from dowel import LogOutput, TabularInput, TensorBoardOutput, logger, tabular
from tqdm import tqdm

from metarl.experiment.progress_csv import ProgressCsv, unescape
from metarl.experiment.run_folder import DEBUG_LOG, EVENTS, PROGRESS, writing


class _Messages(LogOutput):
    """Text goes above the progress bar and into debug.log. The wide table goes to neither."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def types_accepted(self) -> tuple[type, ...]:
        return (str,)

    def record(self, data: str, prefix: str = "") -> None:
        tqdm.write(prefix + data, file=sys.stdout)
        self.note(prefix + data)

    def note(self, text: str) -> None:
        with writing(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} | {text}\n")


class _Events(TensorBoardOutput):
    pass  # a type of our own, so that removing it leaves a user's TensorBoard output alone


class RunLog:
    """Attaches to dowel's global logger, starting from the rows in a checkpoint's `progress`."""

    def __init__(self, folder: Path, progress: str) -> None:
        self._folder = folder
        self._messages = _Messages(folder / DEBUG_LOG)
        self._csv = ProgressCsv(folder / PROGRESS, progress)
        self._csv.dump()
        # A kill can leave the events a row ahead or behind, so they are written afresh.
        with writing(folder):
            for stale in folder.glob(EVENTS):
                stale.unlink()
            self._events = _Events(str(folder.resolve()))
            for iteration, row in enumerate(self._csv.rows()):
                self._replay(row, iteration)
        tabular.mark_all()
        tabular.clear()
        for output in (self._messages, self._csv, self._events):
            logger.add_output(output)

    @property
    def progress(self) -> str:
        return self._csv.text

    def say(self, text: str) -> None:
        logger.log(text)

    def note(self, text: str) -> None:
        """Write to debug.log alone."""
        self._messages.note(text)

    def record(self, columns: Mapping[str, Any]) -> None:
        for name, value in columns.items():
            tabular.record(name, value)

    def end_row(self) -> dict[str, Any]:
        """Add what was recorded, here or on `dowel.tabular`, to `progress`, and return it."""
        for name, value in tabular.as_dict.items():
            if isinstance(value, torch.Tensor) and value.numel() == 1:
                tabular.as_dict[name] = value.item()  # dowel would drop it in silence
        logger.log(tabular)
        return tabular.as_primitive_dict

    def flush(self, iteration: int) -> None:
        """Write the ended row to the files."""
        with writing(self._folder):
            logger.dump_all(iteration)
        tabular.clear()

    def close(self) -> None:
        for output in (self._messages, self._csv, self._events):
            logger.remove_output_type(type(output))
        self._events.close()

    def _replay(self, row: Mapping[str, str], iteration: int) -> None:
        table = TabularInput()
        for name, cell in row.items():
            with contextlib.suppress(ValueError):  # blank or text
                table.record(unescape(name), float(cell))
        self._events.record(table)
        self._events.dump(iteration)
