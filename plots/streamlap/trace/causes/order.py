"""The work is queued, and its order on the device keeps it from overlapping."""

from collections.abc import Iterator

import numpy as np

from streamlap import text
from streamlap.trace.advice import Seen, seen_if
from streamlap.trace.causes.fix import Fix, copies_in_words, directions
from streamlap.trace.causes.waits import make_asynchronous, pageable_copies, synchronous_copies
from streamlap.trace.dependencies import HELD_NS, PROMPT_NS
from streamlap.trace.graph import Graph, Link
from streamlap.trace.host import COPIES
from streamlap.trace.intervals import Intervals, Rows, Times, pick, previous
from streamlap.trace.profile import ENGINES, NONE
from streamlap.trace.work import NEVER, Lane, Work

_FEW_CHUNKS, _ENOUGH_CHUNKS = 7, 16
_NEARLY_ALL = 0.9
_FEWEST_MULTIPROCESSORS = 40  # for a card that the profile does not describe
_DATA_FLOW = (
    "a kernel needs only the uploads issued before it, a download only the kernels before it, "
    "and the buffers are not reused"
)


def _ready(work: Work) -> Times:
    """When each operation had been launched and was first in its stream."""
    ops = work.operations
    launched = pick(work.calls.end, work.call, NEVER)
    ready = np.maximum(launched, pick(ops.end, previous(ops.queue), NEVER))
    return np.asarray(ready.clip(ops.start[0], ops.start))


def _small_kernels_in_turn(graph: Graph, waited: Times) -> Rows:
    """The engine's edges between streams whose kernels could all fit on the card at once."""
    work, ops = graph.work, graph.work.operations
    room = (work.card.multiprocessors or _FEWEST_MULTIPROCESSORS) / max(
        work.activity.kernel_streams, 2
    )
    small = (ops.lane == Lane.COMPUTE) & (ops.blocks > 0) & (ops.blocks <= room) & ops.selected
    small &= ~work.of_call(work.launches > 1)
    edges = graph.edges(Link.ENGINE)
    source, target = graph.source[edges], graph.target[edges]
    kept = small[source] & small[target] & (ops.queue[source] != ops.queue[target])
    kept &= ~graph.may_wait_for_event[target] & (ops.process[source] == ops.process[target])
    held = (waited[target] > HELD_NS) & (ops.start[target] - ops.end[source] <= PROMPT_NS)
    held &= ~ops.on_null_stream[source] & ~ops.on_null_stream[target]
    return np.asarray(edges[kept & (kept & held).any()])


def streams_in_turn(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    ready = _ready(work)
    turns = graph.edges(Link.TURN)
    turns = turns[ops.selected[graph.target[turns]] & ops.selected[graph.source[turns]]]
    kernels = _small_kernels_in_turn(graph, ops.start - ready)
    edges = np.append(turns, kernels)
    held = np.zeros(len(ops), bool)
    held[graph.target[edges]] = True
    held &= ops.start - ready > PROMPT_NS
    if not held.any():
        return

    def apply(changed: Graph) -> None:
        changed.active[edges] = False
        changed.kernels_share |= len(kernels) > 0

    behind_small = held & np.isin(np.arange(len(ops)), graph.target[kernels])
    streams = np.unique(ops.queue[np.append(graph.source[edges], graph.target[edges])])
    yield Fix(
        "streams_in_turn",
        directions(work, ops.is_copy & ops.selected),
        "uploads and downloads have an engine each"
        + ("" if work.has_calls else ", and that all was queued in time and no event ordered it"),
        f"{text.plural(int(held.sum()), 'operation')} queued in time on "
        f"{text.plural(len(streams), 'stream')} started only as another stream's work ended.",
        apply,
        Intervals.covering(ready[held], ops.start[held]),
        work.calls_of(held),
        also_at_stake=Intervals.covering(ready[behind_small], ops.start[behind_small]),
    )


def single_stream(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    compute = ops.selected & (ops.lane == Lane.COMPUTE)
    if not compute.any():
        return
    by_stream = np.bincount(ops.queue[compute], ops.length[compute])
    copies = ops.selected & ops.is_sizeable_copy & (ops.queue == by_stream.argmax())
    if by_stream.max() < _NEARLY_ALL * by_stream.sum() or not copies.any():
        return
    too_few = work.divisible & (work.chunks < _FEW_CHUNKS)
    synchronous = copies & synchronous_copies(work)
    # Copies that block the host have fixes of their own, which come first. In C++, though, giving
    # a pinned copy a stream is what makes it asynchronous.
    blocking = (copies & pageable_copies(work)) | (synchronous & work.pytorch)

    # Chunks cannot pass a wait between two stages.
    launches = np.flatnonzero(work.launches)
    following = np.append(launches, NONE)[launches.searchsorted(np.arange(len(work.calls)))]
    barriers = work.between_stages & pick(work.calls_of(too_few), following, False)

    def apply(changed: Graph) -> None:
        if not blocking.any() or changed.made_asynchronous.any():
            changed.stop_waiting(barriers)
            changed.split_into_chunks(too_few, _ENOUGH_CHUNKS)
        if not work.pytorch:
            make_asynchronous(changed, synchronous)
        changed.move_to_own_streams(copies & (changed.made_asynchronous | ~blocking))

    copying = int(ops.length[copies].sum())
    stream = "the null stream" if ops.on_null_stream[copies].all() else "one stream"
    yield Fix(
        "single_stream",
        directions(work, copies)
        | seen_if(too_few.any(), Seen.FEW_CHUNKS)
        | seen_if(barriers.any(), Seen.WAIT)
        | seen_if(ops.pageable[copies].any(), Seen.PAGEABLE),
        _DATA_FLOW + (f", and that it divides into {_ENOUGH_CHUNKS} chunks" * bool(too_few.any())),
        f"The kernels share {stream} with {copies_in_words(work, copies)}, taking "
        f"{text.duration(copying / 1e3)}.",
        apply,
        ops.union(copies | compute),
        work.calls_of(copies),
        removes=copying,
    )


def null_stream(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    # A synchronous copy leaves the null stream with its own fix.
    stray = ops.on_null_stream & ops.selected & ~work.of_call(work.calls.are(*COPIES))
    edges = graph.edges(Link.NULL_STREAM)
    edges = edges[stray[graph.source[edges]] | stray[graph.target[edges]]]
    if not len(edges):
        return
    held = np.unique(graph.target[edges])
    yield Fix(
        "null_stream",
        Seen.NOTHING,
        _DATA_FLOW,
        f"{text.plural(int(stray.sum()), 'operation')} on the null stream kept the other streams "
        "waiting.",
        lambda changed: changed.move_to_own_streams(stray),
        Intervals.covering(_ready(work)[held], ops.start[held]) | ops.union(stray),
        work.calls_of(stray),
    )


def few_chunks(graph: Graph) -> Iterator[Fix]:
    work, ops, activity = graph.work, graph.work.operations, graph.work.activity
    too_few = work.divisible & (work.chunks > 1) & (work.chunks < _FEW_CHUNKS)
    engines = sum(activity.engines[kind].total for kind in ENGINES)
    # Where nothing overlaps, more chunks would run in turn just the same.
    if not too_few.any() or activity.busy_with(*ENGINES).total > 0.98 * engines:
        return
    yield Fix(
        "few_chunks",
        Seen.NOTHING,
        f"the data divides into {_ENOUGH_CHUNKS} chunks, which cost no more to launch",
        f"The pipeline fills and drains after {int(np.median(work.chunks[too_few]))} chunks.",
        lambda changed: changed.split_into_chunks(too_few, _ENOUGH_CHUNKS),
        ops.union(too_few),
        work.calls_of(too_few & ops.is_copy),
        least_share=0.05,
    )
