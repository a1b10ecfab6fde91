"""The one line that the terminal shows of each iteration."""

import threading
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from metarl.scoring.columns import column_name

# tqdm's own is a semaphore between processes, which is reported as leaked after a kill.
tqdm.set_lock(threading.RLock())


class ProgressBar:
    def __init__(self, done: int, total: int, env_steps: int) -> None:
        self._start_steps, self._start_time = env_steps, time.perf_counter()
        self._bar = tqdm(
            initial=done,
            total=total,
            smoothing=0,  # meta-tests make iterations uneven, so the mean predicts best
            dynamic_ncols=True,
            bar_format="{n}/{total} |{bar:8}| {remaining} left{postfix}",
        )

    def advance(self, row: Mapping[str, Any]) -> str:
        """Show an iteration's row, and return what is shown of it."""
        elapsed = time.perf_counter() - self._start_time
        parts = [f"{(row['TotalEnvSteps'] - self._start_steps) / elapsed / 1e3:.1f}k steps/s"]
        for label, name, style in (
            ("return", "AverageReturn", ".4g"),
            ("success", "SuccessRate", ".0%"),
        ):
            before = row.get(column_name("train", name, before=True))
            if before is not None:
                after = row[column_name("train", name)]
                parts.append(f"{label} {before:{style}} -> {after:{style}}")
        text = ", ".join(parts)
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update()
        return text

    def close(self) -> None:
        self._bar.close()
