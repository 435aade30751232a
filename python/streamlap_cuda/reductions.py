"""Combines the results of a function's chunks, on the GPU."""

from collections.abc import Callable
from typing import Any

from .frameworks import Framework

Reducer = str | Callable[[Any, Any], Any]
Leaves = list[Any]

REDUCERS: dict[str, Callable[[Framework, Any, Any], Any]] = {
    "sum": lambda _, first, second: first + second,
    "min": lambda framework, first, second: framework.minimum(first, second),
    "max": lambda framework, first, second: framework.maximum(first, second),
}


class Fold:
    """Combines neighbours of equal weight, in order, as pairwise summation does.

    A running total would lose much more to rounding: in bfloat16, it stops growing at 256 terms.
    """

    def __init__(self, combine: Callable[[Leaves, Leaves], Leaves]) -> None:
        self._combine = combine
        self._parts: list[Leaves] = []
        self._count = 0

    def add(self, part: Leaves) -> None:
        self._parts.append(part)
        self._count += 1
        while len(self._parts) > self._count.bit_count():
            self._merge()

    def total(self) -> Leaves:
        while len(self._parts) > 1:
            self._merge()
        return self._parts[0]

    def _merge(self) -> None:
        self._parts[-2:] = [self._combine(*self._parts[-2:])]
