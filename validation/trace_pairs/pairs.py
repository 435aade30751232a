"""The programs that are profiled before and after applying one piece of `trace`'s advice.

The replay's constants were fitted on the `fitted` set, and checked on the `validation` set. The
`held-out` set has other shapes, and is recorded only once the rules are fixed: a change to the
rules that its scores prompted needs a new seed and new training loops. The profiles are not kept.

    python validation/trace_pairs/record.py held-out build/release/planted-causes recordings
    PYTHONPATH=plots python validation/trace_pairs/score.py recordings results/h100/trace/pairs.csv
"""

import random
from dataclasses import dataclass, replace

MIB = 2**20
SIDES = ("before", "after")
_HELD_OUT_SEED = 1
_MOST_MIB, _MOST_MANAGED_MIB = 256, 64  # the buffers of planted_causes.cu
_CAUSES = {"waiting": "blocking_call", "polling": "blocking_call", "stage_waits": "single_stream"}


@dataclass(frozen=True)
class CudaPair:
    """The fields of `Run` in tests/programs/planted_causes.cu."""

    name: str
    planted: str
    upload_mib: float = 128
    download_mib: float = 64
    kernel_us: int = 1600
    chunks: int = 16
    streams: int = 4
    kernels_per_chunk: int = 1
    small_kernels: bool = False
    delay_us: int = 0

    @property
    def cause(self) -> str:
        return _CAUSES.get(self.planted, self.planted)

    def argument(self, range_name: str, side: str) -> str:
        numbers = (
            side == "after",
            self.upload_mib * MIB,
            self.download_mib * MIB,
            self.kernel_us,
            self.chunks,
            self.streams,
            self.kernels_per_chunk,
            self.small_kernels,
            self.delay_us,
        )
        return " ".join([range_name, self.planted, *(str(int(number)) for number in numbers)])


@dataclass(frozen=True)
class TorchPair:
    """A training loop. `change` names what differs after; torch_training.py applies it."""

    name: str
    change: str
    model: str
    batch: int
    pixels: int

    @property
    def cause(self) -> str:
        return {
            "workers": "host_work",
            "pinning": "pageable_copy",
            "pinning_in_loader": "pageable_copy",
            "non_blocking": "synchronous_copy",
            "no_item": "blocking_call",
            "no_item_in_norm": "blocking_call",
            "side_stream": "single_stream",
            "graph": "small_chunks",
        }[self.change]


CUDA_PAIRS = {
    "fitted": [
        CudaPair("one-stream", "single_stream", streams=1),
        CudaPair("one-chunk", "single_stream", 64, 64, 3000, chunks=1, streams=1),
        CudaPair("pageable", "pageable_copy"),
        CudaPair("cudaMemcpy", "synchronous_copy"),
        CudaPair("null-stream", "null_stream"),
        CudaPair("cudaFree", "blocking_call"),
        CudaPair("tiny-kernels", "small_chunks", 0, 0, 2000, chunks=1000, streams=1),
        CudaPair("tiny-chunks", "small_chunks", 6.25, 3.125, 1000, chunks=200),
        CudaPair("two-chunks", "few_chunks", chunks=2),
        CudaPair("sleep", "idle_gaps", delay_us=1000),
        CudaPair("read-input", "host_work", kernel_us=6000, delay_us=800),
        CudaPair("cudaMallocHost", "slow_call", 64, 16, 3200),
        CudaPair("callback", "held_on_device", streams=1, delay_us=400),
        CudaPair("one-connection", "streams_in_turn", kernels_per_chunk=2),
        CudaPair("one-connection-kernels", "streams_in_turn", 0, 0, 8000, 4, 4, 2, True),
        CudaPair("managed", "page_faults", 32, 0, 4000, chunks=4, streams=1),
        CudaPair("streams-for-nothing", "single_stream", 1, 1, 20_000, streams=1),
        CudaPair("wait-for-nothing", "waiting", 0, 0, 24_000, chunks=8, streams=1),
    ],
    "validation": [
        CudaPair("one-stream", "single_stream", 192, 48, 6000, chunks=24, streams=1),
        CudaPair("one-chunk", "single_stream", 256, 32, 2500, chunks=1, streams=1),
        CudaPair("pageable", "pageable_copy", 96, 96, 5000, chunks=12, streams=3),
        CudaPair("cudaMemcpy", "synchronous_copy", 64, 160, 2000, chunks=20),
        CudaPair("null-stream", "null_stream", 200, 40, 4500, chunks=10, streams=3),
        CudaPair("cudaFree", "blocking_call", 96, 96, 4000, chunks=24),
        CudaPair("stream-wait", "waiting", 240, 60, 3000, chunks=12, streams=3),
        CudaPair("tiny-kernels", "small_chunks", 0, 0, 900, 200, 1, 3, True),
        CudaPair("three-chunks", "few_chunks", 192, 96, 5000, chunks=3),
        CudaPair("sleep", "idle_gaps", 240, 24, 2400, chunks=12, delay_us=1500),
        CudaPair("read-input", "host_work", 80, 80, 8000, chunks=10, delay_us=2000),
        CudaPair("cudaMallocHost", "slow_call", 192, 48, 2000, chunks=12),
        CudaPair("callback", "held_on_device", 40, 40, 5000, 20, streams=1, delay_us=250),
        CudaPair("one-connection", "streams_in_turn", 160, 80, 4000, 20, kernels_per_chunk=3),
        CudaPair("one-connection-kernels", "streams_in_turn", 0, 0, 18_000, 6, 6, 3, True),
        CudaPair("managed", "page_faults", 60, 0, 12_000, chunks=6, streams=1),
        CudaPair("graph-for-nothing", "small_chunks", 0, 0, 20_000, chunks=50, streams=1),
        CudaPair("chunks-for-nothing", "few_chunks", 2, 2, 20_000, chunks=2),
    ],
}

_ONLY_HELD_OUT = [
    CudaPair("stage-waits", "stage_waits", 128, 96, 2500, chunks=1, streams=1),
    CudaPair("short-kernel", "single_stream", 128, 128, 200, chunks=1, streams=1),
    CudaPair("polling", "polling", 96, 64, 2500),
]


def _reshaped(pairs: list[CudaPair]) -> list[CudaPair]:
    """Each size and time is drawn between half and twice its own, so that nobody picks them."""
    chance = random.Random(_HELD_OUT_SEED)

    def drawn(value: float) -> int:
        return round(value * 2 ** chance.uniform(-1, 1))

    reshaped = []
    for index, pair in enumerate(pairs):
        most = _MOST_MANAGED_MIB if pair.planted == "page_faults" else _MOST_MIB
        number = 1 + sum(other.name == pair.name for other in pairs[:index])
        reshaped.append(
            replace(
                pair,
                name=f"{pair.name}-{number}",
                upload_mib=min(drawn(pair.upload_mib), most),
                download_mib=min(drawn(pair.download_mib), most),
                kernel_us=drawn(pair.kernel_us),
                delay_us=drawn(pair.delay_us),
            )
        )
    return reshaped


CUDA_PAIRS["held-out"] = _reshaped(
    [*CUDA_PAIRS["fitted"], *CUDA_PAIRS["validation"], *_ONLY_HELD_OUT * 4]
)

TORCH_PAIRS = {
    "fitted": [
        TorchPair("workers", "workers", "resnet18", 64, 224),
        TorchPair("pinning", "pinning", "resnet18", 128, 224),
        TorchPair("non-blocking", "non_blocking", "resnet18", 96, 224),
        TorchPair("item", "no_item", "resnet18", 96, 224),
        TorchPair("item-in-norm", "no_item_in_norm", "resnet18", 64, 224),
        TorchPair("side-stream", "side_stream", "alexnet", 256, 224),
        TorchPair("graph", "graph", "perceptron", 64, 16),
        TorchPair("graph-resnet", "graph", "resnet18", 16, 64),
        TorchPair("side-stream-for-nothing", "side_stream", "perceptron", 64, 16),
        TorchPair("pinning-in-loader", "pinning_in_loader", "resnet18", 96, 224),
    ],
    "validation": [
        TorchPair("workers", "workers", "resnet34", 96, 192),
        TorchPair("pinning", "pinning", "alexnet", 192, 224),
        TorchPair("non-blocking", "non_blocking", "vgg11", 48, 160),
        TorchPair("item", "no_item", "resnet34", 64, 224),
        TorchPair("side-stream", "side_stream", "squeezenet1_1", 192, 224),
        TorchPair("graph", "graph", "transformer", 16, 32),
        TorchPair("graph-squeezenet", "graph", "squeezenet1_1", 8, 96),
        TorchPair("item-in-norm", "no_item_in_norm", "resnet50", 48, 224),
        TorchPair("pinning-in-loader", "pinning_in_loader", "vgg11", 64, 192),
        TorchPair("item-for-nothing", "no_item", "vgg11", 256, 224),
    ],
    "held-out": [
        TorchPair("workers", "workers", "resnet50", 64, 208),
        TorchPair("pinning", "pinning", "resnet34", 160, 208),
        TorchPair("item", "no_item", "resnet50", 80, 192),
        TorchPair("side-stream", "side_stream", "alexnet", 384, 208),
        TorchPair("graph", "graph", "resnet34", 8, 96),
        TorchPair("non-blocking", "non_blocking", "resnet34", 112, 208),
        TorchPair("item-in-norm", "no_item_in_norm", "vgg13", 32, 192),
        TorchPair("side-stream-for-nothing", "side_stream", "vgg16", 32, 224),
        TorchPair("graph-transformer", "graph", "transformer", 8, 48),
        TorchPair("pinning-in-loader", "pinning_in_loader", "resnet50", 56, 208),
    ],
}
