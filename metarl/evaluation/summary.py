"""A meta-test's result as means with intervals: plain data, and a table for the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl.evaluation.intervals import Estimate, student, wilson
from metarl.scoring.columns import JSON_KEYS, MEASURES, STYLES
from metarl.scoring.text_tables import align

if TYPE_CHECKING:  # reports need no torch
    from metarl.evaluation.meta_evaluator import MetaTestResult
    from metarl.scoring.scores import Scores

ACTIONS = {"mode": "deterministic", "sample": "sampled"}  # by `scoring`


def summarize(result: "MetaTestResult", episodes: int) -> dict[str, Any]:
    """`steps`, `curve` and `wrong_task`, as docs/using-a-run.md has them. A step had `episodes`.

    Goals count equally. Intervals are over goals: Wilson's for success, Student's for returns.
    A success rate is None if no task reports one, and a return's interval if all are equal.
    """
    every = [*result.scores, *result.curve.values(), result.wrong.values()]
    has_success = any(scores.successes is not None for stage in every for scores in stage)

    def measures(stage: Sequence["Scores"]) -> dict[str, Any]:
        return {
            "success_rate": np.array([s.success_rate for s in stage]) if has_success else None,
            "average_return": np.array([scores.returns.mean() for scores in stage]),
        }

    def entry(stage: Sequence["Scores"], names: list[str] = result.names) -> dict[str, Any]:
        values, classes = measures(stage), np.array(names, dtype=object)
        per_task = {name: _means(values, classes == name) for name in sorted(set(names))}
        per_goal = {k: None if v is None else v.tolist() for k, v in values.items()}
        return _means(values) | {"per_task": per_task, "per_goal": {"name": names} | per_goal}

    steps, control = [entry(result.stage(step)) for step in range(result.steps + 1)], None
    points = {step * episodes: scores for step, scores in enumerate(steps)}
    if result.curve:
        shorter = {result.steps * count: entry(stage) for count, stage in result.curve.items()}
        points = {0: steps[0], **shorter, result.steps * episodes: steps[-1]}
    curve = [{"episodes": n} | {k: p[k] for k in p if k != "per_goal"} for n, p in points.items()]
    if result.wrong:
        stage, own = (
            [*result.wrong.values()],
            measures([result.scores[i][-1] for i in result.wrong]),
        )
        lead = {k: None if v is None else own[k] - v for k, v in measures(stage).items()}
        control = entry(stage, [result.names[goal] for goal in result.wrong])
        control["own_minus_wrong"] = _means(lead, are_differences=True)
    return {"steps": steps, "curve": curve, "wrong_task": control}


def _means(
    measures: Mapping[str, Any], goals: Any = slice(None), *, are_differences: bool = False
) -> dict[str, Any]:
    count = len(measures["average_return"][goals])
    means: dict[str, Any] = {"goals": count}
    for name, values in measures.items():
        mean, bounds = (None, None) if values is None else student(values[goals])
        if name == "success_rate" and mean is not None:
            within = Estimate(mean, bounds).clipped(-1.0, 1.0)
            bounds = (within if are_differences else wilson(mean, count)).interval
        means |= {name: mean, f"{name}_interval": bounds and list(bounds)}
    return means


def experience_label(episodes: int, *, in_memory: bool) -> str:
    """A method with memory adapts in every episode, so none of its scores is before adaptation."""
    if in_memory:
        return f"episode {episodes + 1}"
    return f"after {episodes} episode{'s' * (episodes != 1)}"


def format_summary(summary: Mapping[str, Any]) -> str:
    """The adaptation curve with its control, and each class's scores if there are several."""
    steps, in_memory = summary["steps"], summary["sequential"]
    measures = [m for m in reversed(MEASURES) if steps[0][JSON_KEYS[m]] is not None]
    counts = [step * summary["adaptation_episodes"] for step in range(len(steps))]
    tables = []
    for measure in measures if len(steps[0]["per_task"]) > 1 else ():
        headings = (experience_label(count, in_memory=in_memory) for count in counts)
        rows = [[f"{MEASURES[measure]} [95% interval]", "tasks", *headings]]
        for name, first in steps[0]["per_task"].items():
            cells = (_cell(step["per_task"][name], measure) for step in steps)
            rows.append([name, str(first["goals"]), *cells])
        tables.append(align(rows))
    entries = [
        (experience_label(p["episodes"], in_memory=in_memory), p, "") for p in summary["curve"]
    ]
    if control := summary["wrong_task"]:
        entries.append((f"{entries[-1][0]}, adapted on a wrong task", control, ""))
        entries.append(("own task minus wrong task", control["own_minus_wrong"], "+z"))
    rows = [["[95% interval]", "tasks", *(MEASURES[measure] for measure in measures)]]
    for label, entry, sign in entries:
        rows.append([label, str(entry["goals"]), *(_cell(entry, m, sign) for m in measures)])
    method = f"Scored with {ACTIONS[summary['scoring']]} actions."
    if length := summary["adaptation_length"]:
        method += f" Adapted on at most {length} steps of each episode."
    return "\n\n".join([*tables, align(rows), method, *summary["caveats"]])


def format_summaries(summaries: Mapping[Any, Mapping[str, Any]]) -> str:
    """A line for each run and measure."""
    rows = [["Run", "", "Before", "After", "Over wrong task"]]
    for run, summary in summaries.items():
        steps, control = summary["steps"], summary["wrong_task"]
        for measure in (m for m in reversed(MEASURES) if steps[0][JSON_KEYS[m]] is not None):
            lead = _cell(control["own_minus_wrong"], measure, "+z") if control else "–"
            cells = (_cell(steps[step], measure) for step in (0, -1))
            rows.append([str(run), MEASURES[measure], *cells, lead])
    return align(rows)


def _cell(entry: Mapping[str, Any], measure: str, sign: str = "") -> str:
    key = JSON_KEYS[measure]
    return Estimate(entry[key], entry[f"{key}_interval"]).text(sign + STYLES[measure])
