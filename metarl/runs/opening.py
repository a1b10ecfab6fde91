"""Taking a run folder for a new or a resumed run."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from metarl.config.schema import MACHINE, differences
from metarl.errors import UsageError
from metarl.runs import run_folder
from metarl.runs.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from metarl.runs.interruption import explaining_how_to_resume
from metarl.runs.logs.csv_writer import ProgressCsv
from metarl.runs.metadata import update_metadata
from metarl.runs.restoring import obstacles


@contextmanager
def open_run(folder: Path, start: Checkpoint, *, is_new: bool) -> Iterator[None]:
    """Hold `folder`'s lock for a run that goes on from `start`. A refusal changes nothing."""
    if is_new:
        run_folder.require_no_run(folder)  # it says more than the lock's refusal would
    with run_folder.locked(folder):
        # Under the lock, since another process may have come and gone since we last looked.
        if is_new:
            run_folder.require_no_run(folder)
        elif load_checkpoint(folder).iteration != start.iteration:
            raise UsageError(f"another process has advanced {folder} meanwhile: resume it again")

        def has_advanced() -> bool:
            is_saved = (folder / run_folder.CHECKPOINT).exists()
            return is_saved and load_checkpoint(folder).iteration > start.iteration

        # Some refusals come only in the first iteration, such as that of a missing replay buffer.
        with run_folder.restored_if_refused(folder, run_folder.RUN_FILES, unless=has_advanced):
            # First, so that after a kill the folder is either resumable or free for a new run.
            if is_new:
                save_checkpoint(folder, start)
            with explaining_how_to_resume(_advice(folder, start)):
                # A resume takes its total from this file.
                run_folder.write_json(folder / run_folder.CONFIG, start.config.stored())
                update_metadata(folder, start.iteration)
                yield


def save_copy(folder: Path, checkpoint: Checkpoint, source: Path) -> None:
    """Put a checkpoint into a folder of its own. Only this run's earlier copy is replaced."""
    with run_folder.locked(folder):
        if not run_folder.is_copy(folder):
            run_folder.require_no_run(folder)
        elif not _continues(checkpoint, load_checkpoint(folder)):
            raise UsageError(f"{folder} holds a copy of another run: save to another folder")
        with run_folder.writing(folder / run_folder.SHELF):
            if (source / run_folder.SHELF).exists():
                shutil.copytree(
                    source / run_folder.SHELF, folder / run_folder.SHELF, dirs_exist_ok=True
                )
        save_checkpoint(folder, checkpoint)
        run_folder.write_json(folder / run_folder.CONFIG, checkpoint.config.stored())
        if (source / run_folder.BEST).exists():
            best = (source / run_folder.BEST).read_bytes()
            run_folder.write_atomically(folder / run_folder.BEST, best)


def _continues(later: Checkpoint, earlier: Checkpoint) -> bool:
    """Whether two checkpoints are of one run. The timings in their logs tell even twins apart."""

    def history(checkpoint: Checkpoint) -> str:
        rows = ProgressCsv(checkpoint.progress).values()[: earlier.iteration]
        if rows:  # after a kill, the iteration that saved the copy is done again
            rows[-1] = {k: v for k, v in rows[-1].items() if not k.startswith("Time/")}
        return json.dumps(rows)

    changed = differences(
        earlier.config.as_dict(), later.config.as_dict(), {"iterations", *MACHINE}
    )
    return not changed and history(later) == history(earlier)


def _advice(folder: Path, checkpoint: Checkpoint) -> str:
    if obstacles(checkpoint):
        return f"continue with: runner.setup(...); runner.restore({str(folder)!r}); runner.resume()"
    path = os.path.join(os.curdir, folder) if str(folder).startswith("-") else str(folder)
    return f"continue with: metarl resume {shlex.quote(path)}"
