"""The command line. Commands import their steps when they run, so that --help is instant."""

import sys

import typer

from saplens.cli import profiling
from saplens.errors import ExitCode, SaplensError

app = typer.Typer(
    help="Profile SAP tables with their dictionary, and design the warehouse from what is there.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, passwords among them
)
app.add_typer(profiling.commands)


def main() -> None:
    try:
        app()
    except (SaplensError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(ExitCode.BAD_INPUT)
