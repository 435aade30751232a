"""What the launching threads did between their calls."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from streamlap.trace.activity import LONGEST_DISPATCH_NS
from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.host import DATA_LOADER, NAMES_SHOWN, WAITS, outermost, without_numbers
from streamlap.trace.intervals import Intervals, Mask, Rows, Times, latest, pick
from streamlap.trace.profile import NONE, Scope
from streamlap.trace.work import NEVER, Work

_OPTIMIZER = re.compile(r"Optimizer\.")
_ZERO_GRAD = re.compile(r"Optimizer\.zero_grad")
_SHORT_OPERATION_NS = 50_000
_MANY_LAUNCHES = 20


@dataclass(frozen=True)
class NamedTime:
    name: str
    is_operator: bool
    before_call: Times  # for each call, how much of the gap before it
    ranges: Intervals
    lengths: Times  # of all such ranges in the profile


class Gaps:
    """Sorts the host's time before each call into named work, the cost of launching, and the rest.

    Named work is time in a range that launches nothing.
    """

    def __init__(self, work: Work) -> None:
        self._work, self._ranges, calls = work, work.host.long_ranges, work.calls
        rows = self._ranges.touching(calls.start[0], calls.start[-1]) if len(calls) else calls.rows
        thread = self._ranges.thread[rows]
        sequence = pick(
            work.sequence_of_thread,
            np.where(thread < len(work.sequence_of_thread), thread, NONE),
            NONE,
        )
        self._rows, self._sequence = rows[sequence != NONE], sequence[sequence != NONE]

        quiet = self._launch_nothing() & ~self._named_like(_ZERO_GRAD)
        self.named = self._by_name(quiet & ~self._hold_a_data_loader())
        self.launched_singly = _launched_singly(work)
        # For each call: whether the gap before it is only the cost of launching.
        self.is_dispatch = calls.gap <= HELD_NS
        if work.pytorch and self.launched_singly.any():
            # An optimizer walks over all parameters in Python before it launches.
            optimizer = self._before_calls(self._named_like(_OPTIMIZER) & ~quiet)
            self.is_dispatch = calls.gap - optimizer <= LONGEST_DISPATCH_NS

    @cached_property
    def _calls_of_sequence(self) -> dict[Any, Any]:
        sequence = self._work.calls.sequence
        return pd.Series(sequence).groupby(sequence).indices

    def _named_like(self, pattern: re.Pattern[str]) -> Mask:
        codes, which = np.unique(self._ranges.name[self._rows], return_inverse=True)
        names = self._work.host.range_names[codes]
        return np.array([bool(pattern.search(name)) for name in names], bool)[which]

    def _hold_one_of(self, sequence: Rows, times: Times) -> Mask:
        starts, ends = self._ranges.start[self._rows], self._ranges.end[self._rows]
        last = latest(sequence, times, self._sequence, ends - 1)
        return np.asarray(pick(times, last, NEVER) >= starts)

    def _launch_nothing(self) -> Mask:
        calls = self._work.calls
        busy = (self._work.launches > 0) | calls.are(*WAITS)
        return ~self._hold_one_of(calls.sequence[busy], calls.start[busy])

    def _hold_a_data_loader(self) -> Mask:
        """Such a range would hide the DataLoader, for which the advice is more exact."""
        loaders = self._named_like(DATA_LOADER)
        starts = self._ranges.start[self._rows[loaders]]
        return self._hold_one_of(self._sequence[loaders], starts) & ~loaders

    def _before_calls(self, which: Mask | Rows) -> Times:
        """How much of the gap before each call its own thread spent in these ranges."""
        calls, rows, sequence = self._work.calls, self._rows[which], self._sequence[which]
        covered = np.zeros(len(calls), np.int64)
        for each, places in pd.Series(sequence).groupby(sequence).indices.items():
            theirs, own = rows[places], self._calls_of_sequence.get(each, places[:0])
            inside = Intervals.covering(self._ranges.start[theirs], self._ranges.end[theirs])
            ends = calls.start[own]
            covered[own] = inside.covered(ends - self._work.gap_in_window[own], ends)
        return covered

    def _by_name(self, candidates: Mask) -> list[NamedTime]:
        """The outermost of these, the longest first. Names that differ in a number are one."""
        ranges, all_names = self._ranges, self._work.host.range_names
        places = np.flatnonzero(candidates)
        rows = self._rows[places]
        outer = outermost(ranges.start[rows], ranges.end[rows], self._sequence[places])
        places, rows = places[outer], rows[outer]

        codes, which = np.unique(ranges.name[rows], return_inverse=True)
        plain = [without_numbers(name) for name in all_names[codes]]
        names, folded = np.unique(np.array(plain, object), return_inverse=True)
        totals = np.bincount(folded[which], ranges.end[rows] - ranges.start[rows])
        found = []
        for each in np.argsort(-totals, kind="stable")[:NAMES_SHOWN]:
            theirs, alike = folded[which] == each, all_names[codes[folded == each]]
            found.append(
                NamedTime(
                    alike[0] if len(alike) == 1 else names[each],
                    ranges.scope[rows[theirs][0]] == Scope.OPERATOR,
                    self._before_calls(places[theirs]),
                    Intervals.covering(ranges.start[rows[theirs]], ranges.end[rows[theirs]]),
                    ranges.lengths_of(codes[folded == each]),
                )
            )
        return found

    def total(self, named: list[NamedTime]) -> Times:
        return sum((each.before_call for each in named), 0 * self._work.gap_in_window)


def _launched_singly(work: Work) -> Mask:
    """The operations that a graph could hold, if enough of them are short for it to matter."""
    ops = work.operations
    single = ops.selected & ~work.of_call(work.launches > 1)
    short = (single & (ops.length < _SHORT_OPERATION_NS)).sum()
    return np.asarray(single & (short >= max(_MANY_LAUNCHES, single.sum() / 4)))
