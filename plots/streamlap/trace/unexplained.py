"""The idle time that no finding accounts for."""

from dataclasses import dataclass

import numpy as np

from streamlap.trace.activity import LONGEST_DISPATCH_NS
from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.findings import Diagnosis
from streamlap.trace.intervals import Intervals, Times, pick
from streamlap.trace.profile import NONE
from streamlap.trace.work import Work


@dataclass(frozen=True)
class Unexplained:
    total: int = 0
    # Gaps no longer than the usual time between two launches are counted apart.
    in_short_gaps: int = 0
    # The longest stretch: its length, its start within the span, and where the host was.
    longest: int = 0
    after: int = 0
    places: tuple[str, ...] = ()
    launch_is_missing: bool = False


def _idle_before(starts: Times, ends: Times) -> Times:
    order = np.argsort(starts, kind="stable")
    idle = np.zeros(len(starts), np.int64)
    idle[order[1:]] = starts[order[1:]] - np.maximum.accumulate(ends[order])[:-1]
    return idle.clip(min=0)


def unexplained(work: Work, diagnosis: Diagnosis) -> Unexplained:
    """A gap is explained as far as the replay with all fixes closes it.

    A finding that promises no saving explains its gaps as it is, and page faults are no nodes.
    """
    ops, idle, fixed = work.operations, work.activity.idle, diagnosis.with_all_fixes
    explained = Intervals.covering([], [])
    for finding in diagnosis.findings:
        if finding.cause == "page_faults" or not (
            finding.saving_us or finding.saving_with_others_us
        ):
            explained |= finding.where
    left = idle.lengths - explained.covered(idle.starts, idle.ends)
    following = np.minimum(ops.start.searchsorted(idle.ends), len(ops) - 1)
    if diagnosis.saving:
        stays = _idle_before(fixed.starts, fixed.ends)[following]
        left = np.where(ops.start[following] == idle.ends, np.minimum(left, stays), left)
    is_short = left <= (LONGEST_DISPATCH_NS if work.pytorch else HELD_NS)
    short, left = int(left[is_short].sum()), left * ~is_short
    if not left.any():
        return Unexplained(0, short)
    worst = int(left.argmax())
    middle, host = (idle.starts[worst] + idle.ends[worst]) // 2, work.host
    thread = pick(host.thread, ops.rows["call"].to_numpy()[following[[worst]]], NONE)
    return Unexplained(
        int(left.sum()),
        short,
        int(left[worst]),
        int(idle.starts[worst] - work.activity.windows.starts[0]),
        (*host.call_at(middle, thread), *host.ranges_around(middle, thread)[:1]),
        work.has_calls and bool(thread[0] == NONE),
    )
