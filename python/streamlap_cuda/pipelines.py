"""A function of GPU arrays, applied to host arrays chunk by chunk."""

import itertools
import math
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from . import _native
from .calls import Call
from .checks import (
    SAMPLE_BYTES_UNLESS_ROW_WISE,
    NotRowWiseError,
    Returned,
    find_returned,
    first_results,
    not_row_wise,
)
from .chunks import Chunks
from .effects import Watch, require_uploads_unchanged
from .frameworks import Like, count_write, framework_like
from .functions import Function, whole_number
from .process import require_gpu
from .reductions import Reducer
from .survey import Survey
from .switching import short_switch_interval
from .whole import goes_whole, run_whole

Progress = Callable[[int, int], object]

MOST_SIGNATURES = 64
# If chunks this small exhaust the GPU, their size is not the cause.
LEAST_MEMORY = 4 << 10
# A limit on device memory is shared by this many chunks.
SLOTS = 4


class _OutdatedError(ValueError):
    """The results have other shapes or dtypes than in earlier calls with the same signature."""


@dataclass
class _Known:
    """What earlier calls with one signature have shown."""

    returned: Returned | None  # if the calls give no outputs
    number: int = field(default_factory=itertools.count().__next__)
    calls: int = 0


def _print_progress(done: int, total: int) -> None:
    end = "\n" if done == total else ""
    print(f"\r{done:,} of {total:,} rows ({done * 100 // total}%)", end=end, file=sys.stderr)


def _reporting(chunks: Chunks, progress: Progress) -> "_native.Launch":
    next_report = 0

    def launch(
        offset: int, count: int, total: int, addresses: list[int], sample: "_native.Sample"
    ) -> list[int]:
        nonlocal next_report
        if not sample and offset >= next_report:
            next_report = offset + 1 + total // 1000
            progress(offset, total)
        return chunks.launch(offset, count, total, addresses, sample)

    return launch


def _less_memory(chunks: Chunks) -> int | None:
    """A limit that makes chunks smaller than the one that failed, if the call can begin again."""
    call = chunks.call
    rows, chunks.last_rows = chunks.last_rows // 4, 0
    memory = sum(
        size * (SLOTS if role == "state" else rows) for _, role, size, *_ in chunks.declarations()
    )
    spoilt_inputs = any(index is not None for index in call.in_place())
    too_small = rows <= 2 * call.function.halo + 1 or memory < LEAST_MEMORY
    return None if spoilt_inputs or too_small or call.function.rows else memory


def _layout(call: Call) -> Hashable:
    """The kinds of array, whatever their length."""
    kinds = [(it.row, it.strides is None, it.device) for it in call.inputs + call.outputs]
    return call.device, *kinds, *call.in_place(), call.input_tree, call.tree


class Pipeline:
    """Made by `pipeline`. Calls from several threads take turns."""

    def __init__(
        self,
        function: Function,
        *,
        tolerance: float | None,
        check: bool,
        device_memory: int | None,
        progress: Progress | None,
    ) -> None:
        self._function = function
        self.tolerance, self._check = tolerance, check
        self._device_memory, self._progress = device_memory, progress
        self._most_whole = math.inf if device_memory is None else device_memory / SLOTS
        self._known: dict[Hashable, _Known] = {}
        self._natives: dict[int, _native.Pipeline] = {}  # by device
        self._latest: int | str = ""  # the device of a divided call, or else the report
        self._lock = threading.RLock()
        self._running = False
        self._unwatched_calls = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the function and the options, and checks and tunes for itself."""
        function = self._function
        remake = partial(
            pipeline,
            like=function.framework,
            rows=function.rows,
            reduce=function.reduce,
            max_per_row=function.max_per_row,
            halo=function.halo,
            tolerance=self.tolerance,
            check=self._check,
            device_memory=self._device_memory,
            progress=self._progress or False,
        )
        return remake, (function.body,)

    def __call__(self, /, *inputs: Any, out: Any = None, **parameters: Any) -> Any:
        """Divides `inputs` and `out` along axis 0, and returns `out` when it is complete.

        Both may be nested in dicts, lists and tuples. Without `out`, the results are new NumPy
        arrays. `parameters` reach the function whole, arrays among them on the GPU.
        """
        return self.in_turn(self._answer, inputs, out, parameters)

    @property
    def report(self) -> str:
        """The best plan so far for calls like the latest, and the time of each one tried."""
        with self._lock:
            latest = self._latest
            return latest if isinstance(latest, str) else self._natives[latest].report()

    def in_turn(
        self,
        work: Callable[[Call], Any],
        inputs: tuple[Any, ...],
        out: Any,
        parameters: dict[str, Any],
    ) -> Any:
        require_gpu()
        with self._lock, self._function.framework.inference():
            if self._running:
                raise RuntimeError("a pipeline was called from its own function")
            call = Call(self._function, inputs, out, parameters)
            self._running = True
            try:
                return work(call)
            finally:
                self._running = False
                # After the watch, since views of one tensor share a counter.
                for output in call.outputs if call.has_written and out is not None else ():
                    count_write(output.array)

    def _answer(self, call: Call) -> Any:
        if call.rows == 0 and call.outputs and call.function.is_row_wise:
            return call.out
        if goes_whole(call, self._most_whole):
            self._latest = "chose one piece, since the call is too small to gain from chunks"
            try:
                result = run_whole(call)
            except call.framework.out_of_memory:
                if call.function.rows or call.rows == 0:
                    raise
                self._most_whole = sum(array.size for array in call.inputs + call.outputs) / 2
            else:
                self._require_uploads_unchanged(call)
                return self._finished(call, result)
        try:
            return self._divided(call)
        except _OutdatedError:
            call.outputs, call.tree, call.misfit = [], None, False
            return self._divided(call)

    def _divided(self, call: Call) -> Any:
        with self.prepared(call) as (chunks, signature):
            counts = self.run(chunks, signature)
        return self._finished(call, call.result(counts))

    def _finished(self, call: Call, result: Any) -> Any:
        if self._progress is not None and call.rows:
            self._progress(call.rows, call.rows)
        return result

    @contextmanager
    def prepared(self, call: Call) -> Iterator[tuple[Chunks, int]]:
        """Gives the call its outputs. Yields its chunks, and the number of its signature."""
        prepare = self._in_batches if call.function.rows else self._watched
        try:
            with short_switch_interval, prepare(call) as (chunks, signature):
                yield chunks, signature
        except Exception as error:
            call.advise(error)
            raise
        chunks.require_nothing_kept()

    @contextmanager
    def _in_batches(self, call: Call) -> Iterator[tuple[Chunks, int]]:
        first = None
        if not call.outputs:
            # The other batches can then go up while the function works on the first.
            _native.synchronize(call.device, call.stream)
            first, returned = first_results(call, call.function.rows or 0)
            returned.make_outputs(call)
        yield Chunks(call, first), 0
        self._require_uploads_unchanged(call)

    def _require_uploads_unchanged(self, call: Call) -> None:
        require_uploads_unchanged(call, self._unwatched_calls)
        self._unwatched_calls += 1

    @contextmanager
    def _watched(self, call: Call) -> Iterator[tuple[Chunks, int]]:
        function, given = call.function, call.outputs
        survey = Survey(function.body, call.parameters, call.framework, bool(given))
        # Where this differs from the last call's, the function may behave in another way.
        key = _layout(call), survey.signature
        known = self._known.get(key)
        try:
            with Watch(call, survey.places, known.calls if known else 0) as watch:
                current = known or self._learn(call, key, watch)
                if current.returned:
                    current.returned.make_outputs(call)
                yield Chunks(call), current.number
        except NotRowWiseError:
            # Earlier passes must not spare the next call its check.
            self._known.pop(key, None)
            raise
        except (TypeError, ValueError) as error:
            if given or not call.misfit or not call.outputs:
                raise
            del self._known[key]
            # A global, a mask's values or autocast can change the results, and no signature shows.
            raise (_OutdatedError(error) if known else not_row_wise(error, function)) from error
        current.calls += 1

    def _learn(self, call: Call, key: Hashable, watch: Watch) -> _Known:
        known = _Known(None if call.outputs else find_returned(call))
        watch.require_unchanged()
        if len(self._known) == MOST_SIGNATURES:
            self._known.clear()
        self._known[key] = known
        return known

    def _runtime(self, device: int, memory: int) -> "_native.Pipeline":
        if (native := self._natives.get(device)) is None:
            function = self._function
            native = self._natives[device] = _native.Pipeline(
                device=device,
                device_memory=memory,
                tolerance=self.tolerance,
                checked=self._check and not function.rows,
                batch=function.rows or 1,
                sample_bytes=None if function.is_row_wise else SAMPLE_BYTES_UNLESS_ROW_WISE,
                # The user's own reduction may need some number of rows, as `topk` does.
                tiny_chunks=not function.is_row_wise and not callable(function.reduce),
            )
        self._latest = device
        return native

    def run(self, chunks: Chunks, signature: int) -> list[int]:
        """Gives the rows that `max_per_row` has left in each output."""
        call = chunks.call
        launch = chunks.launch if self._progress is None else _reporting(chunks, self._progress)
        arguments = chunks.declarations(), signature, chunks.arrays(), launch, call.stream
        memory: int | None = self._device_memory or 0
        while True:
            try:
                return self._runtime(call.device, memory or 0).run(*arguments, bool(chunks.first))
            except _native.LaunchFaultError as fault:
                raise not_row_wise(fault, call.function) from None
            except call.framework.out_of_memory:
                # Only the attempt shows how much the function needs beside its arguments.
                self._latest = ""
                del self._natives[call.device]
                if (memory := _less_memory(chunks)) is None:
                    raise


def pipeline(
    function: Callable[..., Any],
    *,
    like: Like,
    rows: int | None = None,
    reduce: Reducer | None = None,
    max_per_row: int | None = None,
    halo: int = 0,
    tolerance: float | None = None,
    check: bool = True,
    device_memory: int | None = None,
    progress: Progress | bool = False,
) -> Pipeline:
    """Makes a function of GPU arrays into one of host arrays, whose copies overlap its work.

    The function gets some rows of each input, and returns as many rows or writes them to its
    parameter `out`. Without `rows`, a large call also runs it for checks, so one that changes a
    keyword array, a module's buffer or another array on the GPU is then refused.

    Args:
        like: The module `torch` or `cupy`, whose arrays the function takes.
        rows: The batch size. The function gets each batch once, in order, and is not checked.
        reduce: "sum", "min", "max" or a function of two results, to combine those of all chunks.
        max_per_row: The function returns any number of rows up to this many for each that it got.
        halo: Rows on each side that a row's result may depend on.
        tolerance: The share of a floating-point result by which chunking may change it.
        check: Whether to refuse a function that is not row-wise.
        device_memory: The most bytes for the chunks that are on the GPU at once.
        progress: True for a line on standard error, or a function of rows done and all rows.
    """
    if not callable(progress) and progress not in (True, False):
        raise TypeError(f"progress has to be True, False or a function, and is {progress!r:.80}")
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise ValueError(f"tolerance is a share of a result, and cannot be {tolerance}")
    if device_memory is not None:
        device_memory = whole_number("device_memory", device_memory)
    framework = framework_like(like)
    return Pipeline(
        Function(function, framework, halo=halo, rows=rows, reduce=reduce, max_per_row=max_per_row),
        tolerance=tolerance,
        check=bool(check),
        device_memory=device_memory,
        progress=progress if callable(progress) else _print_progress if progress else None,
    )
