"""Tables as text. A cell is never read as a number, so a name such as 1e3 stays as it is."""

from collections.abc import Sequence

from tabulate import tabulate


def format_number(value: float, style: str) -> str:
    """`format`, but a return too small for its decimals keeps three digits of its own."""
    is_tiny = style.endswith("f") and 0 < abs(value) < 0.1
    return format(value, style.partition(".")[0] + ".3g" if is_tiny else style)


def align(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells as text: the first column to the left, and the others to the right."""
    return tabulate(
        rows, tablefmt="plain", stralign="right", colalign=["left"], disable_numparse=True
    )


def markdown_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Empty without rows. Cells are padded so that the table also reads in a terminal."""
    if not rows:
        return ""
    return f"### {title}\n\n{tabulate(rows, headings, 'github', disable_numparse=True)}"
