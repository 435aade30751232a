"""A short cut through `whole` for the usual small call: contiguous NumPy arrays in, and one out.

Describing its arguments in full would take as long as its copies. Whatever is unusual, or wrong,
goes the general way, which gives the same results and all the errors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native, dtypes
from .arrays import describe
from .calls import Call
from .functions import Function
from .trees import flatten
from .whole import deliver

MOST_BYTES = 1 << 20
# More batches than this repay the setting up of chunks.
MOST_BATCHES = 16
_SCALARS = frozenset({bool, int, float, str, type(None)})


def is_small(
    function: Function, inputs: Sequence[Any], out: Any, keywords: dict[str, Any], most_bytes: float
) -> bool:
    if not inputs or type(inputs[0]) is not np.ndarray or not inputs[0].ndim:
        return False
    rows, size = len(inputs[0]), 0
    for array in inputs if out is None else (*inputs, out):
        if type(array) is not np.ndarray or array.shape[:1] != (rows,) or not array.size:
            return False
        if not array.flags.c_contiguous or not dtypes.is_known(array.dtype):
            return False
        size += array.nbytes
    for value in keywords.values():
        if type(value) not in _SCALARS and not function.framework.owns(value):
            return False
    if size > MOST_BYTES or size > most_bytes or function.needs_out:
        return False
    if out is not None and (
        function.takes_out or not (function.is_row_wise and out.flags.writeable)
    ):
        return False
    return function.rows is None or rows <= function.rows or _are_few_batches(function, inputs, out)


def _are_few_batches(function: Function, inputs: Sequence[Any], out: Any) -> bool:
    """And whether each can go alone."""
    if function.reduce is not None or function.halo:
        return False
    overlaps = out is not None and any(np.may_share_memory(out, array) for array in inputs)
    return len(inputs[0]) <= MOST_BATCHES * (function.rows or 0) and not overlaps


def run_small(function: Function, inputs: Sequence[Any], out: Any, keywords: dict[str, Any]) -> Any:
    rows, step = len(inputs[0]), function.rows
    if step is None or rows <= step:
        return _piece(function, inputs, out, keywords)
    results = []
    for first in range(0, rows, step):
        batch = slice(first, first + step)
        arrays = [array[batch] for array in inputs]
        results.append(_piece(function, arrays, None if out is None else out[batch], keywords))
    if out is not None:
        return out
    tree = flatten(results[0])[1]
    parts = zip(*[tree.leaves_of(it, "a later batch's result") for it in results], strict=True)
    return tree.rebuild([np.concatenate(part, casting="no") for part in parts])


def _piece(function: Function, inputs: Sequence[Any], out: Any, keywords: dict[str, Any]) -> Any:
    framework = function.framework
    device, stream = framework.device(), framework.stream()
    arguments, uploads = [], []
    for array in inputs:
        shape, dtype = array.shape, dtypes.from_numpy(array.dtype, "input")
        argument, address = framework.allocate(shape, dtype)
        arguments.append(argument)
        uploads.append((address, (_native.address_of(array), shape, None, dtype, dtype, None)))
    _native.send(uploads, device, stream)
    returned = function.body(*arguments, **keywords)
    try:
        result = describe(returned, "", stream) if framework.owns(returned) else None
    except (TypeError, ValueError):
        result = None
    if result and result.device == device and not result.strides:
        shape, dtype = result.shape, result.dtype
        target = np.empty(shape, dtype.in_numpy()) if out is None else out
        fits = out is None or (out.shape == shape and dtypes.from_numpy(out.dtype, "out") == dtype)
        if fits and function.allows(shape, len(inputs[0])):
            view = _native.address_of(target), shape, None, dtype, dtype, None
            _native.download([(result.address, view)], device, stream)
            return target if shape else target[()]
    call = Call(function, inputs, out, {})
    call.stream = stream
    return deliver(call, call.results_of(returned, arguments, []))
