"""What the commands share: exit statuses, and the reading of a threshold."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from streamlap.errors import InputError
from streamlap.text import printable


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"error: {printable(str(error))}", err=True)
        raise typer.Exit(2) from None


def fraction(threshold: str) -> float:
    try:
        number = float(threshold.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(
            f"--threshold: '{threshold}' is neither a percentage (5%) nor a fraction (0.05)"
        )
    return number / 100 if threshold.endswith("%") or number >= 1 else number
