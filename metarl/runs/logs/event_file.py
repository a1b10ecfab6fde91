"""A run's TensorBoard events, written in the caller's thread.

dowel's output hands them to tensorboardX's writer thread. That thread dies of a full disk, after
which the run blocks on its queue for good, and its `flush` leaves the queued events unwritten.
"""

import struct
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.record_writer import masked_crc32c

from metarl.runs.logs.csv_writer import unescape
from metarl.runs.run_folder import EVENTS, writing


class EventFile:
    """The numbers in the rows of `progress.csv`, one event for each row."""

    def __init__(self, folder: Path, rows: Iterable[Mapping[str, str]]) -> None:
        # A kill can leave the events a row behind, or torn, so they are written afresh.
        with writing(folder):
            for stale in folder.glob(EVENTS):
                stale.unlink()
        self._path = folder / EVENTS.replace("*", str(time.time_ns()))
        self._write(file_version="brain.Event:2")
        # This makes a TensorBoard that is open already drop what it read from the stale file.
        self._write(step=0, session_log={"status": event_pb2.SessionLog.START})
        for step, row in enumerate(rows):
            self.append(row, step)

    def append(self, row: Mapping[str, str], step: int) -> None:
        summary = summary_pb2.Summary()
        for name, cell in row.items():
            with suppress(ValueError):  # blank or text
                summary.value.add(tag=unescape(name), simple_value=float(cell))
        self._write(step=step, summary=summary)

    def _write(self, **content: object) -> None:
        event = event_pb2.Event(wall_time=time.time(), **content).SerializeToString()
        parts = (struct.pack("<Q", len(event)), event)  # a TFRecord: each is followed by its CRC
        with writing(self._path), self._path.open("ab") as file:
            file.write(b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts))
