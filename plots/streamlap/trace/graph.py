"""What waited for what, and its replay."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import numpy.typing as npt

from streamlap.trace.activity import windows_of
from streamlap.trace.intervals import Intervals, Mask, Rows, Times
from streamlap.trace.longest_paths import earliest_times
from streamlap.trace.profile import Kind
from streamlap.trace.work import Lane, Work

# Of its speed, what a copy loses while another runs the opposite way. H100 hosts: 0.25 to 0.45.
DUPLEX_LOSS = 0.35
_DUPLEX_ROUNDS = 3
_SETTLED = 0.005  # of the span


class Link(IntEnum):
    """Why an edge's target waits for its source."""

    HOST = 0  # the call before it
    LAUNCH = 1
    WAIT = 2  # the call before it waited for this operation
    STREAM = 3
    ENGINE = 4  # the last to end in its lane
    NULL_STREAM = 5
    EVENT = 6
    TURN = 7  # it started as this ended, and the program shows no reason
    PAGEABLE = 8  # the same, where the profile has no calls and a copy was pageable
    FLOW = 9  # assumed data flow, which is active only once a fix moves work to other streams


@dataclass
class Graph:
    """The nodes are the operations and then the calls.

    A node starts `delay` after the last of its edges arrives. An edge arrives `lag` after its
    source ends or, if it is a launch, after its source starts. Edges are in an order in which a
    node's own edges come before any that leaves it. A fix changes a `copy()`.
    """

    work: Work
    earliest: Times
    length: Times
    delay: Times
    source: Rows
    target: Rows
    link: Rows
    lag: Times
    active: Mask
    fills_link: Mask  # for each operation
    made_asynchronous: Mask  # the copies that a fix has freed the host from
    may_wait_for_event: Mask
    launch_ns: int  # a usual launch call, and the time from its return to the start
    latency_ns: int
    # Edges that arrive early, by this share of the shorter of their two stages.
    chunked: tuple[tuple[Rows, npt.NDArray[np.float64]], ...] = ()
    # Whether a fix has let the kernels of different streams run at once.
    kernels_share: bool = False
    # Page faults before the first operation or after the last are in the span, and are no nodes.
    saved_outside: int = 0

    def copy(self) -> "Graph":
        changing = ("length", "delay", "lag", "active", "fills_link", "made_asynchronous")
        return replace(self, **{name: getattr(self, name).copy() for name in changing})

    @property
    def call_length(self) -> Times:
        return self.length[len(self.work.operations) :]

    @property
    def call_gap(self) -> Times:
        return self.delay[len(self.work.operations) :]

    def edges(self, *links: Link) -> Rows:
        return np.flatnonzero(np.isin(self.link, links))

    def shorten_calls(self, calls: Mask, length: int | Times) -> None:
        self.call_length[calls] = np.minimum(self.call_length, length)[calls]
        launches = self.edges(Link.LAUNCH)
        call = self.source[launches] - len(self.work.operations)
        launches, call = launches[calls[call]], call[calls[call]]
        self.lag[launches] = np.minimum(
            self.lag[launches], self.call_length[call] + self.latency_ns
        )

    def shorten_gaps(self, by: Times) -> None:
        """The host's time before each call."""
        self.call_gap[:] -= np.minimum(by, self.call_gap.clip(min=0))

    def stop_waiting(self, calls: Mask) -> None:
        """They return as soon as a launch does."""
        self.shorten_calls(calls, self.launch_ns)
        waits = self.edges(Link.WAIT)
        waiting = self.work.calls.before[self.target[waits] - len(self.work.operations)]
        self.active[waits[calls[waiting]]] = False

    def move_to_own_streams(self, operations: Mask) -> None:
        """They keep their lane's order and the assumed data flow, and lose their stream's order."""
        edges = self.edges(Link.STREAM, Link.NULL_STREAM, Link.FLOW)
        edges = edges[operations[self.source[edges]] | operations[self.target[edges]]]
        lane = self.work.operations.lane
        edges = edges[lane[self.source[edges]] != lane[self.target[edges]]]
        self.active[edges] = self.link[edges] == Link.FLOW

    def split_into_chunks(self, operations: Mask, chunks: int) -> None:
        """Each stage then starts once the first piece of the stage before it has ended."""
        edges = self.edges(Link.STREAM, Link.NULL_STREAM, Link.EVENT, Link.FLOW)
        lane, source, target = self.work.operations.lane, self.source[edges], self.target[edges]
        onward = (
            operations[target] & (lane[source] < lane[target]) & (lane[target] <= Lane.DOWNLOAD)
        )
        share = (1 - self.work.chunks[target] / chunks).clip(min=0)
        self.chunked = (*self.chunked, (edges[onward], share[onward]))

    def replay(self) -> "Replay":
        ops = self.work.operations
        recorded = self._beside_opposite_copies(ops.start, ops.end)
        length, slowed = self.length, np.zeros(len(ops), np.int64)
        for _ in range(_DUPLEX_ROUNDS):
            starts = self._starts(length)[: len(ops)]
            ends = starts + length[: len(ops)]
            more = self._beside_opposite_copies(starts, ends) - recorded
            slowed, before = (DUPLEX_LOSS * more).astype(np.int64), slowed
            if np.abs(slowed - before).sum() <= _SETTLED * self.work.activity.windows.total:
                break
            length = self.length.copy()
            length[: len(ops)] = (length[: len(ops)] + slowed).clip(min=0)
        windows = windows_of(starts[ops.selected], ends[ops.selected], ops.window[ops.selected])
        return Replay(starts, ends, windows.total - self.saved_outside, self._bound())

    def _bound(self) -> int:
        """The profile's, less what the fixes have taken off each engine's own work."""
        ops, longest = self.work.operations, 0
        length = self.length[: len(ops)]
        if not self.kernels_share and np.array_equal(length, ops.length):
            return self.work.activity.bound
        engine = np.where(ops.kind == Kind.OTHER, len(Lane), ops.lane)
        for each in np.unique(engine[ops.selected]):
            rows = ops.selected & (engine == each)
            busy = ops.union(rows).total
            in_a_stream = min(busy, int(np.bincount(ops.queue[rows], length[rows]).max()))
            left = busy - int((ops.length - length)[rows].sum())
            longest = max(
                longest, in_a_stream, left * (each != Lane.COMPUTE or not self.kernels_share)
            )
        return longest

    def _starts(self, length: Times) -> Times:
        lag = self.lag.copy() if self.chunked else self.lag
        for edges, share in self.chunked:
            own, so_far = self._stage_lengths(length)
            shorter = np.minimum(so_far[self.source[edges]], own[self.target[edges]])
            lag[edges] = self.lag[edges] - (share * shorter).astype(np.int64)
        source, target = self.source[self.active], self.target[self.active]
        weight = lag[self.active] + self.delay[target]
        weight += np.where(self.link[self.active] == Link.LAUNCH, 0, length[source])
        return earliest_times(self.earliest, source, target, weight)

    def _stage_lengths(self, length: Times) -> tuple[Times, Times]:
        """For each operation, its stage's time for a chunk, and the longest such up to that stage.

        A short kernel's pieces are spread over all of its upload, and so are their downloads.
        """
        work, lane = self.work, self.work.operations.lane
        chunks, stage = work.chunks.clip(min=1), work.stretch * len(Lane) + lane
        totals = np.bincount(stage, length[: len(stage)]).astype(np.int64)
        own = np.where(
            np.bincount(stage)[stage] > chunks, totals[stage] // chunks, length[: len(stage)]
        )
        return own, np.where(
            lane == Lane.UPLOAD, own, np.maximum(own, totals[stage - lane + Lane.UPLOAD] // chunks)
        )

    def _beside_opposite_copies(self, starts: Times, ends: Times) -> Times:
        lane = self.work.operations.lane
        up, down = (self.fills_link & (lane == each) for each in (Lane.UPLOAD, Lane.DOWNLOAD))
        beside = np.zeros(len(starts), np.int64)
        for own, opposite in ((up, down), (down, up)):
            others = Intervals.covering(starts[opposite], ends[opposite])
            beside[own] = others.covered(starts[own], ends[own])
        return beside


@dataclass(frozen=True)
class Replay:
    """When each operation ran."""

    starts: Times
    ends: Times
    span: int
    bound: int
