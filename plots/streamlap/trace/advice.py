"""All advice, as one table. A finding gets each row of its cause that its evidence calls for.

A row names only what its condition has seen, and says what makes following it safe.
"""

from enum import Flag, auto
from typing import NamedTuple


class Seen(Flag):
    """What a profile shows, of itself or of one finding."""

    NOTHING = 0
    # The program.
    CUDA = auto()  # and not PyTorch
    PYTORCH = auto()
    AMD = auto()
    DDP = auto()
    FSDP = auto()
    HOST_FUNCTION = auto()
    # How often.
    ONCE = auto()
    FIRST = auto()  # the first call of its kind
    # Copies.
    UPLOAD = auto()
    DOWNLOAD = auto()
    SMALL_UPLOAD = auto()
    SMALL_DOWNLOAD = auto()
    LARGE = auto()  # enough for staging to beat a plain copy
    PAGEABLE = auto()
    DATA_LOADER = auto()  # they come straight after it
    FEW_CHUNKS = auto()
    # Calls.
    WAIT = auto()
    QUERY_LOOP = auto()
    READ = auto()  # of one value
    ITEM = auto()
    BLOCKING_LAUNCH = auto()
    DEVICE_MEMORY = auto()  # an allocation or a free
    HOST_MEMORY = auto()
    POOL = auto()  # an allocation from one, or for one
    GRAPH = auto()
    OTHER_CALL = auto()  # `{name}`, which launches nothing
    LOCK = auto()
    # Where the time went. `{name}` is the operator or the range.
    OPERATOR = auto()
    LOADING = auto()
    WORKERS = auto()
    WAITING = auto()  # the host, for something other than the GPU
    OWN_RANGE = auto()
    KERNELS = auto()
    HOST = auto()
    # Collectives.
    GATHER = auto()
    REDUCTION = auto()
    EXCHANGE = auto()
    COMPUTE_STREAM = auto()


class Row(NamedTuple):
    when: Seen
    text: str
    unless: Seen = Seen.NOTHING


S = Seen
_KEEP_SOURCE = "Do not overwrite that buffer until an event recorded after the copy has completed."
_TORCH_DOWNLOAD = (
    "copy_(tensor, non_blocking=True), record a torch.cuda.Event, and wait for it with "
    "synchronize() before reading the buffer."
)
_CUDA_DOWNLOAD = "wait for that stream, or for an event after the copy, before reading the buffer."
_ALLOCATION = S.DEVICE_MEMORY | S.HOST_MEMORY | S.POOL
_START_UP = Row(S.ONCE, "It is one stretch: if that is start-up, leave it out with --range.")

TABLE: dict[str, tuple[Row, ...]] = {
    "pageable_copy": (
        Row(
            S.PYTORCH | S.UPLOAD,
            "Upload from a pinned buffer that you allocate once (pin_memory=True), with "
            "non_blocking=True. " + _KEEP_SOURCE,
        ),
        Row(
            S.PYTORCH | S.UPLOAD | S.DATA_LOADER,
            "For the DataLoader's batches, its pin_memory=True provides the buffers.",
        ),
        Row(
            S.PYTORCH | S.DOWNLOAD,
            "Download into a pinned buffer that you allocate once (pin_memory=True): use "
            + _TORCH_DOWNLOAD,
        ),
        Row(
            S.PYTORCH | S.SMALL_UPLOAD,
            "The small uploads cost their waits, not their bytes. Make constants on the device, "
            "or upload them once outside the loop. Pack values that change into one tensor.",
        ),
        Row(
            S.CUDA | S.UPLOAD,
            "Upload from pinned memory that you allocate once (cudaMallocHost), with "
            "cudaMemcpyAsync. " + _KEEP_SOURCE,
        ),
        Row(
            S.CUDA | S.DOWNLOAD,
            "Download into pinned memory that you allocate once (cudaMallocHost), with "
            "cudaMemcpyAsync, and " + _CUDA_DOWNLOAD,
        ),
        Row(
            S.CUDA | S.SMALL_UPLOAD,
            "The small uploads cost their calls, not their bytes. Pass such values as kernel "
            "arguments, keep constants on the device, or pack them into one copy.",
        ),
        Row(
            S.SMALL_DOWNLOAD,
            "The small downloads cost their waits, not their bytes. Gather those results on the "
            "device, and read them together when the host needs them.",
        ),
        Row(
            S.PYTORCH | S.UPLOAD | S.LARGE,
            "If the data must stay in pageable memory, streamlap_cuda.upload stages it.",
            unless=S.AMD | S.DATA_LOADER,
        ),
        Row(
            S.CUDA | S.LARGE,
            "If the data must stay in pageable memory, Streamlap's Pipeline stages it.",
            unless=S.AMD,
        ),
    ),
    "synchronous_copy": (
        Row(
            S.PYTORCH | S.UPLOAD,
            "Upload with non_blocking=True from the pinned buffer. " + _KEEP_SOURCE,
        ),
        Row(S.PYTORCH | S.DOWNLOAD, "Download into the pinned buffer with " + _TORCH_DOWNLOAD),
        Row(
            S.CUDA | S.UPLOAD,
            "Upload from the pinned buffer with cudaMemcpyAsync, on the stream of the kernels "
            "that read it. " + _KEEP_SOURCE,
        ),
        Row(
            S.CUDA | S.DOWNLOAD,
            "Download with cudaMemcpyAsync, on the stream of the kernels that write the data, "
            "and " + _CUDA_DOWNLOAD,
        ),
    ),
    "slow_copy": (
        Row(
            S.NOTHING,
            "The memory is pinned already, so look at the machine: the PCIe generation and width "
            "under load, other GPUs that copy through the same switch, and whether the process "
            "runs on the GPU's NUMA node. Failing that, send fewer bytes.",
        ),
    ),
    "blocking_call": (
        Row(S.BLOCKING_LAUNCH, "Each launch waits for its kernel: unset CUDA_LAUNCH_BLOCKING."),
        Row(
            S.PYTORCH | S.DEVICE_MEMORY,
            "Each free waits for the GPU, and the memory is then allocated again. PyTorch frees "
            "on empty_cache(), or when memory runs out: take that call out of the loop, or lower "
            "the peak of memory.",
        ),
        Row(
            S.CUDA | S.DEVICE_MEMORY,
            "Each free waits for the GPU. Allocate before the loop and reuse the buffers, or use "
            "cudaMallocAsync and cudaFreeAsync on the stream that uses them.",
        ),
        Row(
            S.HOST_MEMORY,
            "Releasing pinned memory waits for the GPU. Keep the buffer, and reuse it once its "
            "last copy has completed.",
        ),
        Row(
            S.ITEM,
            "Each .item(), or test of a tensor, waits for the GPU. Keep the values in tensors, "
            "sum them there, and read them once in many steps.",
        ),
        Row(
            S.OPERATOR,
            "{name} waits for the GPU, as operators do whose shapes or checks depend on the "
            "data. Call it less often, or use a form with fixed shapes.",
        ),
        Row(
            S.READ,
            "The host reads a value back and waits for it. Keep it on the device for the kernels "
            "that need it. If the host must decide by it, read it once in several iterations "
            "where extra ones do no harm, or launch independent work first.",
        ),
        Row(
            S.WAIT | S.CUDA,
            "Wait only where the host reads a result or reuses a buffer. Work on one stream is "
            "in order already; order two streams with cudaStreamWaitEvent.",
        ),
        Row(
            S.WAIT | S.PYTORCH,
            "Call synchronize() only where the host reads a result or reuses a buffer. Work on "
            "one stream is in order already; order two streams with wait_stream.",
        ),
        Row(
            S.QUERY_LOOP,
            "A loop of queries is a wait too: launch the next independent work before it.",
        ),
    ),
    "page_faults": (
        Row(
            S.KERNELS,
            "Prefetch the managed memory to the GPU with cudaMemPrefetchAsync, on the kernels' "
            "stream, before they run.",
        ),
        Row(
            S.HOST,
            "The host faults the pages back a few at a time. Prefetch them to the CPU with "
            "cudaMemPrefetchAsync, and wait for that stream before reading them.",
        ),
    ),
    "held_on_device": (
        Row(
            S.HOST_FUNCTION,
            "A host function holds its stream until it returns: keep it short, or give it a "
            "stream of its own with events for the work that needs it.",
            unless=S.GRAPH,
        ),
        Row(
            S.NOTHING,
            "All was queued, so the host is not late. Look for a wait for another device, "
            "another process that shares the GPU, or work that the profiler did not record.",
            unless=S.GRAPH,
        ),
        Row(
            S.GRAPH,
            "Profile again with a newer profiler and CUDA, to see all of the graphs' nodes.",
        ),
    ),
    "exposed_collective": (
        Row(
            S.DDP | S.REDUCTION,
            "In DDP, a smaller bucket_cap_mb starts the reductions earlier in the backward pass.",
            unless=S.FSDP,
        ),
        Row(
            S.FSDP | S.GATHER,
            "Have FSDP prefetch the next layer's all-gather, which takes memory for one more "
            "layer.",
        ),
        Row(
            S.GATHER,
            "Start each gather ahead of the kernels that need it, and wait for it just before "
            "them.",
            unless=S.FSDP,
        ),
        Row(
            S.REDUCTION,
            "Run independent kernels beside each reduction, and wait for it only where its "
            "result is read.",
        ),
        Row(
            S.EXCHANGE,
            "Compute another micro-batch during each exchange, and wait for it before using what "
            "it brings.",
        ),
        Row(
            S.COMPUTE_STREAM,
            "They share the compute kernels' stream, so they need one of their own, ordered by "
            "events. If the next kernel needs the result, split the batch and compute one half "
            "meanwhile.",
        ),
        Row(
            S.NOTHING,
            "Keep the order of collectives the same on all ranks. A collective also lasts while it "
            "waits for a slower rank, which only all ranks together show (streamlap trace FOLDER).",
        ),
    ),
    "host_work": (
        Row(
            S.LOADING,
            "Give the DataLoader workers (num_workers above 0), or more of them. An iterable data "
            "set must then divide its samples among the workers.",
            unless=S.WORKERS,
        ),
        Row(
            S.WORKERS,
            "The DataLoader's workers cannot keep up: raise num_workers or prefetch_factor, set "
            "persistent_workers=True, or make each sample cheaper.",
        ),
        Row(
            S.OPERATOR,
            "This is the operator's own cost on the host: {name} launches nothing. Call it less "
            "often or on fewer tensors, keep its result if its inputs do not change, or give it "
            "tensors on the GPU.",
        ),
        Row(
            S.WAITING,
            "In {name} the host seems to wait for input or for another process. Look at what it "
            "waits for; nothing on the GPU's side shortens it.",
        ),
        Row(
            S.OWN_RANGE,
            "Make the work in {name} cheaper, or do it while the GPU is busy: after launching work "
            "that does not need it, or ahead on another thread.",
        ),
        _START_UP,
    ),
    "idle_gaps": (
        Row(
            S.NOTHING,
            "The GPU has nothing that it can run. Shorten what the host does between launches, "
            "or do it while the GPU is busy.",
        ),
        Row(S.CUDA, "An NVTX range round only the host's work would name it."),
        Row(
            S.PYTORCH,
            "A record_function round only that work, or with_stack=True, would name it.",
        ),
        _START_UP,
    ),
    "slow_call": (
        Row(
            S.POOL,
            "The memory pool is growing. Profile after warm-up, keep sizes fixed, and let the pool "
            "keep what is freed.",
        ),
        Row(
            S.OTHER_CALL,
            "{name} is slow in itself: call it once, outside the loop, and keep its result.",
            unless=S.FIRST,
        ),
        Row(
            S.CUDA | S.DEVICE_MEMORY,
            "Allocate beforehand and reuse the memory, or use cudaMallocAsync's pool.",
        ),
        Row(
            S.PYTORCH | S.DEVICE_MEMORY,
            "The caching allocator is asking for more memory: profile after warm-up steps, keep "
            "shapes fixed, or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        ),
        Row(
            S.HOST_MEMORY,
            "Pinning memory is slow: pin a buffer once, and reuse it when its last copy has "
            "completed.",
        ),
        Row(
            S.GRAPH | S.FIRST,
            "A graph's first launch also uploads it: launch it once beforehand, on data that may "
            "change.",
        ),
        Row(
            S.GRAPH,
            "The graph's launch itself is slow, and not only its first. "
            "Launch it before waiting for "
            "the work ahead of it, where it does not need the host to see those results, or give "
            "it fewer nodes. Profilers slow graph launches, so time it without one too.",
            unless=S.FIRST,
        ),
        Row(
            S.LOCK,
            "Another thread's allocation or free holds the driver's lock: allocate beforehand on "
            "that thread too.",
        ),
        Row(
            S.FIRST,
            "These are first calls, which pay for start-up and lazy loading: warm up beforehand, "
            "or leave them out with --range.",
            unless=S.GRAPH | S.LOCK,
        ),
        Row(
            S.NOTHING,
            "These are not first calls, so warming up will not help. Look for another thread in "
            "the driver, a host that is short of cores, or the profiler flushing its buffers.",
            unless=S.FIRST | S.GRAPH | S.LOCK | S.OTHER_CALL | _ALLOCATION,
        ),
    ),
    "small_chunks": (
        Row(
            S.CUDA,
            "Launching takes longer than the work: replay a CUDA graph, fuse kernels, or use "
            "fewer and larger chunks. A graph repeats the addresses and sizes that it was "
            "captured with.",
        ),
        Row(
            S.PYTORCH,
            "Launching takes longer than the work: use larger batches, or capture the step as a "
            'CUDA graph (torch.compile with mode="reduce-overhead", or torch.cuda.graph). A '
            "graph needs fixed shapes, and new inputs copied into the tensors that it was "
            "captured with.",
        ),
    ),
    "streams_in_turn": (
        Row(
            S.NOTHING,
            "Streams that share a connection or a copy engine run in the order of issue. Issue "
            "one stage on all streams before the next, or raise CUDA_DEVICE_MAX_CONNECTIONS (up "
            "to 32) unless the program relies on that order.",
        ),
        Row(
            S.UPLOAD | S.DOWNLOAD,
            "With one copy engine (asyncEngineCount), only kernels can be hidden.",
        ),
    ),
    "single_stream": (
        Row(
            S.CUDA,
            "Issue chunks of the data in turn on two or more streams, each chunk with buffers of "
            "its own, and wait for its stream before reading or reusing them.",
        ),
        Row(
            S.PYTORCH | S.FEW_CHUNKS,
            "Split the data into several pieces, unless it comes in batches.",
        ),
        Row(
            S.PYTORCH | S.UPLOAD,
            "Upload the next batch from a pinned buffer on a side stream (torch.cuda.Stream, "
            "non_blocking=True). Before using it, call wait_stream on the main stream and "
            "record_stream on the tensor. " + _KEEP_SOURCE,
        ),
        Row(
            S.PYTORCH | S.DOWNLOAD,
            "Download on a side stream: call wait_stream on it and record_stream on the tensor, "
            "and leave the tensor unchanged meanwhile. Into a pinned buffer, use "
            + _TORCH_DOWNLOAD,
        ),
        Row(S.WAIT, "Wait once at the end, and not between the stages."),
        Row(S.CUDA | S.PAGEABLE, "Copies overlap only with pinned memory."),
        Row(
            S.CUDA | S.FEW_CHUNKS | S.LARGE,
            "Streamlap's Pipeline does the chunking for a kernel that can work on a part of its "
            "arrays.",
            unless=S.AMD,
        ),
    ),
    "null_stream": (
        Row(
            S.CUDA,
            "Give every launch and copy a stream. Where one relied on the null stream's waiting, "
            "order it with cudaStreamWaitEvent.",
        ),
        Row(
            S.PYTORCH,
            "Make streams with torch.cuda.Stream, which the default stream does not block, and "
            "order what relied on that blocking with wait_stream.",
        ),
    ),
    "few_chunks": (
        Row(
            S.NOTHING,
            "The first and last chunk overlap with nothing: use more chunks, or smaller ones at "
            "the ends.",
        ),
    ),
}


def rows_for(cause: str, seen: Seen) -> list[Row]:
    return [row for row in TABLE[cause] if row.when in seen and not row.unless & seen]


def advice(cause: str, seen: Seen, name: str) -> str:
    return " ".join(row.text.format(name=name) for row in rows_for(cause, seen))


def seen_if(condition: object, seen: Seen) -> Seen:
    return seen if condition else Seen.NOTHING
