"""Reading a `progress.csv`: ours or garage's, as written or as saved again by a spreadsheet."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metarl.errors import UsageError
from metarl.runs.logs.csv_writer import unescape

ITERATION, STEPS = "Iteration", "TotalEnvSteps"

# A fault in these columns refuses the file. Any other column may hold text, and is then left out.
_ESSENTIAL = re.compile(rf"{ITERATION}|{STEPS}|Time/.*|.*/(AverageReturn|SuccessRate)", re.DOTALL)


@dataclass(frozen=True)
class Progress:
    """Numeric columns, each (rows,), in order of iteration. A blank cell is NaN."""

    columns: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> np.ndarray:
        """All NaN for a column that the file lacks."""
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)

    def rows_with(self, name: str) -> np.ndarray:
        """The indices of the rows that have a finite value in this column."""
        return np.flatnonzero(np.isfinite(self[name]))


def read_progress(path: Path) -> Progress:
    try:
        return _parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except (UsageError, csv.Error) as error:
        raise UsageError(f"{path}: {error}") from None


def _parse(text: str) -> Progress:
    if not text.strip():
        return Progress({})
    delimiter, names, rows = _split(text)
    if not rows:
        return Progress({})
    for line, cells in rows.items():
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise UsageError(f"line {line} has {len(cells)} cells for {len(names)} columns")
    mark = "," if delimiter == ";" and re.search(r"\d,\d", text) else "."
    lines, columns = list(rows), {}
    for name, column in zip(names, zip(*rows.values(), strict=False), strict=False):
        with suppress(ValueError):
            texts = column if mark == "." else [cell.replace(mark, ".") for cell in column]
            columns[name] = np.array([float(text) if text else math.nan for text in texts])
        # A long log has millions of cells, so only those of a doubtful column are looked at.
        if _ESSENTIAL.fullmatch(name) and (mark != "." or _is_doubtful(name, columns.get(name))):
            for line, cell in zip(lines, column, strict=True):
                if expected := _unmet(name, cell, mark):
                    raise UsageError(f"line {line}: {name} should be {expected}, not {cell!r}")
    columns.pop("", None)
    order = _row_order(columns, lines)
    columns = {name: values[order] for name, values in columns.items()}
    return Progress({ITERATION: np.arange(len(order), dtype=float)} | columns)


def _split(text: str) -> tuple[str, list[str], dict[int, list[str]]]:
    """The delimiter, the column names, and the cells of each later line that is not empty."""
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for header in reader:
            names = [unescape(name.strip()) for name in header]
            if ITERATION in names or STEPS in names:
                for name, count in Counter(filter(None, names)).items():
                    if count > 1:
                        raise UsageError(f"two columns are named {name!r}")
                rows = ((reader.line_num, row) for row in reader if any(row))
                return delimiter, names, dict(rows)
    raise UsageError(
        f"no column is named {ITERATION} or {STEPS}, in this spelling and case, "
        "between commas, semicolons or tabs"
    )


def _is_doubtful(name: str, values: np.ndarray | None) -> bool:
    if values is None or name in (ITERATION, STEPS):
        return True
    return name.endswith("/SuccessRate") and bool(((values < 0) | (values > 1)).any())


def _unmet(name: str, cell: str, decimal_mark: str) -> str | None:
    """What this cell of an essential column should be, if it is not."""
    if decimal_mark == "," and "." in cell:  # it could set off thousands
        return "a plain number with a decimal comma, like the others"
    try:
        value = float(cell.replace(decimal_mark, ".") or "nan")
    except ValueError:
        return "a plain number"
    if (name == ITERATION and not value.is_integer()) or (name == STEPS and value % 1 > 0):
        return "a whole number"
    return "from 0 to 1" if name.endswith("/SuccessRate") and (value < 0 or value > 1) else None


def _row_order(columns: Mapping[str, np.ndarray], lines: Sequence[int]) -> np.ndarray:
    key = ITERATION if ITERATION in columns else STEPS
    order = np.argsort(columns[key], kind="stable")
    for index in np.flatnonzero(~(np.diff(columns[key][order]) > 0)):
        first, second = lines[order[index]], lines[order[index + 1]]
        raise UsageError(f"lines {first} and {second} should each have a {key} of their own")
    if STEPS in columns and (falls := np.flatnonzero(np.diff(columns[STEPS][order]) < 0)).size:
        raise UsageError(
            f"line {lines[order[falls[0] + 1]]}: {STEPS} falls as {ITERATION} rises, "
            "as if a column had been sorted without the others"
        )
    return order
