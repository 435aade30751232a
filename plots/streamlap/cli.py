"""The `streamlap` command."""

from typing import Annotated

import typer

from streamlap import __version__
from streamlap.commands import compare, fleet, report, trace, versus
from streamlap.commands.common import Commands, as_command

app = typer.Typer(
    cls=Commands,
    help="Compare, report and explain CUDA stream overlap measurements.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(as_command(compare.compare))
app.command()(as_command(versus.versus))
app.command()(as_command(report.report))
app.command()(as_command(trace.trace))
app.add_typer(fleet.app, name="fleet")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"streamlap {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""
