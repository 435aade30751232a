"""Times streamlap_cuda beside the usual ways of taking NumPy arrays through the GPU."""

from functools import partial

import cupy
import numpy as np
import torch
from numpy.typing import NDArray

import streamlap_cuda as sl
from ways import BY_HAND, Rows, Way, compared

SIZE = 64 * 2**20
SLOTS = 3
CHUNK_SIZES = (2**21, 2**22, 2**23, 2**24)
SMALL_SIZES = (4 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20)
SMALL_CALLS = 50

Array = NDArray[np.float32]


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


def numpy_sum(work: str) -> Rows:
    a, b = np.random.default_rng(0).random((2, SIZE), np.float32)
    c, wanted = np.empty_like(a), torch.from_numpy(a + b)

    def sums(way: Way) -> bool:
        result = torch.from_numpy(c).fill_(torch.nan)
        way()
        return bool(torch.equal(result, wanted))

    return compared(work, "256 MiB", 2 * a.nbytes, *sum_ways(a, b, c), sums)


def has(wanted: Array, way: Way) -> bool:
    found = way()
    is_right = np.array_equal(
        found if isinstance(found, np.ndarray) else cupy.asarray(found).get(), wanted
    )
    found[...] = 0  # the next way may get its memory
    return is_right


def numpy_upload(work: str) -> Rows:
    a = np.random.default_rng(0).random(SIZE, np.float32)
    return compared(work, "256 MiB", a.nbytes, *upload_ways(a), partial(has, a))


def repeated(way: Way) -> object:
    for _ in range(SMALL_CALLS - 1):
        way()
    return way()


def small_copies(work: str) -> Rows:
    """Calls back to back, each into a new array."""
    for size in SMALL_SIZES:
        a = np.random.default_rng(0).random(size // 4, np.float32)
        x = torch.from_numpy(a).cuda()
        for name, plain, ours in (
            ("upload", lambda a=a: torch.from_numpy(a).cuda(), partial(sl.upload, a, like=torch)),
            ("download", lambda x=x: x.cpu().numpy(), partial(sl.download, x)),
        ):
            yield from compared(
                work,
                f"{SMALL_CALLS} {name}s of {size >> 10} KiB",
                SMALL_CALLS * size,
                {"PyTorch plain": partial(repeated, plain)},
                {f"streamlap_cuda.{name}/torch": partial(repeated, ours)},
                partial(has, a),
            )


WORKS = {"NumPy sum": numpy_sum, "NumPy upload": numpy_upload, "Small copies": small_copies}
