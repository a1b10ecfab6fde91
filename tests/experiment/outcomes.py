"""Reading what a run has written."""

import csv
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event

from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.run_folder import EVALUATION, EVENTS, PROGRESS


def read_rows(folder: Path) -> list[dict[str, str]]:
    with suppress(FileNotFoundError), (folder / PROGRESS).open(encoding="utf-8", newline="") as f:
        return list(csv.DictReader(f))
    return []


def read_events(folder: Path) -> list[tuple[int, str, float]]:
    """Every TensorBoard scalar as (step, tag, value)."""
    scalars = []
    for path in sorted(folder.glob(EVENTS)):
        with path.open("rb") as file:
            while header := file.read(12):
                event = Event.FromString(file.read(struct.unpack("<Q", header[:8])[0] + 4)[:-4])
                scalars += [(event.step, v.tag, v.simple_value) for v in event.summary.value]
    return scalars


def outcome(folder: Path) -> dict[str, Any]:
    """All that must not depend on kills or workers, in a form that `==` compares bit for bit."""
    evaluation = folder / EVALUATION
    return {
        "rows": [
            [cell for cell in row.items() if not cell[0].startswith("Time/")]
            for row in read_rows(folder)
        ],
        "events": sorted(repr(s) for s in read_events(folder) if not s[1].startswith("Time/")),
        "state": _as_bytes(load_checkpoint(folder).algorithm),
        "evaluation": evaluation.read_text() if evaluation.exists() else None,
    }


def _as_bytes(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _as_bytes(value) for name, value in state.items()}
    return state.numpy().tobytes() if hasattr(state, "numpy") else state
