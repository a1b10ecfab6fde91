"""Files beside a checkpoint, for data that is too large to write at every iteration."""

import io
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from metarl.runs.checkpoints import load_tensors
from metarl.runs.run_folder import SHELF, write_atomically, writing


class FolderShelf:
    def __init__(self, run: Path) -> None:
        self._run, self._folder = run, run / SHELF

    def put(self, name: str, tensors: dict[str, Tensor]) -> None:
        buffer = io.BytesIO()
        torch.save(tensors, buffer)
        with writing(self._folder):
            self._folder.mkdir(exist_ok=True)
        write_atomically(self._folder / f"{name}.pt", buffer.getvalue())

    def get(self, name: str) -> dict[str, Tensor]:
        missing = f"{self._run} cannot be trained further: its checkpoint needs {SHELF}/{name}.pt"
        return load_tensors(self._folder / f"{name}.pt", missing)

    def keep_only(self, names: Iterable[str]) -> None:
        kept = set(names)
        with writing(self._folder):
            for path in self._folder.glob("*.pt"):
                if path.stem not in kept:
                    path.unlink()
