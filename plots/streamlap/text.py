"""Numbers and tables as people read them."""

import math
import re
from collections.abc import Callable, Sequence

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKUP = re.compile(r"[^\w\s/.,%+;'-]|_")


def duration(microseconds: float) -> str:
    microseconds = float(f"{microseconds:.4g}")
    for unit, size in (("s", 1e6), ("ms", 1e3), ("µs", 1)):
        if abs(microseconds) >= size:
            return f"{microseconds / size:.4g} {unit}"
    return f"{microseconds * 1e3:.3g} ns" if microseconds else "0"


def count(number: float) -> str:
    for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
        if number and number % size == 0:
            return f"{number / size:.0f} {suffix}"
    return f"{number:.0f}"


def cell(value: float, show: Callable[[float], str]) -> str:
    """Empty for what was not measured."""
    return "" if math.isnan(value) else show(value)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """So that a name can neither break a line nor steer a terminal."""
    return _CONTROL.sub(" ", text)


def short(name: str, length: int = 60) -> str:
    """For a figure, whose layout a longer name would break. Names differ most at their ends."""
    name = printable(name)
    return name if len(name) <= length else "…" + name[1 - length :]


def markdown(text: str) -> str:
    """As character references, which nothing takes for markup, a link or a mention."""
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", printable(text))


def columns(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """`alignment` has a < or a > for each column."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            f"{words:{side}{width}}"
            for words, side, width in zip(row, alignment, widths, strict=True)
        ).rstrip()
        for row in cells
    ]
