"""Times a model's inference and a reduction, from NumPy arrays to NumPy arrays."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import cupy
import numpy as np
import torch
import torchvision

import streamlap_cuda as sl
from numpy_arrays import SMALL_CALLS, SMALL_SIZES, Array, has, repeated
from ways import BY_HAND, Rows, Way, compared

IMAGES, BATCH = 2048, 256
TABLE_SHAPE = (2**21, 256)
TABLE_CHUNKS = (2**14, 2**16)


def noise(*shape: int) -> Array:
    """From the GPU, which makes it many times as fast as NumPy does."""
    array: Array = sl.download(torch.rand(shape, device="cuda"))
    return array


def prefetcher(array: Array, rows: int) -> Callable[[], Iterator[torch.Tensor]]:
    """The usual one: two pinned slots, allocated beforehand, and a side stream."""
    parts, side = torch.from_numpy(array).split(rows), torch.cuda.Stream()
    slots = [(torch.empty_like(parts[0]).pin_memory(), torch.cuda.Event()) for _ in range(2)]

    def batches() -> Iterator[torch.Tensor]:
        for index, part in enumerate(parts):
            pinned, copied = slots[index % 2]
            copied.synchronize()
            pinned.copy_(part)
            with torch.cuda.stream(side):
                batch = pinned.cuda(non_blocking=True)
                copied.record()
            torch.cuda.current_stream().wait_event(copied)
            batch.record_stream(torch.cuda.current_stream())
            yield batch

    return batches


def agreeing(
    work: str, array: Array, peers: dict[str, Way], ours: dict[str, Way], share: float
) -> Rows:
    """Each way has to give the first peer's result, within a `share` of its largest value."""
    wanted = next(iter(peers.values()))()

    def agrees(way: Way) -> bool:
        return bool(abs(way() - wanted).max() <= share * abs(wanted).max())

    return compared(work, f"{array.nbytes >> 20} MiB", array.nbytes, peers, ours, agrees)


def inference(work: str) -> Rows:
    torch.manual_seed(0)
    model = torchvision.models.resnet50().cuda().eval().to(memory_format=torch.channels_last)
    images = noise(IMAGES, 3, 224, 224)
    # So that a batch in the wrong place shows.
    images *= np.linspace(0.1, 1, IMAGES, dtype=np.float32)[:, None, None, None]

    def infer(batch: torch.Tensor) -> Any:
        with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
            return model(batch).float()

    def plain() -> Any:
        parts = torch.from_numpy(images).split(BATCH)
        return torch.cat([infer(part.cuda()).cpu() for part in parts]).numpy()

    batches = prefetcher(images, BATCH)
    peers: dict[str, Way] = {
        "PyTorch plain": plain,
        BY_HAND: lambda: torch.cat([infer(batch) for batch in batches()]).cpu().numpy(),
    }
    ours: dict[str, Way] = {
        f"streamlap_cuda.pipeline/{name}": partial(
            sl.pipeline(infer, like=torch, rows=rows), images
        )
        for name, rows in ((f"rows={BATCH}", BATCH), ("no rows=", None))
    }
    yield from agreeing(work, images, peers, ours, share=0.03)


def reduction(work: str) -> Rows:
    table = noise(*TABLE_SHAPE)

    def gram(rows: torch.Tensor) -> torch.Tensor:
        return rows.T @ rows

    def by_hand(batches: Callable[[], Iterator[torch.Tensor]]) -> Any:
        return reduce(torch.add, map(gram, batches())).cpu().numpy()

    peers: dict[str, Way] = {
        "PyTorch plain": lambda: gram(torch.from_numpy(table).cuda()).cpu().numpy(),
        **{
            f"{BY_HAND}, {len(table) // rows} chunks": partial(by_hand, prefetcher(table, rows))
            for rows in TABLE_CHUNKS
        },
    }
    pipeline = sl.pipeline(gram, like=torch, reduce="sum")
    ours: dict[str, Way] = {"streamlap_cuda.pipeline/torch": partial(pipeline, table)}
    yield from agreeing(work, table, peers, ours, share=1e-3)


def small_pipelines(work: str) -> Rows:
    """Sums of two arrays back to back, each into a new array."""
    for size in SMALL_SIZES:
        a, b = noise(2, size // 4)
        for like, name, plain in (
            (
                torch,
                "PyTorch",
                lambda a=a, b=b: (
                    (torch.from_numpy(a).cuda() + torch.from_numpy(b).cuda()).cpu().numpy()
                ),
            ),
            (cupy, "CuPy", lambda a=a, b=b: (cupy.asarray(a) + cupy.asarray(b)).get()),
        ):
            ours = partial(sl.pipeline(lambda x, y: x + y, like=like), a, b)
            yield from compared(
                work,
                f"{SMALL_CALLS} sums of {size >> 10} KiB",
                SMALL_CALLS * 2 * size,
                {f"{name} plain": partial(repeated, plain)},
                {f"streamlap_cuda.pipeline/{like.__name__}": partial(repeated, ours)},
                partial(has, a + b),
            )


WORKS = {
    "ResNet inference": inference,
    "NumPy reduction": reduction,
    "Small pipelines": small_pipelines,
}
