"""Rebuilds the graph from a profile. docs/profiling.md gives the rules in outline."""

from collections.abc import Iterator

import numpy as np

from streamlap.trace.copies import LARGE_COPY_BYTES
from streamlap.trace.graph import Graph, Link
from streamlap.trace.host import COPIES, WAITS, Doing
from streamlap.trace.intervals import Mask, Rows, Times, latest, pick, previous
from streamlap.trace.profile import NONE
from streamlap.trace.work import NEVER, Lane, Work

PROMPT_NS = 20_000  # what follows within this time was waiting
HELD_NS = 50_000  # longer than any latency explains
_USUAL_LAUNCH_NS, _USUAL_LATENCY_NS, _USUAL_HANDOVER_NS = 5000, 5000, 2000
_LATENCY_NS = 10_000  # a lag up to this is latency, and a longer one is kept as recorded
_ENOUGH_SAMPLES = 20
_SLOWEST_HANDOVER_NS, _WAIT_PER_HANDOVER = 200_000, 20
_CLOCK_SKEW = 0.02  # the share of overlap that engines' clocks can show where there was none
_FULL_QUEUE = 200  # operations pending, from which a launch may have to wait for room
_WHOLE_DEVICE = (Doing.FREE, Doing.WAIT_FOR_DEVICE)

Edges = tuple[Rows, Rows, Rows]  # sources, targets and links


def _joined(parts: list[Edges]) -> Edges:
    source, target, link = (np.concatenate(column) for column in zip(*parts, strict=True))
    return source, target, link


def _usual(samples: Times, otherwise: int) -> int:
    """Of a few samples, one that is not prompt is more likely a fault than the rule."""
    if len(samples) < _ENOUGH_SAMPLES:
        samples = samples[np.abs(samples) <= PROMPT_NS]
    return int(np.median(samples)) if len(samples) else otherwise


class _Builder:
    def __init__(self, work: Work) -> None:
        self._work = work
        ops, calls = self._ops, self._calls = work.operations, work.calls
        self._all = np.arange(len(ops))
        self._known = work.call != NONE
        # Edges only go forward in this order, even where the two clocks disagree.
        times = np.concatenate([calls.start, np.maximum(ops.start, work.issued)])
        self._rank = np.roll(np.argsort(np.argsort(times, kind="stable")), -len(calls))

        single = calls.are(Doing.LAUNCH) & (work.launches == 1)
        self._launch_ns = min(_usual(calls.length[single], _USUAL_LAUNCH_NS), PROMPT_NS)
        call_end = pick(calls.end, work.call, NEVER)
        # A synchronous copy, or any launch under CUDA_LAUNCH_BLOCKING=1.
        self._blocks = (work.of_call(calls.are(*COPIES)) & (ops.start < call_end)) | (
            work.of_call(single)
            & (ops.length > PROMPT_NS)
            & (ops.end <= call_end)
            & (call_end < ops.end + PROMPT_NS)
        )
        first_start = np.full(len(calls) + 1, -NEVER)
        np.minimum.at(first_start, work.call, ops.start)
        handed_over = np.where(self._blocks, work.issued + self._launch_ns, call_end)
        self._queued = np.where(
            self._known,
            np.minimum(handed_over, first_start[work.call]).clip(min=work.issued),
            NEVER,
        )

    def _edges(self, source: Rows, target: Rows, link: Link | Rows, ended: bool = True) -> Edges:
        """Between operations. Leaves out what the recorded times contradict."""
        kept = (source != NONE) & (target != NONE) & (self._rank[source] < self._rank[target])
        if ended:
            kept &= self._ops.end[source] <= self._ops.start[target]
        return source[kept], target[kept], np.broadcast_to(link, kept.shape)[kept].astype(np.int8)

    def _last_issued(self, among: Mask, groups: Rows, in_groups: Rows, by: Times) -> Rows:
        rows = np.flatnonzero(among)
        return pick(rows, latest(groups[rows], self._work.issued[rows], in_groups, by), NONE)

    def _next_issued(self, among: Mask, groups: Rows, in_groups: Rows, since: Times) -> Rows:
        rows = np.flatnonzero(among)[::-1]
        return pick(rows, latest(groups[rows], -self._work.issued[rows], in_groups, -since), NONE)

    def _queues(self, calls: Rows, column: str, process: Rows) -> Rows:
        """The stream that the profile names for each of these waits, or NONE."""
        named = self._work.host.about_waits(calls, column)
        streams = self._ops.rows["stream"].to_numpy()
        found = latest(self._ops.process, streams, process, named)
        return np.where((named != NONE) & (streams[found] == named), found, NONE)

    def _recorded_event(self, calls: Rows, process: Rows) -> Rows:
        """The operation that each of these waits' event followed, where the profile says."""
        host, queue = self._work.host, self._ops.queue
        stream = pick(queue, self._queues(calls, "event_stream", process), NONE)
        recorded = pick(host.start, host.about_waits(calls, "record"), NEVER)
        return self._last_issued(self._known, queue, stream, recorded)

    def _process_of(self, sequence: Rows) -> Rows:
        process = np.zeros(self._calls.sequence.max(initial=0) + 1, np.int64)
        process[self._calls.sequence[self._work.call[self._known]]] = self._ops.process[self._known]
        return process[sequence]

    def _events(self) -> tuple[Edges, Mask]:
        """Also marks the operations that may have waited for an event.

        Where the profile does not name the streams, a wait joins the thread's next launch to its
        last one on another stream.
        """
        orders, ops = self._work.orders, self._ops
        sequence = pick(self._calls.sequence, self._work.call, NONE)
        process = self._process_of(orders.sequence)
        waiting = pick(ops.queue, self._queues(orders.rows, "stream", process), NONE)
        target = np.where(
            waiting != NONE,
            self._next_issued(self._known, ops.queue, waiting, orders.start),
            self._next_issued(self._known, sequence, orders.sequence, orders.start),
        )
        source = self._recorded_event(orders.rows, process)
        last = self._last_issued(self._known, sequence, orders.sequence, orders.start)
        guess = np.where(
            ops.queue[last] != ops.queue[target], last, self._before_run(sequence)[last]
        )
        source = np.where((source == NONE) & (last != NONE), guess, source)

        may_wait = np.zeros(len(ops) + 1, bool)
        may_wait[target] = True
        unnamed = orders.start[waiting == NONE]
        since = pick(self._work.issued, previous(ops.queue), NEVER)
        may_wait[:-1] |= unnamed.searchsorted(self._work.issued) > unnamed.searchsorted(since)
        return self._edges(source, target, Link.EVENT), may_wait[:-1]

    def _before_run(self, sequence: Rows) -> Rows:
        """For each operation, its thread's last launch before it on another stream."""
        order = np.lexsort((self._work.issued, sequence))
        changes = np.flatnonzero(np.diff(self._ops.queue[order]))
        before = np.full(len(order), NONE)
        before[order] = pick(order[changes], changes.searchsorted(self._all) - 1, NONE)
        return np.where(sequence[before] == sequence, before, NONE)

    def _null_stream(self) -> Iterator[Edges]:
        """Only if the profile shows it running alone: non-blocking streams do not wait for it."""
        ops, null = self._ops, self._ops.on_null_stream
        own, others = ops.union(null), ops.union(~null)
        alone = (own & others).total < _CLOCK_SKEW * min(own.total, others.total)
        # Events, and NCCL's own streams, are signs of non-blocking ones.
        if not alone or len(self._work.orders) or (ops.lane == Lane.COLLECTIVE).any():
            return
        before = self._work.issued - 1
        last = self._last_issued(null, ops.process, ops.process[~null], before[~null])
        yield self._edges(last, self._all[~null], Link.NULL_STREAM)
        for lane in Lane:
            among = ~null & (ops.lane == lane)
            last = self._last_issued(among, ops.process, ops.process[null], before[null])
            yield self._edges(last, self._all[null], Link.NULL_STREAM)

    def _data_flow(self) -> Iterator[Edges]:
        ops, issued = self._ops, self._work.issued
        compute = ops.lane == Lane.COMPUTE
        up, down = (self._all[ops.lane == lane] for lane in (Lane.UPLOAD, Lane.DOWNLOAD))
        reader = self._next_issued(compute, ops.process, ops.process[up], issued[up])
        yield self._edges(up, reader, Link.FLOW)
        writer = self._last_issued(compute, ops.process, ops.process[down], issued[down])
        yield self._edges(writer, down, Link.FLOW)

    def _inferred(self, ready: Times, may_wait: Mask) -> Edges:
        """An operation that started long after it was ready, and just as another ended."""
        ops, work = self._ops, self._work
        target = np.flatnonzero(ops.start - ready > PROMPT_NS)
        source = latest(0 * self._all, ops.end, 0 * target, ops.start[target])
        pause, waited = ops.start[target] - ops.end[source], ops.start[target] - ready[target]
        # Some drivers hand over slowly. A pause is still a handover if it is little of the wait,
        # and nothing else ran.
        alone = np.maximum.accumulate(ops.end)[target - 1] <= ops.end[source]
        slow = (
            alone & ~ops.pageable[target] & (self._known[target] | (ready[target] > ops.start[0]))
        )
        slow &= pause <= np.minimum(waited // _WAIT_PER_HANDOVER, _SLOWEST_HANDOVER_NS)
        prompt = (pause <= PROMPT_NS) | slow
        has_own_input = pick(ops.lane, previous(ops.queue), NONE)[target] == ops.lane[source]
        explained = (
            may_wait[target]
            | ~prompt
            | (ops.lane[source] == Lane.COLLECTIVE)
            | (ops.lane[target] == Lane.COLLECTIVE)
            | (ops.process[source] != ops.process[target])
            # A graph's nodes and a prefetch's pieces are not on the stream that ordered them.
            | work.of_call(work.launches > 1)[source]
            | work.of_call(work.calls.are(Doing.PREFETCH))[source]
            | np.where(
                self._known[target],
                work.of_call(work.launches > 1)[target],
                work.has_calls | ((ops.lane[target] == ops.lane[source] + 1) & ~has_own_input),
            )
        )
        link = np.where(explained, Link.EVENT, Link.TURN)
        link[(ops.pageable[source] | ops.pageable[target]) & (not work.has_calls)] = Link.PAGEABLE
        wanted = (ops.end[source] > ready[target]) & (prompt | ~self._known[target])
        return self._edges(np.where(wanted, source, NONE), target, link)

    def _on_device(self, events: Edges, may_wait: Mask) -> tuple[Edges, int]:
        """The edges between operations, and the usual time from a launch to its start."""
        ops = self._ops
        in_stream = previous(ops.queue)
        in_lane = latest(ops.lane, ops.end + (ops.length == 0), ops.lane, ops.start)
        parts = [
            self._edges(in_stream, self._all, Link.STREAM, ended=False),
            self._edges(np.where(in_lane == in_stream, NONE, in_lane), self._all, Link.ENGINE),
            events,
            *self._null_stream(),
        ]
        source, target, _ = _joined(parts)
        ready = np.full(len(ops), NEVER)
        np.maximum.at(ready, target, ops.end[source])
        latency = _usual((ops.start - self._queued)[self._queued > ready], _USUAL_LATENCY_NS)
        ready = np.maximum(ready, self._queued + latency)
        return _joined([*parts, self._inferred(ready, may_wait), *self._data_flow()]), latency

    def _lags(self, edges: Edges, latency: int) -> tuple[Times, Times]:
        """Each edge's lag, and each operation's delay. Launches count from `_queued` here.

        The edge that arrived last gets the mean lag of its kind, so the replay does not simply
        repeat the recorded starts. What no latency explains is kept as the operation's delay.
        """
        ops, (source, target, link) = self._ops, edges
        is_launch = link == Link.LAUNCH
        from_op = np.where(is_launch, 0, source)
        seen = ops.start[target] - np.where(is_launch, self._queued[target], ops.end[from_op])
        late = np.where(link == Link.FLOW, -NEVER, seen - is_launch * latency)
        least = np.full(len(ops), -NEVER - 1)
        np.minimum.at(least, target, late)
        last = late == least[target]
        pooled = last & (late >= -np.where(is_launch, _LATENCY_NS, 0)) & (late <= _LATENCY_NS)

        kind = (link * len(Lane) + np.where(is_launch, 0, ops.lane[from_op])) * len(Lane)
        kind += ops.lane[target]
        handover = _usual(seen[pooled & ~is_launch], _USUAL_HANDOVER_NS)
        usual = np.where(is_launch, latency, handover)
        mean = seen.copy()
        for each in np.unique(kind[pooled]):
            alike = kind == each
            samples = seen[alike & pooled]
            usual[alike & ~is_launch] = _usual(samples, handover)
            if len(samples) >= _ENOUGH_SAMPLES:
                mean[alike & pooled] = round(samples.mean())

        delay = np.zeros(len(ops), np.int64)
        held = last & (late > HELD_NS)
        delay[target[held]] = (seen - usual)[held].clip(min=0)
        return np.where(last & ~held, mean, np.minimum(seen - delay[target], usual)), delay

    def _candidates(self, waits: Rows, process: Rows) -> Iterator[tuple[Rows, Rows]]:
        """Some of these waits, and for each the operation that it is about, or NONE."""
        ops, calls = self._ops, self._calls
        which = np.flatnonzero(calls.doing[waits] == Doing.WAIT_FOR_STREAM)
        own, start = waits[which], calls.start[waits[which]]
        stream = pick(ops.queue, self._queues(calls.rows[own], "stream", process[which]), NONE)
        sequence = pick(calls.sequence, self._work.call, NONE)
        named = self._last_issued(self._known, ops.queue, stream, start)
        guessed = self._last_issued(self._known, sequence, calls.sequence[own], start)
        yield which, np.where(stream != NONE, named, guessed)
        yield np.arange(len(waits)), self._recorded_event(calls.rows[waits], process)
        which = np.flatnonzero(calls.are(*_WHOLE_DEVICE)[waits])
        start = calls.start[waits[which]]
        for lane in Lane:
            yield which, self._last_issued(ops.lane == lane, ops.process, process[which], start)

    def _waited_for(self, slack: int) -> tuple[Rows, Rows]:
        """Pairs of a call and an operation that it waited for, or would have."""
        ops, calls, work = self._ops, self._calls, self._work
        backlog = np.sort(work.issued).searchsorted(calls.start)
        backlog -= np.sort(ops.end).searchsorted(calls.end)
        for_room = calls.are(Doing.LAUNCH) & (calls.length > HELD_NS) & (backlog >= _FULL_QUEUE)
        waits = np.flatnonzero(calls.are(*WAITS) | for_room)
        start, end = calls.start[waits], calls.end[waits] + slack
        process = self._process_of(calls.sequence[waits])
        pairs = [(work.call[self._blocks], self._all[self._blocks])]
        done = np.full(len(waits), NEVER)
        for which, found in self._candidates(waits, process):
            in_time = (found != NONE) & (ops.end[found] <= end[which])
            np.maximum.at(done, which[in_time], ops.end[found[in_time]])
            pairs.append((waits[which[in_time]], found[in_time]))

        # Where those ended too early to explain a wait, it was for what ended just before it did.
        last = latest(ops.process, ops.end, process, end)
        woke_it = (done < calls.end[waits] - PROMPT_NS) | calls.are(*_WHOLE_DEVICE)[waits]
        woke_it &= (last != NONE) & (ops.end[last] > start) & (work.issued[last] < start)
        pairs.append((waits[woke_it], last[woke_it]))
        call, waited = (np.concatenate(column) for column in zip(*pairs, strict=True))
        after = calls.after[call]
        kept = (after != NONE) & (self._rank[waited] < self._rank[after + len(ops)])
        return call[kept], waited[kept]

    def _on_host(self, latency: int) -> tuple[Edges, Times, Times]:
        """The edges into calls, their lags, and each call's length without its waiting."""
        ops, calls = self._ops, self._calls
        # A long usual latency means that the device's clock is ahead.
        call, waited = self._waited_for(max(latency - PROMPT_NS // 2, 0) + _USUAL_HANDOVER_NS)
        done = np.full(len(calls), NEVER)
        np.maximum.at(done, call, ops.end[waited])
        tail = calls.end - np.maximum(done, calls.start)
        length = np.minimum(np.maximum(tail, self._launch_ns), calls.length)
        following = np.flatnonzero(calls.before != NONE)
        edges = _joined(
            [
                (
                    calls.before[following] + len(ops),
                    following + len(ops),
                    0 * following + Link.HOST,
                ),
                (waited, calls.after[call] + len(ops), 0 * call + Link.WAIT),
            ]
        )
        return edges, np.append(0 * following, tail[call]), length

    def graph(self) -> Graph:
        ops, calls, work = self._ops, self._calls, self._work
        events, may_wait = self._events()
        between_operations, latency = self._on_device(events, may_wait)
        launched = self._all[self._known]
        launches = (work.call[launched] + len(ops), launched, 0 * launched + Link.LAUNCH)
        into_operations = _joined([launches, between_operations])
        lag, delay = self._lags(into_operations, latency)
        lag[: len(launched)] += (self._queued - work.issued)[launched]
        into_calls, host_lag, call_length = self._on_host(latency)

        source, target, link = _joined([into_operations, into_calls])
        earliest = np.append(ops.start, calls.start)
        earliest[target[link != Link.FLOW]] = NEVER
        earliest[: len(ops)] = earliest[: len(ops)].clip(min=ops.start[0])
        order = np.argsort(self._rank[target], kind="stable")
        return Graph(
            work,
            earliest,
            np.append(ops.length, call_length),
            np.append(delay, calls.gap),
            source[order].astype(np.int32),
            target[order].astype(np.int32),
            link[order].astype(np.int8),
            np.append(lag, host_lag)[order],
            link[order] != Link.FLOW,
            ops.is_copy & (ops.bytes >= LARGE_COPY_BYTES) & ~ops.pageable,
            np.zeros(len(ops), bool),
            may_wait,
            self._launch_ns,
            latency,
        )


def build_graph(work: Work) -> Graph:
    """`work` must have an operation."""
    return _Builder(work).graph()
