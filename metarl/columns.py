"""The names of the performance columns in `progress.csv`, for its writers and its readers."""

OVERALL = "Average"  # in the place of a task class's name
HELD_OUT = "MetaTest/"
BEFORE = "PreAdaptation/"


def column_name(split: str, measure: str, task: str = OVERALL, *, before: bool = False) -> str:
    """The column with a task class's measure, after adaptation or before it."""
    return f"{HELD_OUT * (split == 'test')}{BEFORE * before}{task}/{measure}"
