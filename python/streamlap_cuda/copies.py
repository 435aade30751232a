"""Whole arrays, and nested structures of them, to the GPU and back."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from . import _native
from .arrays import Memory, describe, memory_of
from .dtypes import DType
from .frameworks import Like, count_write, framework_of, framework_to_fill, is_tensor
from .process import require_gpu
from .transfers import Indices, Leaves, Transfer, indices_from, picked_shape
from .trees import LEAF


class Stream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


def _handle(stream: Stream | int | None) -> int | None:
    if stream is None or isinstance(stream, int):
        return stream
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError("stream has to have __cuda_stream__, or be a handle as an integer")
    return stream.__cuda_stream__()[1]


def _gpu_end(array: Any, name: str, stream: int | None, is_source: bool) -> tuple[Memory, int]:
    """Also gives the stream whose work the copy has to follow."""
    if (framework := framework_of(array)) is None:
        return memory_of(array, name, stream or 0), stream or 0
    with framework.using(array):
        current = framework.stream()
        after = current if stream is None else stream
        gpu = (describe if is_source else memory_of)(array, name, after, framework)
        if gpu.strides:
            _native.order(framework.device(), after, current)
            contiguous = framework.empty(gpu.shape, gpu.dtype)
            contiguous[...] = array.detach() if is_tensor(array) else array
            gpu = memory_of(contiguous, name, after, framework)
        return gpu, after


def _require_out(out: Memory, source: Memory, dtype: DType) -> None:
    if out.dtype != dtype:
        raise TypeError(
            f"{source.name} arrives as {dtype.name}, and {out.name} has the dtype "
            f"{out.dtype.name}; dtype= converts it"
        )
    out.require_writable()


class _Transfers(dict[tuple[int, int], Transfer]):
    """One for each device and stream that the arrays have."""

    def add(
        self, name: str, gpu: Memory, after: int, host: Memory, indices: Indices | None
    ) -> None:
        if gpu.device is None:
            raise TypeError(f"{gpu.name} has to be on the GPU, and is in host memory")
        if host.device is not None:
            raise TypeError(f"{host.name} has to be in host memory, and is on the GPU")
        if gpu.shape != (shape := picked_shape(host, indices)):
            picked = host.name if indices is None else f"{host.name}[indices]"
            raise ValueError(f"{gpu.name} has the shape {gpu.shape}, and {picked} {shape}")
        transfer = self.setdefault((gpu.device, after), Transfer(gpu.device, after))
        transfer.add(name, gpu.address, host.view(gpu.dtype, indices), (gpu, host))

    def run(self, copy: "_native.Copier", outs: Iterable[Any]) -> None:
        for out in outs:
            count_write(out)
        for transfer in self.values():
            transfer.run(copy)


def upload(
    array: Any,
    *,
    like: Like | None = None,
    out: Any = None,
    dtype: Any = None,
    indices: Any = None,
    stream: Stream | int | None = None,
) -> Any:
    """Copies a host array, or a nested structure of them, into `out` or into new ones of `like`.

    `dtype` converts on the way, and `indices` picks rows. It follows the work on `stream`, by
    default the framework's current one, and returns when the bytes have arrived.
    """
    require_gpu()
    leaves, handle = Leaves(array, "the array", dtype), _handle(stream)
    rows = None if indices is None else indices_from(indices)
    if out is not None:
        return _upload_into(out, leaves, rows, handle)
    if like is None:
        raise TypeError("upload needs like=torch, cupy or jax, or an array on the GPU as out")
    framework = framework_to_fill(like)
    moved = leaves.on_host(framework, keeps_own=rows is None)
    transfer = Transfer(framework.device(), framework.stream())
    result = transfer.add_new(leaves, moved, framework, rows)
    if handle is not None:
        # Earlier work on the current stream may still use the memory of the new arrays.
        _native.order(transfer.device, transfer.stream, handle)
        transfer.stream = handle
    transfer.run(_native.upload)
    return result


def _upload_into(out: Any, leaves: Leaves, rows: Indices | None, stream: int | None) -> Any:
    outs, names, transfers = (
        leaves.tree.leaves_of(out, "out"),
        leaves.tree.names("out"),
        _Transfers(),
    )
    for at in leaves.positions:
        host = describe(leaves.values[at], leaves.names[at], 0)
        gpu, after = _gpu_end(outs[at], names[at], stream, is_source=False)
        transfers.add(host.name, gpu, after, host, rows)
        _require_out(gpu, host, leaves.other_dtype(at, host))
    transfers.run(_native.upload, outs)
    return out


def download(
    array: Any,
    *,
    out: Any = None,
    dtype: Any = None,
    indices: Any = None,
    stream: Stream | int | None = None,
) -> Any:
    """Copies a GPU array, or a nested structure of them, into `out` or into new NumPy arrays.

    `dtype` converts on the way, and `indices` names the rows of `out`. It waits as `upload` does.
    """
    require_gpu()
    leaves, handle, transfers = Leaves(array, "the array", dtype), _handle(stream), _Transfers()
    rows = None if indices is None else indices_from(indices)
    if out is None and rows is not None:
        raise TypeError("indices names the rows of out that are written, so download needs out=")
    tree = leaves.tree
    outs, names = leaves.values if out is None else tree.leaves_of(out, "out"), tree.names("out")
    for at in leaves.positions:
        gpu, after = _gpu_end(leaves.values[at], leaves.names[at], handle, is_source=True)
        arriving = leaves.other_dtype(at, gpu)
        if out is None:
            # An optimiser's state, for one, has its counters on the host.
            if gpu.device is None and tree is not LEAF and arriving == gpu.dtype:
                continue
            outs[at] = np.empty(gpu.shape, arriving.in_numpy())
        host = describe(outs[at], names[at], 0)
        transfers.add(gpu.name, gpu, after, host, rows)
        _require_out(host, gpu, arriving)
    transfers.run(_native.download, () if out is None else outs)
    return tree.rebuild(outs) if out is None else out
