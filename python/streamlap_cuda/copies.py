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
from .trees import LEAF, is_leaf


class Stream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


def _handle(stream: Stream | int | None) -> int | None:
    if stream is None or isinstance(stream, int):
        return stream
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError("stream has to have __cuda_stream__, or be a handle as an integer")
    return stream.__cuda_stream__()[1]


def _source(array: Any, name: str, stream: int | None) -> Memory:
    """What is strided on the GPU is made contiguous there, if it is PyTorch's or CuPy's."""
    gpu = describe(array, name, stream)
    if gpu.strides is None or gpu.device is None:
        return gpu
    if (framework := framework_of(array)) is not None:
        with framework.using(array):
            _native.order(gpu.device, gpu.stream, framework.stream())
            source, array = array, framework.empty(gpu.shape, gpu.dtype)
            array[...] = source.detach() if is_tensor(source) else source
    return memory_of(array, name, gpu.stream)


def _require_out(out: Memory, source: Memory, dtype: DType) -> None:
    if out.dtype != dtype:
        raise TypeError(
            f"{source.name} arrives as {dtype.name}, and {out.name} has the dtype "
            f"{out.dtype.name}; dtype= converts it"
        )
    out.require_writable()


class _Transfers(dict[tuple[int, int], Transfer]):
    """One for each device and stream that the arrays have."""

    def add(self, name: str, gpu: Memory, host: Memory, indices: Indices | None) -> None:
        if gpu.device is None:
            raise TypeError(f"{gpu.name} has to be on the GPU, and is in host memory")
        if host.device is not None:
            raise TypeError(f"{host.name} has to be in host memory, and is on the GPU")
        if gpu.shape != (shape := picked_shape(host, indices)):
            picked = host.name if indices is None else f"{host.name}[indices]"
            raise ValueError(f"{gpu.name} has the shape {gpu.shape}, and {picked} {shape}")
        transfer = self.setdefault((gpu.device, gpu.stream), Transfer(gpu.device, gpu.stream))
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
    # Taking a structure apart would cost half as much again as a small copy.
    if out is dtype is indices is stream is None and like is not None and is_leaf(array):
        framework, host = framework_to_fill(like), describe(array, "the array", 0)
        if host.device is None and framework.dtype_for(host.dtype) is host.dtype:
            result, address = framework.allocate(host.shape, host.dtype)
            _native.upload([(address, host.view())], framework.device(), framework.stream())
            return result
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
        gpu = memory_of(outs[at], names[at], stream)
        transfers.add(host.name, gpu, host, rows)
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
    if out is dtype is indices is stream is None and is_leaf(array):
        gpu = _source(array, "the array", None)
        if gpu.device is not None:
            out = np.empty(gpu.shape, gpu.dtype.in_numpy())
            view = _native.address_of(out), gpu.shape, None, gpu.dtype, gpu.dtype, None
            _native.download([(gpu.address, view)], gpu.device, gpu.stream)
            return out
    leaves, handle, transfers = Leaves(array, "the array", dtype), _handle(stream), _Transfers()
    rows = None if indices is None else indices_from(indices)
    if out is None and rows is not None:
        raise TypeError("indices names the rows of out that are written, so download needs out=")
    tree = leaves.tree
    outs, names = leaves.values if out is None else tree.leaves_of(out, "out"), tree.names("out")
    for at in leaves.positions:
        gpu = _source(leaves.values[at], leaves.names[at], handle)
        arriving = leaves.other_dtype(at, gpu)
        if out is None:
            # An optimiser's state, for one, has its counters on the host.
            if gpu.device is None and tree is not LEAF and arriving == gpu.dtype:
                continue
            outs[at] = np.empty(gpu.shape, arriving.in_numpy())
        host = describe(outs[at], names[at], 0)
        transfers.add(gpu.name, gpu, host, rows)
        _require_out(host, gpu, arriving)
    transfers.run(_native.download, () if out is None else outs)
    return tree.rebuild(outs) if out is None else out
