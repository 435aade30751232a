"""Loops over batches, each of which is uploaded while the one before it is being used.

No thread is started. The loop's own thread asks the source for batches, and the library's staging
threads carry them on a stream of their own.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from . import _native
from .arrays import Memory, is_array
from .frameworks import Framework, Like, framework_to_fill
from .process import require_gpu
from .transfers import Indices, Leaves, Moved, Transfer

# Small batches go together, up to these limits, since each transfer has a fixed cost.
_GROUP_BYTES, _GROUP_BATCHES = 16 << 20, 64

# Adds some batches to a transfer, and returns them.
Load = Callable[[Transfer], list[Any]]


class _Arrival:
    """Batches on their way. If the loop is left, their upload waits before it frees anything."""

    __slots__ = ("_transfer", "_upload", "batches", "error")

    def __init__(self, load: Load, transfer: Transfer, stream: _native.UploadStream) -> None:
        self.batches = load(transfer)
        self._upload = stream.start(transfer.copies, transfer.stream, transfer.kept)
        self._transfer = transfer if self._upload else None
        self.error: Exception | None = None

    def finish(self) -> None:
        """After a bad value, the batches before it are left."""
        if self._upload and self._transfer:
            upload, transfer = self._upload, self._transfer
            self._upload = self._transfer = None
            try:
                upload.wait()
            except (IndexError, ValueError) as error:
                copied, self.error = transfer.blamed(error, _native.upload)
                del self.batches[copied * len(self.batches) // len(transfer.copies) :]


def _fed(
    loads: Iterator[Load], framework: Framework, ahead: int, reuses_buffers: bool
) -> Iterator[Any]:
    require_gpu()
    streams = cache(_native.UploadStream)
    arrivals: deque[_Arrival] = deque()
    has_more, failure = True, None
    try:
        while has_more or arrivals:
            if has_more and len(arrivals) <= ahead:
                if arrivals and reuses_buffers:
                    arrivals[-1].finish()
                try:
                    device = framework.device()
                    arrivals.append(
                        _Arrival(next(loads), Transfer(device, framework.stream()), streams(device))
                    )
                except StopIteration:
                    has_more = False
                except Exception as error:
                    has_more, failure = False, error
                continue
            arrival = arrivals.popleft()
            arrival.finish()
            while arrival.batches:
                yield arrival.batches.pop(0)
            if arrival.error is not None:
                raise arrival.error
        if failure is not None:
            raise failure
    finally:
        # An exception's traceback would keep them, and the source might be written meanwhile.
        arrivals.clear()
        failure = None


def _count(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} has to be an integer, and is {value!r:.80}")
    if value < least:
        raise ValueError(f"{name} has to be at least {least}, and is {value}")
    return operator.index(value)


class Prefetcher:
    """What `prefetch` returns. It can be looped over as often as its source can."""

    def __init__(self, source: Any, framework: Framework, dtype: Any, ahead: int) -> None:
        self._source, self._framework, self._dtype, self._ahead = source, framework, dtype, ahead

    def __len__(self) -> int:
        return len(self._source)

    def __bool__(self) -> bool:
        return not isinstance(self._source, Sized) or len(self) != 0

    def __iter__(self) -> Iterator[Any]:
        loads = (partial(self._load, *numbered) for numbered in enumerate(self._source))
        is_made_already = type(self._source) in (list, tuple)
        return _fed(loads, self._framework, self._ahead, reuses_buffers=not is_made_already)

    def _load(self, number: int, batch: Any, transfer: Transfer) -> list[Any]:
        leaves = Leaves(batch, f"batch {number}", self._dtype)
        moved = leaves.on_host(self._framework, keeps_own=True)
        return [transfer.add_new(leaves, moved, self._framework)]


def prefetch(source: Iterable[Any], *, like: Like, dtype: Any = None, ahead: int = 1) -> Prefetcher:
    """The source's batches, which are arrays or nested structures of them, on the GPU.

    While the loop has one, the next `ahead` are uploaded. `dtype` converts as in `upload`.
    """
    if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
        raise TypeError(f"the source has to be iterable, and is of type {type(source).__name__}")
    return Prefetcher(source, framework_to_fill(like), dtype, _count(ahead, "ahead", 0))


def _rows_of(host: Memory, first: int, count: int) -> Memory:
    shape = (min(count, host.rows - first), *host.shape[1:])
    pitch = host.strides[0] if host.strides else host.row.size
    return replace(host, address=host.address + first * pitch, shape=shape)


def _table_of(leaves: Leaves, framework: Framework) -> list[Moved]:
    """Refuses all but host arrays of equal length."""
    if not leaves.values:
        raise TypeError("batches needs at least one array")
    for value, name in zip(leaves.values, leaves.names, strict=True):
        if not is_array(value):
            raise TypeError(f"{name} is of type {type(value).__name__}, and has to be an array")
    table = leaves.on_host(framework)
    first = table[0][1]
    for _, host, _ in table:
        if not host.shape:
            raise ValueError(f"{host.name} has the shape (), and so no rows to divide")
        if host.rows != first.rows:
            raise ValueError(f"{host.name} has {host.rows} rows, and {first.name} {first.rows}")
    return table


class Batches:
    """What `batches` returns. Each loop over it is an epoch, with an order of its own."""

    def __init__(
        self,
        leaves: Leaves,
        framework: Framework,
        size: int,
        random: np.random.Generator | None,
        drop_last: bool,
    ) -> None:
        self._leaves, self._framework, self._size, self._random = leaves, framework, size, random
        self._drop_last = drop_last
        self._starts = self._starts_in(_table_of(leaves, framework))

    def _starts_in(self, table: list[Moved]) -> range:
        return range(0, table[0][1].rows - (self._size - 1 if self._drop_last else 0), self._size)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Any]:
        # A tensor's memory may have moved since the last epoch, as by `share_memory_`.
        table = _table_of(self._leaves, self._framework)
        starts = self._starts = self._starts_in(table)
        order = None if self._random is None else self._random.permutation(table[0][1].rows)
        batch_bytes = self._size * sum(host.row.size for _, host, _ in table)
        group = max(1, min(_GROUP_BATCHES, _GROUP_BYTES // max(1, batch_bytes)))
        loads = (
            partial(self._load, table, starts[first : first + group], order)
            for first in range(0, len(starts), group)
        )
        return _fed(loads, self._framework, ahead=1, reuses_buffers=False)

    def _load(
        self, table: list[Moved], starts: range, order: Indices | None, transfer: Transfer
    ) -> list[Any]:
        loaded = []
        for start in starts:
            moved, indices, place = table, None, f" in batch {start // self._size}"
            if order is None:
                moved = [
                    (at, _rows_of(host, start, self._size), dtype) for at, host, dtype in table
                ]
            else:
                indices = order[start : start + self._size]
            loaded.append(transfer.add_new(self._leaves, moved, self._framework, indices, place))
        return loaded


def batches(
    *arrays: Any,
    size: int,
    like: Like,
    shuffle: bool = False,
    seed: int | np.random.Generator | None = None,
    drop_last: bool = False,
    dtype: Any = None,
) -> Batches:
    """`size` rows at a time of host arrays, or of nested structures of them, on the GPU.

    A batch has the structure of the one argument, or is a tuple for several. With `shuffle`, each
    epoch's order is the next `permutation` of `np.random.default_rng(seed)`.
    """
    leaves = Leaves(arrays[0] if len(arrays) == 1 else arrays, "arrays", dtype)
    random = np.random.default_rng(seed) if shuffle else None
    return Batches(leaves, framework_to_fill(like), _count(size, "size", 1), random, drop_last)
