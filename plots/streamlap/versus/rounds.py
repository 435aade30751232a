"""Rounds of fresh pairs for the rows that are undecided, until none is or the time is spent."""

import random
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from enum import Enum, auto

from streamlap.versus.samples import SIDES, Pair

# Measures each name as it draws it, in fresh processes of which the given side starts first.
Round = Callable[[Iterator[str], str], Generator[Pair, None, None]]

# Of the time left: while any row is suspected, a round that has taken this much draws no others.
# Rounds then shorten, and suspects get enough of them however many rows there are.
_SHARE_FOR_A_ROUND = 0.25


class Standing(Enum):
    DECIDED = auto()
    OPEN = auto()
    SUSPECTED = auto()


def balanced_orders(chance: random.Random) -> Iterator[str]:
    while True:
        yield from chance.sample(SIDES, len(SIDES))


def run_rounds(
    names: list[str],
    measure: Round,
    standing_after: Callable[[Pair], Standing],
    seconds: float,
    chance: random.Random,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """`standing_after` is handed each pair, and says how its row now stands."""
    deadline = clock() + seconds
    costs = dict.fromkeys(names, 0.0)  # of the undecided rows' last pairs
    suspects: set[str] = set()
    taken = Counter[tuple[str, str]]()  # by row and order
    drawn = 0.0  # the cost of rows that a round has drawn and not yet measured

    def fitting(first: str) -> Iterator[str]:
        nonlocal drawn
        end_for_others = clock() + _SHARE_FOR_A_ROUND * (deadline - clock())
        for name in sorted(costs, key=lambda name: (name not in suspects, taken[name, first])):
            if suspects and name not in suspects and clock() + drawn > end_for_others:
                return
            if clock() + drawn + costs[name] < deadline:
                drawn += costs[name]
                yield name

    for first in balanced_orders(chance):
        measured = False
        with closing(measure(fitting(first), first)) as pairs:
            for pair in pairs:
                measured, drawn = True, 0.0
                taken[pair.name, first] += 1
                costs[pair.name] = pair.seconds + pair.starting_seconds
                standing = standing_after(pair)
                (suspects.add if standing == Standing.SUSPECTED else suspects.discard)(pair.name)
                if standing == Standing.DECIDED:
                    del costs[pair.name]
        if not measured:
            return
