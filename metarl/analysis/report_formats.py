"""A report as Markdown, LaTeX, CSV or JSON. In each, a name stays the text that it is."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pylatexenc.latexencode import unicode_to_latex

from metarl.analysis.outputs import prepare_output
from metarl.analysis.report import Section, Table
from metarl.analysis.run_results import require_names
from metarl.analysis.runs import compare
from metarl.errors import unknown_choice
from metarl.runs.logs.csv_writer import escape
from metarl.runs.run_folder import write_atomically
from metarl.scoring.columns import MEASURES
from metarl.scoring.text_tables import markdown_table

_INTERVALS = "Brackets are 95% intervals over seeds."
_EPISODES = "Episodes are those that the policy adapted on before it was scored."
_FINAL = (
    "Figures are those of the last checkpoint or the last row that has them, never of the best "
    f"iteration. {_INTERVALS} {_EPISODES} The gain is after minus before adaptation, seed by seed."
)
_KEYS = {  # by heading
    "Over wrong task": "Over wrong task is the lead over the same policy adapted on another task.",
    "IQM": "The IQM is the mean of the middle half of all seeds' and classes' scores after "
    "adaptation.",
}


@dataclass(frozen=True)
class Report:
    """A notebook or `print` shows its tables, and `pandas.DataFrame` takes its figures."""

    sections: Sequence[Section]
    all_tables: bool

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (row for section in self.sections for row in section.estimates())

    def __repr__(self) -> str:
        return as_markdown(self)

    _repr_markdown_ = __repr__


def report(
    *paths: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    labels: Mapping[str, str] | None = None,
    names: Sequence[str] = (),
    measure: str | None = None,
    against: str | None = None,
    all_tables: bool = False,
) -> Report:
    """The tables of `metarl report`, written to `out` if that is given."""
    comparison = compare(map(Path, paths), labels)
    require_names(comparison, names)
    known = {label: None for groups in comparison.values() for label in groups}
    if against is not None and against not in known:
        raise unknown_choice("label", against, known)
    measures = {title.lower(): key for key, title in MEASURES.items()}
    if measure is not None and measure not in measures:
        raise unknown_choice("measure", measure, measures)
    options = (against, names, measures.get(measure or ""))
    sections = [Section(name or "Logs", groups, *options) for name, groups in comparison.items()]
    tables = Report(sections, all_tables)
    if out is not None:
        prepare_output(out := Path(out), FORMATS, map(Path, paths))
        write_atomically(out, FORMATS[out.suffix.lower()](tables).encode())
    return tables


def as_markdown(report: Report) -> str:
    blocks, shown = [], []
    for section in report.sections:
        blocks.append(f"## {_plain(section.benchmark)}")
        for table in section.tables(everything=report.all_tables):
            headings, *rows = ([*map(_plain, row)] for row in (table.headings, *table.rows))
            blocks.append(markdown_table(_plain(table.title), headings, rows))
            shown += table.headings
        blocks += map(_plain, section.notes(everything=report.all_tables))
    return "\n\n".join([*blocks, " ".join([_FINAL, *_keys(shown)])]) + "\n"


def as_latex(report: Report) -> str:
    """Floats to `\\input` into a document that loads booktabs."""
    blocks = [r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}."]
    for section in report.sections:
        notes = [*section.notes(everything=report.all_tables, for_paper=True), _EPISODES]
        for table in section.tables(everything=report.all_tables, for_paper=True):
            title = f"{section.benchmark}: {table.title}."
            blocks.append(
                _float(table, " ".join([title, *notes, *_keys(table.headings), _INTERVALS]))
            )
    return "\n\n".join(blocks) + "\n"


def as_csv(report: Report) -> str:
    buffer, rows = io.StringIO(), list(report)
    writer = csv.DictWriter(buffer, next(iter(rows), {}), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({k: escape(v) if isinstance(v, str) else v for k, v in row.items()})
    return buffer.getvalue()


def as_json(report: Report) -> str:
    return json.dumps(list(report), indent=2, ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Report], str]] = {
    ".md": as_markdown,
    ".tex": as_latex,
    ".csv": as_csv,
    ".json": as_json,
}


def _keys(headings: Sequence[str]) -> list[str]:
    return [text for heading, text in _KEYS.items() if heading in headings]


def _plain(text: str) -> str:
    """Text that Markdown shows as it is. An interval, or an underscore in a word, is safe."""
    special = r"[\\`*<>|$~&]|\[(?![-+\d])|(?<![\d%])\]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def _float(table: Table, caption: str) -> str:
    def line(cells: list[str]) -> str:
        # In braces, or a row that starts with [ or * would be taken for an option of \\.
        return " & ".join(f"{{{_tex(cell)}}}" for cell in cells) + r" \\"

    def lines(row: list[str]) -> str:
        """With the intervals under their figures, or the table would be wider than a page."""
        parts = [re.fullmatch(r"(.*?)( \[[-+\d][^][]*, [^][]*\])?", c, re.DOTALL) for c in row[1:]]
        figures, intervals = ([part[i] or "" for part in parts if part] for i in (1, 2))
        under = "".join(rf" & {{\scriptsize {_tex(text)}}}" if text else " &" for text in intervals)
        return line([row[0], *figures]) + f"\n{under} \\\\" * any(intervals)

    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_tex(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
            *(r"\toprule", line(table.headings), r"\midrule"),
            *map(lines, table.rows),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
        ]
    )


def _tex(text: str) -> str:
    encoded = unicode_to_latex(" ".join(text.split()), unknown_char_warning=False)
    return re.sub(r"(?<![^\s\[])-(?=\d)", "$-$", encoded).replace("--", "-{}-")
