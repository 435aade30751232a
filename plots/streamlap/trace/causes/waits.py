"""Calls in which the host waits for the device."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from streamlap import text
from streamlap.trace.advice import Seen, seen_if
from streamlap.trace.causes.fix import (
    ON_PINNED_MEMORY,
    Fix,
    copies_in_words,
    directions,
    during_calls,
    followed_by,
    link_rate,
    prevailing,
)
from streamlap.trace.copies import LARGE_COPY_BYTES
from streamlap.trace.graph import Graph, Link
from streamlap.trace.host import POLLED, WAITS, Doing
from streamlap.trace.intervals import Intervals, Mask, pick
from streamlap.trace.profile import NONE, Kind
from streamlap.trace.work import Lane, Work

HOST_WAITS = ("pageable_copy", "synchronous_copy", "blocking_call")
_ONE_VALUE_BYTES, _ONE_VALUE_NS = 64, 5000
_LEAST_COPY_NS = 2000
_SMALL_WITH_A_LARGE = 3
_KERNELS_BEFORE_A_BATCH = 4
_SLOWEST_WAKE_NS = 2_000_000
_ITEM = re.compile("^aten::(item|_local_scalar_dense|is_nonzero)$")
_OTHER_OPERATOR = re.compile("^aten::(?!(item|_local_scalar_dense|is_nonzero|to|_to_copy|copy_)$)")
_WHOLE_PIPELINE = 12  # chunks, after which a wait is no fault
_HOST_GOES_ON = "the host does not need the results before it launches more"


def _reads_a_value(work: Work) -> Mask:
    """Such a download is there for its wait, and pinning would not help it."""
    ops = work.operations
    tiny = np.where(ops.bytes > 0, ops.bytes <= _ONE_VALUE_BYTES, ops.length < _ONE_VALUE_NS)
    return np.asarray(tiny & (ops.kind == Kind.D2H) & work.has_calls)


def _with_their_waits(work: Work, copies: Mask) -> Mask:
    """Their calls. PyTorch's blocking copy is an asynchronous one and then a wait."""
    calls = work.calls_of(copies)
    return calls | (followed_by(work, calls) & work.calls.are(Doing.WAIT_FOR_STREAM) & work.pytorch)


def _leave_null_stream(graph: Graph, copies: Mask) -> None:
    """cudaMemcpy runs there, and its asynchronous form runs on the kernels' stream."""
    ops = graph.work.operations
    if not ops.on_null_stream[ops.lane == Lane.COMPUTE].any():
        graph.move_to_own_streams(copies & ops.on_null_stream)


def pageable_copies(work: Work) -> Mask:
    return np.asarray(work.operations.pageable & work.operations.selected & ~_reads_a_value(work))


def synchronous_copies(work: Work) -> Mask:
    """From or to pinned memory."""
    ops = work.operations
    pinned = ops.is_copy & ~ops.pageable & ops.selected & ~_reads_a_value(work)
    completions = _with_their_waits(work, pinned) & ~work.calls_of(pinned)
    blocks = work.calls.are(Doing.SYNCHRONOUS_COPY) | pick(completions, work.calls.after, False)
    return np.asarray(pinned & work.of_call(blocks))


def make_asynchronous(graph: Graph, copies: Mask) -> None:
    graph.stop_waiting(_with_their_waits(graph.work, copies) & graph.work.holds_up_more)
    graph.made_asynchronous |= copies
    _leave_null_stream(graph, copies)


def _are_batches(work: Work, uploads: Mask) -> bool:
    """Whether much of their time is in those that follow a DataLoader, few kernels after it."""
    ops, loaded = work.operations, work.host.loaded
    last = loaded.searchsorted(work.issued, side="right") - 1
    kernels = np.sort(work.issued[ops.kind == Kind.KERNEL])
    between = kernels.searchsorted(work.issued) - kernels.searchsorted(pick(loaded, last, 0))
    batches = uploads & (last != NONE) & (between <= _KERNELS_BEFORE_A_BATCH)
    return bool(3 * ops.length[batches].sum() > ops.length[uploads].sum())


def _by_size(work: Work, copies: Mask, calls: Mask) -> Seen:
    """A copy weighs as much as it kept the GPU or the host, which for a small one is its wait."""
    ops, waited = work.operations, work.calls.length * calls
    waited = waited + pick(waited * (work.launches == 0), work.calls.after, 0)
    times = np.maximum(ops.length, pick(waited, work.call, 0))
    up, large = ops.kind == Kind.H2D, ops.is_sizeable_copy
    # A few small ones beside each large one, as a batch's labels are, get the same fix.
    small = ~large & ((copies & ~large).sum() > _SMALL_WITH_A_LARGE * (copies & large).sum())
    signs = {
        Seen.UPLOAD: up & ~small,
        Seen.DOWNLOAD: ~up & ~small,
        Seen.SMALL_UPLOAD: up & small,
        Seen.SMALL_DOWNLOAD: ~up & small,
    }
    seen = prevailing(times, copies, signs) | prevailing(ops.length, copies, signs)
    seen |= seen_if(_are_batches(work, copies & up), Seen.DATA_LOADER)
    return seen | (directions(work, copies) & Seen.LARGE)


def pageable_copy(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    copies = pageable_copies(work)
    if not copies.any():
        return
    calls = _with_their_waits(work, copies)
    rate, rate_in_words = link_rate(work)
    sized = copies & (ops.bytes > 0)
    unblocked = graph.edges(Link.PAGEABLE)
    # Without calls, the time that the host spent staging shows only as a delay.
    is_delayed = copies.copy()
    is_delayed[graph.target[unblocked]] = True
    is_delayed[1:] |= copies[:-1] & (not work.has_calls)
    delayed = np.flatnonzero(is_delayed)
    delay = graph.delay[: len(ops)]
    delay = np.where(ops.pageable, work.staging(delay), delay)[delayed]

    def apply(changed: Graph) -> None:
        pinned = (ops.bytes[sized] / rate).astype(np.int64) + _LEAST_COPY_NS
        changed.length[: len(ops)][sized] = np.minimum(ops.length[sized], pinned)
        changed.fills_link |= copies & (ops.bytes >= LARGE_COPY_BYTES)
        changed.delay[delayed] -= delay
        changed.active[unblocked] = False
        make_asynchronous(changed, copies)

    own = ops.union(copies)
    staging = Intervals.covering(ops.start[delayed] - delay, ops.start[delayed])
    speed = f"run at {rate_in_words}" if sized.any() else "take as long (no sizes are given)"
    yield Fix(
        "pageable_copy",
        _by_size(work, copies, calls),
        f"pinned copies {speed}, and that " * bool(ops.is_sizeable_copy[copies].any())
        + _HOST_GOES_ON,
        f"Pageable memory: {copies_in_words(work, copies)}, taking "
        f"{text.duration(own.total / 1e3)}.",
        apply,
        own | staging | during_calls(work, calls),
        calls,
        # Such a copy is slow in itself.
        also_at_stake=ops.union(copies & (ops.kind == work.activity.busiest)),
        waits_for="host",
    )


def synchronous_copy(graph: Graph) -> Iterator[Fix]:
    work = graph.work
    copies = synchronous_copies(work)
    calls = _with_their_waits(work, copies)
    if not (calls & work.holds_up_more).any():
        return
    yield Fix(
        "synchronous_copy",
        directions(work, copies),
        _HOST_GOES_ON,
        f"The host waited for {copies_in_words(work, copies)}.",
        partial(make_asynchronous, copies=copies),
        during_calls(work, calls),
        calls,
        waits_for="host",
    )


def blocking_frees(work: Work) -> Mask:
    """Frees in a loop and the allocations among them, which reusing the buffers removes."""
    frees = work.calls.are(Doing.FREE) & work.holds_up_more
    return frees | (work.calls.are(Doing.ALLOCATE) & work.holds_up_more & bool(frees.sum() > 1))


def _kinds_of_wait(work: Work, stops: Mask, launches: Mask) -> tuple[Seen, str]:
    """Also the operator that waits inside, if one does."""
    calls, host = work.calls, work.host
    memory = calls.are(Doing.FREE, Doing.ALLOCATE)
    pinned = host.named(calls.rows, ON_PINNED_MEMORY)
    others = stops & ~memory & ~launches
    item = others & host.in_operator(calls.rows, _ITEM)
    inside = others & host.in_operator(calls.rows, _OTHER_OPERATOR)
    others &= ~item & ~inside
    reads = _with_their_waits(work, _reads_a_value(work))
    loops = host.named(calls.rows, re.compile(POLLED))
    signs = {
        Seen.BLOCKING_LAUNCH: launches,
        Seen.DEVICE_MEMORY: memory & ~pinned,
        Seen.HOST_MEMORY: memory & pinned,
        Seen.ITEM: item,
        Seen.OPERATOR: inside,
        Seen.READ: others & reads,
        Seen.QUERY_LOOP: others & loops,
        Seen.WAIT: others & ~reads & ~loops,
    }
    return prevailing(calls.length, stops, signs), "".join(
        host.operators_of(calls.rows[inside])[:1]
    )


def blocking_call(graph: Graph) -> Iterator[Fix]:
    work, ops = graph.work, graph.work.operations
    reads = _reads_a_value(work)
    calls = (work.calls.are(*WAITS) & ~_with_their_waits(work, ops.is_copy & ~reads)) | (
        work.calls_of(reads) & ~work.calls.are(Doing.LAUNCH)
    )
    waits = graph.edges(Link.WAIT)
    waiting, waited = work.calls.before[graph.target[waits] - len(ops)], graph.source[waits]
    calls[waiting[work.chunks[waited] >= _WHOLE_PIPELINE]] = False
    # Under CUDA_LAUNCH_BLOCKING=1, a launch waits for its own kernel.
    own = (work.call[waited] == waiting) & (work.call[waited] != NONE) & ~ops.is_copy[waited]
    calls[waiting[own]] = True
    # A wait for something that the graph does not hold, such as another device, stays.
    has_waited = np.bincount(waiting, minlength=len(calls)) > 0
    beyond = graph.call_length > np.maximum(work.calls.length // 2, _SLOWEST_WAKE_NS)
    has_waited &= ~beyond | work.calls.are(Doing.FREE)
    calls = (calls & has_waited & work.holds_up_more) | blocking_frees(work)
    if not calls.any():
        return
    launches = (np.bincount(waiting[own], minlength=len(calls)) > 0) & work.calls.are(Doing.LAUNCH)
    seen, operator = _kinds_of_wait(work, calls, launches)
    yield Fix(
        "blocking_call",
        seen,
        _HOST_GOES_ON,
        f"The host stopped in {text.plural(int(calls.sum()), 'call')} with more still to launch.",
        lambda changed: changed.stop_waiting(calls),
        during_calls(work, calls),
        calls,
        name=operator,
        waits_for="host",
    )
