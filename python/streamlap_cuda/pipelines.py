"""A function of GPU arrays, applied to host arrays chunk by chunk."""

import itertools
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from .calls import Call, Function
from .checks import NotRowWiseError, Returned, find_returned, not_row_wise
from .effects import Watch
from .frameworks import Like, count_write, framework_like
from .process import require_gpu

Progress = Callable[[int, int], object]

MOST_SIGNATURES = 64
# If chunks this small exhaust the GPU, their size is not the cause.
LEAST_MEMORY = 4 << 10


class _OutdatedError(ValueError):
    """The results have other shapes or dtypes than in earlier calls with the same signature."""


@dataclass
class _Known:
    """What earlier calls with one signature have shown."""

    returned: Returned | None  # if the calls give no outputs
    number: int = field(default_factory=itertools.count().__next__)
    calls: int = 0


def whole_number(name: str, value: int, least: int = 1, most: int = 1 << 48) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{name} has to be an integer, and is {value!r:.80}")
    if not least <= value <= most:
        raise ValueError(f"{name} has to be from {least} to {most:,}, and is {value}")
    return int(value)


def _print_progress(done: int, total: int) -> None:
    end = "\n" if done == total else ""
    print(f"\r{done:,} of {total:,} rows ({done * 100 // total}%)", end=end, file=sys.stderr)


def _reporting(call: Call, progress: Progress) -> "_native.Launch":
    next_report = 0

    def launch(offset: int, count: int, total: int, addresses: list[int], is_sample: bool) -> None:
        nonlocal next_report
        if not is_sample and offset >= next_report:
            next_report = offset + 1 + total // 1000
            progress(offset, total)
        call.launch(offset, count, total, addresses, is_sample)

    return launch


def _less_memory(call: Call) -> int | None:
    """A limit that makes chunks smaller than the one that failed, if the call can begin again."""
    rows, call.last_chunk_rows = call.last_chunk_rows // 4, 0
    memory = rows * sum(array.row.size for array in call.inputs + call.outputs)
    spoilt_inputs = any(index is not None for index in call.in_place)
    too_small = rows <= 2 * call.function.halo + 1 or memory < LEAST_MEMORY
    return None if spoilt_inputs or too_small else memory


class Pipeline:
    """Made by `pipeline`. Calls from several threads take turns."""

    def __init__(
        self,
        function: Function,
        *,
        tolerance: float | None,
        check: bool,
        device_memory: int,
        progress: Progress | None,
    ) -> None:
        self._function = function
        self.tolerance, self._check = tolerance, check
        self._device_memory, self._progress = device_memory, progress
        self._known: dict[Hashable, _Known] = {}
        self._natives: dict[int, _native.Pipeline] = {}  # by device; the latest comes last
        self._lock = threading.RLock()
        self._running = False

    def __call__(self, /, *inputs: Any, out: Any = None, **parameters: Any) -> Any:
        """Divides `inputs` and `out` along axis 0, and returns `out` when it is complete.

        Without `out`, the results are new NumPy arrays. `parameters` reach the function whole,
        arrays among them on the GPU.
        """
        try:
            with self.prepared(inputs, out, parameters) as (call, signature):
                self.run(call, signature)
        except _OutdatedError:
            return self(*inputs, **parameters)
        return call.result()

    @property
    def report(self) -> str:
        """The best plan so far for calls like the latest, and the time of each one tried."""
        with self._lock:
            return next(reversed(self._natives.values())).report() if self._natives else ""

    @contextmanager
    def prepared(
        self, inputs: tuple[Any, ...], out: Any, parameters: dict[str, Any]
    ) -> Iterator[tuple[Call, int]]:
        """The call with its outputs, and the number of its signature."""
        require_gpu()
        with self._lock, self._function.framework.inference():
            if self._running:
                raise RuntimeError("a pipeline was called from its own function")
            try:
                self._running = True
                call = Call(self._function, inputs, out, parameters)
                with self._watched(call) as signature:
                    yield call, signature
            finally:
                self._running = False

    @contextmanager
    def _watched(self, call: Call) -> Iterator[int]:
        key = call.layout(), call.signature
        known, given = self._known.get(key), call.outputs
        try:
            with Watch(call, known.calls if known else 0) as watch:
                current = known or self._learn(call, key, watch)
                if current.returned:
                    rows, call.several = current.returned
                    call.set_outputs(
                        [np.empty((call.rows, *row.shape), row.dtype.in_numpy()) for row in rows]
                    )
                yield current.number
        except NotRowWiseError:
            # Earlier passes must not spare the next call its check.
            self._known.pop(key, None)
            raise
        except (TypeError, ValueError) as error:
            if given or not call.misfit:
                raise
            del self._known[key]
            # A global, a mask's values or autocast can change the results, and no signature shows.
            raise (_OutdatedError(error) if known else not_row_wise(error)) from error
        finally:
            # After the watch, since views of one tensor share a counter.
            for output in given if call.has_written else ():
                count_write(output.array)
        current.calls += 1
        call.require_nothing_kept()

    def _learn(self, call: Call, key: Hashable, watch: Watch) -> _Known:
        known = _Known(None if call.outputs else find_returned(call))
        watch.require_unchanged()
        if len(self._known) == MOST_SIGNATURES:
            self._known.clear()
        self._known[key] = known
        return known

    def run(self, call: Call, signature: int) -> None:
        if call.rows == 0:
            return
        arrays = [array.native() for array in call.inputs + call.outputs]
        launch = call.launch if self._progress is None else _reporting(call, self._progress)
        memory: int | None = self._device_memory
        while memory is not None:
            native = self._natives.pop(call.device, None)
            if native is None:
                native = _native.Pipeline(call.device, memory, self.tolerance, self._check)
            self._natives[call.device] = native
            try:
                native.run(call.declarations(), signature, arrays, launch, call.stream)
                break
            except _native.LaunchFaultError as fault:
                raise not_row_wise(fault) from None
            except call.framework.out_of_memory:
                # Only the attempt shows how much the function needs beside its arguments.
                del self._natives[call.device], native
                if (memory := _less_memory(call)) is None:
                    raise
        if self._progress is not None:
            self._progress(call.rows, call.rows)


def pipeline(
    function: Callable[..., Any],
    *,
    like: Like,
    halo: int = 0,
    tolerance: float | None = None,
    check: bool = True,
    device_memory: int | None = None,
    progress: Progress | bool = False,
) -> Pipeline:
    """Makes a function of GPU arrays into one of host arrays, whose copies overlap its work.

    The function gets some rows of each input, and returns as many rows or writes them to its
    parameter `out`. It is also called for checks, so one that changes a keyword array, a module's
    buffer or another array on the GPU is refused.

    Args:
        like: The module `torch` or `cupy`, whose arrays the function takes.
        halo: Rows on each side that a row's result may depend on.
        tolerance: The share of a floating-point result by which chunking may change it.
        check: Whether to refuse a function that is not row-wise.
        device_memory: The most bytes for the chunks that are on the GPU at once.
        progress: True for a line on standard error, or a function of rows done and all rows.
    """
    if not callable(function):
        raise TypeError(f"the function is of type {type(function).__name__}, which is not callable")
    if not callable(progress) and progress not in (True, False):
        raise TypeError(f"progress has to be True, False or a function, and is {progress!r:.80}")
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise ValueError(f"tolerance is a share of a result, and cannot be {tolerance}")
    return Pipeline(
        Function(function, framework_like(like), whole_number("halo", halo, least=0)),
        tolerance=tolerance,
        check=bool(check),
        device_memory=0 if device_memory is None else whole_number("device_memory", device_memory),
        progress=progress if callable(progress) else _print_progress if progress else None,
    )
