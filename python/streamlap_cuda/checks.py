"""Tries the function on a few rows, to learn what it returns and whether it is row-wise.

Rounding depends on a chunk's length, so a comparison of chunks with the whole has to be lenient,
and would miss the small effect of, say, subtracting a mean. A second comparison keeps the length
and changes only the other rows, which leaves the rounding as it was.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from .arrays import Bytes, RowType, memory_of
from .calls import Call
from .dtypes import DType

MOST_ROWS = 64
LEAST_ROWS = 4
ENOUGH_BYTES = 1 << 20


class Rounding(NamedTuple):
    """Shares of a value's magnitude plus the typical one, by which it may differ."""

    other_length: float
    same_length: float  # atomic sums are never quite repeatable


# float32 has room for TF32, which PyTorch's convolutions use by default.
_SINGLE, _DOUBLE = Rounding(5e-3, 1e-6), Rounding(1e-6, 1e-14)
ROUNDING = {
    "float16": Rounding(2e-2, 1e-6),
    "bfloat16": Rounding(1e-1, 1e-6),
    "float32": _SINGLE,
    "complex64": _SINGLE,
    "float64": _DOUBLE,
    "complex128": _DOUBLE,
}


class NotRowWiseError(ValueError):
    """The function's result would depend on where the chunks end."""


class Findings(NamedTuple):
    outputs: list[RowType]
    several: bool
    margins: tuple[float, float] | None  # absolute and relative, for the library's own check


def sample_rows(call: Call) -> range:
    """Spread over the arrays, whose first rows are often blank."""
    row_size = sum(array.row.size for array in call.inputs)
    wanted = min(max(ENOUGH_BYTES // row_size, LEAST_ROWS), MOST_ROWS) + 4 * call.function.halo
    return range(0, call.rows, max(1, call.rows // wanted))[:wanted]


def _values(raw: Bytes, dtype: DType) -> NDArray[np.float64]:
    if dtype.name == "bfloat16":
        return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    real = {"complex64": "float32", "complex128": "float64"}.get(dtype.name, dtype.name)
    return raw.view(real).astype(np.float64)


def _typical(raw: Bytes, dtype: DType) -> float:
    """Not the largest, which may be a marker for missing data."""
    sizes = np.abs(_values(raw, dtype))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if sizes.size == 0:
        return 0.0
    rank = sizes.size * 9 // 10
    return float(np.partition(sizes, rank)[rank])


class _Trial:
    def __init__(self, call: Call, tolerance: float | None) -> None:
        self._call, self._tolerance = call, tolerance
        rows = sample_rows(call)
        self._count = len(rows)
        self._sample = [array.read(rows, call.stream) for array in call.inputs]
        self.outputs, self._whole = self._run(self._sample, fill=0)
        self._typical = [
            _typical(raw, row.dtype) if row.dtype.name in ROUNDING else 0.0
            for raw, row in zip(self._whole, self.outputs, strict=True)
        ]

    def _upload(self, raw: Bytes, row: RowType) -> Any:
        call = self._call
        array = call.framework.empty((len(raw), *row.shape), row.dtype)
        address = memory_of(array, "a sample", call.stream).address
        _native.upload(address, raw.ctypes.data, raw.size, call.device, call.stream)
        return array

    def _download(self, result: Any, row: RowType) -> Bytes:
        call = self._call
        dense = call.framework.empty(tuple(result.shape), row.dtype)
        dense[...] = result
        return memory_of(dense, "a result", call.stream).read(range(result.shape[0]), call.stream)

    def _run(self, sample: list[Bytes], fill: int = 0x41) -> tuple[list[RowType], list[Bytes]]:
        call, rows = self._call, len(sample[0])
        inputs = [self._upload(raw, it.row) for raw, it in zip(sample, call.inputs, strict=True)]
        outputs = [
            self._upload(np.full((rows, out.row.size), fill, np.uint8), out.row)
            for out in (call.outputs if call.gives_out else [])
        ]
        results = call.apply(inputs, outputs)
        if call.outputs:
            call.require_fit(results, rows)
        types = call.row_types(results, rows)
        return types, [self._download(*pair) for pair in zip(results, types, strict=True)]

    def _share(self, dtype: DType, same_length: bool) -> float:
        rounding = ROUNDING[dtype.name]
        usual = rounding.same_length if same_length else rounding.other_length
        return usual if self._tolerance is None else self._tolerance

    def margins(self) -> tuple[float, float] | None:
        pairs = [
            (self._share(row.dtype, same_length=False), typical)
            for row, typical in zip(self.outputs, self._typical, strict=True)
            if row.dtype.name in ROUNDING
        ]
        if not pairs:
            return None
        return max(share * typical for share, typical in pairs), max(share for share, _ in pairs)

    def _difference(self, index: int, whole: Bytes, part: Bytes, same_length: bool) -> str | None:
        dtype = self.outputs[index].dtype
        if np.array_equal(whole, part):
            return None
        if dtype.name not in ROUNDING:
            return "other values"
        wanted, found = _values(whole, dtype), _values(part, dtype)
        differs = (wanted != found) & ~(np.isnan(wanted) & np.isnan(found))
        shares = np.abs(found - wanted)[differs] / (np.abs(wanted[differs]) + self._typical[index])
        worst = np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(initial=0)
        allowed = self._share(dtype, same_length)
        if worst <= allowed:
            return None
        return f"values that differ by {worst:.2g} of their size, where {allowed:g} is allowed"

    def _compare(self, sample: list[Bytes], first: int, kept: range, change: str) -> None:
        types, results = self._run(sample)
        same_length = len(sample[0]) == self._count
        for index, whole in enumerate(self._whole):
            if types != self.outputs:
                difference: str | None = "another shape or dtype"
            else:
                part = results[index][kept.start - first : kept.stop - first]
                wanted = whole[kept.start : kept.stop]
                difference = self._difference(index, wanted, part, same_length)
            if difference:
                raise NotRowWiseError(
                    f"the function is not row-wise: {change}, result {index} has {difference}. "
                    "A row of the result may depend only on the same row of the inputs and on "
                    "those within halo=, and all of 'out' has to be written and none read. If "
                    "only rounding differs, give tolerance=; for a random function, check=False."
                )

    def require_row_wise(self) -> None:
        count, halo = self._count, self._call.function.halo
        if count < 2:
            return
        cut = count // 2
        for kept in (range(cut), range(cut, count)):
            first, end = max(0, kept.start - halo), min(count, kept.stop + halo)
            part = [raw[first:end] for raw in self._sample]
            self._compare(part, first, kept, "when the rows are divided")
            order = np.arange(count).clip(first, end - 1)
            others = [raw[order] for raw in self._sample]
            self._compare(others, 0, kept, "when other rows are changed")


def examine(call: Call, tolerance: float | None, check: bool) -> Findings:
    with np.errstate(all="ignore"):
        trial = _Trial(call, tolerance)
        if check:
            trial.require_row_wise()
    return Findings(trial.outputs, call.several, trial.margins())
