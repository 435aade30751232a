"""Times PyTorch and CuPy beside Streamlap's rows, and checks the loss against autograd."""

import argparse
import csv
import io
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import torch
from cupyx.scipy.ndimage import uniform_filter

from bridge import SAMPLES, Bridge
from loss import FULL_SIZE, autograd_errors, mean_loss

SUM_SIZE = 64 * 2**20
IMAGE_SIDE = 16384
PYTORCH_STREAMS = 4
OUR_ROWS = {
    "loss": "kernel/pixel_loss/fused/float/",
    "loss and gradient": "kernel/pixel_loss/fused_backward/float/",
    "box filter": "kernel/box_filter/tuned_static/",
    "vector sum pipeline": f"pipeline/vector_sum/plain/auto/pinned/size:{SUM_SIZE}",
}
# The work, the peer, its time in µs, and how that was taken.
Timing = tuple[str, str, float, str]


def our_rows(build: Path) -> list[dict[str, str]]:
    flags = ["--benchmark_format=csv", "--benchmark_repetitions=5"]
    command = [str(build / "streamlap-bench"), f"--benchmark_filter={'|'.join(OUR_ROWS.values())}"]
    return list(csv.DictReader(io.StringIO(subprocess.check_output(command + flags, text=True))))


def kernel_timings(bridge: Bridge) -> Iterator[Timing]:
    def timed(work: str, peer: str, enqueue: Callable[[], object]) -> Timing:
        microseconds, gated = bridge.time_cold(enqueue)
        return work, peer, microseconds, "cold, gated events" if gated else "cold, events"

    features, mask = bridge.loss_inputs(FULL_SIZE, torch.float32)
    trained = features.clone().requires_grad_()

    def with_gradient(loss: Callable[..., torch.Tensor]) -> object:
        return torch.autograd.grad(loss(trained, mask), trained)

    for peer, loss in {"PyTorch": mean_loss, "torch.compile": torch.compile(mean_loss)}.items():
        yield timed("loss", peer, partial(loss, features, mask))
        yield timed("loss and gradient", peer, partial(with_gradient, loss))

    image = cupy.asarray(
        torch.randint(256, (IMAGE_SIDE, IMAGE_SIDE), dtype=torch.uint8, device="cuda")
    )
    output = cupy.empty_like(image)
    yield timed(
        "box filter", "CuPy uniform_filter", partial(uniform_filter, image, 11, output, "nearest")
    )


def pipeline_timing() -> Timing:
    """PyTorch's best over chunk counts, with pinned memory and buffers allocated beforehand."""
    host = [torch.randint(2**30, (SUM_SIZE,), dtype=torch.int32).pin_memory() for _ in range(3)]
    device = [torch.empty_like(array, device="cuda") for array in host]
    streams = [torch.cuda.Stream() for _ in range(PYTORCH_STREAMS)]

    def run(parts: list[tuple[torch.Tensor, ...]]) -> float:
        start = time.perf_counter()
        for index, (a, b, c, device_a, device_b, device_c) in enumerate(parts):
            with torch.cuda.stream(streams[index % PYTORCH_STREAMS]):
                device_a.copy_(a, non_blocking=True)
                device_b.copy_(b, non_blocking=True)
                c.copy_(torch.add(device_a, device_b, out=device_c), non_blocking=True)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6

    times = {}
    for chunks in (4, 8, 16, 32, 64):
        parts = list(zip(*(array.chunk(chunks) for array in host + device), strict=True))
        times[chunks] = statistics.median(run(parts) for _ in range(SAMPLES))
    if not torch.equal(host[2], host[0] + host[1]):
        raise RuntimeError("PyTorch's sum is wrong")
    best = min(times, key=times.__getitem__)
    return "vector sum pipeline", f"PyTorch, 4 streams, {best} chunks", times[best], "host clock"


def compare(build: Path) -> dict[str, Any]:
    bridge = Bridge(build)
    errors = list(autograd_errors(bridge))
    timings = [*kernel_timings(bridge), pipeline_timing()]
    rows = our_rows(build)
    comparisons = []
    for work, peer, peer_us, method in timings:
        ours = [row for row in rows if row["name"].startswith(OUR_ROWS[work])]
        our_us = statistics.median(float(row["real_time"]) for row in ours)
        comparisons.append(
            {
                "work": work,
                "peer": peer,
                "method": method,
                "peer_us": peer_us,
                "row": ours[0]["name"],
                "row_us": our_us,
                "times_faster": peer_us / our_us,
            }
        )
    return {
        **{key: rows[0][key] for key in ("started", "gpu", "driver", "cuda", "commit")},
        "torch": torch.__version__,
        "cupy": cupy.__version__,
        "comparisons": comparisons,
        "against_float64_autograd": errors,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--out", type=Path, help="also write the results here, as JSON")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(3, "no usable GPU: PyTorch finds none\n")

    results = compare(arguments.build)
    line = (
        "{work:<20} {peer:<30} {peer_us:9.1f} us, ours {row_us:9.1f} us: {times_faster:5.2f}x "
        "({method})"
    )
    for comparison in results["comparisons"]:
        print(line.format(**comparison))
    wrong = [
        check for check in results["against_float64_autograd"] if not check["within_tolerance"]
    ]
    print(f"Against float64 autograd: {wrong or 'all within tolerance'}")
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
