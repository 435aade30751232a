"""`streamlap versus`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from streamlap.commands.common import leave
from streamlap.commands.compare import (
    AllowMissing,
    CompareFormat,
    Filter,
    Format,
    MinChange,
    Strict,
    Threshold,
    read_policy,
    show,
)
from streamlap.errors import InputError, Status
from streamlap.text import printable

_SIGNALLED = 128


def _seconds(flag: str, seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise InputError(f"{flag}: {seconds:g} is not a positive number of seconds")
    return seconds


def versus(
    base: Annotated[
        str | None, typer.Argument(help="A benchmark program's command line, run without a shell.")
    ] = None,
    new: Annotated[str | None, typer.Argument(help="The same, after the change.")] = None,
    threshold: Threshold = "3%",
    min_change: MinChange = "0",
    pattern: Filter = None,
    strict: Strict = False,
    allow_missing: AllowMissing = False,
    output_format: Format = CompareFormat.TABLE,
    seconds: Annotated[float, typer.Option("--time", metavar="SECONDS", help="The budget.")] = 180,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="A side hangs if it is silent for this long. [default: --time / 4, and 5 to 60]",
        ),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Keep the samples here.")
    ] = None,
    kept: Annotated[
        Path | None,
        typer.Option("--redo", metavar="DIR", help="Judge the samples that -o kept; run nothing."),
    ] = None,
) -> None:
    """Run BASE and NEW in turns, and say whether NEW is slower. Exits as `compare` does."""
    from streamlap.versus.child import InterruptError, NoGpuError
    from streamlap.versus.comparison import Judge
    from streamlap.versus.samples import read_samples
    from streamlap.versus.session import run_versus

    policy = read_policy(threshold, min_change, pattern, strict, allow_missing)
    if kept and base is None and folder is None:
        raise typer.Exit(show(Judge(read_samples(kept), policy).comparison(), output_format))
    if kept or base is None or new is None:
        raise InputError("give BASE and NEW, or else --redo DIR without -o")
    seconds = _seconds("--time", seconds)
    patience = min(max(seconds / 4, 5), 60) if timeout is None else _seconds("--timeout", timeout)
    try:
        comparison, signal = run_versus((base, new), policy, seconds, patience, folder)
    except NoGpuError as error:
        leave(Status.NO_GPU, f"error: {printable(str(error))}")
    except InterruptError as interrupt:
        leave(_SIGNALLED + interrupt.number)
    status = show(comparison, output_format)
    raise typer.Exit(_SIGNALLED + signal if signal else status)
