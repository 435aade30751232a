"""Times PyTorch, CuPy and NPP beside Streamlap, and checks the loss against autograd."""

import argparse
import csv
import io
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import torch
from cupyx.scipy.ndimage import uniform_filter

import feeding
import npp
import numpy_arrays
import pipeline_jobs
from bridge import SAMPLES, Bridge, LossInputs
from loss import autograd_errors, compile_in_parallel, compiled_loss, loss_calls, mean_loss

SUM_SIZE = 64 * 2**20
PYTORCH_STREAMS = 4
Shape = tuple[int, ...]
LOSS_SHAPES = (
    (64, 16, 256, 256),
    (256, 3, 256, 256),
    (16, 21, 321, 321),
    (16, 64, 256, 256),
    (64, 256, 64, 64),
    (8, 19, 512, 1024),
)
IMAGE_SHAPES = ((16384, 16384),)
RADII = (1, 5, 7, 15, 50)
LOSS_VARIANT_OF_WORK = {"loss": "fused", "loss and gradient": "fused_backward"}

# The loss, the box filter and the pinned sum, which have rows of the suite.
SUITE_WORKS = "Suite"
PYTHON_WORKS = numpy_arrays.WORKS | pipeline_jobs.WORKS | feeding.WORKS
LINE = (
    "{work:<20} {input:<36} {peer:<30} {peer_us:9.1f} us, ours {row_us:9.1f} us: "
    "{times_faster:6.2f}x ({method})"
)


class Timing(NamedTuple):
    work: str
    input: str
    peer: str
    peer_us: float
    method: str
    row: str  # the name of ours


def spelled(shape: Shape) -> str:
    return "x".join(map(str, shape))


def our_rows(build: Path, names: set[str], flags: list[str]) -> list[dict[str, str]]:
    command = [
        str(build / "streamlap-bench"),
        f"--benchmark_filter=^({'|'.join(sorted(names))})(/|$)",
        "--benchmark_format=csv",
        "--benchmark_repetitions=3",
    ]
    return list(csv.DictReader(io.StringIO(subprocess.check_output(command + flags, text=True))))


def cold_time(bridge: Bridge, enqueue: Callable[[], object]) -> tuple[float, str]:
    microseconds, gated = bridge.time_cold(enqueue)
    return microseconds, "cold, gated events" if gated else "cold, events"


def loss_timings(bridge: Bridge, shape: Shape) -> Iterator[Timing]:
    features, mask = bridge.loss_inputs(LossInputs(*shape, 0.4, 0), torch.float32)
    for peer, loss in {"PyTorch": mean_loss, "torch.compile": compiled_loss()}.items():
        for work, call in loss_calls(loss, features, mask).items():
            row = (
                f"kernel/pixel_loss/{LOSS_VARIANT_OF_WORK[work]}/float"
                f"/size:{features.numel()}/shape:{spelled(shape)}"
            )
            yield Timing(work, spelled(shape), peer, *cold_time(bridge, call), row)


def box_timings(bridge: Bridge, shape: Shape, radius: int) -> Iterator[Timing]:
    image = torch.randint(256, shape, dtype=torch.uint8, device="cuda")
    output = torch.empty_like(image)
    side = 2 * radius + 1
    peers: dict[str, Callable[[], object]] = {
        "CuPy uniform_filter": partial(
            uniform_filter, cupy.asarray(image), side, cupy.asarray(output), "nearest"
        )
    }
    if npp.LIBRARY:
        peers["NPP FilterBoxBorder"] = npp.box_filter(image, output, radius)
    row = (
        "kernel/box_filter/tuned_runtime"
        f"/size:{image.numel()}/shape:{spelled(shape)}/radius:{radius}"
    )
    for peer, call in peers.items():
        yield Timing(
            "box filter", f"{spelled(shape)}, r = {radius}", peer, *cold_time(bridge, call), row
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
    return Timing(
        "vector sum pipeline",
        str(SUM_SIZE),
        f"PyTorch, 4 streams, {best} chunks",
        times[best],
        "host clock",
        f"pipeline/vector_sum/plain/auto/pinned/size:{SUM_SIZE}",
    )


def compare_suite(build: Path, shapes: Sequence[Shape], radii: Sequence[int]) -> dict[str, Any]:
    bridge = Bridge(build)
    losses = [shape for shape in shapes if len(shape) == 4] or LOSS_SHAPES
    images = [shape for shape in shapes if len(shape) == 2] or IMAGE_SHAPES
    with compile_in_parallel(losses):
        errors = list(autograd_errors(bridge))
    timings = [
        *(timing for shape in losses for timing in loss_timings(bridge, shape)),
        *(timing for shape in images for r in radii for timing in box_timings(bridge, shape, r)),
        pipeline_timing(),
    ]
    flags = [
        f"--shape={','.join(map(spelled, [*losses, *images]))}",
        f"--radius={','.join(map(str, radii))}",
    ]
    rows = our_rows(build, {timing.row for timing in timings}, flags)
    comparisons = []
    for timing in timings:
        ours = [row for row in rows if f"{row['name']}/".startswith(f"{timing.row}/")]
        our_us = statistics.median(float(row["real_time"]) for row in ours)
        comparisons.append(
            {
                **timing._asdict(),
                "row_us": our_us,
                "row_efficiency": statistics.median(float(row["efficiency"]) for row in ours),
                "times_faster": timing.peer_us / our_us,
            }
        )
    return {
        **{key: rows[0][key] for key in ("started", "gpu", "driver", "cuda", "commit")},
        "comparisons": comparisons,
        "against_float64_autograd": errors,
    }


def shape_list(text: str) -> list[Shape]:
    shapes = [tuple(map(int, shape.split("x"))) for shape in text.split(",")]
    if any(len(shape) not in (2, 4) or min(shape) < 1 for shape in shapes):
        raise argparse.ArgumentTypeError(f"'{text}' is no list of NxCxHxW or HxW")
    return shapes


def radius_list(text: str) -> list[int]:
    radii = list(map(int, text.split(",")))
    if min(radii) < 0:
        raise argparse.ArgumentTypeError("a radius cannot be negative")
    return radii


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--out", type=Path, help="also write the results here, as JSON")
    parser.add_argument(
        "--shape", type=shape_list, default=[], help="NxCxHxW for the loss, HxW for the filter"
    )
    parser.add_argument("--radius", type=radius_list, default=RADII, help="of the box filter")
    parser.add_argument("--work", type=re.compile, default="", help="only those that match")
    arguments = parser.parse_args()
    names = [SUITE_WORKS, *PYTHON_WORKS]
    if not (works := list(filter(arguments.work.search, names))):
        parser.error(f"--work matches none of: {', '.join(names)}")
    if not torch.cuda.is_available():
        parser.exit(3, "no usable GPU: PyTorch finds none\n")

    results: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "cupy": cupy.__version__,
    }
    comparisons: list[dict[str, Any]] = []
    for work in works:
        start = time.perf_counter()
        if work == SUITE_WORKS:
            results |= compare_suite(arguments.build, arguments.shape, arguments.radius)
        rows = results["comparisons"] if work == SUITE_WORKS else list(PYTHON_WORKS[work](work))
        print(*(LINE.format(**row) for row in rows), sep="\n")
        print(f"{work} took {time.perf_counter() - start:.0f} s.", flush=True)
        comparisons += rows
    results["comparisons"] = comparisons
    checks = results.get("against_float64_autograd", [])
    wrong = [check for check in checks if not check["within_tolerance"]]
    if checks:
        print(f"Against float64 autograd: {wrong or 'all within tolerance'}")
        if not npp.LIBRARY:
            print("NPP is left out: its library, libnppif, was not found.")
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
