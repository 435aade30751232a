"""The user's function, and what is fixed about how it is called."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .frameworks import Framework
from .reductions import REDUCERS, Reducer


def whole_number(name: str, value: int, least: int = 1, most: int = 1 << 48) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{name} has to be an integer, and is {value!r:.80}")
    if not least <= value <= most:
        raise ValueError(f"{name} has to be from {least} to {most:,}, and is {value}")
    return int(value)


class Function:
    """Refuses options that do not fit together. They mean what `pipeline` says."""

    def __init__(
        self,
        body: Callable[..., Any],
        framework: Framework,
        *,
        halo: int,
        rows: int | None,
        reduce: Reducer | None,
        max_per_row: int | None,
    ) -> None:
        if not callable(body):
            raise TypeError(f"the function is of type {type(body).__name__}, which is not callable")
        if not (reduce is None or callable(reduce) or reduce in tuple(REDUCERS)):
            raise ValueError(
                f"reduce has to be 'sum', 'min', 'max' or a function of two results, and is "
                f"{reduce!r:.80}"
            )
        self.body, self.framework = body, framework
        # These take an iterable, or compare whole arrays.
        self.reduce = reduce.__name__ if reduce in (sum, min, max) else reduce
        self.halo = whole_number("halo", halo, least=0)
        self.rows = None if rows is None else whole_number("rows", rows)
        self.max_per_row = None if max_per_row is None else whole_number("max_per_row", max_per_row)
        self.is_row_wise = reduce is None and max_per_row is None
        if reduce is not None and max_per_row is not None:
            raise ValueError("reduce combines the results, and max_per_row joins them; give one")
        if halo and not self.is_row_wise:
            raise ValueError(
                "a halo goes with neither reduce nor max_per_row, since its rows would count twice"
            )
        try:
            out = inspect.signature(body).parameters.get("out") if self.is_row_wise else None
        except ValueError:  # many built-in functions have no signature
            out = None
        self.takes_out = out is not None
        self.needs_out = out is not None and out.default is out.empty
        # Whether it holds on to its arguments, as a hook or a cache may. Unless it is known not to,
        # it gets copies, since a chunk's memory serves the next chunk.
        self.keeps: bool | None = None
