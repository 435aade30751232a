"""What a cause hands back, and what several causes use."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from streamlap import text
from streamlap.trace.advice import Seen, seen_if
from streamlap.trace.copies import LARGE_COPY_BYTES, PCIE_4, size_in_words, usual_rate
from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.graph import Graph
from streamlap.trace.intervals import Intervals, Mask, Times
from streamlap.trace.profile import NONE, Kind, Memory
from streamlap.trace.work import NEVER, Work

ON_PINNED_MEMORY = re.compile("Host")  # of allocations and frees
_WORTH_STAGING_BYTES = 2**22
_OF_THE_TIME, _OF_THE_COUNT = 0.15, 0.3


@dataclass(frozen=True)
class Fix:
    cause: str
    # It chooses the advice.
    seen: Seen
    # What the replay takes for granted, to follow "Assumes that".
    assumes: str
    evidence: str
    apply: Callable[[Graph], None]
    # When the pattern was at work.
    where: Intervals
    # The calls to name.
    calls: Mask
    # The time that the fix takes away or hides, and so the most that it can save. By default, all
    # of `where`.
    removes: int | None = None
    # The operator or range that the advice is about.
    name: str = ""
    ranges: list[str] = field(default_factory=list)
    # Time at stake other than the busiest engine's stalls within `where`.
    also_at_stake: Intervals = field(default_factory=lambda: Intervals.covering([], []))
    # Of the span: the saving from which it is worth a finding.
    least_share: float = 0.02
    # Of the span: the time at stake from which it is a finding, whatever the replay saves.
    always_from: float = math.inf
    # The `limit`, if no engine is busy enough and this finding has the most at stake.
    waits_for: str | None = None
    # Causes with simpler fixes. It is no finding if they bring most of its saving.
    must_add_to: tuple[str, ...] = ()
    # If the time did not go in `calls`: the call before which most did, and a moment of it.
    gap_before: tuple[int, int] | None = None


Finder = Callable[[Graph], Iterator[Fix]]


def until_next_start(work: Work, starts: Times, ends: Times) -> Intervals:
    """Stretches of the host's time, each extended to the start of what is launched right after."""
    following = np.append(work.operations.start, -NEVER)[work.operations.start.searchsorted(ends)]
    return Intervals.covering(starts, np.where(following - ends <= 2 * HELD_NS, following, ends))


def during_calls(work: Work, calls: Mask) -> Intervals:
    return until_next_start(work, work.calls.start[calls], work.calls.end[calls])


def followed_by(work: Work, calls: Mask) -> Mask:
    """Marks each call that comes right after one of these."""
    return np.asarray(calls[work.calls.before] & (work.calls.before != NONE))


def prevailing(times: Times, among: Mask, signs: dict[Seen, Mask]) -> Seen:
    """The signs that hold for a fair share of these calls or operations, or of their time."""
    seen, total, count = Seen.NOTHING, times[among].sum(), among.sum()
    for sign, holds in signs.items():
        own = times[among & holds]
        seen |= seen_if(own.sum() > _OF_THE_TIME * total or len(own) > _OF_THE_COUNT * count, sign)
    return seen


def directions(work: Work, copies: Mask) -> Seen:
    ops = work.operations
    signs = {Seen.UPLOAD: ops.kind == Kind.H2D, Seen.DOWNLOAD: ops.kind == Kind.D2H}
    large = 2 * ops.length[copies & (ops.bytes >= _WORTH_STAGING_BYTES)].sum()
    return prevailing(ops.length, copies, signs) | seen_if(
        large > ops.length[copies].sum(), Seen.LARGE
    )


def copies_in_words(work: Work, copies: Mask) -> str:
    """Such as "4 uploads of 16 MiB and 2 downloads of 4 B to 1 KiB"."""
    ops, parts = work.operations, []
    for kind, noun in ((Kind.H2D, "upload"), (Kind.D2H, "download")):
        if len(sizes := ops.bytes[copies & (ops.kind == kind)]):
            ends = dict.fromkeys(map(size_in_words, (sizes.min(), sizes.max())))
            parts.append(
                text.plural(len(sizes), noun) + f" of {' to '.join(ends)}" * bool(sizes.all())
            )
    return " and ".join(parts)


def fills_pcie(work: Work) -> Mask:
    """The copies that show PCIe's own rate."""
    ops = work.operations
    pinned = ops.is_copy & (ops.rows["memory"].to_numpy() == Memory.PINNED)
    return np.asarray(pinned & (ops.bytes >= 4 * LARGE_COPY_BYTES) & (ops.length > 0))


def link_rate(work: Work) -> tuple[float, str]:
    """In bytes a nanosecond, and in words with its source."""
    ops = work.operations
    if (pinned := fills_pcie(work)).any():
        rate = float(np.percentile(ops.bytes[pinned] / ops.length[pinned], 75))
        return rate, f"{rate:.0f} GB/s, as this profile's pinned copies do"
    if usual := usual_rate(work.card):
        return usual, f"{usual:.0f} GB/s, as is usual for this card"
    return PCIE_4, f"{PCIE_4:.0f} GB/s, as over PCIe 4"
