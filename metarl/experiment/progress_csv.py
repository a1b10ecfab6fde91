"""`progress.csv` as a dowel output.

dowel's own empties the file when it is reopened and orders columns differently in each process.
"""

import csv
import io
import numbers
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from dowel import LogOutput, TabularInput

from metarl.experiment.run_folder import write_atomically

# A spreadsheet would run a cell that starts like this, or drop its leading apostrophe.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def escape(text: str) -> str:
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


class ProgressCsv(LogOutput):
    """Columns keep the order in which they first appear. A row leaves blank what it lacks."""

    def __init__(self, path: Path, text: str = "") -> None:
        self._path = path
        self.text = text
        self._columns = next(csv.reader(io.StringIO(text, newline="")), [])

    @property
    def types_accepted(self) -> tuple[type, ...]:
        return (TabularInput,)

    def record(self, data: TabularInput, prefix: str = "") -> None:
        row = {escape(name): _cell(value) for name, value in data.as_primitive_dict.items()}
        data.mark_str()
        if new := [name for name in row if name not in self._columns]:
            earlier = list(self.rows())
            self._columns += new
            self.text = self._lines([{name: name for name in self._columns}, *earlier])
        self.text += self._lines([row])

    def dump(self, step: int | None = None) -> None:
        write_atomically(self._path, self.text.encode())

    def rows(self) -> Iterator[dict[str, str]]:
        return iter(csv.DictReader(io.StringIO(self.text, newline="")))

    def _lines(self, rows: Iterable[Mapping[str, str]]) -> str:
        buffer = io.StringIO()
        csv.DictWriter(buffer, self._columns, lineterminator="\n").writerows(rows)
        return buffer.getvalue()


def _cell(value: object) -> str:
    return str(value) if isinstance(value, numbers.Number) else escape(str(value))
