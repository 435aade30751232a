"""Rounds of fresh pairs for the rows that are undecided, until none is or the time is spent."""

import random
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from streamlap.versus.samples import SIDES, Pair

# Measures each name as it draws it, in fresh processes of which the given side starts first.
Round = Callable[[Iterator[str], str], Generator[Pair, None, None]]


def balanced_orders(chance: random.Random) -> Iterator[str]:
    while True:
        yield from chance.sample(SIDES, len(SIDES))


def run_rounds(
    names: list[str],
    measure: Round,
    settles: Callable[[Pair], bool],
    seconds: float,
    chance: random.Random,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """`settles` is handed each pair, and says whether its row needs no more."""
    deadline = clock() + seconds
    costs = dict.fromkeys(names, 0.0)  # of the undecided rows' last pairs
    drawn = 0.0  # the cost of rows that a round has drawn and not yet measured

    def fitting() -> Iterator[str]:
        nonlocal drawn
        for name, cost in list(costs.items()):
            if clock() + drawn + cost < deadline:
                drawn += cost
                yield name

    for first in balanced_orders(chance):
        measured = False
        with closing(measure(fitting(), first)) as pairs:
            for pair in pairs:
                measured, drawn = True, 0.0
                costs[pair.name] = pair.seconds + pair.starting_seconds
                if settles(pair):
                    del costs[pair.name]
        if not measured:
            return
