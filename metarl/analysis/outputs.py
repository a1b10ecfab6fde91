"""Checking where a command may write, before it does its work."""

import os
from collections.abc import Collection, Iterable
from fnmatch import fnmatch
from pathlib import Path

from metarl.errors import UsageError
from metarl.runs import run_folder


def prepare_output(path: Path, suffixes: Collection[str] = (), inputs: Iterable[Path] = ()) -> None:
    """Refuse an input, a file of any run or a wrong suffix. Create the file's folder."""
    try:
        target = path.resolve()
        in_run = any(
            (target.parent / name).exists() for name in (run_folder.CHECKPOINT, run_folder.PROGRESS)
        )
        if target.is_dir():
            raise UsageError(f"--out must name a file, and {path} is a folder")
        if in_run and any(fnmatch(target.name.lower(), name) for name in run_folder.RUN_FILES):
            raise UsageError(f"{path} is one of a run's own files: choose another --out")
        if target in {source.resolve() for source in inputs}:
            raise UsageError(f"{path} is also an input: choose another --out")
        if suffixes and path.suffix.lower() not in suffixes:
            raise UsageError(f"--out must end in {' or '.join(suffixes)}, and {path} does not")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise UsageError(f"cannot write {path}: its folder is not writable")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
