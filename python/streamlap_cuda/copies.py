"""Whole arrays to the GPU and back."""

from typing import Any, Protocol

import numpy as np

from . import _native
from .arrays import Memory, memory_of
from .frameworks import Framework, Like, count_write, framework_like, framework_of
from .process import require_gpu


class Stream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


def _gpu_memory(
    array: Any, name: str, stream: Stream | int | None, framework: Framework | None = None
) -> tuple[Memory, int]:
    """Also gives the stream whose work the copy has to follow."""
    if stream is not None and not isinstance(stream, int):
        if not hasattr(stream, "__cuda_stream__"):
            raise TypeError("stream has to have __cuda_stream__, or be a handle as an integer")
        stream = stream.__cuda_stream__()[1]
    if (framework := framework or framework_of(array)) is None:
        return memory_of(array, name, stream or 0), stream or 0
    with framework.using(array):
        handle = framework.stream() if stream is None else stream
        return memory_of(array, name, handle, framework), handle


def _device_for_copy(gpu: Memory, host: Memory) -> int:
    if gpu.device is None:
        raise TypeError(f"{gpu.name} has to be on the GPU, and is in host memory")
    if host.device is not None:
        raise TypeError(f"{host.name} has to be in host memory, and is on the GPU")
    if host.gap:
        raise ValueError(f"{host.name} is not contiguous; copy it with ascontiguousarray()")
    if gpu.dtype != host.dtype:
        raise TypeError(
            f"{gpu.name} has the dtype {gpu.dtype.name}, and {host.name} {host.dtype.name}"
        )
    if gpu.shape != host.shape:
        raise ValueError(f"{gpu.name} has the shape {gpu.shape}, and {host.name} {host.shape}")
    return gpu.device


def upload(
    array: Any, *, like: Like | None = None, out: Any = None, stream: Stream | int | None = None
) -> Any:
    """Copies a host array into `out`, or into a new array of the framework `like`.

    It follows the work on `stream`, by default the framework's current one, and returns when the
    bytes have arrived.
    """
    require_gpu()
    host = memory_of(array, "the array", 0)
    framework = None
    if out is None:
        if like is None:
            raise TypeError("upload needs like=torch, like=cupy, or an array on the GPU as out")
        framework = framework_like(like)
        out = framework.empty(host.shape, host.dtype)
    gpu, after = _gpu_memory(out, "out", stream, framework)
    device = _device_for_copy(gpu, host)
    gpu.require_writable()
    if framework is None:
        count_write(out)
    _native.upload(gpu.address, host.address, host.size, device, after)
    return out


def download(array: Any, *, out: Any = None, stream: Stream | int | None = None) -> Any:
    """Copies a GPU array into `out`, or into a new NumPy array. It waits as `upload` does."""
    require_gpu()
    gpu, after = _gpu_memory(array, "the array", stream)
    if out is None:
        out = np.empty(gpu.shape, gpu.dtype.in_numpy())
    host = memory_of(out, "out", 0)
    device = _device_for_copy(gpu, host)
    host.require_writable()
    count_write(out)
    _native.download(host.address, gpu.address, host.size, device, after)
    return out
