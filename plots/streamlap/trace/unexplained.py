"""The idle time that no finding accounts for."""

from dataclasses import dataclass

import numpy as np

from streamlap.trace.findings import Diagnosis
from streamlap.trace.intervals import Intervals, Times, pick
from streamlap.trace.profile import NONE
from streamlap.trace.work import Work


@dataclass(frozen=True)
class Unexplained:
    total: int = 0
    # The longest stretch: its length, its start within the span, and where the host was.
    longest: int = 0
    after: int = 0
    places: tuple[str, ...] = ()


def _idle_before(starts: Times, ends: Times) -> Times:
    order = np.argsort(starts, kind="stable")
    idle = np.zeros(len(starts), np.int64)
    idle[order[1:]] = starts[order[1:]] - np.maximum.accumulate(ends[order])[:-1]
    return idle.clip(min=0)


def unexplained(work: Work, diagnosis: Diagnosis) -> Unexplained:
    """A gap is explained if a finding was at work in it and, with all fixes, the replay closes it.

    A finding that promises no saving explains its gaps as it is.
    """
    ops, idle, fixed = work.operations, work.activity.idle, diagnosis.with_all_fixes
    at_work = as_it_is = Intervals.covering([], [])
    for finding in diagnosis.findings:
        at_work |= finding.where
        if not (finding.saving_us or finding.saving_with_others_us):
            as_it_is |= finding.where
    following = np.minimum(ops.start.searchsorted(idle.ends), len(ops) - 1)
    stays = _idle_before(fixed.starts, fixed.ends)[following] * (ops.start[following] == idle.ends)
    left = np.maximum(
        idle.lengths - at_work.covered(idle.starts, idle.ends),
        np.minimum(stays, idle.lengths - as_it_is.covered(idle.starts, idle.ends)),
    )
    if not left.any():
        return Unexplained()
    worst = int(left.argmax())
    middle, host = (idle.starts[worst] + idle.ends[worst]) // 2, work.host
    thread = pick(host.thread, ops.rows["call"].to_numpy()[following[[worst]]], NONE)
    return Unexplained(
        int(left.sum()),
        int(left[worst]),
        int(idle.starts[worst] - work.activity.windows.starts[0]),
        (*host.call_at(middle, thread), *host.ranges_around(middle, thread)[:1]),
    )
