"""What the library's output check leaves to Python: the results' shapes, and the error."""

import re
from typing import Any, NamedTuple

import numpy as np

from .arrays import RowType
from .calls import Call
from .functions import Function
from .trees import LEAF, Tree

# A compiler makes special code for a single row.
SAMPLE_ROWS = 4
# A filter keeps too little of less, and a reduction such as `topk` may refuse it.
SAMPLE_BYTES_UNLESS_ROW_WISE = 2 << 20


class NotRowWiseError(ValueError):
    """The function's result would depend on where the chunks end."""


def not_row_wise(fault: Exception, function: Function) -> NotRowWiseError:
    cause = re.sub(r"\bitem", "row", str(fault).partition(";")[0].replace("the launch", "it"))
    if function.reduce is not None:
        rule = (
            "Two chunks' results, reduced, have to give the result for both together. For a mean, "
            "return the sum and len(x), and divide afterwards"
        )
    elif function.max_per_row:
        rule = "What a row gives may depend only on that row, and results keep the rows' order"
    else:
        rule = (
            "A row of the result may depend only on the same row of the inputs and on those within "
            "halo=, and all of 'out' has to be written and none read"
        )
    return NotRowWiseError(
        f"the function is not row-wise: {cause}. {rule}. If only rounding differs, give "
        "tolerance=; for a random function, check=False; for batches of your own size, rows=."
    )


class Returned(NamedTuple):
    types: list[RowType]
    tree: Tree

    def make_outputs(self, call: Call) -> None:
        # Pages that a filter leaves untouched take no memory.
        rows = (
            ()
            if call.function.reduce is not None
            else (call.rows * (call.function.max_per_row or 1),)
        )
        arrays = [np.empty(rows + shape, dtype.in_numpy()) for shape, dtype in self.types]
        call.set_outputs(arrays, self.tree)


def first_results(call: Call, count: int) -> tuple[list[Any], Returned]:
    """Calls the function on the first rows, with their halo."""
    count = min(call.rows, count + call.function.halo)
    results = call.apply(call.copies_on_gpu(call.inputs, count), [])
    call.require_rows(results, count)
    return results, Returned(call.types_of(results), call.tree or LEAF)


def find_returned(call: Call) -> Returned:
    count = SAMPLE_ROWS + call.function.halo
    if not call.function.is_row_wise:
        count += SAMPLE_BYTES_UNLESS_ROW_WISE // sum(array.row.size for array in call.inputs)
    call.sample_rows = min(call.rows, count)
    return first_results(call, count)[1]
