"""Times streamlap_cuda beside the usual ways of taking NumPy arrays through the GPU."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np
import torch
from numpy.typing import NDArray

import streamlap_cuda as sl

SIZE = 64 * 2**20
ROUNDS = 3
RUNS = 3
SLOTS = 3
CHUNK_SIZES = (2**21, 2**22, 2**23, 2**24)
# PyTorch's threads spin for some milliseconds after a copy, and would slow whoever comes next.
PAUSE_S = 0.03
BY_HAND = "PyTorch by hand"

Array = NDArray[np.float32]
Way = Callable[[], object]


def median_times(ways: dict[str, Way], verify: Callable[[Way], bool]) -> dict[str, float]:
    """In µs by the host's clock. The ways take turns, and each turn's first run is not counted."""
    for name, way in ways.items():
        if not verify(way):
            raise RuntimeError(f"{name} gave a wrong result")
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _, (name, way) in itertools.product(range(ROUNDS), ways.items()):
        time.sleep(PAUSE_S)
        for run in range(1 + RUNS):
            torch.cuda.synchronize()
            start = time.perf_counter()
            way()
            torch.cuda.synchronize()
            if run > 0:
                times[name].append((time.perf_counter() - start) * 1e6)
    return {name: statistics.median(samples) for name, samples in times.items()}


def sum_by_hand(a: Array, b: Array, c: Array, chunk: int) -> Way:
    """Pinned slots with a stream each, allocated beforehand. PyTorch copies with all cores."""
    parts = list(zip(*(torch.from_numpy(array).split(chunk) for array in (a, b, c)), strict=True))
    slots = [
        (torch.empty(3, chunk, pin_memory=True), torch.empty(3, chunk, device="cuda"))
        for _ in range(SLOTS)
    ]
    streams = [torch.cuda.Stream() for _ in slots]

    def run() -> None:
        for index in range(len(parts) + SLOTS):
            (pinned, device), stream = slots[index % SLOTS], streams[index % SLOTS]
            if index >= SLOTS:
                stream.synchronize()
                parts[index - SLOTS][2].copy_(pinned[2])
            if index < len(parts):
                with torch.cuda.stream(stream):
                    for row in (0, 1):
                        device[row].copy_(pinned[row].copy_(parts[index][row]), non_blocking=True)
                    pinned[2].copy_(torch.add(*device[:2], out=device[2]), non_blocking=True)

    return run


def sum_ways(a: Array, b: Array, c: Array) -> tuple[dict[str, Way], dict[str, Way]]:
    host_a, host_b, host_c = map(torch.from_numpy, (a, b, c))
    pinned_c = torch.empty(SIZE, pin_memory=True)

    def with_pin_memory() -> None:
        x, y = (tensor.pin_memory().cuda(non_blocking=True) for tensor in (host_a, host_b))
        host_c.copy_(pinned_c.copy_(x + y))

    peers: dict[str, Way] = {
        "PyTorch plain": lambda: host_c.copy_(host_a.cuda() + host_b.cuda()),
        "CuPy plain": lambda: (cupy.asarray(a) + cupy.asarray(b)).get(out=c),
        "PyTorch pin_memory()": with_pin_memory,
        **{f"{BY_HAND}, {SIZE // n} chunks": sum_by_hand(a, b, c, n) for n in CHUNK_SIZES},
    }
    ours: dict[str, Way] = {
        f"streamlap_cuda.pipeline/{like.__name__}": partial(
            sl.pipeline(lambda x, y: x + y, like=like), a, b, out=c
        )
        for like in (torch, cupy)
    }
    return peers, ours


def upload_ways(a: Array) -> tuple[dict[str, Way], dict[str, Way]]:
    host = torch.from_numpy(a)
    peers: dict[str, Way] = {
        "PyTorch plain": host.cuda,
        "CuPy plain": partial(cupy.asarray, a),
        "PyTorch pin_memory()": lambda: host.pin_memory().cuda(non_blocking=True),
    }
    ours: dict[str, Way] = {
        f"streamlap_cuda.upload/{like.__name__}": partial(sl.upload, a, like=like)
        for like in (torch, cupy)
    }
    return peers, ours


def rows_of(
    work: str, peers: dict[str, float], ours: dict[str, float], link_us: float
) -> Iterator[dict[str, Any]]:
    by_hand = sorted((name for name in peers if name.startswith(BY_HAND)), key=peers.__getitem__)
    for (row, row_us), (peer, peer_us) in itertools.product(ours.items(), peers.items()):
        if peer not in by_hand[1:]:
            yield {
                "work": work,
                "input": f"256 MiB, {row.partition('/')[2]}",
                "peer": peer,
                "peer_us": peer_us,
                "method": "host clock",
                "row": row,
                "row_us": row_us,
                "row_efficiency": link_us / row_us,
                "times_faster": peer_us / row_us,
            }


def numpy_comparisons() -> Iterator[dict[str, Any]]:
    """Efficiency is against the upload alone of the same bytes from pinned memory."""
    a, b = np.random.default_rng(0).random((2, SIZE), np.float32)
    c, wanted = np.empty_like(a), a + b

    def sums(way: Way) -> bool:
        c.fill(np.nan)
        way()
        return np.array_equal(c, wanted)

    def uploads(way: Way) -> bool:
        # A framework's cache would hand out the memory that holds the last way's right result.
        for cached in (torch.empty(SIZE, device="cuda"), cupy.empty(SIZE, np.float32)):
            cached[...] = 0
        del cached
        return bool(cupy.array_equal(cupy.asarray(way()), on_gpu))

    on_gpu = cupy.asarray(a)
    link_us = median_times({"link": torch.from_numpy(a).pin_memory().cuda}, uploads)["link"]
    for work, (peers, ours), verify, inputs in (
        ("NumPy sum", sum_ways(a, b, c), sums, 2),
        ("NumPy upload", upload_ways(a), uploads, 1),
    ):
        times = median_times(peers | ours, verify)
        yield from rows_of(
            work,
            {name: times[name] for name in peers},
            {name: times[name] for name in ours},
            inputs * link_us,
        )
