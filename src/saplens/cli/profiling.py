"""saplens profile and saplens demo."""

import typer

commands = typer.Typer()
