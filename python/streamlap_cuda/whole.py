"""A call in one piece: an upload, the function once, and a download.

That is the plain way with faster copies, so there is nothing to check or to tune.
"""

import dataclasses
from typing import Any

import numpy as np

from . import _native
from .arrays import Memory, memory_of
from .calls import Call

# Below this, overlap saves less than a millisecond, and the first check would cost several.
MOST_BYTES = 64 << 20
# Where a halo is this large a share of the rows, chunks repeat more work than they overlap.
ROWS_PER_HALO, MOST_BYTES_WITH_HALO = 32, 4 << 30


def goes_whole(call: Call, most_bytes: float) -> bool:
    function = call.function
    if function.rows is not None:
        return call.rows <= function.rows
    size = 0
    for array in call.inputs + call.outputs:
        size += array.size
    usual = MOST_BYTES_WITH_HALO if call.rows <= ROWS_PER_HALO * function.halo else MOST_BYTES
    return size <= min(usual, most_bytes) or call.rows == 0


def _contiguous(call: Call, result: Any) -> Memory:
    try:
        memory = memory_of(result, "a result", call.stream)
    except ValueError:  # it is strided, or has PyTorch's negative or conjugate bit
        memory = None
    if memory is None or memory.device != call.device:
        return memory_of(call.copy(result), "a result", call.stream)
    return memory


def run_whole(call: Call) -> Any:
    """Writes nothing to the outputs if it runs out of memory."""
    # With the old values of `out`, it does not matter what the function reads or leaves of it.
    arrays = call.copies_on_gpu(call.inputs + call.outputs if call.gives_out else call.inputs)
    results = call.apply(arrays[: len(call.inputs)], arrays[len(call.inputs) :])
    if call.outputs:
        call.require_fit(results, call.rows)
    else:
        call.require_rows(results, call.rows)
    sources = [_contiguous(call, result) for result in results]
    if not call.outputs:
        arrays = [np.empty(source.shape, source.dtype.in_numpy()) for source in sources]
        _store(call, sources, [memory_of(array, "out", 0) for array in arrays])
        return call.rebuilt(arrays)
    call.has_written = True
    if not call.function.max_per_row:
        _store(call, sources, call.outputs)
        return call.out
    pairs = zip(call.outputs, sources, strict=True)
    _store(call, sources, [dataclasses.replace(out, shape=source.shape) for out, source in pairs])
    return call.result([source.rows for source in sources])


def _store(call: Call, sources: list[Memory], outputs: list[Memory]) -> None:
    downloads = []
    for source, output in zip(sources, outputs, strict=True):
        if output.device is None:
            downloads.append((source.address, output.view()))
        elif source.size:
            call.view(output)[...] = source.array
    if downloads:
        _native.download(downloads, call.device, call.stream)
    if len(downloads) < len(outputs):
        _native.synchronize(call.device, call.stream)
