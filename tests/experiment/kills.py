"""Killing one run again and again, and comparing it with an unbroken one."""

import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.run_folder import CHECKPOINT
from tests.experiment.outcomes import outcome, read_rows
from tests.experiment.processes import Command

RUN = (
    "navigation --meta-optimizer adam --learn-inner-lr --normalize-observations --hidden-sizes 8 "
    "--meta-batch-size 3 --episodes-per-task 3 --max-episode-length 10 --evaluate-every 2 "
    "--test-goals 2 --final-test-goals 2"
)
MOMENTS = ("start-up", "checkpoint", "iteration")


def _iterations_saved(folder: Path) -> int:
    return load_checkpoint(folder).iteration if (folder / CHECKPOINT).exists() else 0


def _continuing(folder: Path) -> list[object]:
    if (folder / CHECKPOINT).exists():
        return ["resume", folder]
    return ["train", *RUN.split(), "--out", folder]


def kill_once(folder: Path, moment: str, rng: random.Random) -> None:
    before = _iterations_saved(folder)
    partial = folder / f".{CHECKPOINT}.partial"
    flags = ["--iterations", 10**6, "--workers", rng.choice([1, 2])]
    with Command(folder.with_suffix(".log"), *_continuing(folder), *flags) as command:
        if moment == "start-up":
            time.sleep(10 ** rng.uniform(-2, 0.3))  # from before the lock to the workers' imports
        else:
            command.wait_until(lambda: len(read_rows(folder)) > before)
            if moment == "checkpoint":
                command.wait_until(partial.exists, pause=0)
            else:
                time.sleep(rng.uniform(0, 0.2))
        shown = len(read_rows(folder))
        os.kill(command.pid, signal.SIGKILL)
        assert command.finish() == -signal.SIGKILL, command.log.read_text()
    assert _iterations_saved(folder) >= max(before, shown), "a finished iteration was lost"


def kill_and_compare(scratch: Path, kills: int, seed: int) -> Counter[str]:
    """Raises `AssertionError` if the killed run differs. Returns counts of what happened."""
    killed, unbroken = scratch / "killed", scratch / "unbroken"
    rng, counts = random.Random(seed), Counter[str]()
    for kill in range(kills):
        moment = MOMENTS[kill % len(MOMENTS)]
        kill_once(killed, moment, rng)
        counts[f"kills aimed at: {moment}"] += 1
        counts["kills that left a file half-written"] += any(killed.glob(".*.partial"))
    counts["iterations"] = _iterations_saved(killed) + 2
    for folder in (killed, unbroken):
        flags = ["--iterations", counts["iterations"], "--workers", 1]
        with Command(folder.with_suffix(".log"), *_continuing(folder), *flags) as command:
            assert command.finish() == 0, command.log.read_text()
    result, expected = outcome(killed), outcome(unbroken)
    assert len(expected["rows"]) == counts["iterations"]
    for part in expected:
        assert result[part] == expected[part], f"the runs differ in their {part}"
    return counts
