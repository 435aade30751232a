"""The little that is asked of PyTorch, CuPy and JAX. Only unpickling ever imports one."""

import importlib
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from types import ModuleType
from typing import Any

from . import _native, dtypes
from .dtypes import DType

_NOTHING = nullcontext()


def is_tensor(value: object) -> bool:
    """Whether it is PyTorch's, on any device."""
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def is_module(value: object) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.nn.Module)


def has_version(array: Any) -> bool:
    """PyTorch counts the writes to a tensor in `_version`, by which autograd finds stale ones."""
    return is_tensor(array) and not array.is_inference()


def version_of(array: Any) -> int | None:
    return array._version if has_version(array) else None


def count_write(array: Any) -> None:
    if has_version(array):
        sys.modules["torch"].autograd.graph.increment_version(array)


def pytorch_stream(torch: Any, device: int) -> int:
    """The current stream, asked as Triton does, since `current_stream` takes microseconds."""
    return int(torch._C._cuda_getCurrentRawStream(device))


class Framework(ABC):
    """A library of GPU arrays. Derive from it to give `like` one other than PyTorch or CuPy.

    Its arrays have `shape` and `dtype`, slice along axis 0, take `array[...] = other`, and export
    themselves by DLPack or `__cuda_array_interface__`. All its work goes on `stream()`.
    """

    name: str
    out_of_memory: type[Exception] = MemoryError

    @abstractmethod
    def device(self) -> int:
        """The current device."""

    @abstractmethod
    def stream(self) -> int:
        """The handle of the current stream."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        """A contiguous array on the current device."""

    @abstractmethod
    def from_dlpack(self, capsule: object) -> Any: ...

    @abstractmethod
    def owns(self, value: object) -> bool:
        """Whether it is one of this framework's arrays, on a GPU."""

    def using(self, array: Any) -> AbstractContextManager[object]:
        """Makes the device of one of its own arrays current."""
        return _NOTHING

    def inference(self) -> AbstractContextManager[object]:
        """The state in which the function is called."""
        return _NOTHING

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> tuple[Any, int]:
        """An `empty` array, and its address."""
        from .arrays import memory_of  # which imports this module

        array = self.empty(shape, dtype)
        return array, memory_of(array, "a new array", self.stream(), self).address

    def minimum(self, first: Any, second: Any) -> Any:
        """Of each pair of values, for `reduce="min"`."""
        raise TypeError(f"{self.name} has no minimum(), so give reduce a function")

    def maximum(self, first: Any, second: Any) -> Any:
        raise TypeError(f"{self.name} has no maximum(), so give reduce a function")

    def dtype_for(self, dtype: DType) -> DType:
        """The dtype in which it holds such values."""
        return dtype

    def view(
        self, address: int, shape: tuple[int, ...], dtype: DType, device: int, owner: object = None
    ) -> Any:
        """`owner` lives as long as the array or any view of it."""
        capsule = _native.to_dlpack(address, shape, dtype.code, dtype.bits, device, owner)
        return self.from_dlpack(capsule)


def _imported(name: str) -> Framework:
    return framework_like(importlib.import_module(name))


class _Library(Framework):
    """Is pickled as its name."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _imported, (self.name,)

    def minimum(self, first: Any, second: Any) -> Any:
        return sys.modules[self.name].minimum(first, second)

    def maximum(self, first: Any, second: Any) -> Any:
        return sys.modules[self.name].maximum(first, second)


class _PyTorch(_Library):
    name = "torch"

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.out_of_memory = torch.cuda.OutOfMemoryError
        self._gpu = torch.device("cuda")

    def device(self) -> int:
        return int(self._torch._C._cuda_getDevice())

    def stream(self) -> int:
        return pytorch_stream(self._torch, self._torch._C._cuda_getDevice())

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype.name), device=self._gpu)

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> tuple[Any, int]:
        array = self.empty(shape, dtype)
        return array, array.data_ptr()

    def from_dlpack(self, capsule: object) -> Any:
        return self._torch.from_dlpack(capsule)

    def owns(self, value: object) -> bool:
        return isinstance(value, self._torch.Tensor) and bool(value.is_cuda)

    def using(self, array: Any) -> Any:
        device = array.get_device()
        return _NOTHING if device == self.device() else self._torch.cuda.device(device)

    def inference(self) -> Any:
        # Not inference_mode, whose tensors would spoil a module's caches for later training.
        return self._torch.set_grad_enabled(False)


class _CuPy(_Library):
    name = "cupy"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self.out_of_memory = cupy.cuda.memory.OutOfMemoryError

    def device(self) -> int:
        return int(self._cupy.cuda.runtime.getDevice())

    def stream(self) -> int:
        return int(self._cupy.cuda.get_current_stream().ptr)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return self._cupy.empty(shape, dtype.in_numpy())

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> tuple[Any, int]:
        array = self.empty(shape, dtype)
        return array, array.data.ptr

    def from_dlpack(self, capsule: object) -> Any:
        return self._cupy.from_dlpack(capsule)

    def owns(self, value: object) -> bool:
        return isinstance(value, self._cupy.ndarray)

    def using(self, array: Any) -> Any:
        device = array.data.device_id
        return _NOTHING if device == self.device() else self._cupy.cuda.Device(device)


class _Jax(Framework):
    """Serves only to make new arrays: JAX shows no stream, and nobody may write its arrays."""

    name = "jax"

    def __init__(self, jax: Any) -> None:
        self._jax = jax
        # A compiled function's result shares its memory with no other array.
        self._empty = jax.jit(jax.numpy.empty, static_argnums=(0, 1))

    def device(self) -> int:
        device = self._jax.config.jax_default_device
        if device is None or isinstance(device, str):
            device = self._jax.local_devices(backend=device)[0]
        if device.platform != "gpu":
            raise RuntimeError(f"JAX's default device is {device}, and has to be a GPU")
        return int(device.local_hardware_id)

    def stream(self) -> int:
        return 0

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return self._empty(shape, dtype.in_numpy())

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> tuple[Any, int]:
        array = self.empty(shape, dtype).block_until_ready()
        return array, array.unsafe_buffer_pointer()

    def dtype_for(self, dtype: DType) -> DType:
        return dtypes.from_numpy(self._jax.dtypes.canonicalize_dtype(dtype.in_numpy()), "an array")

    def from_dlpack(self, capsule: object) -> Any:
        raise TypeError("JAX takes no capsule")

    def owns(self, value: object) -> bool:
        return isinstance(value, self._jax.Array)


_jax = cache(_Jax)
_KNOWN = {known.name: cache(known) for known in (_PyTorch, _CuPy)}
Like = ModuleType | Framework


def framework_like(like: Like) -> Framework:
    if known := _KNOWN.get(getattr(like, "__name__", "")):
        return known(like)
    if isinstance(like, Framework):
        return like
    raise TypeError(
        "like has to be the module torch or cupy, a Framework or, for copies, jax, and is "
        f"{like!r:.80}"
    )


def framework_to_fill(like: Like) -> Framework:
    """For new arrays that a copy fills, which may be JAX's too."""
    return _jax(like) if getattr(like, "__name__", "") == _Jax.name else framework_like(like)


def framework_of(array: object) -> Framework | None:
    for name, known in _KNOWN.items():
        if (module := sys.modules.get(name)) and (framework := known(module)).owns(array):
            return framework
    return None
