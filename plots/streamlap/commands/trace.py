"""`streamlap trace`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from streamlap.commands.common import fraction
from streamlap.errors import InputError, compile_pattern


class TraceFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def trace(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="A profile from Nsight Systems, the PyTorch profiler or --timeline; or those of "
            "a job's ranks, or their folder."
        ),
    ],
    pattern: Annotated[
        str | None,
        typer.Option("--range", metavar="REGEX", help="Only work launched in ranges that match."),
    ] = None,
    by_range: Annotated[
        bool, typer.Option("--by-range", help="A row for each range name.")
    ] = False,
    collective: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="Kernels that match are collectives too. Repeatable."),
    ] = None,
    picture: Annotated[
        Path | None,
        typer.Option("--plot", metavar="FILE", help="Draw it and its replay: PNG, SVG or PDF."),
    ] = None,
    base: Annotated[
        Path | None,
        typer.Option("--against", metavar="BASE", help="Say what changed since this profile."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(help="With --against, exit 1 if slower by more: 5% (the default), 5 or 0.05."),
    ] = None,
    output_format: Annotated[TraceFormat, typer.Option("--format")] = TraceFormat.TEXT,
) -> None:
    """Give a profile's overlap figures, and replay it to say what each fix would save."""
    from streamlap.trace import render_against, tasks

    if threshold is not None and base is None:
        raise InputError("--threshold needs --against")
    allowed = fraction("5%" if threshold is None else threshold)
    for path in filter(None, (*files, base)):
        if picture and picture.exists() and path.exists() and picture.samefile(path):
            raise InputError("--plot names the profile itself")
    collectives = (compile_pattern("--collective", each) for each in collective or [])
    options = tasks.Options(
        compile_pattern("--range", pattern), by_range, list(filter(None, collectives)), picture
    )
    is_job = len(files) > 1 or files[0].is_dir()
    as_json = output_format is TraceFormat.JSON
    if base is not None:
        if is_job or base.is_dir():
            raise InputError("--against compares two files: give the same rank of each job")
        outcome, notes = tasks.compare(files[0], base, allowed, options)
        typer.echo((render_against.as_json if as_json else render_against.as_text)(outcome, notes))
        raise typer.Exit(outcome.result.status)
    if is_job and by_range:
        raise InputError("--by-range takes one profile; for a job, choose one range with --range")
    report = tasks.of_job(files, options) if is_job else tasks.of_profile(files[0], options)
    typer.echo(report.as_json() if as_json else report.as_text())
