"""Calls in which the host waits for the device."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from streamlap import text
from streamlap.trace.causes.fix import Advice, Fix, during_calls, followed_by, link_rate
from streamlap.trace.graph import LARGE_COPY_BYTES, Graph, Link
from streamlap.trace.host import WAITS, Doing
from streamlap.trace.intervals import Intervals, Mask, pick
from streamlap.trace.profile import NONE, Kind
from streamlap.trace.work import Lane, Work

HOST_WAITS = ("pageable_copy", "synchronous_copy", "blocking_call")
_ONE_VALUE_BYTES, _ONE_VALUE_NS = 64, 5000
_LEAST_COPY_NS = 2000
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

    def apply(changed: Graph) -> None:
        pinned = (ops.bytes[sized] / rate).astype(np.int64) + _LEAST_COPY_NS
        changed.length[: len(ops)][sized] = np.minimum(ops.length[sized], pinned)
        changed.fills_link |= copies & (ops.bytes >= LARGE_COPY_BYTES)
        changed.delay[delayed] = 0
        changed.active[unblocked] = False
        make_asynchronous(changed, copies)

    own = ops.union(copies)
    staging = Intervals.covering(ops.start[delayed] - graph.delay[delayed], ops.start[delayed])
    speed = f"run at {rate_in_words}" if sized.any() else "take as long (no sizes are given)"
    yield Fix(
        "pageable_copy",
        Advice(
            "Copy from pinned memory (cudaMallocHost) with cudaMemcpyAsync, or stage through "
            "pinned slots.",
            "Give the DataLoader pin_memory=True (or call Tensor.pin_memory() ahead), and copy "
            "with non_blocking=True.",
        ),
        f"pinned copies {speed}, and that {_HOST_GOES_ON}",
        f"Copies with pageable memory: {copies.sum():,}, taking {text.duration(own.total / 1e3)}.",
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
        Advice(
            "Use cudaMemcpyAsync on the chunk's stream, and wait once at the end.",
            "Copy with non_blocking=True, and keep the memory pinned.",
        ),
        _HOST_GOES_ON,
        f"Copies that the host waited for: {copies.sum():,}.",
        partial(make_asynchronous, copies=copies),
        during_calls(work, calls),
        calls,
        waits_for="host",
    )


def blocking_frees(work: Work) -> Mask:
    """Frees in a loop and the allocations among them, which reusing the buffers removes."""
    frees = work.calls.are(Doing.FREE) & work.holds_up_more
    return frees | (work.calls.are(Doing.ALLOCATE) & work.holds_up_more & bool(frees.sum() > 1))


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
    calls = (calls & has_waited & work.holds_up_more) | blocking_frees(work)
    if not calls.any():
        return
    yield Fix(
        "blocking_call",
        Advice(
            "Move frees and waits out of the loop: reuse buffers or use cudaFreeAsync, order work "
            "with cudaStreamWaitEvent, and keep results on the device until the end.",
            "Keep values on the device: sum losses there and call .item(), .cpu() or "
            "torch.cuda.synchronize() rarely, and avoid operators whose shape depends on data.",
        )
        if 2 * own.sum() <= calls.sum()
        else Advice(*["Each launch waits for its kernel: unset CUDA_LAUNCH_BLOCKING."] * 2),
        _HOST_GOES_ON,
        f"The host stopped in {text.plural(int(calls.sum()), 'call')} with more still to launch.",
        lambda changed: changed.stop_waiting(calls),
        during_calls(work, calls),
        calls,
        waits_for="host",
    )
