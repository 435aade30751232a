"""Time that is lost on the device itself."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamlap import text
from streamlap.trace.causes.fix import Advice, Fix, link_rate
from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.graph import Graph, Link
from streamlap.trace.host import NAMES_SHOWN, Doing
from streamlap.trace.intervals import Intervals, Mask, Rows, Times, pick, previous
from streamlap.trace.profile import NONE, Kind, name_matches
from streamlap.trace.work import Lane, Work

_FETCHES = re.compile("AllGather|Broadcast", re.IGNORECASE)
_NAME_WIDTH = 60
_FAULT_HANDLING_NS = 500_000  # between the migrations of one run of faults


def _worst_kernels(work: Work, lost: Times) -> str:
    """A sentence that names those with the most of this time."""
    names = work.operations.rows["name"].cat
    times = np.bincount(names.codes, lost)
    worst = np.argsort(-times, kind="stable")[:NAMES_SHOWN]
    shown = [names.categories[each][:_NAME_WIDTH] for each in worst[times[worst] > 0]]
    return f" Kernels: {', '.join(shown)}." if shown else ""


def _migration_in_words(work: Work, in_kernels: Times, total: int) -> str:
    sentences = []
    if total:
        kernels = text.plural(int((in_kernels > 0).sum()), "kernel")
        sentences.append(
            f"{text.duration(total / 1e3)} of migration inside {kernels}."
            + _worst_kernels(work, in_kernels)
        )
    if on_host := work.faults_in_gap.sum():
        sentences.append(
            f"{text.duration(on_host / 1e3)} of migration between launches, as the host touched "
            "the pages."
        )
    return " ".join(sentences)


def page_faults(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    faults = work.activity.operations[work.activity.operations["kind"] == Kind.FAULT]
    if faults.empty:
        return
    kernels = (ops.kind == Kind.KERNEL) & ops.selected
    stalled = Intervals.of(faults) & ops.union(kernels)
    lost = stalled.covered(ops.start, ops.end) * kernels
    on_host = work.faults_in_gap
    assumes = "the work stood still while pages moved, and the prefetch is hidden"
    if (stalled.total or on_host.any()) and (size := int(faults["bytes"].sum())):
        # With sizes, the prefetch can be paid for, so the handling of the faults can go as well.
        runs = Intervals.covering(stalled.starts, stalled.ends + _FAULT_HANDLING_NS)
        runs = Intervals(runs.starts, runs.ends - _FAULT_HANDLING_NS)
        rate, rate_in_words = link_rate(work)
        prefetch_share = size / rate / Intervals.of(faults).total
        prefetch = (prefetch_share * lost).astype(np.int64)
        on_host = (max(1 - prefetch_share, 0) * on_host).astype(np.int64)
        lost = (runs.covered(ops.start, ops.end) * kernels - prefetch).clip(min=0)
        assumes = f"kernels stood still from fault to fault, and a prefetch runs at {rate_in_words}"

    def apply(changed: Graph) -> None:
        changed.length[: len(ops)] -= lost
        changed.shorten_gaps(on_host)

    ends = work.calls.start[on_host > 0]
    touched = Intervals.of(faults) & Intervals.covering(
        ends - work.gap_in_window[on_host > 0], ends
    )
    yield Fix(
        "page_faults",
        Advice(
            "Prefetch managed memory with cudaMemPrefetchAsync to the side that uses it next, or "
            "allocate with cudaMalloc and copy.",
            "Keep these tensors in device memory and not in managed memory, or prefetch them with "
            "cudaMemPrefetchAsync.",
        ),
        assumes,
        _migration_in_words(work, stalled.covered(ops.start, ops.end) * kernels, stalled.total),
        apply,
        ops.union(lost > 0) | touched,
        work.calls_of(lost > 0),
        also_at_stake=stalled,
        waits_for="host" if touched.total > stalled.total else None,
    )


def _held(graph: Graph) -> tuple[Rows, Times]:
    """The operations that were queued and whose engine was free, and for how long."""
    work, ops = graph.work, graph.work.operations
    delay = graph.delay[: len(ops)]
    # A stream's first operation may have waited for work from before the profile or the range.
    window = work.activity.windows.holding(ops.start)
    follows = pick(window, previous(ops.queue), NONE) == window
    # The host or the driver is at work on pageable copies and prefetches meanwhile.
    moving = ops.pageable | work.of_call(work.calls.are(Doing.PREFETCH))
    rows = np.flatnonzero((delay > 0) & (work.call != NONE) & ops.selected & follows & ~moving)
    # While its engine was at work, it was only waiting for room.
    held = delay[rows].copy()
    for lanes in ((Lane.UPLOAD,), (Lane.DOWNLOAD,), (Lane.COMPUTE, Lane.COLLECTIVE)):
        theirs = np.isin(ops.lane[rows], lanes)
        starts = ops.start[rows[theirs]]
        held[theirs] -= ops.union(np.isin(ops.lane, lanes)).covered(starts - held[theirs], starts)
    return rows[held > HELD_NS], held[held > HELD_NS]


def _hold(
    graph: Graph, rows: Rows, held: Times, advice: Advice, assumes: str, detail: str = ""
) -> Fix:
    work, starts = graph.work, graph.work.operations.start[rows]

    def apply(changed: Graph) -> None:
        changed.delay[rows] -= np.minimum(held, changed.delay[rows])

    return Fix(
        "held_on_device",
        advice,
        assumes,
        f"{text.plural(len(rows), 'operation')} queued in time, yet held on the device for up to "
        f"{text.duration(held.max() / 1e3)} while their engine was free.{detail}",
        apply,
        Intervals.covering(starts - graph.delay[rows] - graph.latency_ns, starts),
        work.calls_of(rows),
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
        advice = (
            "All was queued, so the host is not late. Look for host functions in the stream "
            "(cudaLaunchHostFunc), waits for another device, another process that shares the GPU, "
            "or work that the profiler did not record."
        )
        assumes = "what held them, which the profile does not show, can be removed"
        yield _hold(graph, rows[~unseen], held[~unseen], Advice(advice, advice), assumes)
    if unseen.any():
        fix = _hold(
            graph,
            rows[unseen],
            held[unseen],
            Advice(
                "Profile again with a newer Nsight Systems, and look for host nodes in the graphs.",
                "Profile again with a newer PyTorch and CUDA, to see all of the graphs' kernels.",
            ),
            "nodes ran in that time which the profiler missed, so that there is nothing to save",
            " They are in or behind CUDA graphs that look only partly recorded.",
        )
        yield replace(fix, apply=lambda _: None, always_from=0.05)


def exposed_collective(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    collective = (ops.lane == Lane.COLLECTIVE) & ops.selected
    exposed = work.activity.exposed_collectives
    if not exposed.total:
        return
    # What fetches inputs can start earlier, and what sends results can end later.
    fetches = collective & name_matches(ops.rows, _FETCHES)
    edges = graph.edges(Link.STREAM, Link.EVENT, Link.NULL_STREAM)
    source, target = graph.source[edges], graph.target[edges]
    freed = (fetches[target] & ~collective[source]) | (
        collective[source] & ~fetches[source] & ~collective[target]
    )

    def apply(changed: Graph) -> None:
        changed.active[edges[freed]] = False

    total = ops.union(collective).total
    compute = ops.union((ops.kind == Kind.KERNEL) & ops.selected & ~collective).total
    yield Fix(
        "exposed_collective",
        Advice(
            "Run collectives on a stream of their own, in pieces, and wait for each only where its "
            "result is needed. A collective also lasts as long as it waits for a slower rank.",
            "Overlap collectives with compute: async_op=True, a smaller bucket_cap_mb in DDP, or "
            "forward_prefetch and backward_prefetch in FSDP; for SendRecv and all-to-all, compute "
            "another micro-batch meanwhile. A collective also lasts as long as it waits for a "
            "slower rank.",
        ),
        "other compute can run beside each collective, which takes as long as it did",
        f"{text.duration(exposed.total / 1e3)} of {text.duration(total / 1e3)} in collectives had "
        f"no compute kernel beside it; compute kernels ran for {text.duration(compute / 1e3)}."
        + _worst_kernels(work, exposed.covered(ops.start, ops.end) * collective),
        apply,
        exposed,
        work.calls_of(collective),
        also_at_stake=exposed,
        always_from=0.1,
    )
