"""What a replay is made from: one device's operations, and the calls that could hold them up."""

from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from streamlap.trace.activity import Activity
from streamlap.trace.host import WAITS, Doing, Host
from streamlap.trace.intervals import (
    Intervals,
    Mask,
    Rows,
    Times,
    latest,
    pick,
    previous,
    rows_between,
)
from streamlap.trace.profile import NONE, Card, Kind, require_at_most

MOST_NODES = 6_200_000
NEVER = -(2**61)  # earlier than any time
_SHORTEST_KEPT_NS = 20_000  # shorter calls that launch nothing count as the host's own time
_RARELY = 0.02
_SLOWEST_STAGING_NS = 1_000_000  # and 2 ns for each byte
_BETWEEN_FAULTS_NS = 2_000_000  # as the host walks through managed memory
# A smaller copy costs its call and not its bytes, so no stream or chunk hides it.
_SIZEABLE_BYTES, _SIZEABLE_NS = 2**16, 10_000


class Lane(IntEnum):
    """What runs an operation."""

    UPLOAD = 0
    COMPUTE = 1
    DOWNLOAD = 2
    COLLECTIVE = 3


class Operations:
    """In order of start. Those that were left out have the `window` NONE."""

    def __init__(self, activity: Activity) -> None:
        rows = activity.operations
        if not activity.left_out.empty:
            rows = pd.concat([rows, activity.left_out.assign(window=NONE)]).sort_index()
        # Page faults happen within kernels, and nothing launches them.
        kept = rows["kind"].to_numpy() != Kind.FAULT
        self.rows = rows if kept.all() else rows[kept]
        self.start, self.end, self.kind, self.window, self.bytes, self.blocks = (
            self.rows[column].to_numpy()
            for column in ("start", "end", "kind", "window", "bytes", "blocks")
        )
        self.pageable, self.on_null_stream = (
            self.rows[column].to_numpy() for column in ("pageable", "on_null_stream")
        )
        self.length = self.end - self.start
        self.queue = self.rows["queue"].to_numpy()
        self.process = pd.factorize(self.rows["process"].to_numpy())[0]
        self.is_copy = np.isin(self.kind, (Kind.H2D, Kind.D2H))
        self.lane = np.where(self.is_copy, self.kind, Lane.COMPUTE).astype(np.int64)
        self.lane[self.rows["collective"].to_numpy()] = Lane.COLLECTIVE
        self.selected = self.window != NONE
        self.is_sizeable_copy = self.is_copy & np.where(
            self.bytes > 0, self.bytes >= _SIZEABLE_BYTES, self.length >= _SIZEABLE_NS
        )

    def __len__(self) -> int:
        return len(self.start)

    def union(self, which: Mask | Rows) -> Intervals:
        return Intervals.covering(self.start[which], self.end[which])


class Calls:
    """In order of start. A `sequence` is a thread, or several that take turns as autograd's do."""

    def __init__(self, host: Host, rows: Rows, sequence: Rows) -> None:
        self.rows, self.sequence = rows, sequence
        self.start, self.end, self.doing = host.start[rows], host.end[rows], host.doing[rows]
        self.length = self.end - self.start
        self.before = previous(sequence)
        self.after = np.full(len(rows), NONE)
        self.after[self.before[self.before != NONE]] = np.flatnonzero(self.before != NONE)
        # A thread's first call follows the latest of any thread, which may have started it.
        self.before = np.where(self.before == NONE, np.arange(len(rows)) - 1, self.before)
        self.gap = np.where(self.before == NONE, 0, self.start - self.end[self.before])

    def __len__(self) -> int:
        return len(self.rows)

    def are(self, *doings: Doing) -> Mask:
        return np.isin(self.doing, doings)


def _sequences(host: Host, rows: Rows, launches: Rows, queues: Rows) -> Rows:
    """For each thread. Those that mostly use one stream, and rarely call at once, share one."""
    sequence = np.full(host.thread[rows].max(initial=-1) + 1, NONE)
    width = queues.max(initial=0) + 1
    pairs, counts = np.unique(host.thread[launches] * width + queues, return_counts=True)
    pairs = pairs[np.argsort(counts, kind="stable")]
    sequence[pairs // width] = pairs % width
    shared = sequence[host.thread[rows]]
    before = previous(shared)
    at_once = host.start[rows] < pick(host.end[rows], before, NEVER)
    concurrent = np.bincount(shared, at_once) > _RARELY * np.bincount(shared)
    alone = (sequence != NONE) & pick(concurrent, sequence, False)
    return np.where(alone, width + np.arange(len(sequence)), sequence)


class Work:
    def __init__(self, activity: Activity, host: Host, card: Card, pytorch: bool) -> None:
        self.activity, self.host, self.card, self.pytorch = activity, host, card, pytorch
        self.has_calls = len(host.start) > 0
        ops = self.operations = Operations(activity)
        launch = ops.rows["call"].to_numpy()
        known = launch != NONE
        # When each was issued; its start, if its call is not in the profile.
        self.issued = np.where(known, pick(host.start, launch, 0), ops.start)

        rows = self._calls_near(launch[known])
        threads = _sequences(host, rows, launch[known], ops.queue[known])
        self.sequence_of_thread = threads
        doing = host.doing[rows]
        orders = rows[doing == Doing.ORDER_STREAMS]
        is_long = host.end[rows] - host.start[rows] >= _SHORTEST_KEPT_NS
        rows = rows[is_long | np.isin(doing, WAITS) | np.isin(rows, launch)]
        require_at_most(
            len(ops) + len(rows) + len(orders),
            MOST_NODES,
            "operations, launches and waits to replay",
        )
        self.orders = Calls(host, orders, threads[host.thread[orders]])
        self.calls = Calls(host, rows, threads[host.thread[rows]])
        self.call = np.where(known, np.searchsorted(rows, launch), NONE)
        self.launches = np.bincount(self.call[known], minlength=len(rows))

    def _calls_near(self, launches: Rows) -> Rows:
        """Of the threads that launched: from each window's first launch to its end."""
        ops, host, windows = self.operations, self.host, self.activity.windows
        first = windows.starts.copy()
        np.minimum.at(first, windows.holding(ops.start[ops.selected]), self.issued[ops.selected])
        rows = rows_between(
            np.append(host.start.searchsorted(first), launches),
            np.append(host.start.searchsorted(windows.ends), launches + 1),
        )
        return rows[np.isin(host.thread[rows], host.thread[launches])]

    def of_call(self, values: Mask) -> Mask:
        """For each operation, its call's value."""
        return pick(values, self.call, False)

    def calls_of(self, operations: Mask | Rows) -> Mask:
        """Marks the calls that launched these operations."""
        marked = np.zeros(len(self.calls) + 1, bool)
        marked[self.call[operations]] = True
        return marked[:-1]

    def staging(self, delay: Times) -> Times:
        """Of each operation's delay, what the driver's staging of pageable memory can explain."""
        ops = self.operations
        most = np.where(
            (ops.bytes > 0) & self.has_calls, _SLOWEST_STAGING_NS + 2 * ops.bytes, delay
        )
        return np.asarray(np.minimum(delay, most) * ops.pageable)

    @cached_property
    def in_window(self) -> Mask:
        """The calls that a fix may shorten: what ends outside the span is no part of it."""
        windows = self.activity.windows
        return np.asarray(
            pick(windows.starts, windows.holding(self.calls.end), -NEVER) < self.calls.end
        )

    @cached_property
    def gap_in_window(self) -> Times:
        """The part of the host's time before each call that a fix may remove."""
        calls, windows = self.calls, self.activity.windows
        opened = pick(windows.starts, windows.holding(calls.start), -NEVER)
        return np.asarray(np.minimum(calls.gap, calls.start - opened).clip(min=0))

    @cached_property
    def host_faults(self) -> Intervals:
        """From fault to fault, where pages migrated outside kernels: the host touched them."""
        ops, faults = self.operations, self.activity.busy_with(Kind.FAULT)
        if not faults.total:
            return faults
        faults -= ops.union(ops.kind == Kind.KERNEL)
        goes_on = faults.starts[1:] - faults.ends[:-1] <= _BETWEEN_FAULTS_NS
        goes_on &= np.diff(ops.start.searchsorted(faults.starts)) == 0
        return faults | Intervals.covering(faults.ends[:-1][goes_on], faults.starts[1:][goes_on])

    @cached_property
    def faults_in_gap(self) -> Times:
        """How much of the host's time before each call that was."""
        return self.host_faults.covered(self.calls.start - self.gap_in_window, self.calls.start)

    @cached_property
    def holds_up_more(self) -> Mask:
        """The calls after which more is launched within the same window."""
        calls, windows = self.calls, self.activity.windows
        launches = np.flatnonzero(self.calls_of(self.operations.selected))
        following = latest(
            calls.sequence[launches], -launches, calls.sequence, -np.arange(len(calls)) - 1
        )
        then = pick(calls.start[launches], following, NEVER)
        return np.asarray(self.in_window & (windows.holding(then) == windows.holding(calls.end)))

    @cached_property
    def between_stages(self) -> Mask:
        """The waits that part only uploads from their kernels, or kernels from their downloads."""
        ops, waits = self.operations, np.flatnonzero(self.calls.are(*WAITS))
        marked = np.zeros(len(self.calls), bool)
        stretch = np.searchsorted(self.calls.start[waits], self.issued)
        lowest, highest = np.full(len(waits) + 1, len(Lane)), np.full(len(waits) + 1, NONE)
        np.minimum.at(lowest, stretch, ops.lane)
        np.maximum.at(highest, stretch, ops.lane)
        filled = np.flatnonzero(highest != NONE)
        before, after = filled[:-1], filled[1:]
        onward = (highest[before] < lowest[after]) & (highest[after] <= Lane.DOWNLOAD)
        marked[waits[rows_between(before[onward], after[onward])]] = True
        return marked & self.holds_up_more

    @cached_property
    def stretch(self) -> Rows:
        """For each operation, a number that changes with its window and at each other wait."""
        waits = self.calls.start[self.calls.are(*WAITS) & ~self.between_stages]
        window = self.activity.windows.holding(self.operations.start) + 1
        return np.asarray(window + np.searchsorted(waits, self.issued))

    @cached_property
    def chunks(self) -> Rows:
        """For each operation, the chunks of its pipeline; 0 where copies are too few for one."""
        ops, stretch = self.operations, self.stretch
        uploads, kernels, downloads = (
            np.bincount(stretch[ops.kind == kind], minlength=stretch.max() + 1)
            for kind in (Kind.H2D, Kind.KERNEL, Kind.D2H)
        )
        counts = np.stack([uploads, kernels, downloads])
        fewest = np.where(counts > 0, counts, len(ops)).min(axis=0)
        is_pipeline = (3 * (uploads + downloads) >= kernels) & ((counts > 0).sum(axis=0) > 1)
        return np.where(is_pipeline, fewest, 0)[stretch]

    @cached_property
    def divisible(self) -> Mask:
        """The operations of pipelines whose copies are large enough for more chunks."""
        ops = self.operations
        sizeable = np.bincount(self.stretch, ops.is_sizeable_copy) > 0
        return np.asarray((self.chunks > 0) & sizeable[self.stretch] & ops.selected)
