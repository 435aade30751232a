"""A short cut through `whole` for the usual small call: contiguous NumPy arrays in and out.

Describing its arguments in full would take as long as its copies. Whatever is unusual, or wrong,
goes the general way, which gives the same results and all the errors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native, dtypes
from .calls import Call, dtype_of
from .functions import Function
from .trees import LEAF, Tree, flatten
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


def run_small(
    function: Function, inputs: Sequence[Any], tree: Tree | None, out: Any, keywords: dict[str, Any]
) -> Any:
    """`inputs` are the leaves of `tree`, if there is one."""
    rows, step = len(inputs[0]), function.rows
    if step is None or rows <= step:
        return _piece(function, inputs, tree, out, keywords)
    results = []
    for first in range(0, rows, step):
        batch = slice(first, first + step)
        arrays, part = [array[batch] for array in inputs], None if out is None else out[batch]
        results.append(_piece(function, arrays, tree, part, keywords))
    if out is not None:
        return out
    joined = flatten(results[0])[1]
    parts = zip(*[joined.leaves_of(it, "a later batch's result") for it in results], strict=True)
    return joined.rebuild([np.concatenate(part, casting="no") for part in parts])


def _piece(
    function: Function, inputs: Sequence[Any], tree: Tree | None, out: Any, keywords: dict[str, Any]
) -> Any:
    framework = function.framework
    device, stream = framework.device(), framework.stream()
    arguments, addresses = [], []
    for array in inputs:
        argument, address = framework.allocate(array.shape, dtypes.from_numpy(array.dtype, ""))
        arguments.append(argument)
        addresses.append(address)
    _native.send_arrays(addresses, inputs, device, stream)
    returned = function.body(*(tree.rebuild(arguments) if tree else arguments), **keywords)

    results, structure = flatten(returned)
    targets, addresses = [], []
    for result in results if out is None or structure is LEAF else ():
        source = framework.address_of(result, device, stream)
        if not source or not function.allows(shape := result.shape, len(inputs[0])):
            break
        dtype = dtype_of(result).in_numpy()
        if out is not None and (out.shape != shape or out.dtype != dtype):
            break
        targets.append(np.empty(shape, dtype) if out is None else out)
        addresses.append(source)
    if not targets or len(targets) < len(results):
        call = Call(function, inputs, out, {})
        call.stream = stream
        return deliver(call, call.results_of(returned, arguments, []))
    _native.download_arrays(addresses, targets, device, stream)
    return structure.rebuild(
        [it if it.ndim else it[()] for it in targets] if function.reduce is not None else targets
    )
