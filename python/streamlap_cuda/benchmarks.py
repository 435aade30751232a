"""The suite's figures for a pipeline's function."""

import csv as csv_format
import dataclasses
import gc
import io
import math
import os
import re
import sys
import warnings
from typing import Any

from .arrays import Memory
from .calls import Call
from .functions import whole_number
from .pipelines import Pipeline
from .process import require_gpu

NAME = re.compile(r"\w[\w.-]*")


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """`rows` are those of the CSV, by column. Printed, it is the suite's table."""

    rows: list[dict[str, str]]
    table: str

    def __repr__(self) -> str:
        return self.table


def _snapshot(array: Memory, stream: int) -> Memory:
    copy = array.read(stream)
    return dataclasses.replace(
        array, array=copy, address=copy.ctypes.data, strides=None, device=None
    )


def _cupti_is_free() -> bool:
    """Newer versions of PyTorch's profiler use CUPTI without subscribing, which hides them from it.

    PyTorch's own flags miss a profiler's warm-up or another thread's, so this looks for the object.
    """
    if (profiler := sys.modules.get("torch.autograd.profiler")) is None:
        return True
    gc.collect()
    found = (each for each in gc.get_referrers(profiler.profile) if type(each) is profiler.profile)
    if not any(each.entered for each in found):
        return True
    warnings.warn(
        "the overlap and busy columns stay empty, since PyTorch's profiler holds CUPTI; for them, "
        "benchmark in a process that has not profiled",
        stacklevel=3,
    )
    return False


def benchmark(
    pipeline: Pipeline,
    /,
    *inputs: Any,
    out: Any = None,
    csv: str | os.PathLike[str] | None = None,
    name: str | None = None,
    repetitions: int = 3,
    min_time: float = 0.05,
    trace: bool = True,
    **parameters: Any,
) -> Results:
    """Calls the pipeline, then times its function under each schedule, on copies of the inputs.

    Every row is verified against the result of that call.

    Args:
        csv: A file for the rows, which `streamlap compare` and `streamlap report` read.
        name: Of the workload in the rows; by default the function's.
        min_time: Seconds for each repetition of a case.
        trace: Whether to measure overlap with CUPTI, unless a profiler holds it.
    """
    if not isinstance(pipeline, Pipeline):
        raise TypeError("benchmark takes what pipeline() returns, not the function itself")
    if name is not None and not NAME.fullmatch(name):
        raise ValueError(f"a name has letters, digits, '_', '.' and '-', unlike {name!r}")
    repetitions = whole_number("repetitions", repetitions, most=1_000_000)
    if not 0 <= min_time < math.inf:
        raise ValueError(f"min_time is a number of seconds, and cannot be {min_time}")
    require_gpu()
    from . import _suite

    trace = bool(trace) and _cupti_is_free()

    def measure(call: Call) -> tuple[str, str]:
        function, first = call.function, call.inputs[0]
        if call.rows == 0:
            raise ValueError("there are no rows to time")
        if not function.is_row_wise:
            raise ValueError("the suite verifies row by row, so it times no reduce or max_per_row")
        own_name = re.sub(
            r"\W", "", getattr(function.body, "__name__", type(function.body).__name__)
        )
        path = "" if csv is None else os.fspath(csv)
        suite = _suite.Benchmark(call.device, trace, repetitions, min_time, path)
        given = [_snapshot(array, call.stream) for array in call.inputs]
        with pipeline.prepared(call) as (chunks, signature):
            pipeline.run(chunks, signature)
            outputs, call.inputs = call.outputs, given
            call.outputs = [_snapshot(array, call.stream) for array in outputs]
            try:
                return suite.run(
                    (
                        name or own_name,
                        call.framework.name,
                        first.dtype.name,
                        math.prod(first.shape),
                    ),
                    chunks.declarations(),
                    chunks.arrays(),
                    function.rows or 1,
                    pipeline.tolerance,
                    chunks.launch,
                    call.stream,
                )
            finally:
                call.outputs = outputs

    text, table = pipeline.in_turn(measure, inputs, out, parameters)
    return Results(list(csv_format.DictReader(io.StringIO(text))), table)
