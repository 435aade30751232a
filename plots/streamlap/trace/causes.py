"""Charges each gap in the busiest engine's work to what caused it.

Perfect overlap would keep that engine busy throughout, so its gaps are all the time at stake. The
operation that ends a gap was either launched late, and the host's calls say why, or was queued in
time, and the order on the GPU held it back. docs/profiling.md gives the rules in words.
"""

import numpy as np
import pandas as pd

from streamlap.trace.activity import Activity
from streamlap.trace.host import HOLDS_THE_HOST, Doing, time_spent
from streamlap.trace.intervals import Intervals, Mask, Times
from streamlap.trace.profile import ENGINES, NONE, Kind

_IDLE_NS = 50_000  # longer than launching explains
_SHORT_OPERATION_NS = 25_000
_SHORT_GAP_NS = 100_000
# In chunks, told from the share of the other engines' work that stands exposed.
_ONE_CHUNK = 1.5
_FEW_CHUNKS = 7
_WHOLE_PIPELINE = 12
_NEARLY_ALL = 0.95
_CLOCK_SKEW = 0.02  # the share of overlap that engines' clocks can show where there was none


class Gaps:
    def __init__(self, activity: Activity, calls: pd.DataFrame) -> None:
        self._activity = activity
        self._calls = calls
        operations = self._operations = activity.operations
        working = operations[operations["kind"].isin((activity.busiest, Kind.OTHER))]
        self.where = Intervals.of(working).gaps_within(activity.windows)
        starts, ends = self.where.starts, self.where.ends
        self._fills_or_drains = np.isin(starts, activity.windows.starts) | np.isin(
            ends, activity.windows.ends
        )
        self._next = working.iloc[
            np.searchsorted(working["start"], ends).clip(max=len(working) - 1)
        ]
        self._exposed = activity.busy.covered(starts, ends)
        self._others = [activity.engines[kind] for kind in ENGINES if kind != activity.busiest]

        launch = calls[["end", "thread"]].reindex(self._next["call"], fill_value=NONE)
        self._known = self._next["call"].to_numpy() != NONE
        self._late = self._known & ~self._fills_or_drains & (launch["end"].to_numpy() > starts)
        issued = np.where(self._late, np.minimum(launch["end"], ends), starts)
        spent = time_spent(calls, launch["thread"].to_numpy(), starts, issued)
        held = spent[list(HOLDS_THE_HOST)]
        self._holder = np.where(held.sum(axis=0) > 0, held.argmax(axis=0), Doing.OTHER)
        unheld = issued - starts - held.sum(axis=0)
        away = (unheld > _IDLE_NS) & (2 * spent[Doing.LAUNCH] < unheld)
        self._idle = np.where(away, np.where(self._holder == Doing.OTHER, ends - starts, unheld), 0)

    def charges(self) -> dict[str, Times]:
        """Each cause's share of each gap. Where two would each keep it open, both get it."""
        lengths = self.where.lengths
        operations = self._operations
        is_copy = operations["kind"].isin((Kind.H2D, Kind.D2H)).to_numpy()
        is_pageable = operations["pageable"].to_numpy()
        is_synchronous = is_copy & (
            self._calls["doing"].reindex(operations["call"]).to_numpy() == Doing.SYNCHRONOUS_COPY
        )
        near_pageable = self._operations_in_gap(is_pageable) > 0

        synchronous = (self._holder == Doing.SYNCHRONOUS_COPY) | (
            self._fills_or_drains & self._mostly(is_synchronous, is_copy)
        )
        pageable = (
            (self._holder == Doing.PAGEABLE_COPY)
            | (near_pageable & (self._holder == Doing.SYNCHRONOUS_COPY))
            | (
                (self._fills_or_drains | (near_pageable & ~self._known))
                & self._mostly(is_pageable, is_copy)
            )
        )
        unexplained_idle = np.where(self._late | pageable, 0, lengths - self._exposed)
        idle = np.where(unexplained_idle > _IDLE_NS, unexplained_idle, self._idle)

        waits = self._holder == Doing.WAIT
        chunks = self._chunks_before(waits)
        blocking = (self._holder == Doing.FREE) | (waits & (chunks < _WHOLE_PIPELINE))
        single = np.full(len(lengths), self._mostly_one_stream())
        null = self._held_by_null_stream(is_synchronous) & ~self._late
        named = synchronous | pageable | null
        refills = ((self._fills_or_drains & ~named) | (waits & (chunks > _ONE_CHUNK))) & ~single
        short = (self._next["end"] - self._next["start"] < _SHORT_OPERATION_NS).to_numpy() & (
            lengths < _SHORT_GAP_NS
        )

        rest = lengths - idle
        all_on_null_stream = single & self._mostly(
            operations["on_null_stream"].to_numpy(), np.ones_like(is_copy)
        )
        return {
            "pageable_copy": pageable * rest,
            "synchronous_copy": synchronous * rest,
            "blocking_call": blocking * rest,
            "single_stream": single * self._exposed,
            "null_stream": np.where(single, all_on_null_stream * self._exposed, null * rest),
            "idle_gaps": idle,
            "small_chunks": (short & ~(named | blocking | self._fills_or_drains)) * rest,
            "few_chunks": (refills & self._too_few_chunks(refills)) * rest,
        }

    def _mostly(self, some: Mask, whole: Mask, share: float = 0.5) -> bool:
        lengths = (self._operations["end"] - self._operations["start"]).to_numpy()
        return bool(lengths[some & whole].sum() > share * lengths[whole].sum())

    def _mostly_one_stream(self) -> bool:
        """Judged for each engine, so that short copies on a stream of their own count."""
        streams, kinds = self._operations["stream"].to_numpy(), self._operations["kind"].to_numpy()
        commonest = self._operations["stream"].mode().iloc[0]
        return all(
            self._mostly(streams == commonest, kinds == kind, _NEARLY_ALL)
            for kind in ENGINES
            if self._activity.engines[kind].total
        )

    def _operations_in_gap(self, which: Mask) -> Times:
        """How many start in each gap, or end it."""
        starts = self._operations["start"].to_numpy()[which]
        return np.searchsorted(starts, self.where.ends, side="right") - np.searchsorted(
            starts, self.where.starts
        )

    def _held_by_null_stream(self, is_synchronous: Mask) -> Mask:
        """Only if the profile shows it running alone: non-blocking streams do not wait for it."""
        on_null_stream = self._operations["on_null_stream"].to_numpy()
        null, others = (
            Intervals.of(self._operations[on_null_stream]),
            Intervals.of(self._operations[~on_null_stream]),
        )
        runs_alone = others.covered(null.starts, null.ends).sum() < _CLOCK_SKEW * min(
            null.total, others.total
        )
        # A pipeline fills and drains anyway, so one such operation there proves nothing.
        return np.asarray(
            runs_alone
            & (self._operations_in_gap(on_null_stream & ~is_synchronous) > self._fills_or_drains)
        )

    def _others_work(self, starts: Times, ends: Times) -> Times:
        return np.asarray(sum(engine.covered(starts, ends) for engine in self._others))

    def _chunks_before(self, waits: Mask) -> np.ndarray[tuple[int, ...], np.dtype[np.float64]]:
        """For each wait, the chunks since the one before. A gap exposes one chunk's other work."""
        ends = self.where.ends[waits]
        work = self._others_work(
            np.concatenate([self._activity.windows.starts[:1], ends])[:-1], ends
        )
        exposed = self._exposed[waits]
        chunks = np.zeros(len(waits))
        chunks[waits] = np.where(exposed > 0, work / exposed.clip(min=1), 0)
        return chunks

    def _too_few_chunks(self, refills: Mask) -> bool:
        return bool(
            sum(engine.total for engine in self._others)
            < _FEW_CHUNKS * self._exposed[refills].sum()
        )
