"""Tables and progress bars on the terminal. Rich loads only when one is shown."""

import logging
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from saplens.logs import log

NO_WRAP_WIDTH = 18  # columns this narrow hold names and figures, which must not wrap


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
            no_wrap=all(len(row[index]) <= NO_WRAP_WIDTH for row in rows),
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


@contextmanager
def table_progress(tables: int) -> Iterator[Callable[[object], None]]:
    """Yield a function to call as each table ends. The bar needs a terminal, and no --verbose."""
    if not sys.stderr.isatty() or log.isEnabledFor(logging.INFO):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("Profiling", BarColumn(), MofNCompleteColumn(), "tables", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=tables)
        yield lambda _: bar.advance(task)
