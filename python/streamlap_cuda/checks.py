"""What the library's output check leaves to Python: the results' shapes, and the error."""

from typing import Any, NamedTuple

from .arrays import Memory, RowType, memory_of, write_bytes
from .calls import Call

# A compiler makes special code for a single row.
SAMPLE_ROWS = 4


class NotRowWiseError(ValueError):
    """The function's result would depend on where the chunks end."""


def not_row_wise(fault: Exception) -> NotRowWiseError:
    cause = str(fault).partition(";")[0].replace("the launch", "it").replace("item", "row")
    return NotRowWiseError(
        f"the function is not row-wise: {cause}. A row of the result may depend only on the same "
        "row of the inputs and on those within halo=, and all of 'out' has to be written and none "
        "read. If only rounding differs, give tolerance=; for a random function, check=False."
    )


class Returned(NamedTuple):
    rows: list[RowType]
    several: bool


def _first_rows(call: Call, array: Memory, count: int) -> Any:
    raw = array.read(range(count), call.stream)
    rows = call.framework.empty((count, *array.row.shape), array.dtype)
    address = memory_of(rows, "a sample", call.stream).address
    write_bytes(address, raw, call.device, call.stream)
    return rows


def find_returned(call: Call) -> Returned:
    """Calls the function on the first few rows."""
    count = min(call.rows, SAMPLE_ROWS + 2 * call.function.halo)
    results = call.apply([_first_rows(call, array, count) for array in call.inputs], [])
    return Returned(call.row_types(results, count), call.several)
