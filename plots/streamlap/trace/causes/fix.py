"""What a cause hands back, and what several causes use."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.graph import LARGE_COPY_BYTES, Graph
from streamlap.trace.intervals import Intervals, Mask, Times
from streamlap.trace.profile import NONE
from streamlap.trace.work import NEVER, Work

# Bytes a nanosecond from pinned memory, over 16 lanes of PCIe 5, 3 and 4.
_LINK_RATES = (
    (re.compile(r"\b(G?H[128]0?0|G?B[123]00|RTX 50[5-9]0|RTX PRO|MI3\d\dX)\b"), 48.0),
    (re.compile(r"\b([VP]100|T4|P40?|K80|GTX|TITAN|RTX 20[6-8]0)\b"), 12.0),
)
_USUAL_LINK_RATE = 24.0


@dataclass(frozen=True)
class Advice:
    cuda: str
    pytorch: str


@dataclass(frozen=True)
class Fix:
    cause: str
    advice: Advice
    # What the replay takes for granted, to follow "Assumes that".
    assumes: str
    evidence: str
    apply: Callable[[Graph], None]
    # When the pattern was at work. No fix can save much more than this time.
    where: Intervals
    # The calls to name.
    calls: Mask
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


def link_rate(work: Work) -> tuple[float, str]:
    """In bytes a nanosecond, and in words with its source."""
    ops = work.operations
    pinned = ops.is_copy & ~ops.pageable & (ops.bytes >= 4 * LARGE_COPY_BYTES) & (ops.length > 0)
    if pinned.any():
        rate = float(np.percentile(ops.bytes[pinned] / ops.length[pinned], 75))
        return rate, f"{rate:.0f} GB/s, as this profile's pinned copies do"
    for cards, rate in _LINK_RATES:
        if cards.search(work.card.name):
            return rate, f"{rate:.0f} GB/s, as is usual for this card"
    return _USUAL_LINK_RATE, f"{_USUAL_LINK_RATE:.0f} GB/s, as over PCIe 4"
