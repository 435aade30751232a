"""The `streamlap` command."""

import typer

from streamlap.commands import compare, report, trace

app = typer.Typer(
    help="Compare, report and explain CUDA stream overlap measurements.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(compare.compare)
app.command()(report.report)
app.command()(trace.trace)
