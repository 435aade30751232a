"""`streamlap report`."""

from pathlib import Path
from typing import Annotated

import typer

from streamlap.commands.common import refusing_bad_input
from streamlap.errors import InputError


def report(
    runs: Annotated[list[Path], typer.Argument(help="Result files, or folders of runs.")],
    folder: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="For the page and its figures."),
    ] = None,
    note: Annotated[str, typer.Option(help="A line to show at the top of the page.")] = "",
    advice: Annotated[
        bool, typer.Option("--advice", help="Print what to do on this machine. It needs no -o.")
    ] = False,
) -> None:
    """Write one self-contained HTML page, and its figures as files."""
    from streamlap.report.page import advice_for, write_report

    with refusing_bad_input():
        if folder is None:
            if not advice:
                raise InputError("give -o DIR for the page, or --advice for the advice alone")
            typer.echo(advice_for(runs) or "These results have no pipelines to advise on.")
            return
        page, advice_text = write_report(runs, folder, note)
    if advice and advice_text:
        typer.echo(f"\n{advice_text}\n")
    typer.echo(page)
