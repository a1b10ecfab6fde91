"""The names of the performance columns in `progress.csv`, for its writers and its readers."""

OVERALL = "Average"  # in the place of a task class's name
HELD_OUT = "MetaTest/"
BEFORE = "PreAdaptation/"
# Each measure's key in evaluation.json.
JSON_KEYS = {"AverageReturn": "average_return", "SuccessRate": "success_rate"}
MEASURES = {"AverageReturn": "Return", "SuccessRate": "Success"}
STYLES = {"AverageReturn": ".2f", "SuccessRate": ".1%"}
SPLITS = {"train": "training tasks", "val": "validation tasks", "test": "test tasks"}
PREFIXES = {"train": "", "val": "Validation/", "test": HELD_OUT}


def column_name(split: str, measure: str, task: str = OVERALL, *, before: bool = False) -> str:
    """The column with a task class's measure, after adaptation or before it."""
    return f"{PREFIXES[split]}{BEFORE * before}{task}/{measure}"


def class_label(name: str) -> str:
    """A task class as its columns call it, which is never what another column could be called.

    So `Average` becomes `Average (task)`, and a name that starts like a column `(task) <name>`.
    """
    if name == OVERALL:
        return f"{name} (task)"
    is_taken = f"{name}/".startswith((BEFORE, HELD_OUT, PREFIXES["val"], "Time/", "(task) "))
    return f"(task) {name}" if is_taken or name == f"{OVERALL} (task)" else name


def class_of(label: str) -> str:
    """The inverse of `class_label`."""
    return OVERALL if label == f"{OVERALL} (task)" else label.removeprefix("(task) ")
