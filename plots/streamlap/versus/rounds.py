"""Rounds of fresh pairs for the rows that are undecided, until none is or the time is spent."""

import random
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from streamlap.versus.samples import SIDES, Pair

# Measures each name as it draws it, in fresh processes of which the given side starts first.
Round = Callable[[Iterator[str], str], Generator[Pair, None, None]]

# Of the time left: while any row is suspected, a round that has taken this much draws no others.
# Rounds then shorten, and suspects get enough of them however many rows there are.
_SHARE_FOR_A_ROUND = 0.25


@dataclass(frozen=True)
class Standing:
    decided: bool = False
    suspected: bool = False
    pairs_to_go: float = 0.0  # a guess at what would decide it; 0 while its noise is unknown


@dataclass
class _Row:
    standing: Standing = field(default_factory=Standing)
    seconds: float = 0.0  # of its last pair
    taken: Counter[str] = field(default_factory=Counter)  # pairs, by the side that was first

    @property
    def seconds_to_go(self) -> float:
        return self.standing.pairs_to_go * self.seconds


def balanced_orders(chance: random.Random) -> Iterator[str]:
    while True:
        yield from chance.sample(SIDES, len(SIDES))


def _worth_a_pair(rows: dict[str, _Row], seconds: float, starting_seconds: float) -> list[str]:
    """The rows that the time can decide: suspects first, and the quickest first. Else all."""
    chosen, most_pairs = set(), 0.0
    for name in sorted(rows, key=lambda n: (not rows[n].standing.suspected, rows[n].seconds_to_go)):
        pairs = max(most_pairs, rows[name].standing.pairs_to_go)
        if rows[name].seconds_to_go + pairs * starting_seconds < seconds:
            chosen.add(name)
            most_pairs, seconds = pairs, seconds - rows[name].seconds_to_go
    # In the program's own order, where neighbours share their data.
    return [name for name in rows if name in chosen or not chosen]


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
    rows = {name: _Row() for name in names}  # the undecided ones
    suspects: set[str] = set()
    starting_seconds = 0.0
    drawn = 0.0  # the cost of what a round has drawn and not yet measured

    def fitting(first: str) -> Iterator[str]:
        nonlocal drawn
        left, drawn = deadline - clock(), starting_seconds
        end_for_others = clock() + _SHARE_FOR_A_ROUND * left
        possible = {name: row for name, row in rows.items() if drawn + row.seconds < left}
        wanted = _worth_a_pair(possible, left, starting_seconds)
        for name in sorted(wanted, key=lambda n: (n not in suspects, rows[n].taken[first])):
            if suspects and name not in suspects and clock() + drawn > end_for_others:
                return
            if clock() + drawn + rows[name].seconds < deadline:
                drawn += rows[name].seconds
                yield name

    for first in balanced_orders(chance):
        measured = False
        with closing(measure(fitting(first), first)) as pairs:
            for pair in pairs:
                measured, drawn = True, 0.0
                starting_seconds = pair.starting_seconds or starting_seconds
                row = rows[pair.name]
                row.standing, row.seconds = standing_after(pair), pair.seconds
                row.taken[first] += 1
                suspects.discard(pair.name)
                if row.standing.decided:
                    del rows[pair.name]
                elif row.standing.suspected:
                    suspects.add(pair.name)
        if not measured:
            return
