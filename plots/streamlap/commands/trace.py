"""`streamlap trace`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from streamlap.commands.common import refusing_bad_input
from streamlap.errors import InputError, compile_pattern, reading


class TraceFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def trace(
    file: Annotated[
        Path, typer.Argument(help="From Nsight Systems, the PyTorch profiler or --timeline.")
    ],
    pattern: Annotated[
        str | None,
        typer.Option(
            "--range", metavar="REGEX", help="Only work launched in NVTX ranges that match."
        ),
    ] = None,
    by_range: Annotated[
        bool, typer.Option("--by-range", help="A row for each range name.")
    ] = False,
    picture: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="Draw it, as PNG, SVG or PDF.")
    ] = None,
    output_format: Annotated[TraceFormat, typer.Option("--format")] = TraceFormat.TEXT,
) -> None:
    """Give a profile's overlap figures, and name what cost the overlap."""
    from streamlap.trace import render
    from streamlap.trace.analysis import analyse
    from streamlap.trace.read import read_profile

    with refusing_bad_input():
        wanted = compile_pattern("--range", pattern)
        profile = read_profile(file)
        with reading(file):
            analyses = analyse(profile, wanted, by_range)
        notes = profile.notes
        if picture:
            from streamlap.trace.plot import plot

            if picture.exists() and picture.samefile(file):
                raise InputError("--plot names the profile itself")
            notes = notes + plot(analyses, picture)
    typer.echo(
        (render.as_json if output_format is TraceFormat.JSON else render.as_text)(analyses, notes)
    )
