"""`streamlap trace`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from streamlap.commands.common import Status, fraction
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
        typer.Option("--range", metavar="REGEX", help="Only work launched in ranges that match."),
    ] = None,
    by_range: Annotated[
        bool, typer.Option("--by-range", help="A row for each range name.")
    ] = False,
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
    from streamlap.trace import against, render, render_against
    from streamlap.trace.analysis import DeviceAnalysis, analyse_with_notes
    from streamlap.trace.read import read_profile

    wanted = compile_pattern("--range", pattern)
    if threshold is not None and base is None:
        raise InputError("--threshold needs --against")
    allowed = fraction("5%" if threshold is None else threshold)
    for path in filter(None, (file, base)):
        if picture and picture.exists() and path.exists() and picture.samefile(path):
            raise InputError("--plot names the profile itself")

    def examine(path: Path) -> tuple[list[DeviceAnalysis], list[against.Side], list[str]]:
        profile = read_profile(path)
        with reading(path):
            analyses, notes = analyse_with_notes(profile, wanted, by_range)
        return analyses, against.sides_of(profile, analyses, wanted) if base else [], notes

    analyses, sides, notes = examine(file)
    if picture:
        from streamlap.trace.plot import plot

        notes += plot(analyses, picture)
    as_json = output_format is TraceFormat.JSON
    if base is None:
        typer.echo((render.as_json if as_json else render.as_text)(analyses, notes))
        return

    del analyses  # two profiles at the limits would not fit in memory together
    _, base_sides, base_notes = examine(base)
    differences, unmatched = against.differences(base_sides, sides)
    notes += [f"Base: {note}" for note in base_notes if note not in notes] + unmatched
    show = render_against.as_json if as_json else render_against.as_text
    typer.echo(show(differences, allowed, notes))
    if any(each.is_slower(allowed) for each in differences):
        raise typer.Exit(Status.FAILED)
