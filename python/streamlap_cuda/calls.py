"""One call of a pipeline: its arguments, and how the function is applied to a chunk of them."""

import gc
import inspect
import traceback
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from . import dtypes
from .arrays import Memory, RowType, extent_of, is_array, memory_of
from .copies import upload
from .frameworks import Framework
from .survey import Survey


class Function:
    """The user's function, and what is fixed about how it is called."""

    def __init__(self, body: Callable[..., Any], framework: Framework, halo: int) -> None:
        self.body, self.framework, self.halo = body, framework, halo
        try:
            out = inspect.signature(body).parameters.get("out")
        except ValueError:  # many built-in functions have no signature
            out = None
        self.takes_out = out is not None
        self.needs_out = out is not None and out.default is out.empty
        # Whether it holds on to its arguments, as a hook or a cache may. Unless it is known not to,
        # it gets copies, since a chunk's memory serves the next chunk.
        self.keeps: bool | None = None


class _Lease(list[object]):
    """Every array of one launch refers to it, so it outlives the launch if one is kept."""


def _names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem} {index}" for index in range(count)]


class Call:
    """Refuses arguments that do not fit together. `outputs` is empty until there are some."""

    def __init__(
        self, function: Function, inputs: Sequence[Any], out: Any, parameters: dict[str, Any]
    ) -> None:
        if not inputs:
            raise TypeError("a pipeline needs at least one array to divide into chunks")
        if out is None and function.needs_out:
            raise TypeError("the function has a parameter 'out', so the call needs out=")
        self.function, self.framework = function, function.framework
        self.device, self.stream = self.framework.device(), self.framework.stream()
        self.inputs = self._chunked(inputs, "input")
        self.rows = self.inputs[0].rows
        self.outputs: list[Memory] = []
        self.gives_out = out is not None and function.takes_out
        self.several = isinstance(out, tuple | list)
        # For each output, the input that it is, if there is one.
        self.in_place: list[int | None] = []
        self._require_rows(self.inputs)
        if out is not None:
            self.set_outputs(out if self.several else [out])
        self.parameters = {name: self._whole(value, name) for name, value in parameters.items()}
        self.survey = Survey(function.body, self.parameters, self.framework, out is not None)
        # Where this differs from the last call's, the function may behave in another way.
        self.signature: Hashable = self.survey.signature
        self.after_function: Callable[[], None] = lambda: None
        self.after_samples: Callable[[], None] = lambda: None
        self._has_sampled = self.has_written = False
        self.last_chunk_rows = 0
        self.misfit = False  # whether the function's results did not fit the outputs
        self._kept: weakref.ref[_Lease] | None = None

    def _chunked(self, arrays: Sequence[Any], stem: str) -> list[Memory]:
        found = []
        for array, name in zip(arrays, _names(stem, len(arrays)), strict=True):
            if isinstance(array, int | float | np.generic):
                raise TypeError(f"{name} is a number, which has to be given by keyword")
            memory = self._on_this_device(memory_of(array, name, self.stream, self.framework))
            if not memory.shape or memory.row.size == 0:
                raise ValueError(f"{name} has the shape {memory.shape}, and so no rows to divide")
            found.append(memory)
        return found

    def _on_this_device(self, memory: Memory) -> Memory:
        if memory.device not in (None, self.device):
            raise ValueError(
                f"{memory.name} is on device {memory.device}, and the current one is {self.device}"
            )
        return memory

    def _require_rows(self, arrays: Sequence[Memory]) -> None:
        for array in arrays:
            if array.rows != self.rows:
                raise ValueError(
                    f"{array.name} has {array.rows} rows, and {self.inputs[0].name} {self.rows}; "
                    "an array that every chunk needs whole is given by keyword"
                )

    def _whole(self, value: Any, name: str) -> Any:
        if not is_array(value):
            return value
        if not self.framework.owns(value):
            if isinstance(value, np.ndarray):
                value = np.require(value, requirements="C")
            memory = self._on_this_device(memory_of(value, f"'{name}'", self.stream))
            if memory.device is None:
                return upload(value, like=self.framework)
            value = self.framework.view(
                memory.address, memory.shape, memory.dtype, self.device, memory
            )
        # Every chunk has to see what it held before the call, as with an array on the host.
        return self._copy(value) if self.writes_to(value) else value

    def _copy(self, array: Any) -> Any:
        dtype = dtypes.from_name(str(array.dtype), "an array")
        copy = self.framework.empty(tuple(array.shape), dtype)
        copy[...] = array
        return copy

    def writes_to(self, array: Any) -> bool:
        """Whether an output shares memory with it."""
        on_gpu = self.framework.owns(array)
        outputs = [out for out in self.outputs if out.device is not None or not on_gpu]
        extent = extent_of(array, "", self.stream) if outputs else None
        return extent is not None and any(map(extent.overlaps, outputs))

    def set_outputs(self, arrays: Sequence[Any]) -> None:
        if not arrays:
            raise ValueError("out has no arrays")
        self.outputs = self._chunked(arrays, "out")
        self._require_rows(self.outputs)
        places = [(array.address, array.row, array.gap) for array in self.inputs]
        for output in self.outputs:
            output.require_writable()
            place = (output.address, output.row, output.gap)
            self.in_place.append(places.index(place) if place in places else None)

    def result(self) -> Any:
        arrays = tuple(output.array for output in self.outputs)
        return arrays if self.several else arrays[0]

    def layout(self) -> Hashable:
        """The kinds of array, whatever their length."""
        arrays = self.inputs + self.outputs
        kinds = tuple((array.row, array.gap > 0, array.device) for array in arrays)
        return self.device, kinds, tuple(self.in_place)

    def declarations(self) -> list[tuple[str, bool, int, int, bool, str, int]]:
        return [
            (it.name, is_output, it.row.size, halo, it.gap > 0, it.dtype.name, it.dtype.bits // 8)
            for arrays, is_output, halo in (
                (self.inputs, False, self.function.halo),
                (self.outputs, True, 0),
            )
            for it in arrays
        ]

    def apply(self, inputs: list[Any], outputs: list[Any]) -> list[Any]:
        """Calls the function. Its results are in `outputs` only if it chose to put them there."""
        keywords = self.parameters
        if self.gives_out:
            keywords = {**keywords, "out": tuple(outputs) if self.several else outputs[0]}
        returned = self.function.body(*inputs, **keywords)
        self.after_function()
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if results and all(map(self.framework.owns, results)):
            if not self.outputs:
                self.several = isinstance(returned, tuple | list)
            return results
        # What a kernel's launch returns is of no interest.
        if self.gives_out and not any(map(is_array, results)):
            return outputs
        if returned is None and self.outputs and None not in self.in_place:
            return [inputs[index] for index in self.in_place if index is not None]
        found = next((each for each in results if not self.framework.owns(each)), returned)
        raise TypeError(
            f"the function returned {'None' if found is None else type(found).__name__}; it has "
            f"to return {self.framework.name} arrays on the GPU, or write to a parameter 'out'"
        )

    def row_types(self, results: Sequence[Any], rows: int) -> list[RowType]:
        """Those of the outputs that can hold these results."""
        for result in results:
            if tuple(result.shape[:1]) != (rows,):
                raise ValueError(
                    f"given {rows} rows, the function returned the shape {tuple(result.shape)}; "
                    "it has to return a row for each"
                )
        return [
            RowType(tuple(result.shape[1:]), dtypes.from_name(str(result.dtype), "a result"))
            for result in results
        ]

    def require_fit(self, results: Sequence[Any], rows: int) -> None:
        if len(results) != len(self.outputs):
            raise ValueError(
                f"the function returned {len(results)} arrays, and out has {len(self.outputs)}"
            )
        for found, output in zip(self.row_types(results, rows), self.outputs, strict=True):
            if found.dtype != output.dtype:
                raise TypeError(
                    f"the function returned {found.dtype.name}, and {output.name} has the dtype "
                    f"{output.dtype.name}"
                )
            if found.shape != output.row.shape:
                raise ValueError(
                    f"the function returned rows of shape {found.shape}, and {output.name} has "
                    f"rows of shape {output.row.shape}"
                )

    def launch(
        self, offset: int, count: int, total: int, addresses: list[int], is_sample: bool
    ) -> None:
        if self._has_sampled and not is_sample:
            self.after_samples()
        self.has_written |= not is_sample
        self._has_sampled, self.last_chunk_rows = is_sample, 0 if is_sample else count
        function, lease = self.function, _Lease()
        kept = weakref.ref(lease)
        try:
            self._compute(offset, count, total, addresses, lease)
        except BaseException as error:
            # A debugger would show the chunks in these frames after their memory has gone.
            traceback.clear_frames(error.__traceback__)
            raise
        del lease
        if function.keeps is False and kept() is not None:
            self._kept = kept
        function.keeps = function.keeps or kept() is not None

    def require_nothing_kept(self) -> None:
        """For the end of a run, by when a compiler has let go of the arguments that it traced."""
        if self._kept is not None:
            gc.collect()
            if self._kept() is not None:
                raise RuntimeError(
                    "the function kept an argument, which it had not done before, and that memory "
                    "has served other chunks since; discard it. Later calls give it copies"
                )

    def _argument(self, array: Memory, address: int | None, rows: int, lease: _Lease) -> Any:
        """The rows at `address` themselves or, without one, memory that the function may keep."""
        shape = (rows, *array.shape[1:])
        if address is None:
            own = self.framework.empty(shape, array.dtype)
            if self.function.keeps is not None:
                return own
            lease.append(own)
            address = memory_of(own, array.name, self.stream).address
        return self.framework.view(address, shape, array.dtype, self.device, lease)

    def _compute(
        self, offset: int, count: int, total: int, addresses: list[int], lease: _Lease
    ) -> None:
        halo, lends = self.function.halo, self.function.keeps is False
        before = min(halo, offset)
        rows = before + count + min(halo, total - offset - count)
        inputs = []
        for array, address in zip(self.inputs, addresses, strict=False):
            first = address - before * array.row.size if before else address
            chunk = self._argument(array, first, rows, lease)
            # On the GPU these are the caller's own rows, and the function may overwrite them.
            if array.device is not None or not lends:
                source, chunk = chunk, self._argument(array, None, rows, lease)
                chunk[...] = source
            inputs.append(chunk)
        targets = [
            self._argument(array, address, count, lease)
            for array, address in zip(self.outputs, addresses[len(inputs) :], strict=True)
        ]
        outputs = targets
        if self.gives_out and (rows != count or not lends):
            outputs = [self._argument(array, None, rows, lease) for array in self.outputs]
            for output, target in zip(outputs, targets, strict=True):
                # So that what the function leaves unwritten stays so, and a check finds it.
                output[before : before + count][...] = target

        results = self.apply(inputs, outputs)
        if self.function.keeps is None and self.framework.stream() != self.stream:
            raise RuntimeError("the function left another stream current; it has to restore it")
        if len(results) != len(targets) or any(
            result.dtype != target.dtype or result.shape != (rows, *target.shape[1:])
            for result, target in zip(results, targets, strict=True)
        ):
            self.misfit = True
            self.require_fit(results, rows)
        for result, target in zip(results, targets, strict=True):
            if result is not target:
                target[...] = result if rows == count else result[before : before + count]
