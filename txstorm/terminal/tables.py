"""Tables as plain lines, which are the same in a terminal and in a pipe."""

from collections.abc import Container, Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from txstorm.wording import printable

GAP = 2  # Between two columns.
_UNLIMITED = 10**6


def table_lines(
    headings: Sequence[str], rows: Iterable[Sequence[str]], left: Container[int]
) -> list[str]:
    """One line for the headings and one for each row. Columns not in `left` are aligned right.

    No cell is cut or wrapped, and none is read as markup.
    """
    columns = [
        Column(Text(heading), justify="left" if index in left else "right", no_wrap=True)
        for index, heading in enumerate(headings)
    ]
    table = Table(*columns, box=None, padding=(0, GAP, 0, 0), pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(width=_UNLIMITED).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
