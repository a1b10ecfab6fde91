"""A tree of runs as rows of plain values, which `pandas.DataFrame` takes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metarl.analysis.run_results import read_result
from metarl.analysis.runs import LoggedRun, compare
from metarl.runs.logs.csv_reader import ITERATION
from metarl.runs.logs.curves import SPLITS


def tidy(*paths: str | os.PathLike[str], final: bool = False) -> list[dict[str, Any]]:
    """A row for each run and iteration, with the run's settings and its logged columns.

    With `final`, a row for each run, split, number of adaptation steps and task class instead.
    """
    rows = []
    for groups in compare(map(Path, paths)).values():
        for label, runs in groups.items():
            for run in runs:
                about = {"run": run.name, "label": label, "unfinished": run.is_unfinished}
                about |= run.config.as_dict() if run.config else {}
                rows += [about | row for row in (_final_rows if final else _logged_rows)(run)]
    return rows


def _logged_rows(run: LoggedRun) -> Iterator[dict[str, Any]]:
    columns = {name: values.tolist() for name, values in run.progress.columns.items()}
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=True))
        yield row | {ITERATION: int(row[ITERATION])}


def _final_rows(run: LoggedRun) -> Iterator[dict[str, Any]]:
    for split in SPLITS:
        if result := read_result(run, split):
            for steps, stage in result.stages.items():
                for name in (name for name in stage if name is not None):
                    yield result.protocol.columns(steps) | {
                        "split": split,
                        "steps": steps,
                        "class": name,
                        "return": stage[name]["AverageReturn"],
                        "success": stage[name]["SuccessRate"],
                        "caveats": " ".join(result.caveats),
                    }
