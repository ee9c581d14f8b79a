"""saplens profile and saplens demo."""

from pathlib import Path

import typer

from saplens.cli.parameters import (
    OUT,
    DictionaryOption,
    OutOption,
    SourceArgument,
    TablesArgument,
    with_options,
)
from saplens.settings import Options

commands = typer.Typer()


@commands.command()
@with_options()
def profile(
    source: SourceArgument,
    tables: TablesArgument = None,
    dictionary: DictionaryOption = None,
    out: OutOption = OUT,
    *,
    options: Options,
) -> None:
    """Profile tables with SAP's dictionary, and write the workbook."""
    _profile(source, tables, dictionary, out, options)


@commands.command()
def demo(out: OutOption = OUT) -> None:
    """Make a small invented SAP system, and profile it."""
    from saplens.demo import generate, write_sqlite

    out.mkdir(parents=True, exist_ok=True)
    write_sqlite(generate(), out / "demo.db")
    url = f"sqlite:///{(out / 'demo.db').as_posix()}"
    typer.echo(f"The demo system is {url}")
    _profile(url, None, None, out, Options())


def _profile(
    source: str, tables: list[str] | None, dictionary: str | None, out: Path, options: Options
) -> None:
    from saplens.cli.output import report, table_progress
    from saplens.steps.job import Job
    from saplens.steps.pipeline import deliver, profile_tables

    with Job(source, dictionary, options) as job:
        names = job.select(tables)
        with table_progress(len(names)) as progress:
            run = profile_tables(job, names, progress)
    report(run, deliver(run, out))
