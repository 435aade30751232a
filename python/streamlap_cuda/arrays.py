"""Where an array's bytes are, whichever library it comes from."""

import math
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native, dtypes
from .columns import is_column, values_of
from .dtypes import DType
from .frameworks import Framework, pytorch_stream

# DLPack's kinds of device.
_HOST_KINDS = (1, 3)
_GPU_KINDS = (2, 13)
# DLPack forbids 0 as the default stream's handle.
_LEGACY_STREAM = 1
# DLPack's flags.
_READ_ONLY, _IS_COPIED = 1, 2

Bytes = NDArray[np.uint8]


class RowType(NamedTuple):
    """All of an array's shape but its length, and its dtype."""

    shape: tuple[int, ...]
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.size


# Not frozen, which would cost a microsecond for each array.
@dataclass(slots=True)
class Memory:
    """An array as its library describes it."""

    name: str
    array: Any
    address: int
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...] | None  # in bytes; None if it is contiguous
    device: int | None  # None for host memory
    unwritable: str | None  # the reason
    capsule: object = None  # its producer may free the memory when this goes
    stream: int = 0  # whose later work follows the work that produces it

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row(self) -> RowType:
        return RowType(self.shape[1:], self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.size

    def view(
        self, on_device: DType | None = None, indices: NDArray[Any] | None = None
    ) -> "_native.View":
        """For the library, which picks the rows at contiguous `indices` and converts the values."""
        picks = None
        if indices is not None:
            picks = _native.address_of(indices), indices.size, dtypes.from_numpy(indices.dtype, "")
        return self.address, self.shape, self.strides, self.dtype, on_device or self.dtype, picks

    def require_writable(self) -> None:
        if self.unwritable:
            raise ValueError(f"{self.name} {self.unwritable}")

    def extent(self) -> "Memory":
        """Its bytes from the first to the last, as one row."""
        address, size = self.address, self.size
        if self.strides:
            axes = zip(self.shape, self.strides, strict=True)
            spans = [(length - 1) * stride for length, stride in axes]
            address += sum(span for span in spans if span < 0)
            size = sum(map(abs, spans)) + self.dtype.size
        byte = dtypes.from_name("uint8", self.name)
        return replace(self, address=address, shape=(1, size), dtype=byte, strides=None)

    def overlaps(self, other: "Memory") -> bool:
        """Whether their extents do."""
        one, two = self.extent(), other.extent()
        return max(one.address, two.address) < min(one.address + one.size, two.address + two.size)

    def read(self, stream: int) -> Bytes:
        """A contiguous copy, with a last axis for the bytes of a value."""
        copy = np.empty((*self.shape, self.dtype.size), np.uint8)
        if self.device is not None:
            _native.download([(self.address, _from_numpy(copy, "").view())], self.device, stream)
        elif copy.size:
            interface = {
                "data": (self.address, True),
                "shape": copy.shape,
                "strides": self.strides and (*self.strides, 1),
                "typestr": "|u1",
                "version": 3,
            }
            copy[...] = np.asarray(SimpleNamespace(__array_interface__=interface))
        return copy


def write_bytes(address: int, raw: NDArray[Any], device: int, stream: int) -> None:
    _native.upload([(address, _from_numpy(raw, "").view())], device, stream)


def is_array(value: object) -> bool:
    # Asked of the type, since a tensor's property may raise.
    kind, interface = type(value), "__cuda_array_interface__"
    return (
        hasattr(kind, "__dlpack__")
        or hasattr(kind, interface)
        or (not isinstance(value, type) and interface in getattr(value, "__dict__", ()))
        or is_column(value)
    )


def _from_numpy(array: NDArray[Any], name: str) -> Memory:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name} has a mask, which the GPU would not see; give its filled()")
    dtype, flags = dtypes.from_numpy(array.dtype, name), array.flags
    strides = None if flags.c_contiguous else array.strides
    unwritable = None if flags.writeable else "is read-only"
    return Memory(
        name, array, _native.address_of(array), array.shape, dtype, strides, None, unwritable
    )


def _from_column(column: Any, name: str) -> Memory:
    values = values_of(column, name)
    memory = _from_numpy(values, name)
    memory.array, memory.capsule = column, values
    memory.unwritable = "is a table's column, and so read-only"
    return memory


def _unwritable(array: Any, flags: int | None, framework: Framework | None) -> str | None:
    if flags is not None:
        if flags & _IS_COPIED:
            return "was copied by its __dlpack__, so it would not get what is written"
        return "is read-only" if flags & _READ_ONLY else None
    # Before version 1, DLPack cannot say. PyArrow's and JAX's arrays, for two, are immutable.
    if framework and framework.owns(array):
        return None
    if interface := getattr(array, "__cuda_array_interface__", None):
        return "is read-only" if interface["data"][1] else None
    return "may be read-only: its __dlpack__ is older than version 1, and cannot say"


def _following(device: int, producer: int, stream: int | None) -> int:
    if stream is None or stream == producer:
        return producer
    _native.order(device, producer, stream)
    return stream


def _from_tensor(tensor: Any, name: str, stream: int | None, torch: Any) -> Memory:
    # DLPack has no word for these bits, and PyTorch drops the first silently.
    if tensor.is_neg() or tensor.is_conj():
        bit, method = ("negative", "neg") if tensor.is_neg() else ("conjugate", "conj")
        raise ValueError(
            f"{name} has PyTorch's {bit} bit set, so its memory does not hold its values; "
            f"copy it with resolve_{method}()"
        )
    if not (tensor.is_cuda or tensor.is_cpu):
        raise TypeError(f"{name} is neither in host memory nor on a CUDA device")
    try:
        # `__dlpack__` does only this and the wait below, and takes longer than a small copy.
        capsule = torch.utils.dlpack.to_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be shared by DLPack: {error}") from error
    address, shape, strides, code, bits, _ = _native.read_dlpack(capsule)
    dtype = dtypes.from_dlpack(code, bits, name)
    if tensor.is_cpu:
        return Memory(name, tensor, address, shape, dtype, strides, None, None, capsule)
    device = tensor.get_device()
    stream = _following(device, pytorch_stream(torch, device), stream)
    return Memory(name, tensor, address, shape, dtype, strides, device, None, capsule, stream)


def _from_cupy(array: Any, name: str, stream: int | None, cupy: Any) -> Memory:
    # Its `__dlpack__` takes longer than a small copy.
    data, shape, dtype = array.data, array.shape, dtypes.from_numpy(array.dtype, name)
    device = data.device_id
    stream = _following(device, cupy.cuda.get_current_stream(device).ptr, stream)
    strides = _native.unless_contiguous(shape, array.strides, dtype.size)
    return Memory(name, array, data.ptr, shape, dtype, strides, device, None, None, stream)


def _from_dlpack(array: Any, name: str, stream: int, framework: Framework | None) -> Memory:
    kind, index = array.__dlpack_device__()
    if kind not in _HOST_KINDS + _GPU_KINDS:
        raise TypeError(f"{name} is neither in host memory nor on a CUDA device")
    device = int(index) if kind in _GPU_KINDS else None
    consumer = None if device is None else stream or _LEGACY_STREAM
    try:
        try:
            capsule = array.__dlpack__(stream=consumer, max_version=(1, 1))
        except TypeError:  # as the standard says, of a producer from before version 1
            capsule = array.__dlpack__(stream=consumer)
        address, shape, strides, code, bits, flags = _native.read_dlpack(capsule)
    except (BufferError, TypeError) as error:
        raise TypeError(f"{name} cannot be shared by DLPack: {error}") from error
    dtype, unwritable = dtypes.from_dlpack(code, bits, name), _unwritable(array, flags, framework)
    return Memory(name, array, address, shape, dtype, strides, device, unwritable, capsule, stream)


def _from_interface(array: Any, interface: dict[str, Any], name: str, stream: int) -> Memory:
    if interface.get("mask") is not None:
        raise TypeError(f"{name} has a mask, which the function would not see")
    dtype = dtypes.from_numpy(np.dtype(interface["typestr"]), name)
    address, read_only = interface["data"]
    device, unwritable = _native.device_of(address), "is read-only" if read_only else None
    if (producer := interface.get("stream")) is not None:
        _native.synchronize(device, producer)
    shape = tuple(interface["shape"])
    strides = _native.unless_contiguous(shape, interface.get("strides") or (), dtype.size)
    return Memory(name, array, address, shape, dtype, strides, device, unwritable, None, stream)


def describe(
    array: Any, name: str, stream: int | None, framework: Framework | None = None
) -> Memory:
    """As `memory_of`, but an array on the GPU may be strided too."""
    if isinstance(array, np.ndarray):
        return _from_numpy(array, name)
    if (torch := sys.modules.get("torch")) is not None and isinstance(array, torch.Tensor):
        memory = _from_tensor(array, name, stream, torch)
    elif (cupy := sys.modules.get("cupy")) is not None and isinstance(array, cupy.ndarray):
        memory = _from_cupy(array, name, stream, cupy)
    elif is_column(array):
        return _from_column(array, name)
    elif hasattr(array, "__dlpack__"):
        memory = _from_dlpack(array, name, stream or 0, framework)
    elif interface := getattr(array, "__cuda_array_interface__", None):
        memory = _from_interface(array, interface, name, stream or 0)
    else:
        raise TypeError(
            f"{name} is of type {type(array).__name__}, and has to be a NumPy array, a column of "
            "pandas or Arrow, or an array with __dlpack__ or __cuda_array_interface__"
        )
    if memory.address == 0 and 0 not in memory.shape:
        raise TypeError(f"{name} has no memory of its own")
    return memory


def memory_of(
    array: Any, name: str, stream: int | None, framework: Framework | None = None
) -> Memory:
    """Work that `stream` gets from now on follows the work that produces a GPU array.

    None stands for PyTorch's or CuPy's current stream, if it is theirs, and else the default one.
    `framework` vouches that its own arrays are writable, where DLPack cannot say.
    """
    memory = describe(array, name, stream, framework)
    if memory.strides and memory.device is not None:
        raise ValueError(f"{name} is not contiguous, which an array on the GPU has to be")
    return memory


def extent_of(array: Any, name: str, stream: int) -> Memory | None:
    """None if the array does not show its bytes."""
    try:
        return describe(array, name, stream).extent()
    except (TypeError, ValueError, RuntimeError):  # sparse, uninitialised, or of an unknown dtype
        return None
