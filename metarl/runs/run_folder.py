"""A run's folder: its file names, its lock, and writes that are whole or absent."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from metarl.errors import RunError, UsageError
from metarl.inputs.json_files import read_json

BEST = "best.pt"
CHECKPOINT = "checkpoint.pt"
CONFIG = "config.json"
CURVES = "curves.png"
DEBUG_LOG = "debug.log"
EVALUATION = "evaluation.json"
EVENTS = "events.out.tfevents.*.metarl"
METADATA = "metadata.json"
PROGRESS = "progress.csv"
SHELF = "shelf"
# As glob patterns: there is an evaluation of each name.
_LOGS = (CURVES, DEBUG_LOG, "evaluation*.json", EVENTS, METADATA, PROGRESS)
RUN_FILES = (CHECKPOINT, BEST, CONFIG, *_LOGS, SHELF)
_LOCK = ".lock"
_held: dict[Path, tuple[os.stat_result, os.stat_result]] = {}  # a folder's identity, and its lock's


def evaluation_path(folder: Path, name: str) -> Path:
    """Where a run keeps the evaluation of this name."""
    return folder / (EVALUATION if name == "test" else f"evaluation-{name}.json")


def evaluation_names(folder: Path) -> list[str]:
    """Of those that a run keeps beside its final test."""
    return [path.stem.removeprefix("evaluation-") for path in folder.glob("evaluation-*.json")]


def stored_evaluation(path: Path, iterations: int | None = None) -> dict[str, Any] | None:
    """The summary in a file, if it scores the weights after so many iterations, or any."""
    with suppress(UsageError):
        summary = read_json(path)
        if isinstance(summary, dict) and iterations in (None, summary.get("iterations")):
            return summary
    return None


def is_copy(folder: Path) -> bool:
    """Whether `runner.save` made it, and nothing has trained in it since."""
    has_trained = any((folder / name).exists() for name in (PROGRESS, METADATA))
    return (folder / CHECKPOINT).exists() and not has_trained


def find_runs(root: Path) -> list[Path]:
    """The run folders in a tree. One inside another is a snapshot of it, and no run of its own."""
    folders = {checkpoint.parent for checkpoint in root.rglob(CHECKPOINT)}
    return sorted(folder for folder in folders if not folders.intersection(folder.parents))


def fresh_folder(name: str) -> Path:
    """Create `runs/<name>`, with -2, -3, ... added to the name until it is a new one."""
    base = Path("runs", re.sub("[:<>]", "-", name))  # Windows allows none of these
    with _creating(base):
        for attempt in count(1):
            folder = base if attempt == 1 else base.with_name(f"{base.name}-{attempt}")
            try:
                folder.mkdir(parents=True)
                break
            except FileExistsError:
                if not os.path.lexists(folder):  # the obstacle is a parent, such as a broken link
                    raise
    return folder


def require_no_run(folder: Path) -> None:
    if os.path.isfile(folder):
        raise UsageError(f"cannot use {folder} as a run folder: it is a file")
    for name in RUN_FILES:
        with _creating(folder):
            existing = next(folder.glob(name), None)
        if existing:
            advice = ", or continue that run with `metarl resume`" if name == CHECKPOINT else ""
            raise UsageError(
                f"{folder} already holds {existing.name}: choose another folder{advice}"
            )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder and keep other processes out. The lock ends with its process."""
    lock = FileLock(folder / _LOCK, timeout=0)
    with _creating(folder):
        added = [path for path in (folder / _LOCK, folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(f"another process is running in {folder}") from None
    _held[folder] = folder.stat(), Path(lock.lock_file).stat()
    try:
        yield
    except UsageError:
        with suppress(OSError):  # a folder that is not empty stays
            for path in added:
                path.rmdir() if path.is_dir() else path.unlink()
        raise
    finally:
        del _held[folder]
        lock.release()


@contextmanager
def restored_if_refused(
    folder: Path, patterns: Sequence[str], unless: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    """After a `UsageError`, put the files that match `patterns` back as they were."""

    def matches() -> set[Path]:
        return {path for pattern in patterns for path in folder.glob(pattern)}

    with _creating(folder):
        existing = matches()
        contents = {path: path.read_bytes() for path in existing if path.is_file()}
    try:
        yield
    except UsageError:
        if not unless():
            for path in matches() - existing:
                with writing(path):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            for path, content in contents.items():
                if not path.exists() or path.read_bytes() != content:
                    write_atomically(path, content)
        raise


def _require_still_held(folder: Path) -> None:
    """A live run's folder may be renamed or deleted, and another run then take its name."""
    if folder not in _held:
        return
    mine, my_lock = _held[folder]
    with suppress(FileNotFoundError):
        # A new folder can get a deleted one's number, but not that of a lock which is still open.
        lock = folder / _LOCK
        if os.path.samestat(*((lock.stat(), my_lock) if lock.exists() else (folder.stat(), mine))):
            return
    raise RunError(f"{folder} was moved or deleted during the run, so use its new name from now on")


@contextmanager
def _creating(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot use {folder} as a run folder: {error.strerror}") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failed write in one line."""
    _require_still_held(path.parent)
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def write_atomically(path: Path, content: bytes) -> None:
    """After a kill, a power cut or a full disk, `path` holds the old content or the new."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, values: Any) -> None:
    text = json.dumps(values, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode(errors="backslashreplace"))  # arguments may not be UTF-8
