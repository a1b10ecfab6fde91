"""A meta-test's result as means with intervals: plain data, and a table for the terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl.evaluation.intervals import Estimate, student, wilson
from metarl.scoring.text_tables import align

if TYPE_CHECKING:  # reports need no torch
    from metarl.evaluation.meta_evaluator import MetaTestResult

ACTIONS = {"mode": "deterministic", "sample": "sampled"}  # by `scoring`


def summarize(result: "MetaTestResult") -> dict[str, Any]:
    """`{"steps": [{"success_rate", "average_return", "per_task", "per_goal", ...}, ...]}`.

    Goals count equally. Intervals are over goals: Wilson's for success, Student's for returns.
    """
    names = np.array(result.names, dtype=object)
    steps = []
    for step in range(result.steps + 1):
        measures = {
            "success_rate": result.success_rates(step),
            "average_return": result.returns(step),
        }
        per_task = {name: _means(measures, names == name) for name in sorted(set(result.names))}
        per_goal = {k: None if v is None else v.tolist() for k, v in measures.items()}
        details = {"per_task": per_task, "per_goal": {"name": result.names} | per_goal}
        steps.append(_means(measures, np.ones(len(names), dtype=bool)) | details)
    return {"steps": steps}


def _means(measures: Mapping[str, np.ndarray | None], goals: np.ndarray) -> dict[str, Any]:
    count = int(goals.sum())
    means: dict[str, Any] = {"goals": count}
    for name, values in measures.items():
        mean, bounds = (None, None) if values is None else student(values[goals])
        if name == "success_rate" and mean is not None:
            bounds = wilson(mean, count).interval
        means |= {name: mean, f"{name}_interval": bounds and list(bounds)}
    return means


def format_summary(summary: Mapping[str, Any]) -> str:
    """One table for success, where it is defined, and one for the return."""
    steps = summary["steps"]
    names = list(steps[0]["per_task"]) if len(steps[0]["per_task"]) > 1 else []
    groups = [(name, [step["per_task"][name] for step in steps]) for name in names]
    counts = (step * summary["adaptation_episodes"] for step in range(len(steps)))
    headings = [f"after {count} episode{'s' * (count != 1)}" for count in counts]
    tables = []
    for key, title, style in (
        ("success_rate", "Success", ".1%"),
        ("average_return", "Return", ".2f"),
    ):
        if steps[0][key] is not None:
            rows = [[f"{title} [95% interval]", "tasks", *headings]]
            for name, entries in [*groups, ("all", steps)]:
                cells = [Estimate(e[key], e[f"{key}_interval"]).text(style) for e in entries]
                rows.append([name, str(entries[0]["goals"]), *cells])
            tables.append(align(rows))
    method = f"Scored with {ACTIONS[summary.get('scoring', 'sample')]} actions."
    if length := summary.get("adaptation_length"):
        method += f" Adapted on at most {length} steps of each episode."
    return "\n\n".join([*tables, method, *summary.get("caveats", ())])
