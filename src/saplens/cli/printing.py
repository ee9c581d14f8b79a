"""Tables on the terminal."""

import sys
from collections.abc import Collection, Sequence

NEVER_FOLDED = 18  # characters: names and figures stay in one piece, and texts give way


def print_table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()
) -> None:
    """Columns that are blank throughout are left out, and nothing is cut off."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    used = [index for index in range(len(headers)) if any(row[index] for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index in used:
        table.add_column(
            headers[index],
            justify="right" if headers[index] in right else "left",
            no_wrap=all(len(row[index]) <= NEVER_FOLDED for row in rows),
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(printable(row[index]) for index in used))
    if rows:
        width = None if sys.stdout.isatty() else 500  # a line per row, for grep
        Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def printable(text: str) -> str:
    """Without the control characters that a terminal would act on."""
    return "".join(each if each.isprintable() else " " for each in text)
