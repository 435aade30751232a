"""The types of elements, under the names that NumPy, PyTorch and CuPy share."""

import importlib
from functools import cache
from typing import Any, NamedTuple

import numpy as np

# By DLPack's code.
_KINDS = {0: "integer", 1: "integer", 5: "complex", 6: "bool"}


class DType(NamedTuple):
    name: str
    code: int  # DLPack's
    bits: int

    @property
    def size(self) -> int:
        return self.bits // 8

    @property
    def kind(self) -> str:
        return _KINDS.get(self.code, "float")

    @cache  # noqa: B019, since there are few dtypes and they live for ever
    def in_numpy(self) -> np.dtype[Any]:
        if self.name.startswith(("bfloat", "float8")):
            try:
                importlib.import_module("ml_dtypes")
            except ImportError:
                raise TypeError(
                    f"NumPy has {self.name} only with the package ml_dtypes; install that, or "
                    "give a tensor as out"
                ) from None
        return np.dtype(self.name)


_ALL = (
    *(DType(f"int{bits}", 0, bits) for bits in (8, 16, 32, 64)),
    *(DType(f"uint{bits}", 1, bits) for bits in (8, 16, 32, 64)),
    *(DType(f"float{bits}", 2, bits) for bits in (16, 32, 64)),
    DType("bfloat16", 4, 16),
    *(DType(f"complex{bits}", 5, bits) for bits in (64, 128)),
    DType("bool", 6, 8),
    DType("float8_e4m3fn", 10, 8),
    DType("float8_e5m2", 12, 8),
)
_BY_NAME = {dtype.name: dtype for dtype in _ALL}
_BY_DLPACK = {(dtype.code, dtype.bits): dtype for dtype in _ALL}
# NumPy takes microseconds to name a dtype.
_BY_NUMPY: dict[np.dtype[Any], DType] = {}


def from_numpy(dtype: np.dtype[Any], array_name: str) -> DType:
    if known := _BY_NUMPY.get(dtype):
        return known
    if not dtype.isnative:
        raise TypeError(
            f"{array_name} has the dtype {dtype.str}, whose byte order is not the GPU's; convert "
            "it with astype(dtype.newbyteorder())"
        )
    return _BY_NUMPY.setdefault(dtype, from_name(dtype.name, array_name))


def from_name(name: str, array_name: str) -> DType:
    """The name may have a prefix, as "torch.float32" does."""
    if (known := _BY_NAME.get(name.rpartition(".")[2])) is None:
        raise TypeError(f"{array_name} has the dtype {name}, which is not supported")
    return known


def from_any(dtype: Any, name: str) -> DType:
    """From a dtype of NumPy, PyTorch or JAX, or from its name."""
    if type(dtype).__module__ == "torch" or (isinstance(dtype, str) and dtype in _BY_NAME):
        return from_name(str(dtype), name)
    try:
        in_numpy = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"{name} has to be a dtype, and is {dtype!r:.80}") from None
    return from_numpy(in_numpy, name)


_CONVERSIONS = {
    "bool": ("integer", "float"),
    "integer": ("integer", "float"),
    "float": ("float",),
    "complex": ("complex",),
}


def require_convertible(source: DType, target: DType, array_name: str) -> DType:
    has_float8 = source.name.startswith("float8") or target.name.startswith("float8")
    if source != target and (has_float8 or target.kind not in _CONVERSIONS[source.kind]):
        raise TypeError(
            f"{array_name} has the dtype {source.name}, which a copy does not convert to "
            f"{target.name}"
        )
    return target


def from_dlpack(code: int, bits: int, array_name: str) -> DType:
    if (known := _BY_DLPACK.get((code, bits))) is None:
        raise TypeError(f"{array_name} has an unknown dtype (DLPack code {code}, {bits} bits)")
    return known
