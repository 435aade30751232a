"""`streamlap compare`, and the options and the ending that `versus` shares with it."""

import math
import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamlap.commands.common import fraction
from streamlap.errors import InputError, Status, compile_pattern, reading
from streamlap.results.columns import MICROSECONDS_IN
from streamlap.verdict import Result

if TYPE_CHECKING:
    from streamlap.compare.comparison import Comparison, Policy


class CompareFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


Threshold = Annotated[str, typer.Option(help="The least slowdown that counts: 5%, 5 or 0.05.")]
MinChange = Annotated[
    str, typer.Option(metavar="TIME", help="The least change that counts, such as 1ns or 2us.")
]
Filter = Annotated[
    str | None, typer.Option("--filter", metavar="REGEX", help="Only names that match.")
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Also fail what is inconclusive or newly skipped.")
]
AllowMissing = Annotated[
    bool,
    typer.Option("--allow-missing", help="Pass a benchmark that only the base has or measures."),
]
Format = Annotated[CompareFormat, typer.Option("--format")]


def _microseconds(time: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)? ?(\w*)", time.replace("μ", "µ"))
    if match and math.isfinite(number := float(match[1] + (match[2] or ""))):
        if match[3] in MICROSECONDS_IN:
            return number * MICROSECONDS_IN[match[3]]
        if number == 0 and not match[3]:
            return 0
    raise InputError(f"--min-change: '{time}' is not a time in ns, us, ms or s, such as 1ns")


def read_policy(
    threshold: str, min_change: str, pattern: str | None, strict: bool, allow_missing: bool
) -> "Policy":
    from streamlap.compare.comparison import Policy

    wanted = compile_pattern("--filter", pattern)
    return Policy(fraction(threshold), strict, allow_missing, wanted, _microseconds(min_change))


def show(comparison: "Comparison", output_format: CompareFormat) -> Status:
    from streamlap.compare import render

    formats = {"table": render.as_table, "markdown": render.as_markdown, "json": render.as_json}
    typer.echo(formats[output_format.value](comparison))
    result = comparison.result
    return result.status if comparison.compared or result is Result.FAIL else Status.REFUSED


def compare(
    base: Annotated[Path, typer.Argument(help="A result file, a folder of runs, or a pipe.")],
    new: Annotated[Path, typer.Argument(help="The same, after the change.")],
    threshold: Threshold = "3%",
    pattern: Filter = None,
    strict: Strict = False,
    allow_missing: AllowMissing = False,
    output_format: Format = CompareFormat.TABLE,
    min_change: MinChange = "0",
) -> None:
    """Say whether NEW is slower than BASE. Exits 0 for PASS, 1 for FAIL and 4 for UNDECIDED."""
    from streamlap.compare import judge
    from streamlap.results.load import load_all

    policy = read_policy(threshold, min_change, pattern, strict, allow_missing)
    (before, base_notes), (after, new_notes) = load_all(base), load_all(new)
    with reading(f"{base} and {new}"):
        comparison = judge.compare(before, after, policy)
    notes = list(dict.fromkeys([*base_notes, *new_notes, *comparison.notes]))
    raise typer.Exit(show(replace(comparison, notes=notes), output_format))
