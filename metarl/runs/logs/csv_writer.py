"""Writing `progress.csv`.

dowel's own output empties the file when it is reopened and orders columns differently in each
process.
"""

import csv
import io
import numbers
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

# A spreadsheet would run a cell that starts like this, or drop its leading apostrophe.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def escape(text: str) -> str:
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


class ProgressCsv:
    """Columns keep the order in which they first appear. A row leaves blank what it lacks."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.columns = next(csv.reader(io.StringIO(text, newline="")), [])

    def append(self, values: Mapping[str, object]) -> dict[str, str]:
        """Add a row, and return it as `rows` will."""
        row = {escape(name): _cell(value) for name, value in values.items()}
        known = set(self.columns)
        if new := [name for name in row if name not in known]:
            earlier = list(self.rows())
            self.columns += new
            self.text = self._lines([{name: name for name in self.columns}, *earlier])
        self.text += self._lines([row])
        return row

    def rows(self) -> Iterator[dict[str, str]]:
        return iter(csv.DictReader(io.StringIO(self.text, newline="")))

    def values(self) -> list[dict[str, Any]]:
        """The rows as they were recorded."""
        return [{unescape(k): _value(v) for k, v in row.items() if v} for row in self.rows()]

    def _lines(self, rows: Iterable[Mapping[str, str]]) -> str:
        buffer = io.StringIO()
        csv.DictWriter(buffer, self.columns).writerows(rows)
        return buffer.getvalue()


def _value(cell: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(cell)
    return unescape(cell)


def _cell(value: object) -> str:
    return str(value) if isinstance(value, numbers.Number) else escape(str(value))
