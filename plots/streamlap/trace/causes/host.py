"""The host is late with its launches."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from streamlap import text
from streamlap.trace.activity import LONGEST_DISPATCH_NS
from streamlap.trace.advice import Seen, seen_if
from streamlap.trace.causes.fix import (
    ON_PINNED_MEMORY,
    Fix,
    during_calls,
    prevailing,
    until_next_start,
)
from streamlap.trace.causes.waits import HOST_WAITS, blocking_frees
from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.gaps import Gaps, NamedTime
from streamlap.trace.graph import Graph, Link
from streamlap.trace.host import DATA_LOADER, Doing
from streamlap.trace.intervals import Intervals, Mask, Rows, Times, rows_between
from streamlap.trace.work import Work

_NEARLY_ALL = 0.75
_SLOW_CALL_NS = 200_000
_RECURS = 0.15  # of the slow calls' time
# In a graph, on an H100: the host's time for each node, and the gap from kernel to kernel.
_GRAPH_KERNEL_NS, _GRAPH_COPY_NS, _GRAPH_HANDOVER_NS = 900, 3000, 300
_OTHER_THREADS = "all of that time can be removed, or hidden behind the GPU's work"
_POOLED = re.compile("Async|FromPool|MemCreate|MemMap|MemSetAccess")
_WAITING = re.compile(
    r"gloo:|(?<![a-z])(sleep|poll|recv|acquire|wait|barrier)(?![a-z])|queue\.py",
    re.IGNORECASE,
)
_PROFILER_OVERHEAD = ". The profiler itself slows launching, so a run without it gains less"


def _before_calls(work: Work, calls: Mask) -> Intervals:
    starts = work.calls.start[calls]
    return until_next_start(work, starts - work.gap_in_window[calls], starts)


def _stalled_before_calls(work: Work) -> Times:
    return work.activity.stalls.covered(work.calls.start - work.gap_in_window, work.calls.start)


def _once(times: Times) -> Seen:
    return seen_if(times.max() > _NEARLY_ALL * times.sum(), Seen.ONCE)


def _kind_of_work(work: Work, named: NamedTime) -> Seen:
    if DATA_LOADER.search(named.name) and work.pytorch:
        # The user's own range round a loader does not say which kind it is.
        workers = any("_MultiProcessing" in name for name in work.host.range_names)
        return Seen.LOADING | seen_if(workers and "_SingleProcess" not in named.name, Seen.WORKERS)
    if named.is_operator and not named.name.startswith(("c10d::", "gloo:")):
        return Seen.OPERATOR
    return Seen.WAITING if named.is_operator or _WAITING.search(named.name) else Seen.OWN_RANGE


def host_work(graph: Graph) -> Iterator[Fix]:
    work = graph.work
    for named in Gaps(work).named:
        threads = len(np.unique(work.calls.sequence[named.before_call > 0]))
        who = f"{threads:,} launching threads together" if threads > 1 else "The launching thread"
        # A gap that it shares with other work is not all at stake.
        nearly_all = named.before_call > _NEARLY_ALL * _stalled_before_calls(work)
        own = named.ranges & _before_calls(work, named.before_call > 0)
        call = int(named.before_call.argmax())
        last = max(named.ranges.starts.searchsorted(work.calls.start[call]) - 1, 0)
        yield Fix(
            "host_work",
            _kind_of_work(work, named) | _once(named.lengths),
            _OTHER_THREADS,
            f"{who} spent {text.duration(named.before_call.sum() / 1e3)} in {named.name}.",
            partial(Graph.shorten_gaps, by=named.before_call),
            own | _before_calls(work, nearly_all),
            np.zeros(len(work.calls), bool),
            removes=int(named.before_call.sum()),
            name=named.name,
            ranges=[named.name],
            waits_for="host",
            gap_before=(call, (named.ranges.starts[last] + named.ranges.ends[last]) // 2),
        )


def _idle_without_calls(graph: Graph) -> Fix:
    ops = graph.work.operations
    delay = graph.delay * ops.selected
    # Beside a pageable copy, the host is staging.
    delay[ops.pageable | np.roll(ops.pageable, 1)] = 0
    late = delay > 0

    def apply(changed: Graph) -> None:
        changed.delay[late] = 0

    return Fix(
        "idle_gaps",
        _once(delay),
        "the host was late, which this profile cannot show",
        f"Operations that started long after all before them: {late.sum():,}.",
        apply,
        Intervals.covering((ops.start - delay)[late], ops.start[late]),
        np.zeros(0, bool),
        least_share=0.05,
        waits_for="host",
    )


def idle_gaps(graph: Graph) -> Iterator[Fix]:
    work = graph.work
    if not work.has_calls:
        yield _idle_without_calls(graph)
        return
    gaps = Gaps(work)
    named = np.maximum(gaps.total(gaps.named), work.faults_in_gap)
    # Beside named work, the rest of a gap counts only if the GPU stood still for much longer.
    stalled = _stalled_before_calls(work)
    is_much = (stalled - named > LONGEST_DISPATCH_NS) & (named < _NEARLY_ALL * stalled)
    away = (work.gap_in_window - named) * (
        ~gaps.is_dispatch & ((2 * named < work.calls.gap) | is_much)
    )
    if away.any():
        call, where = int(away.argmax()), _before_calls(work, away > 0)
        for each in gaps.named:
            where -= each.ranges
        longest = where & _before_calls(work, np.arange(len(away)) == call)
        middles = np.append((longest.starts + longest.ends) // 2, work.calls.start[call])
        yield Fix(
            "idle_gaps",
            _once(away),
            _OTHER_THREADS,
            f"The launching thread made no call for {text.duration(away.sum() / 1e3)}, in "
            f"{text.plural(int((away > 0).sum()), 'gap')} of up to "
            f"{text.duration(away.max() / 1e3)}.",
            partial(Graph.shorten_gaps, by=away),
            where,
            np.zeros(len(work.calls), bool),
            removes=int(away.sum()),
            least_share=0.05,
            waits_for="host",
            gap_before=(call, middles[np.append(longest.lengths, 0).argmax()]),
        )


def _holding_the_lock(work: Work, slow: Mask) -> Rows:
    """Other threads' allocations and frees, if they ran through most of these calls."""
    host, calls = work.host, work.calls
    waiting = Intervals.covering(calls.start[slow], calls.end[slow])
    near = rows_between(
        host.reach.searchsorted(waiting.starts), host.start.searchsorted(waiting.ends)
    )
    near = near[np.isin(host.doing[near], (Doing.ALLOCATE, Doing.FREE))]
    near = near[waiting.covered(host.start[near], host.end[near]) > _SLOW_CALL_NS / 2]
    held = Intervals.covering(host.start[near], host.end[near]) & waiting
    return near if 2 * held.total > waiting.total else near[:0]


def slow_call(graph: Graph) -> Iterator[Fix]:
    work, calls = graph.work, graph.work.calls
    allocations = calls.are(Doing.ALLOCATE) & work.in_window & ~blocking_frees(work)
    # A graph's launch takes longer for each node.
    usual = np.maximum(work.launches * _GRAPH_COPY_NS, graph.launch_ns)
    others = (
        calls.are(Doing.LAUNCH, Doing.ORDER_STREAMS, Doing.OTHER)
        & work.in_window
        & (graph.call_length > usual + _SLOW_CALL_NS)
    )
    pinned = work.host.named(calls.rows, ON_PINNED_MEMORY)
    pooled = work.host.named(calls.rows, _POOLED)
    memory = {Seen.DEVICE_MEMORY: ~pinned & ~pooled, Seen.HOST_MEMORY: pinned, Seen.POOL: pooled}
    graphs = np.isin(calls.rows, work.host.graph_launches)
    firsts = work.host.is_first[calls.rows]
    launches, others = others & ~calls.are(Doing.OTHER), others & calls.are(Doing.OTHER)
    holders = work.host.summary(_holding_the_lock(work, launches & ~graphs))

    def first(slow: Mask) -> Seen:
        again = slow & ~firsts
        recurs = again.sum() > 1 and calls.length[again].sum() > _RECURS * calls.length[slow].sum()
        return seen_if(
            calls.length[slow & firsts].sum() > calls.length[again].sum() and not recurs, Seen.FIRST
        )

    for slow, seen, detail in (
        (allocations, prevailing(calls.length, allocations, memory), ""),
        (others, Seen.OTHER_CALL | first(others), ""),
        (
            launches & graphs,
            Seen.GRAPH | first(launches & graphs),
            f" That is {(launches & graphs).sum():,} of the {graphs.sum():,} graph launches.",
        ),
        (
            launches & ~graphs,
            Seen.LOCK if holders else first(launches & ~graphs),
            f" Another thread was in {', '.join(holders)}." * bool(holders),
        ),
    ):
        if slow.any():
            yield Fix(
                "slow_call",
                seen,
                "those calls can be made beforehand, or take a launch's usual time",
                f"{text.plural(int(slow.sum()), 'slow call')}, of up to "
                f"{text.duration(calls.length[slow].max() / 1e3)}.{detail}",
                partial(Graph.shorten_calls, calls=slow, length=usual),
                during_calls(work, slow),
                slow,
                removes=int(calls.length[slow].sum()),
                name=work.host.names_of(calls.rows[[(calls.length * slow).argmax()]])[0],
                waits_for="host",
            )


def small_chunks(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    gaps = Gaps(work)
    single = gaps.launched_singly
    if not single.any():
        return
    launches = work.calls_of(single) & work.calls.are(Doing.LAUNCH) & work.in_window
    launches &= graph.call_length <= LONGEST_DISPATCH_NS  # the others are slow_call's
    stays = gaps.total([each for each in gaps.named if not each.is_operator])
    dispatch = (work.gap_in_window - stays) * gaps.is_dispatch
    handovers = graph.edges(Link.STREAM, Link.ENGINE, Link.EVENT)
    source, target = graph.source[handovers], graph.target[handovers]
    handovers = handovers[single[target] & ~ops.is_copy[source] & ~ops.is_copy[target]]
    per_node = np.where(work.calls_of(ops.is_copy), _GRAPH_COPY_NS, _GRAPH_KERNEL_NS)

    def apply(changed: Graph) -> None:
        changed.shorten_gaps(dispatch)
        changed.shorten_calls(launches, per_node)
        changed.lag[handovers] = np.minimum(changed.lag[handovers], _GRAPH_HANDOVER_NS)

    stalls = work.activity.stalls
    short = stalls.lengths <= (LONGEST_DISPATCH_NS if work.pytorch else 2 * HELD_NS)
    yield Fix(
        "small_chunks",
        Seen.NOTHING,
        "one graph holds all the launches between two waits, and the host's time between them goes"
        + _PROFILER_OVERHEAD,
        f"{text.plural(int(single.sum()), 'operation')} launched one by one, half of them shorter "
        f"than {text.duration(float(np.median(ops.length[single])) / 1e3)}.",
        apply,
        Intervals(stalls.starts[short], stalls.ends[short]),
        launches,
        removes=stalls.total,
        least_share=0.05,
        waits_for="launch",
        # A wait makes any model look launch-bound for a while, and no graph can hold one.
        must_add_to=HOST_WAITS,
    )
