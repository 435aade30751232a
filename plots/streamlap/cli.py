"""The `streamlap` command."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from streamlap.errors import InputError, compile_pattern, reading
from streamlap.text import printable

# Each command imports what it needs, since pandas, SciPy and Matplotlib take seconds to load.
app = typer.Typer(
    help="Compare, report and explain CUDA stream overlap measurements.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class CompareFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


class TraceFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"error: {printable(str(error))}", err=True)
        raise typer.Exit(2) from None


def _fraction(threshold: str) -> float:
    try:
        number = float(threshold.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(
            f"--threshold: '{threshold}' is neither a percentage (5%) nor a fraction (0.05)"
        )
    return number / 100 if threshold.endswith("%") or number >= 1 else number


@app.command()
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

    with _refusing_bad_input():
        policy = judge.Policy(
            _fraction(threshold), strict, allow_missing, compile_pattern("--filter", pattern)
        )
        sides = load([base]), load([new])
        with reading(f"{base} and {new}"):
            comparison = judge.compare(*sides, policy)
    formats = {"table": render.as_table, "markdown": render.as_markdown, "json": render.as_json}
    typer.echo(formats[output_format.value](comparison))
    raise typer.Exit(1 if comparison.failed else 0)


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(help="Result files, or folders of runs.")],
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For the page and its figures.")
    ],
    note: Annotated[str, typer.Option(help="A line to show at the top of the page.")] = "",
) -> None:
    """Write one self-contained HTML page, and its figures as files."""
    from streamlap.report.page import write_report

    with _refusing_bad_input():
        typer.echo(write_report(runs, folder, note))


@app.command()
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

    with _refusing_bad_input():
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
