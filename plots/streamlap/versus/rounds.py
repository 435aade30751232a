"""Rounds of fresh pairs for the rows that are still open, until none is or the time is spent."""

import random
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from streamlap.versus.samples import SIDES, Pair

# Measures each name as it draws it, in fresh processes of which the given side starts first.
Round = Callable[[Iterator[str], str], Generator[Pair, None, None]]

# Of the time left: while any row is suspected, a round takes others only up to this much.
# Rounds then shorten, and suspects get enough of them however many rows there are.
_SHARE_FOR_A_ROUND = 0.25


@dataclass(frozen=True)
class Standing:
    decided: bool = False
    suspected: bool = False
    pairs_to_go: float = 0.0  # a guess at what would decide it
    urgent: bool = False  # a suspect that may be far slower


@dataclass
class _Row:
    standing: Standing = field(default_factory=Standing)
    seconds: float = 0.0  # of its last pair
    pairs: int = 0

    @property
    def rank(self) -> tuple[bool, bool]:
        return not self.standing.urgent, not self.standing.suspected

    @property
    def seconds_to_go(self) -> float:
        return self.standing.pairs_to_go * self.seconds


def balanced_orders(chance: random.Random) -> Iterator[str]:
    while True:
        yield from chance.sample(SIDES, len(SIDES))


def _worth_a_pair(rows: dict[str, _Row], seconds: float, starting_seconds: float) -> list[str]:
    """The rows that the time can decide: suspects first, and the quickest first. Else all."""
    chosen, most_pairs = [], 0.0
    for name in sorted(rows, key=lambda name: (rows[name].rank, rows[name].seconds_to_go)):
        pairs = max(most_pairs, rows[name].standing.pairs_to_go)
        if rows[name].seconds_to_go + pairs * starting_seconds < seconds:
            chosen.append(name)
            most_pairs, seconds = pairs, seconds - rows[name].seconds_to_go
    # The result hangs on these, and one more pair may clear them.
    urgent = [name for name, row in rows.items() if row.standing.urgent]
    return urgent if urgent and set(urgent).isdisjoint(chosen) else chosen or list(rows)


def _next_round(rows: dict[str, _Row], seconds: float, starting_seconds: float) -> list[str]:
    """In the program's own order, where neighbours share their problem and its set-up."""
    if unmeasured := [name for name, row in rows.items() if not row.pairs]:
        return unmeasured
    possible = {name: row for name, row in rows.items() if starting_seconds + row.seconds < seconds}
    wanted = _worth_a_pair(possible, seconds, starting_seconds)
    has_suspects = any(rows[name].standing.suspected for name in wanted)
    for_others = seconds * (_SHARE_FOR_A_ROUND if has_suspects else 1)
    chosen, cost = set(), starting_seconds
    for name in sorted(wanted, key=lambda n: (rows[n].rank, rows[n].pairs, rows[n].seconds)):
        if cost + rows[name].seconds < (seconds if rows[name].standing.suspected else for_others):
            chosen.add(name)
            cost += rows[name].seconds
    return [name for name in rows if name in chosen]


def run_rounds(
    names: list[str],
    measure: Round,
    standing_after: Callable[[Pair], Standing],
    seconds: float,
    chance: random.Random,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """`standing_after` is handed each pair, and says how its row now stands.

    Every row gets a pair before any gets a second.
    """
    deadline = clock() + seconds
    rows = {name: _Row() for name in names}  # the open ones
    starting_seconds = 0.0
    drawn = 0.0  # the cost of what a round has drawn and not yet measured

    def fitting() -> Iterator[str]:
        nonlocal drawn
        drawn = starting_seconds
        for name in _next_round(rows, deadline - clock(), starting_seconds):
            if clock() + drawn + rows[name].seconds < deadline:
                drawn += rows[name].seconds
                yield name

    for first in balanced_orders(chance):
        measured = False
        with closing(measure(fitting(), first)) as pairs:
            for pair in pairs:
                measured, drawn = True, 0.0
                starting_seconds = pair.starting_seconds or starting_seconds
                row = rows[pair.name]
                row.standing, row.seconds = standing_after(pair), pair.seconds
                row.pairs += 1
                if row.standing.decided:
                    del rows[pair.name]
        if not measured:
            return
