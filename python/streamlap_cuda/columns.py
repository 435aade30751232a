"""The columns of pandas and Arrow, as NumPy arrays. Neither library is imported from here."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_a(kind: type, module: str, *names: str) -> bool:
    """Whoever has such a value has imported its library."""
    library = sys.modules.get(module)
    return library is not None and issubclass(kind, tuple(getattr(library, it) for it in names))


def _is_arrows(kind: type) -> bool:
    return is_a(kind, "pyarrow", "Array", "ChunkedArray")


def _is_column(kind: type) -> bool:
    return _is_arrows(kind) or is_a(kind, "pandas", "Series", "Index")


_is_column_type: Callable[[type], bool] = lru_cache(maxsize=256)(_is_column)


def is_column(value: object) -> bool:
    return _is_column_type(type(value))


def _refuse_missing(name: str, count: int, remedy: str) -> None:
    if count:
        raise ValueError(f"{name} has missing values ({count}); replace them with {remedy}()")


def _from_arrow(column: Any, name: str) -> NDArray[Any]:
    arrow = sys.modules["pyarrow"]
    if isinstance(column, arrow.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    _refuse_missing(name, column.null_count, "fill_null")
    if arrow.types.is_fixed_size_list(column.type):
        values = _from_arrow(column.flatten(), name)
        return values.reshape(len(column), column.type.list_size, *values.shape[1:])
    return np.asarray(column)


def values_of(column: Any, name: str) -> NDArray[Any]:
    """The column's own memory, unless that is in several chunks, or holds bits or codes."""
    if _is_arrows(type(column)):
        return _from_arrow(column, name)
    # In a plain column of floats, NaN is a value.
    if not isinstance(column.dtype, np.dtype):
        _refuse_missing(name, column.isna().sum(), "fillna")
    return np.asarray(column)
