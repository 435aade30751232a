"""A job's ranks together: their waits, the straggler, and what it did meanwhile."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from streamlap.trace.host import Host, without_numbers
from streamlap.trace.intervals import Intervals
from streamlap.trace.job.ranks import Rank, activities, in_ranges
from streamlap.trace.job.waits import Waits, closest_comparison, waits_of
from streamlap.trace.profile import Profile
from streamlap.trace.spending import Comparison, Spending, compared, spending


@dataclass(frozen=True)
class Straggler:
    rank: Rank
    # Beside a usual rank, between the same two collectives.
    peer: Rank
    spent: Comparison


@dataclass(frozen=True)
class Job:
    ranks: list[Rank]
    waits: Waits
    straggler: Straggler | None
    missing: list[int]
    notes: list[str]


def _missing(ranks: list[Rank]) -> list[int]:
    size = max(max(rank.member.world_size or 0, rank.number + 1) for rank in ranks)
    return sorted(set(range(size)) - {rank.number for rank in ranks})


def _ranks_notes(ranks: list[Rank]) -> list[str]:
    """Notes that differ only in their numbers are given once."""
    alike: dict[str, dict[int, str]] = defaultdict(dict)
    for rank in ranks:
        for note in rank.notes:
            alike[without_numbers(note)].setdefault(rank.number, note)
    notes = []
    for texts in alike.values():
        first, note = next(iter(texts.items()))
        example = f", as rank {first}" * (len(set(texts.values())) > 1)
        everywhere = len(texts) == len(ranks) and not example
        notes.append(note if everywhere else f"{in_ranges(texts).capitalize()}{example}: {note}")
    return notes


def _straggler(
    ranks: list[Rank],
    waits: Waits,
    place: int,
    read: Callable[[Path], Profile],
    pattern: re.Pattern[str] | None,
) -> Straggler:
    match, usual = closest_comparison(waits, place)
    own = match.ranks.index(place)
    # A collective's end is one moment on all its ranks. With just one, both go back equally far.
    last = match.ends[:, -1]
    back = last - match.ends[:, 0]
    if len(match.ends[own]) == 1:
        back += max(int(last[row]) - ranks[match.ranks[row]].start for row in (own, usual))

    def spent(row: int) -> Spending:
        rank = ranks[match.ranks[row]]
        profile = read(rank.path)
        activity = activities(profile, pattern)[rank.device]
        start, end = int(last[row] - back[row]), last[[row]]
        return spending(Host(profile), activity, Intervals.covering([start], end), start, end)

    return Straggler(ranks[place], ranks[match.ranks[usual]], compared(spent(usual), spent(own)))


def job_of(
    ranks: list[Rank], read: Callable[[Path], Profile], pattern: re.Pattern[str] | None
) -> Job:
    """`read` gives a rank's profile again, as all of them would not fit in memory."""
    waits, missing = waits_of(ranks), _missing(ranks)
    notes = list(waits.notes)
    if missing:
        notes.insert(
            0,
            f"Missing: {in_ranges(missing)}. Time spent waiting for a missing rank counts as "
            "transfer, and the straggler may be one of them.",
        )
    if without := [rank.number for rank in ranks if not rank.series]:
        notes.append(
            f"No collective ran on {in_ranges(without)}, so they may be of different jobs. "
            "--collective names further kernels as collectives."
        )
    place = waits.straggler
    straggler = None if place is None else _straggler(ranks, waits, place, read, pattern)
    return Job(ranks, waits, straggler, missing, notes + _ranks_notes(ranks))
