"""A report as Markdown, LaTeX, CSV or JSON. In each, a name stays the text that it is."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any

from pylatexenc.latexencode import unicode_to_latex

from metarl.analysis.report import Report, Table
from metarl.runs.logs.csv_writer import escape
from metarl.scoring.text_tables import markdown_table

_INTERVALS = "Brackets are 95% intervals over seeds."
_EPISODES = "Episodes are those that the policy adapted on before it was scored."
_KEY = (
    "Figures are those of the last checkpoint or the last row that has them, never of the best "
    f"iteration. {_INTERVALS} {_EPISODES} The gain is after minus before adaptation, seed by seed. "
    "The IQM is the mean of the middle half of all seeds' and classes' scores after adaptation."
)


def as_markdown(report: Report) -> str:
    blocks = []
    for section in report:
        blocks.append(f"## {_plain(section.benchmark)}")
        for table in section.tables:
            headings, *rows = ([*map(_plain, row)] for row in (table.headings, *table.rows))
            blocks.append(markdown_table(_plain(table.title), headings, rows))
        blocks += map(_plain, section.notes)
    return "\n\n".join([*blocks, _KEY]) + "\n"


def as_latex(report: Report) -> str:
    """Floats to `\\input` into a document that loads booktabs."""
    blocks = [r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}."]
    for section in report:
        notes = " ".join([*section.notes, _EPISODES, _INTERVALS])
        blocks += [_float(t, f"{section.benchmark}: {t.title}. {notes}") for t in section.for_paper]
    return "\n\n".join(blocks) + "\n"


def as_csv(report: Report) -> str:
    buffer, rows = io.StringIO(), _estimates(report)
    writer = csv.DictWriter(buffer, next(iter(rows), {}), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({k: escape(v) if isinstance(v, str) else v for k, v in row.items()})
    return buffer.getvalue()


def as_json(report: Report) -> str:
    return json.dumps(_estimates(report), indent=2, ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Report], str]] = {
    ".md": as_markdown,
    ".tex": as_latex,
    ".csv": as_csv,
    ".json": as_json,
}


def _estimates(report: Report) -> list[dict[str, Any]]:
    return [row for section in report for row in section.estimates]


def _plain(text: str) -> str:
    """Text that Markdown shows as it is. An interval, or an underscore in a word, is safe."""
    special = r"[\\`*<>|$~&]|\[(?![-+\d])|(?<![\d%])\]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def _float(table: Table, caption: str) -> str:
    def line(cells: list[str]) -> str:
        # In braces, or a row that starts with [ or * would be taken for an option of \\.
        return " & ".join(f"{{{_tex(cell)}}}" for cell in cells) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_tex(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
            *(r"\toprule", line(table.headings), r"\midrule"),
            *map(line, table.rows),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
        ]
    )


def _tex(text: str) -> str:
    encoded = unicode_to_latex(" ".join(text.split()), unknown_char_warning=False)
    return re.sub(r"(?<![^\s\[])-(?=\d)", "$-$", encoded).replace("--", "-{}-")
