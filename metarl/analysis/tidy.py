"""A tree of runs as rows of plain values, which `pandas.DataFrame` takes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from metarl.analysis.run_results import read_result, require_names
from metarl.analysis.runs import LoggedRun, compare
from metarl.runs.logs.csv_reader import ITERATION
from metarl.scoring.columns import SPLITS


def tidy(
    *paths: str | os.PathLike[str], final: bool = False, names: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """A row for each run and iteration, with the run's settings and its logged columns.

    With `final`, a row for each run, split, number of adaptation steps and task class instead.
    `names` gives such rows of named evaluations.
    """
    rows, comparison = [], compare(map(Path, paths))
    require_names(comparison, names)
    for groups in comparison.values():
        for label, runs in groups.items():
            for run in runs:
                about = {"run": run.name, "label": label, "unfinished": run.is_unfinished}
                about |= run.config.as_dict() if run.config else {}
                own = _final_rows(run, names or [*SPLITS]) if final or names else _logged_rows(run)
                rows += [about | row for row in own]
    return rows


def _logged_rows(run: LoggedRun) -> Iterator[dict[str, Any]]:
    columns = {name: values.tolist() for name, values in run.progress.columns.items()}
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=True))
        yield row | {ITERATION: int(row[ITERATION])}


def _final_rows(run: LoggedRun, evaluations: Sequence[str]) -> Iterator[dict[str, Any]]:
    for evaluation in evaluations:
        if result := read_result(run, evaluation):
            for steps, stage in result.stages.items():
                for name in (name for name in stage if name is not None):
                    yield result.protocol.columns(steps) | {
                        "evaluation": evaluation,
                        "split": result.split,
                        "steps": steps,
                        "class": name,
                        "return": stage[name]["AverageReturn"],
                        "success": stage[name]["SuccessRate"],
                        "caveats": " ".join(result.caveats),
                    }
