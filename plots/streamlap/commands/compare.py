"""`streamlap compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from streamlap.commands.common import fraction, refusing_bad_input
from streamlap.errors import compile_pattern, reading


class CompareFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


def compare(
    base: Annotated[Path, typer.Argument(help="A result file, or a folder of runs.")],
    new: Annotated[Path, typer.Argument(help="The same, after the change.")],
    threshold: Annotated[
        str, typer.Option(help="The least slowdown that counts: 5%, 5 or 0.05.")
    ] = "3%",
    pattern: Annotated[
        str | None, typer.Option("--filter", metavar="REGEX", help="Only names that match.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail what is inconclusive or newly skipped.")
    ] = False,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="For a filtered run.")
    ] = False,
    output_format: Annotated[CompareFormat, typer.Option("--format")] = CompareFormat.TABLE,
) -> None:
    """Say whether NEW is slower than BASE. Exits 1 if so, and 2 for bad input."""
    from streamlap.compare import judge, render
    from streamlap.results.load import load

    with refusing_bad_input():
        policy = judge.Policy(
            fraction(threshold), strict, allow_missing, compile_pattern("--filter", pattern)
        )
        sides = load([base]), load([new])
        with reading(f"{base} and {new}"):
            comparison = judge.compare(*sides, policy)
    formats = {"table": render.as_table, "markdown": render.as_markdown, "json": render.as_json}
    typer.echo(formats[output_format.value](comparison))
    raise typer.Exit(1 if comparison.failed else 0)
