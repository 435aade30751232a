"""NPP's box filter, where the CUDA Toolkit has it."""

import ctypes
import ctypes.util
from collections.abc import Callable
from functools import partial

import cupy
import torch

LIBRARY = ctypes.util.find_library("nppif")
_BORDER_REPLICATE = 2


class _Pair(ctypes.Structure):
    """NppiSize or NppiPoint."""

    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class _StreamContext(ctypes.Structure):
    """NppStreamContext. The fields from the third to the eighth have cudaDeviceProp's names."""

    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("multiProcessorCount", ctypes.c_int),
        ("maxThreadsPerMultiProcessor", ctypes.c_int),
        ("maxThreadsPerBlock", ctypes.c_int),
        ("sharedMemPerBlock", ctypes.c_size_t),
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
        ("stream_flags", ctypes.c_uint),
        ("reserved", ctypes.c_int),
    )


def _default_stream() -> _StreamContext:
    device = cupy.cuda.runtime.getDevice()
    properties = cupy.cuda.runtime.getDeviceProperties(device)
    names = [field[0] for field in _StreamContext._fields_[2:8]]
    return _StreamContext(device=device, **{name: properties[name] for name in names})


def box_filter(image: torch.Tensor, output: torch.Tensor, radius: int) -> Callable[[], None]:
    """A call that filters the 8-bit image on the default stream, with its edges repeated."""
    height, width = image.shape
    call = partial(
        ctypes.CDLL(LIBRARY).nppiFilterBoxBorder_8u_C1R_Ctx,
        ctypes.c_void_p(image.data_ptr()),
        width,
        _Pair(width, height),
        _Pair(0, 0),
        ctypes.c_void_p(output.data_ptr()),
        width,
        _Pair(width, height),
        _Pair(2 * radius + 1, 2 * radius + 1),
        _Pair(radius, radius),
        _BORDER_REPLICATE,
        _default_stream(),
    )

    def enqueue() -> None:
        if (status := call()) != 0:
            raise RuntimeError(f"NPP's box filter failed with status {status}")

    return enqueue
