"""Gathered, converted, nested and prefetched uploads, beside PyTorch's plain and best ways."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
import torchvision
from torch import Tensor

import streamlap_cuda as sl
from ways import BY_HAND, Rows, Way, compared

SIZE = 2**28
SLOTS = 3
CHUNK_COUNTS = (4, 16)
OURS = "streamlap_cuda.upload/torch"
Batch = Sequence[Tensor]


def noise(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Pageable, and in memory that NumPy allocated."""
    on_gpu = torch.randn(shape, device="cuda").to(dtype)
    memory = torch.from_numpy(np.empty(on_gpu.nbytes, np.uint8))
    return memory.view(dtype).view(shape).copy_(on_gpu)


def gives(wanted: Sequence[Tensor]) -> Callable[[Way], bool]:
    def verify(way: Way) -> bool:
        found = way()
        found = list(found.values()) if isinstance(found, dict) else [found]
        pairs = zip(found, wanted, strict=True)
        is_right = all(one.dtype == other.dtype and torch.equal(one, other) for one, other in pairs)
        for tensor in found:
            tensor.zero_()  # the next way may get its memory
        return is_right

    return verify


def staged_by_hand(
    wanted: Tensor, sent: torch.dtype, fill: Callable[[Tensor, slice], object]
) -> dict[str, Way]:
    """All cores fill one pinned slot while the last crosses PCIe. The slots exist beforehand."""

    def run(slots: Tensor) -> Tensor:
        result, rows = torch.empty_like(wanted, dtype=sent), slots.shape[1]
        free = [torch.cuda.Event() for _ in slots]
        for turn, first in enumerate(range(0, len(wanted), rows)):
            slot, part = slots[turn % SLOTS], slice(first, first + rows)
            free[turn % SLOTS].synchronize()
            fill(slot, part)
            result[part].copy_(slot, non_blocking=True)
            free[turn % SLOTS].record()
        return result.to(wanted.dtype)

    shapes = {count: (SLOTS, len(wanted) // count, *wanted.shape[1:]) for count in CHUNK_COUNTS}
    return {
        f"{BY_HAND}, {count} chunks": partial(run, torch.empty(shape, dtype=sent, pin_memory=True))
        for count, shape in shapes.items()
    }


def gather(work: str) -> Rows:
    table = noise(SIZE // 512, 128)
    order = torch.randperm(len(table))
    wanted, pinned = table.cuda()[order.cuda()], torch.empty_like(table, pin_memory=True)
    peers: dict[str, Way] = {
        "PyTorch plain": lambda: table[order].cuda(),
        "PyTorch index_select, pinned": lambda: torch.index_select(
            table, 0, order, out=pinned
        ).cuda(),
        "PyTorch pin_memory(), on GPU": lambda: table.pin_memory().cuda()[order.cuda()],
        **staged_by_hand(
            wanted,
            table.dtype,
            lambda slot, part: torch.index_select(table, 0, order[part], out=slot),
        ),
    }
    ours: dict[str, Way] = {
        OURS: partial(sl.upload, table.numpy(), like=torch, indices=order.numpy())
    }
    return compared(work, "256 MiB in rows of 512 B", SIZE, peers, ours, gives([wanted]))


def convert(work: str) -> Rows:
    for source, target in ((torch.float64, torch.float32), (torch.float32, torch.bfloat16)):
        yield from _converted(work, noise(SIZE // source.itemsize, dtype=source), target)


def _converted(work: str, host: Tensor, target: torch.dtype) -> Rows:
    wanted, pinned = host.cuda().to(target), torch.empty_like(host, dtype=target, pin_memory=True)
    peers: dict[str, Way] = {
        "PyTorch plain, to() on host": lambda: host.to(target).cuda(),
        "PyTorch plain, to() on GPU": lambda: host.cuda().to(target),
        "PyTorch pin_memory(), on GPU": lambda: host.pin_memory().cuda().to(target),
        "PyTorch copy_ into pinned": lambda: pinned.copy_(host).cuda(),
        **staged_by_hand(wanted, target, lambda slot, part: slot.copy_(host[part])),
    }
    ours: dict[str, Way] = {OURS: partial(sl.upload, host.numpy(), like=torch, dtype=target)}
    described = f"256 MiB, {host.dtype} to {target}".replace("torch.", "")
    return compared(work, described, SIZE, peers, ours, gives([wanted]))


def ids(work: str) -> Rows:
    """The peers that narrow are told that the ids fit. Ours is not."""
    wanted = torch.randint(50257, (SIZE // 8,), device="cuda")
    host = noise(len(wanted), dtype=torch.int64).copy_(wanted)
    pinned = torch.empty_like(host, dtype=torch.uint16, pin_memory=True)
    peers: dict[str, Way] = {
        "PyTorch plain": host.cuda,
        "PyTorch pin_memory()": lambda: host.pin_memory().cuda(),
        "PyTorch uint16 into pinned": lambda: pinned.copy_(host).cuda().long(),
        **staged_by_hand(wanted, torch.uint16, lambda slot, part: slot.copy_(host[part])),
    }
    ours: dict[str, Way] = {OURS: partial(sl.upload, host.numpy(), like=torch)}
    return compared(work, "256 MiB of int64", SIZE, peers, ours, gives([wanted]))


def state_dict(work: str) -> Rows:
    state = torchvision.models.resnet50().state_dict()
    for tensor in state.values():
        tensor.add_(torch.randint(1, 99, ()))  # many begin as zeros
    starts = [0, *itertools.accumulate(-(-it.nbytes // 256) * 256 for it in state.values())]
    pinned = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=True)

    def views_of(block: Tensor) -> dict[str, Tensor]:
        return {
            name: block[start : start + it.nbytes].view(it.dtype).view(it.shape)
            for (name, it), start in zip(state.items(), starts, strict=False)
        }

    def packed(slots: dict[str, Tensor]) -> dict[str, Tensor]:
        for name, slot in slots.items():
            slot.copy_(state[name])
        return views_of(pinned.cuda(non_blocking=True))

    peers: dict[str, Way] = {
        "PyTorch plain": lambda: {name: it.cuda() for name, it in state.items()},
        f"{BY_HAND}, pin_memory()": lambda: {
            name: it.pin_memory().cuda(non_blocking=True) for name, it in state.items()
        },
        f"{BY_HAND}, one block": partial(packed, views_of(pinned)),
    }
    ours: dict[str, Way] = {OURS: partial(sl.upload, state, like=torch)}
    verify = gives([tensor.cuda() for tensor in state.values()])
    return compared(work, f"{len(state)} tensors", starts[-1], peers, ours, verify)


def prefetched_by_hand(batches: Iterable[Batch], side: torch.cuda.Stream) -> Iterator[Batch]:
    """Uploads pinned batches one ahead. It asks for none until the third before it has gone."""
    arrivals: list[tuple[Batch, torch.cuda.Event]] = []
    current = torch.cuda.current_stream()

    def arrived() -> Batch:
        batch, event = arrivals.pop(0)
        event.synchronize()
        for tensor in batch:
            tensor.record_stream(current)
        return batch

    for pinned in batches:
        with torch.cuda.stream(side):
            arrivals.append(([it.cuda(non_blocking=True) for it in pinned], side.record_event()))
        if len(arrivals) > 1:
            yield arrived()
    yield arrived()


def shuffled_batches(work: str) -> Rows:
    yield from _shuffled(work, "table", noise(2**19, 128), 512)
    yield from _shuffled(work, "images", noise(4096, 3, 224, 56).view(torch.uint8), 256)


def _shuffled(work: str, described: str, data: Tensor, size: int) -> Rows:
    """An epoch in a new order, with a small kernel for each batch."""
    arrays, side = (data, torch.arange(len(data))), torch.cuda.Stream()
    slots = [[it[:size].pin_memory() for it in arrays] for _ in range(SLOTS)]

    def plain() -> Iterator[Batch]:
        for rows in torch.randperm(len(data)).split(size):
            yield [it[rows].cuda() for it in arrays]

    def gathered() -> Iterator[Batch]:
        for rows, slot in zip(torch.randperm(len(data)).split(size), itertools.cycle(slots)):
            pairs = zip(arrays, slot, strict=True)
            yield [torch.index_select(it, 0, rows, out=out) for it, out in pairs]

    def on_one_stream() -> Iterator[Batch]:
        free = [torch.cuda.Event() for _ in slots]
        for turn, pinned in enumerate(gathered()):
            yield [it.cuda(non_blocking=True) for it in pinned]
            free[turn % SLOTS].record()
            free[(turn + 1) % SLOTS].synchronize()

    def epoch(
        source: Callable[[], Iterable[Batch]], step: Callable[..., object] = lambda x, _: x.max()
    ) -> None:
        for batch in source():
            step(*batch)

    def verify(way: Callable[..., object]) -> bool:
        seen: list[Batch] = []
        way(lambda *batch: seen.append(batch))
        x, rows = map(torch.cat, zip(*seen, strict=True))
        in_order = arrays[1].cuda()
        is_shuffled = torch.equal(rows.sort().values, in_order) and not torch.equal(rows, in_order)
        return is_shuffled and torch.equal(x, on_gpu[rows])

    on_gpu = data.cuda()
    peers: dict[str, Way] = {
        "PyTorch plain": partial(epoch, plain),
        f"{BY_HAND}, two streams": partial(epoch, lambda: prefetched_by_hand(gathered(), side)),
        f"{BY_HAND}, one stream": partial(epoch, on_one_stream),
    }
    batches = partial(sl.batches, *arrays, size=size, shuffle=True, like=torch)
    ours: dict[str, Way] = {"streamlap_cuda.batches/torch": partial(epoch, batches)}
    return compared(work, f"{described}, {size} rows", data.nbytes, peers, ours, verify)


def offloaded_layers(work: str) -> Rows:
    width, side = 8192, torch.cuda.Stream()
    layers = [[noise(width, width, dtype=torch.bfloat16)] for _ in range(12)]
    pinned = [[weight.pin_memory()] for (weight,) in layers]
    tokens = torch.randn(4096, width, dtype=torch.bfloat16, device="cuda")

    def forward(source: Callable[[], Iterable[Batch]]) -> Tensor:
        x = tokens
        for (weight,) in source():
            x = (x @ weight).div_(width**0.5)
        return x

    def staged() -> Iterator[Batch]:
        for (weight,), slot in zip(layers, itertools.cycle(slots)):
            yield [slot.copy_(weight)]

    slots = [layers[0][0].pin_memory() for _ in range(SLOTS)]
    peers: dict[str, Way] = {
        "PyTorch plain": partial(forward, lambda: ([it.cuda()] for (it,) in layers)),
        f"{BY_HAND}, pinned slots": partial(forward, lambda: prefetched_by_hand(staged(), side)),
        "PyTorch, all pinned": partial(forward, partial(prefetched_by_hand, pinned, side)),
    }
    prefetched = partial(sl.prefetch, layers, like=torch)
    ours: dict[str, Way] = {"streamlap_cuda.prefetch/torch": partial(forward, prefetched)}
    size = len(layers) * layers[0][0].nbytes
    return compared(work, "12 of 128 MiB", size, peers, ours, gives([peers["PyTorch plain"]()]))


WORKS = {
    "NumPy gather": gather,
    "NumPy convert": convert,
    "NumPy ids": ids,
    "State dict": state_dict,
    "Shuffled batches": shuffled_batches,
    "Offloaded layers": offloaded_layers,
}
