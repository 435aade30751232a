"""Finds each collective on all its ranks, without trusting their clocks to agree.

A collective ends on all its ranks at about one time. So two ranks' series belong together if one
offset between their clocks, which may drift, brings their ends together.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from streamlap.trace.intervals import Rows, Times
from streamlap.trace.job.ranks import Rank, Series
from streamlap.trace.profile import NONE

_SLACK_NS = 50_000  # between the ends of one collective, and half its length more
_SEND_OR_RECEIVE = re.compile("SendRecv")
_DRIFT = 0.002
_MOST_MISSED = 0.25
_NEIGHBOURS = 2  # on each side of an anchor
# A shift that pairs fewer collectives wins if there are this many, and they fit so much better.
_ENOUGH_PAIRS, _FAR_BETTER = 8, 4


@dataclass(frozen=True)
class Match:
    """Collectives that were found on all of these ranks: a row for each rank."""

    ranks: list[int]  # places in the job's list
    ends: Times
    lengths: Times


@dataclass(frozen=True)
class _Pairing:
    theirs: Rows  # for each of the first series, its place in the second, or NONE
    count: int
    missed: int
    misfit: float


def _best_shift(first: Times, second: Times) -> int:
    """At which the pauses between ends differ least, over at least half of the shorter series."""
    a, b = np.diff(first).astype(float), np.diff(second).astype(float)
    shifts = np.arange(1 - len(a), len(b))
    low, high = np.maximum(0, -shifts), np.minimum(len(a), len(b) - shifts)
    squares_a, squares_b = (np.append(0, np.cumsum(each**2)) for each in (a, b))
    squares = squares_a[high] - squares_a[low] + squares_b[high + shifts] - squares_b[low + shifts]
    size = 2 ** len(shifts).bit_length()
    products = np.fft.irfft(np.fft.rfft(b, size) * np.fft.rfft(a[::-1], size))[: len(shifts)]
    cost = (squares - 2 * products) / (high - low)
    return int(shifts[np.where(2 * (high - low) >= min(len(a), len(b)), cost, np.inf).argmin()])


def _follow(first: Series, second: Series, anchor: int, shift: int) -> _Pairing:
    """Pairs ends in both directions from a pair near `anchor`, as the offset drifts."""
    low, high = max(0, -shift), min(len(first.ends), len(second.ends) - shift)
    near = np.arange(max(anchor - _NEIGHBOURS, low), min(anchor + _NEIGHBOURS + 1, high))
    anchor = int(near[np.argsort(second.ends[near + shift] - first.ends[near])[len(near) // 2]])
    ends, lengths, other_ends, other_lengths = (
        each.tolist() for each in (first.ends, first.lengths, second.ends, second.lengths)
    )
    theirs, missed, misfit = np.full(len(ends), NONE), [0, 0], 0
    theirs[anchor] = anchor + shift
    for step in (1, -1):
        own, other = anchor + step, anchor + shift + step
        offset, last = other_ends[anchor + shift] - ends[anchor], ends[anchor]
        while 0 <= own < len(ends) and 0 <= other < len(other_ends):
            apart = other_ends[other] - ends[own] - offset
            drift = int(_DRIFT * abs(ends[own] - last))
            if abs(apart) <= _SLACK_NS + drift + min(lengths[own], other_lengths[other]) // 2:
                theirs[own], last, misfit = other, ends[own], misfit + abs(apart)
                offset += max(-drift, min(apart, drift))
                own, other = own + step, other + step
            elif apart * step > 0:
                own, missed[0] = own + step, missed[0] + 1
            else:
                other, missed[1] = other + step, missed[1] + 1
    count = int((theirs != NONE).sum())
    return _Pairing(theirs, count, max(missed), misfit / count)


def _pair(first: Series, second: Series) -> _Pairing | None:
    """Profiles may start and stop at different collectives, and may lack some."""
    own, other = len(first.ends), len(second.ends)
    tries = [(0, 0), (own - 1, other - own)]
    if min(own, other) > 2:
        shift = _best_shift(first.ends, second.ends)
        tries.append(((max(0, -shift) + min(own, other - shift)) // 2, shift))
    best = None
    for anchor, shift in tries:
        found = _follow(first, second, anchor, shift)
        if 2 * found.count < min(own, other) or found.missed > _MOST_MISSED * (
            found.count + found.missed
        ):
            continue
        if best is None or _is_better(found, best):
            best = found
    return best


def _is_better(found: _Pairing, best: _Pairing) -> bool:
    def fits_far_better(one: _Pairing, other: _Pairing) -> bool:
        return one.count >= _ENOUGH_PAIRS and _FAR_BETTER * (one.misfit + 1000) < other.misfit

    if fits_far_better(found, best) or fits_far_better(best, found):
        return found.misfit < best.misfit
    return (found.count, -found.misfit) > (best.count, -best.misfit)


def without_pipelines(ranks: list[Rank]) -> list[Rank]:
    """Leaves out sends and receives between stages, which would line up with the wrong partner.

    NCCL runs an all-to-all in the same kernel, but there all ranks have about as many of them.
    """
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for rank in ranks:
        for series in rank.series:
            if _SEND_OR_RECEIVE.search(series.kernel):
                counts[series.group][rank.number] += len(series.ends)
    uneven = {
        group
        for group, of_ranks in counts.items()
        if min(of_ranks.values()) < (1 - _MOST_MISSED) * max(of_ranks.values())
    }

    def is_kept(series: Series) -> bool:
        return series.group not in uneven or not _SEND_OR_RECEIVE.search(series.kernel)

    return [replace(rank, series=list(filter(is_kept, rank.series))) for rank in ranks]


def _partners(first: Series, others: list[Series]) -> list[_Pairing | None]:
    """Unnamed groups that wait for each other nearly line up.

    So where some ranks are plainly of another group, only those that fit closely are of this one.
    """
    pairings = [_pair(first, each) for each in others]
    best = min(filter(None, pairings), key=lambda each: (-each.count, each.misfit), default=None)
    if first.group or best is None:
        return pairings
    loose = max(_FAR_BETTER * best.misfit, _SLACK_NS / 2)
    if all(each and (each.misfit <= loose or each.count == best.count) for each in pairings):
        return pairings
    return [each if each and each.misfit <= loose else None for each in pairings]


def _match(members: list[tuple[int, Series, Rows]]) -> Match:
    everywhere = np.all([rows != NONE for *_, rows in members], axis=0)
    return Match(
        [place for place, *_ in members],
        np.array([series.ends[rows[everywhere]] for _, series, rows in members]),
        np.array([series.lengths[rows[everywhere]] for _, series, rows in members]),
    )


def matches(ranks: list[Rank]) -> list[Match]:
    """Series of one kernel that do not line up are of different groups, or of different jobs."""
    alike = defaultdict(list)
    for place, rank in enumerate(ranks):
        # Where streams stand for groups, the busiest belongs with the others' busiest, and so on.
        seen: Counter[tuple[str, str]] = Counter()
        for series in sorted(rank.series, key=lambda each: -len(each.ends)):
            key = series.group, series.kernel
            alike[*key, seen[key]].append((place, series))
            seen[key] += 1
    found = []
    for unclaimed in alike.values():
        waiting = sorted(unclaimed, key=lambda each: -len(each[1].ends))
        while len(waiting) > 1:
            (place, first), others = waiting[0], waiting[1:]
            paired = list(zip(others, _partners(first, [each for _, each in others]), strict=True))
            members = [(*other, pairing.theirs) for other, pairing in paired if pairing]
            found.append(_match([(place, first, np.arange(len(first.ends))), *members]))
            waiting = [other for other, pairing in paired if not pairing]
    return [match for match in found if len(match.ranks) > 1 and match.ends.size]
