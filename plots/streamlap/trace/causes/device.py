"""Time that is lost on the device itself."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamlap import text
from streamlap.trace.activity import windows_of
from streamlap.trace.advice import Seen
from streamlap.trace.causes.fix import Fix, copies_in_words, fills_pcie, link_rate, prevailing
from streamlap.trace.copies import PCIE_3, rate_in_words, usual_rate
from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.graph import DUPLEX_LOSS, Graph, Link
from streamlap.trace.host import NAMES_SHOWN, Doing
from streamlap.trace.intervals import Intervals, Mask, Rows, Times, pick, previous
from streamlap.trace.kernels import shortened
from streamlap.trace.profile import NONE, Kind, name_matches
from streamlap.trace.work import Lane, Work

_FETCHES = re.compile("All_?Gather|Broadcast", re.IGNORECASE)
_REDUCES = re.compile("Reduce", re.IGNORECASE)
_EXCHANGES = re.compile("Send|Recv|All_?To_?All|a2a|dispatch|combine", re.IGNORECASE)
_SLOW = 0.6  # of the usual rate
_FAULT_HANDLING_NS = 500_000  # between the migrations of one run of faults


def _worst_kernels(work: Work, lost: Times) -> str:
    """A sentence that names those with the most of this time."""
    names = work.operations.rows["name"].cat
    times = np.bincount(names.codes, lost)
    worst = np.argsort(-times, kind="stable")[:NAMES_SHOWN]
    shown = shortened(names.categories[worst[times[worst] > 0]])
    return f" Kernels: {', '.join(shown)}." if shown else ""


def slow_copy(graph: Graph) -> Iterator[Fix]:
    """An unknown card is expected to reach at least PCIe 3's rate."""
    work, ops = graph.work, graph.work.operations
    known = usual_rate(work.card)
    usual = known or PCIE_3
    slow, expected, rates = np.zeros(len(ops), bool), ops.length.copy(), []
    for kind, opposite in ((Kind.H2D, Kind.D2H), (Kind.D2H, Kind.H2D)):
        rows = fills_pcie(work) & ops.selected & (ops.kind == kind)
        running, size = ops.union(rows), ops.bytes[rows].sum(dtype=float)
        needed = size / usual + DUPLEX_LOSS * (running & ops.union(ops.kind == opposite)).total
        if needed < _SLOW * running.total:
            slow |= rows
            expected[rows] = ops.length[rows] * (needed / running.total)
            rates.append(rate_in_words(size / running.total))
    if not slow.any():
        return

    def apply(changed: Graph) -> None:
        changed.length[: len(ops)][slow] = expected[slow]

    source = "is usual for this card" if known else "even PCIe 3 gives over 16 lanes"
    yield Fix(
        "slow_copy",
        Seen.NOTHING,
        f"the machine can reach {rate_in_words(usual)}",
        f"Pinned memory: {copies_in_words(work, slow)} ran at {' and '.join(rates)}, where "
        f"{rate_in_words(usual)} {source}.",
        apply,
        ops.union(slow),
        work.calls_of(slow),
        also_at_stake=ops.union(slow & (ops.kind == work.activity.busiest)),
    )


def _migration_in_words(work: Work, stalled: Intervals, touched: Intervals) -> str:
    ops, sentences = work.operations, []
    if stalled.total:
        in_kernels = stalled.covered(ops.start, ops.end) * (ops.kind == Kind.KERNEL) * ops.selected
        sentences.append(
            f"{text.duration(stalled.total / 1e3)} of migration inside "
            f"{text.plural(int((in_kernels > 0).sum()), 'kernel')}."
            + _worst_kernels(work, in_kernels)
        )
    if touched.total:
        moving = (touched & work.activity.busy_with(Kind.FAULT)).total
        sentences.append(
            f"The host took page faults for {text.duration(touched.total / 1e3)} with no kernel "
            f"running, of which {text.duration(moving / 1e3)} was migration."
        )
    return " ".join(sentences)


def page_faults(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    faults = work.activity.operations[work.activity.operations["kind"] == Kind.FAULT]
    moving = Intervals.of(faults)
    if not moving.total:
        return
    kernels = (ops.kind == Kind.KERNEL) & ops.selected
    stalled = moving & ops.union(kernels)
    gaps = work.calls.start - work.gap_in_window, work.calls.start
    nodes = windows_of(*(each[ops.selected] for each in (ops.start, ops.end, ops.window)))
    outside = work.host_faults - nodes
    touched = outside | (work.host_faults & Intervals.covering(*gaps))

    runs, prefetch_share = stalled, 0.0
    assumes = "the work stood still while pages moved, and the prefetch is hidden"
    if size := faults["bytes"].to_numpy().sum(dtype=float):
        # With sizes, the prefetch can be paid for, so the handling of the faults can go as well.
        runs = Intervals.covering(stalled.starts, stalled.ends + _FAULT_HANDLING_NS)
        runs = Intervals(runs.starts, runs.ends - _FAULT_HANDLING_NS)
        rate, in_words = link_rate(work)
        prefetch_share = size / rate / moving.total
        assumes = f"the work stood still from fault to fault, and a prefetch runs at {in_words}"

    def saved(stretches: Intervals, starts: Times, ends: Times) -> Times:
        prefetch = prefetch_share * (stretches & moving).covered(starts, ends)
        return (stretches.covered(starts, ends) - prefetch.astype(np.int64)).clip(min=0)

    lost, on_host = saved(runs, ops.start, ops.end) * kernels, saved(work.host_faults, *gaps)

    def apply(changed: Graph) -> None:
        changed.length[: len(ops)] -= lost
        changed.shorten_gaps(on_host)
        changed.saved_outside = int(saved(outside, outside.starts, outside.ends).sum())

    sides = np.array([lost.sum(), touched.total])
    in_kernels = np.array([True, False])
    yield Fix(
        "page_faults",
        prevailing(sides, sides > 0, {Seen.KERNELS: in_kernels, Seen.HOST: ~in_kernels}),
        assumes,
        _migration_in_words(work, stalled, touched),
        apply,
        ops.union(lost > 0) | touched,
        work.calls_of(lost > 0),
        removes=int(sides.sum()),
        also_at_stake=stalled,
        waits_for="host" if touched.total > stalled.total else None,
    )


def _held(graph: Graph) -> tuple[Rows, Times]:
    """The operations that were queued and whose engine was free, and for how long."""
    work, ops = graph.work, graph.work.operations
    delay = graph.delay[: len(ops)]
    windows = work.activity.windows
    opened = pick(windows.starts, windows.holding(ops.start), 0)
    # The host or the driver is at work on pageable copies and prefetches meanwhile.
    delay = delay - work.staging(delay)
    prefetched = work.of_call(work.calls.are(Doing.PREFETCH))
    rows = np.flatnonzero((delay > 0) & (work.call != NONE) & ops.selected & ~prefetched)
    # While its engine was at work, it was only waiting for room.
    held = np.minimum(delay, ops.start - opened)[rows]
    for lanes in ((Lane.UPLOAD,), (Lane.DOWNLOAD,), (Lane.COMPUTE, Lane.COLLECTIVE)):
        theirs = np.isin(ops.lane[rows], lanes)
        starts = ops.start[rows[theirs]]
        held[theirs] -= ops.union(np.isin(ops.lane, lanes)).covered(starts - held[theirs], starts)
    return rows[held > HELD_NS], held[held > HELD_NS]


def _hold(graph: Graph, rows: Rows, held: Times, seen: Seen, assumes: str, detail: str = "") -> Fix:
    work, starts = graph.work, graph.work.operations.start[rows]
    lost = np.zeros(len(work.operations), np.int64)
    lost[rows] = held

    def apply(changed: Graph) -> None:
        changed.delay[rows] -= np.minimum(held, changed.delay[rows])

    return Fix(
        "held_on_device",
        seen,
        assumes,
        f"{text.plural(len(rows), 'operation')} queued in time, yet held on the device for up to "
        f"{text.duration(held.max() / 1e3)} with the engine free.{detail}"
        + _worst_kernels(work, lost * (work.operations.kind == Kind.KERNEL)),
        apply,
        Intervals.covering(starts - graph.delay[rows] - graph.latency_ns, starts),
        work.calls_of(rows),
        removes=int(held.sum()),
        waits_for="device",
    )


def _behind_unseen_nodes(work: Work, rows: Rows) -> Mask:
    """Of held operations, those in or after a graph, if graphs show holes or nothing at all.

    Some versions of CUPTI record only part of a graph's kernels.
    """
    host, before = work.host, previous(work.operations.queue)[rows]
    launch = work.operations.rows["call"].to_numpy()
    holes = np.isin(launch[rows], host.graph_launches) & (launch[before] == launch[rows])
    graphs = host.start[host.graph_launches]
    so_far = graphs.searchsorted(work.issued[rows], side="right")
    follow = so_far > graphs.searchsorted(work.issued[before])
    return np.asarray(follow & (holes.any() or host.has_empty_graph))


def held_on_device(graph: Graph) -> Iterator[Fix]:
    rows, held = _held(graph)
    unseen = _behind_unseen_nodes(graph.work, rows)
    if not unseen.all():
        assumes = "what held them, which the profile does not show, can be removed"
        yield _hold(graph, rows[~unseen], held[~unseen], Seen.NOTHING, assumes)
    if unseen.any():
        fix = _hold(
            graph,
            rows[unseen],
            held[unseen],
            Seen.GRAPH,
            "nodes ran in that time which the profiler missed, so that there is nothing to save",
            " They are in or behind CUDA graphs that look only partly recorded.",
        )
        yield replace(fix, apply=lambda _: None, removes=0, always_from=0.05)


def exposed_collective(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    is_collective, outlier = ops.lane == Lane.COLLECTIVE, ops.rows["outlier"].to_numpy()
    collective = is_collective & ops.selected & ~outlier
    exposed = work.activity.exposed_collectives - ops.union(outlier)
    if not exposed.total:
        return
    # What fetches inputs can start earlier, and what sends results can end later.
    fetches = collective & name_matches(ops.rows, _FETCHES)
    edges = graph.edges(Link.STREAM, Link.EVENT, Link.NULL_STREAM)
    source, target = graph.source[edges], graph.target[edges]
    freed = (fetches[target] & ~is_collective[source]) | (
        collective[source] & ~fetches[source] & ~is_collective[target]
    )

    def apply(changed: Graph) -> None:
        changed.active[edges[freed]] = False

    times = exposed.covered(ops.start, ops.end) * collective
    total = ops.union(collective).total
    exchanges = name_matches(ops.rows, _EXCHANGES)
    by_stream = np.bincount(ops.queue, ops.length * (ops.lane == Lane.COMPUTE))
    signs = {
        Seen.GATHER: fetches,
        Seen.REDUCTION: name_matches(ops.rows, _REDUCES) & ~exchanges,
        Seen.EXCHANGE: exchanges,
        Seen.COMPUTE_STREAM: (ops.queue == by_stream.argmax()) & by_stream.any(),
    }
    yield Fix(
        "exposed_collective",
        prevailing(times, times > 0, signs),
        "other compute can run beside each collective, which takes as long as it did",
        f"{text.duration(exposed.total / 1e3)} of {text.duration(total / 1e3)} "
        "in collectives had no compute kernel beside it; compute kernels ran for "
        f"{text.duration(work.activity.compute.total / 1e3)}." + _worst_kernels(work, times),
        apply,
        exposed,
        work.calls_of(collective),
        also_at_stake=exposed,
        always_from=0.1,
    )
