"""One call of a pipeline: its arguments, its results, and whether they fit together."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native, dtypes
from .arrays import Memory, RowType, extent_of, is_array, memory_of
from .frameworks import version_of
from .functions import Function
from .trees import LEAF, Tree, flatten

_NUMBERS = (int, float, complex, np.generic)


def _holds_arrays(value: Any) -> bool:
    """Whether it is an array, or a container of nothing else."""
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return bool(parts) and all(map(_holds_arrays, parts))
    if isinstance(value, (*_NUMBERS, Mapping)):
        return False
    return is_array(value) or flatten(value)[1] is not LEAF  # a table


def _nothing() -> None:
    pass


class Call:
    """`inputs` and `outputs` are the arrays at the leaves. There may be no outputs yet."""

    # The structure of all inputs, if any is nested.
    input_tree: Tree | None = None
    # The results' structure, once it is known.
    tree: Tree | None = None
    # Each keyword array on the host, its copy on the GPU, and that copy's first version.
    uploads: tuple[tuple[Memory, Any, int | None], ...] = ()
    has_written = False
    sample_rows = 0  # those that the function has, while that is for a check
    misfit = False  # whether the function's results did not fit the outputs
    after_function: Callable[[], None] = staticmethod(_nothing)
    after_samples: Callable[[], None] = staticmethod(_nothing)

    def __init__(
        self, function: Function, inputs: Sequence[Any], out: Any, parameters: dict[str, Any]
    ) -> None:
        if out is None and function.needs_out:
            raise TypeError("the function has a parameter 'out', so the call needs out=")
        self.function, self.framework, self.out = function, function.framework, out
        self.device, self.stream = self.framework.device(), self.framework.stream()
        self.inputs: list[Memory] = []
        self.outputs: list[Memory] = []
        for index, value in enumerate(inputs):
            leaves, tree = flatten(value)
            stem = f"input {index}" if len(inputs) > 1 else "input"
            if tree is LEAF:
                self.inputs.append(self._input(value, stem))
            else:
                self.input_tree = self.input_tree or flatten(inputs)[1]
                for leaf, name in zip(leaves, tree.names(stem), strict=True):
                    self.inputs.append(self._input(leaf, name))
        if not self.inputs:
            raise TypeError(f"a pipeline needs at least one array to divide{_advice(parameters)}")
        self.rows = self.inputs[0].shape[0]
        self.gives_out = out is not None and function.takes_out
        if out is not None:
            self.set_outputs(*flatten(out))
        self.parameters = parameters and {
            name: self._keyword(value, name) for name, value in parameters.items()
        }

    def _memory(self, array: Any, name: str) -> Memory:
        memory = memory_of(array, name, self.stream, self.framework)
        if memory.device is not None and memory.device != self.device:
            raise ValueError(
                f"{name} is on device {memory.device}, and the current one is {self.device}"
            )
        return memory

    def _input(self, array: Any, name: str) -> Memory:
        if isinstance(array, _NUMBERS):
            raise TypeError(
                f"{name} is a number, and has to be an array; what every chunk needs whole is "
                "given by keyword"
            )
        memory = self._memory(array, name)
        _require_rows(memory)
        if self.inputs and memory.shape[0] != self.inputs[0].shape[0]:
            raise ValueError(
                f"{name} has {memory.rows} rows, and {self.inputs[0].name} {self.inputs[0].rows}; "
                "an array that every chunk needs whole is given by keyword"
            )
        return memory

    def _keyword(self, value: Any, name: str) -> Any:
        if not _holds_arrays(value):
            return value
        leaves, tree = flatten(value)
        if tree is LEAF:
            return self._on_gpu(value, f"'{name}'")
        if all(map(self.framework.owns, leaves)):
            return value
        return tree.rebuild(list(map(self._on_gpu, leaves, tree.names(f"'{name}'"))))

    def _on_gpu(self, array: Any, name: str) -> Any:
        if not self.framework.owns(array):
            memory = self._memory(array, name)
            if memory.device is None:
                (copy,) = self.copies_on_gpu([memory])
                self.uploads = (*self.uploads, (memory, copy, version_of(copy)))
                return copy
            array = self.view(memory)
        # Every chunk has to see what it held before the call, as with an array on the host.
        return self.copy(array) if self.outputs and self.writes_to(array) else array

    def view(self, memory: Memory) -> Any:
        return self.framework.view(memory.address, memory.shape, memory.dtype, self.device, memory)

    def copy(self, array: Any) -> Any:
        copy = self.framework.empty(tuple(array.shape), dtype_of(array))
        copy[...] = array
        return copy

    def copies_on_gpu(self, arrays: Sequence[Memory], rows: int | None = None) -> list[Any]:
        """Arrays of the framework that hold these, or their first rows."""
        copies, uploads = [], []
        for array in arrays:
            if rows is not None:
                array = dataclasses.replace(array, shape=(rows, *array.shape[1:]))
            copy, address = self.framework.allocate(array.shape, array.dtype)
            copies.append(copy)
            if array.device is None:
                uploads.append((address, array.view()))
            else:
                copy[...] = self.view(array)
        if uploads:
            _native.send(uploads, self.device, self.stream)
        return copies

    def writes_to(self, array: Any) -> bool:
        """Whether an output shares memory with it."""
        on_gpu = self.framework.owns(array)
        outputs = [out for out in self.outputs if out.device is not None or not on_gpu]
        extent = extent_of(array, "", self.stream) if outputs else None
        return extent is not None and any(map(extent.overlaps, outputs))

    def set_outputs(self, arrays: Sequence[Any], tree: Tree) -> None:
        if not arrays:
            raise ValueError("out has no arrays")
        names = tree.names("result" if self.out is None else "out")
        self.outputs, self.tree = list(map(self._memory, arrays, names)), tree
        most = self.function.max_per_row
        for output in self.outputs:
            output.require_writable()
            if output.strides and not self.function.is_row_wise:
                raise ValueError(f"{output.name} has to be contiguous for reduce and max_per_row")
            if self.function.reduce is not None:
                continue
            _require_rows(output)
            if output.shape[0] < self.rows * (most or 1) or (
                output.shape[0] > self.rows and not most
            ):
                raise ValueError(
                    f"{output.name} has {output.rows} rows, and {self.inputs[0].name} {self.rows}"
                    + (f"; it needs room for {most} for each" if most else "")
                )

    def in_place(self) -> list[int | None]:
        """For each output, the input that it is, if there is one."""
        places = [(it.address, it.shape, it.dtype, it.strides) for it in self.inputs + self.outputs]
        found = map(places.index, places[len(self.inputs) :])
        return [index if index < len(self.inputs) else None for index in found]

    def result(self, counts: Sequence[int] = ()) -> Any:
        """`counts` are the rows that `max_per_row` has left in each output."""
        if self.out is not None and not counts:
            return self.out
        arrays = [output.array for output in self.outputs]
        if self.out is not None:
            arrays = [array[:count] for array, count in zip(arrays, counts, strict=True)]
        for array, count in zip(arrays, counts if self.out is None else (), strict=False):
            array.resize((count, *array.shape[1:]), refcheck=False)
        return self.rebuilt(arrays)

    def rebuilt(self, arrays: list[Any]) -> Any:
        if self.out is None and self.function.reduce is not None:
            arrays = [array if array.ndim else array[()] for array in arrays]
        return (self.tree or LEAF).rebuild(arrays)

    def apply(self, inputs: list[Any], outputs: list[Any]) -> list[Any]:
        """Calls the function. Its results are in `outputs` only if it chose to put them there."""
        keywords = self.parameters
        if self.gives_out:
            keywords = {**keywords, "out": (self.tree or LEAF).rebuild(outputs)}
        arguments = self.input_tree.rebuild(inputs) if self.input_tree else inputs
        returned = self.function.body(*arguments, **keywords)
        self.sample_rows = 0
        self.after_function()
        # What a kernel's launch returns is of no interest.
        if self.gives_out and not any(map(is_array, flatten(returned)[0])):
            return outputs
        if returned is None and self.outputs and None not in (in_place := self.in_place()):
            return [inputs[index] for index in in_place if index is not None]
        return self.leaves_of(returned, "the function")

    def leaves_of(self, returned: Any, source: str) -> list[Any]:
        """The arrays of a result, in the order of the outputs."""
        results, tree = flatten(returned)
        if self.tree is None:
            self.tree = tree
        elif tree is not self.tree and tree != self.tree:
            results = self._reordered(returned, results, source)
        if self.function.reduce is not None:
            results = [self._as_array(it) if isinstance(it, _NUMBERS) else it for it in results]
        if results and all(map(self.framework.owns, results)):
            return results
        found = next((each for each in results if not self.framework.owns(each)), returned)
        raise TypeError(
            f"{source} returned {'None' if found is None else type(found).__name__}; it has "
            f"to return {self.framework.name} arrays on the GPU, or write to a parameter 'out'"
        )

    def _reordered(self, returned: Any, results: list[Any], source: str) -> list[Any]:
        tree = self.tree or LEAF
        names = tree.names("out")
        if len(results) == len(names) == 1 or not any(map(is_array, results)):
            return results
        self.misfit = True
        if len(results) != len(names):
            raise ValueError(f"{source} returned {len(results)} arrays, and out has {len(names)}")
        results = tree.leaves_of(returned, f"what {source} returned")
        self.misfit = False
        return results

    def _as_array(self, number: Any) -> Any:
        array = self.framework.empty((), dtypes.from_numpy(np.asarray(number).dtype, "a result"))
        array[...] = number.item() if isinstance(number, np.generic) else number
        return array

    def require_rows(self, results: Sequence[Any], rows: int) -> None:
        """Refuses results that are too many or too few for this many rows of the inputs."""
        most = self.function.max_per_row
        for result in results if self.function.reduce is None else ():
            shape = result.shape
            if shape and (shape[0] <= rows * most if most else shape[0] == rows):
                continue
            self.misfit = True
            raise ValueError(
                f"given {rows} rows, the function returned the shape {tuple(shape)}; "
                + (
                    f"max_per_row allows {rows * most} rows"
                    if most
                    else "it has to return a row for each. For a total, give reduce=; for fewer "
                    "or more rows, as from a filter, give max_per_row="
                )
            )

    def types_of(self, arrays: Sequence[Any]) -> list[RowType]:
        """Their rows' types. For a reduction, the whole result is one row."""
        first = 1 if self.function.reduce is None else 0
        return [RowType(tuple(array.shape[first:]), dtype_of(array)) for array in arrays]

    def require_fit(self, results: Sequence[Any], rows: int, source: str = "the function") -> None:
        self.require_rows(results, rows)
        first, what = (1, "rows of shape") if self.function.reduce is None else (0, "the shape")
        for result, output in zip(results, self.outputs, strict=True):
            dtype, shape = dtype_of(result), tuple(result.shape[first:])
            if dtype == output.dtype and shape == output.shape[first:]:
                continue
            self.misfit = True
            other = "for other rows" if self.out is None else f"{output.name} has"
            if dtype != output.dtype:
                raise TypeError(
                    f"{source} returned {dtype.name}, and {other} the dtype {output.dtype.name}"
                )
            raise ValueError(
                f"{source} returned {what} {shape}, and {other} {what} {output.shape[first:]}"
            )

    def advise(self, error: Exception) -> None:
        """Notes what may have made a chunk fail where the whole arrays would not."""
        names = [
            name
            for name, value in self.parameters.items()
            if _holds_arrays(value)
            and any(tuple(leaf.shape[:1]) == (self.rows,) for leaf in flatten(value)[0])
        ]
        if names:
            error.add_note(
                f"The keyword {', '.join(names)} has {self.rows} rows, as {self.inputs[0].name} "
                "has, and reaches every chunk whole. To have it divided, pass it by position, "
                "alone or in a dict."
            )
        elif self.sample_rows:
            error.add_note(
                f"The function had {self.sample_rows} rows, as a check. With rows=, it gets only "
                "batches of that size."
            )


def _require_rows(memory: Memory) -> None:
    if not memory.shape or 0 in memory.shape[1:]:
        raise ValueError(f"{memory.name} has the shape {memory.shape}, and so no rows to divide")


def _advice(parameters: dict[str, Any]) -> str:
    names = ", ".join(name for name, value in parameters.items() if _holds_arrays(value))
    return names and f"; keywords reach every chunk whole, so pass {names} by position or in a dict"


_DTYPES: dict[Any, dtypes.DType] = {}


def dtype_of(array: Any) -> dtypes.DType:
    """Of a framework's array. Spelling a dtype takes microseconds."""
    if (known := _DTYPES.get(array.dtype)) is None:
        known = _DTYPES[array.dtype] = dtypes.from_name(str(array.dtype), "a result")
    return known
