"""Where an array's bytes are, whichever library it comes from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native, dtypes
from .dtypes import DType

# DLPack's kinds of device.
_HOST_KINDS = (1, 3)
_GPU_KINDS = (2, 13)
# DLPack forbids 0 as the default stream's handle.
_LEGACY_STREAM = 1

Bytes = NDArray[np.uint8]


class RowType(NamedTuple):
    """All of an array's shape but its length, and its dtype."""

    shape: tuple[int, ...]
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.size


@dataclass(frozen=True, slots=True)
class Memory:
    """An array whose rows are contiguous. There may be gaps between them."""

    name: str
    array: Any
    address: int
    shape: tuple[int, ...]
    dtype: DType
    gap: int
    device: int | None  # None for host memory
    writable: bool

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row(self) -> RowType:
        return RowType(self.shape[1:], self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.size

    def native(self) -> tuple[int, int, int, int]:
        row_size = self.row.size
        return self.address, self.rows, row_size, row_size + self.gap

    def require_writable(self) -> None:
        if not self.writable:
            raise ValueError(f"{self.name} is read-only")

    def read(self, rows: range, stream: int) -> Bytes:
        """A contiguous copy, with a row of bytes for each of `rows`."""
        _, _, row_size, pitch = self.native()
        copy = np.empty((len(rows), row_size), np.uint8)
        first = self.address + rows.start * pitch
        if copy.size == 0:
            return copy
        if self.device is None:
            interface = {
                "data": (first, True),
                "shape": copy.shape,
                "strides": (rows.step * pitch, 1),
                "typestr": "|u1",
                "version": 3,
            }
            copy[...] = np.asarray(SimpleNamespace(__array_interface__=interface))
        else:
            for index, part in enumerate([copy] if rows.step == 1 else copy):
                source = first + index * rows.step * pitch
                _native.download(part.ctypes.data, source, part.size, self.device, stream)
        return copy


def is_array(value: object) -> bool:
    # Asked of the type, since a tensor's property may raise.
    return hasattr(type(value), "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def _gap(name: str, shape: Sequence[int], strides: Sequence[int] | None, size: int) -> int:
    if strides is None or not shape or 0 in shape:
        return 0
    dense = True
    for length, stride in zip(shape[:0:-1], strides[:0:-1], strict=True):
        dense &= length == 1 or stride == size
        size *= length
    gap = 0 if shape[0] == 1 else strides[0] - size
    if not dense or gap < 0:
        raise ValueError(
            f"{name} is not contiguous: it has the shape {tuple(shape)}, and strides of "
            f"{tuple(strides)} bytes; copy it with ascontiguousarray() or contiguous()"
        )
    return gap


def memory_of(array: Any, name: str, stream: int) -> Memory:
    """Work that `stream` gets from now on follows the work that produces a GPU array."""
    device, writable = None, True
    if isinstance(array, np.ndarray):
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name} has a mask, which the GPU would not see; give its filled()")
        dtype = dtypes.from_numpy(array.dtype, name)
        address, shape, strides = array.ctypes.data, array.shape, array.strides
        writable = array.flags.writeable
    elif hasattr(array, "__dlpack__"):
        kind, index = array.__dlpack_device__()
        if kind not in _HOST_KINDS + _GPU_KINDS:
            raise TypeError(f"{name} is neither in host memory nor on a CUDA device")
        device = int(index) if kind in _GPU_KINDS else None
        plain = array.detach() if getattr(array, "requires_grad", False) else array
        capsule = plain.__dlpack__(stream=None if device is None else stream or _LEGACY_STREAM)
        address, shape, strides, code, bits = _native.read_dlpack(capsule)
        dtype = dtypes.from_dlpack(code, bits, name)
    elif interface := getattr(array, "__cuda_array_interface__", None):
        if interface.get("mask") is not None:
            raise TypeError(f"{name} has a mask, which the function would not see")
        dtype = dtypes.from_numpy(np.dtype(interface["typestr"]), name)
        address, read_only = interface["data"]
        shape, strides = tuple(interface["shape"]), interface.get("strides")
        device, writable = _native.device_of(address), not read_only
        if (producer := interface.get("stream")) is not None:
            _native.synchronize(device, producer)
    else:
        raise TypeError(
            f"{name} is of type {type(array).__name__}, and has to be a NumPy array, or an array "
            "with __dlpack__ or __cuda_array_interface__"
        )
    gap = _gap(name, shape, strides, dtype.size)
    if gap and device is not None:
        raise ValueError(f"{name} is not contiguous, which an array on the GPU has to be")
    return Memory(name, array, address, shape, dtype, gap, device, writable)
