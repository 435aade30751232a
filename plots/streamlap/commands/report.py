"""`streamlap report`."""

from pathlib import Path
from typing import Annotated

import typer

from streamlap.commands.common import refusing_bad_input


def report(
    runs: Annotated[list[Path], typer.Argument(help="Result files, or folders of runs.")],
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For the page and its figures.")
    ],
    note: Annotated[str, typer.Option(help="A line to show at the top of the page.")] = "",
    advice: Annotated[
        bool, typer.Option("--advice", help="Also print what to do on this machine.")
    ] = False,
) -> None:
    """Write one self-contained HTML page, and its figures as files."""
    from streamlap.report.page import write_report

    with refusing_bad_input():
        page, advice_text = write_report(runs, folder, note)
    if advice and advice_text:
        typer.echo(f"\n{advice_text}\n")
    typer.echo(page)
