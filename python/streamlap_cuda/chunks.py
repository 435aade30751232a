"""How the function is applied to the chunks that the library hands it."""

import gc
import traceback
import weakref
from typing import Any

from . import _native
from .arrays import Memory
from .calls import Call
from .reductions import REDUCERS, Fold, Leaves
from .trees import LEAF


class _Lease(list[object]):
    """Every array of one batch refers to it, so it outlives the batch if one is kept."""


class Chunks:
    """For a call that has its outputs. `first` is what the function made of the first batch."""

    def __init__(self, call: Call, first: Leaves | None = None) -> None:
        self.call, self.first = call, first
        self._function, self._framework = call.function, call.framework
        self.last_rows = 0
        self._has_sampled = False
        self._kept: weakref.ref[_Lease] | None = None
        self._fold: Fold | None = None

    def declarations(self) -> list["_native.Declaration"]:
        function = self._function
        found = [
            _declared(array, "in", array.row.size, function.halo) for array in self.call.inputs
        ]
        for array in self.call.outputs:
            if function.reduce is not None:
                found.append(_declared(array, "state", array.size))
            elif function.max_per_row:
                size = array.row.size
                found.append(_declared(array, "packed", function.max_per_row * size, value=size))
            else:
                found.append(_declared(array, "out", array.row.size))
        return found

    def arrays(self) -> list["_native.View"]:
        return [array.view() for array in self.call.inputs + self.call.outputs]

    def launch(
        self, offset: int, count: int, total: int, addresses: list[int], sample: "_native.Sample"
    ) -> list[int]:
        call = self.call
        if self._has_sampled and not sample:
            call.after_samples()
        call.has_written |= not sample
        call.sample_rows = count if sample else 0
        self._has_sampled, self.last_rows = bool(sample), 0 if sample else count
        try:
            return self._launch(
                range(offset, offset + count), total, addresses, sample or (0, total)
            )
        except BaseException as error:
            self._fold = self.first = None
            # A debugger would show the chunks in these frames after their memory has gone.
            traceback.clear_frames(error.__traceback__)
            raise

    def require_nothing_kept(self) -> None:
        """For the end of a run, by when a compiler has let go of the arguments that it traced."""
        if self._kept is not None:
            gc.collect()
            if self._kept() is not None:
                raise RuntimeError(
                    "the function kept an argument, which it had not done before, and that memory "
                    "has served other chunks since; discard it. Later calls give it copies"
                )

    def _launch(
        self, chunk: range, total: int, addresses: list[int], run: tuple[int, int]
    ) -> list[int]:
        call, function = self.call, self._function
        if function.reduce is not None and chunk.start == run[0]:
            self._fold = Fold(self._combined)
        sources, targets = addresses[: len(call.inputs)], addresses[len(call.inputs) :]
        filled = [0] * len(targets)
        step = function.rows or len(chunk)
        for done in range(0, len(chunk), step):
            lease = _Lease()
            kept = weakref.ref(lease)
            is_seen = self.first is None
            self._batch(chunk[done : done + step], done, total, sources, targets, filled, lease)
            del lease
            if is_seen:
                if function.keeps is False and kept() is not None:
                    self._kept = kept
                function.keeps = function.keeps or kept() is not None
        if self._fold is not None and chunk.stop == run[1]:
            fold, self._fold = self._fold, None
            for output, address, part in zip(call.outputs, targets, fold.total(), strict=True):
                self._framework.view(address, output.shape, output.dtype, call.device)[...] = part
        return filled

    def _combined(self, first: Leaves, second: Leaves) -> Leaves:
        call, reduce = self.call, self._function.reduce
        if callable(reduce):
            tree = call.tree or LEAF
            results = call.leaves_of(reduce(tree.rebuild(first), tree.rebuild(second)), "reduce")
            call.require_fit(results, 0, "reduce")
            return results
        combine = REDUCERS[str(reduce)]
        return [combine(self._framework, *pair) for pair in zip(first, second, strict=True)]

    def _argument(self, array: Memory, address: int | None, rows: int, lease: _Lease) -> Any:
        """The rows at `address` themselves or, without one, memory that the function may keep."""
        shape = (rows, *array.shape[1:])
        if address is None:
            own, address = self._framework.allocate(shape, array.dtype)
            if self._function.keeps is not None:
                return own
            lease.append(own)
        return self._framework.view(address, shape, array.dtype, self.call.device, lease)

    def _inputs(self, addresses: list[int], first: int, rows: int, lease: _Lease) -> Leaves:
        function, inputs = self._function, []
        # The function may overwrite its arguments, and a batch's halo belongs to the next one too.
        lends = function.keeps is False and not (function.rows and function.halo)
        for array, address in zip(self.call.inputs, addresses, strict=True):
            chunk = self._argument(array, address + first * array.row.size, rows, lease)
            # On the GPU these are the caller's own rows.
            if array.device is not None or not lends:
                source, chunk = chunk, self._argument(array, None, rows, lease)
                chunk[...] = source
            inputs.append(chunk)
        return inputs

    def _targets(
        self, addresses: list[int], filled: list[int], counts: list[int], lease: _Lease
    ) -> Leaves:
        """The next rows of each output."""
        targets = []
        for index, (array, count) in enumerate(zip(self.call.outputs, counts, strict=True)):
            address = addresses[index] + filled[index] * array.row.size
            targets.append(self._argument(array, address, count, lease) if count else None)
            filled[index] += count
        return targets

    def _batch(
        self,
        batch: range,
        done: int,
        total: int,
        sources: list[int],
        addresses: list[int],
        filled: list[int],
        lease: _Lease,
    ) -> None:
        """The chunk has `done` rows before the batch, and has `filled` so many of each output."""
        call, function, count = self.call, self._function, len(batch)
        before = min(function.halo, batch.start)
        rows = before + count + min(function.halo, total - batch.stop)
        outputs = targets = []
        if function.is_row_wise:
            outputs = targets = self._targets(addresses, filled, [count] * len(filled), lease)
        if call.gives_out and (rows != count or function.keeps is not False):
            outputs = [self._argument(array, None, rows, lease) for array in call.outputs]
            for output, target in zip(outputs, targets, strict=True):
                # So that what the function leaves unwritten stays so, and a check finds it.
                output[before : before + count][...] = target

        results, self.first = self.first, None
        if results is None:
            results = call.apply(self._inputs(sources, done - before, rows, lease), outputs)
        if function.keeps is None and self._framework.stream() != call.stream:
            raise RuntimeError("the function left another stream current; it has to restore it")
        call.require_fit(results, rows)
        if self._fold is not None:
            # They may be views of the chunk, or memory that the function's next call overwrites.
            self._fold.add(list(map(call.copy, results)))
            return
        if function.max_per_row:
            targets = self._targets(addresses, filled, [it.shape[0] for it in results], lease)
        for result, target in zip(results, targets, strict=True):
            if target is not None and result is not target:
                target[...] = result if rows == count else result[before : before + count]


def _declared(
    array: Memory, role: str, size: int, halo: int = 0, value: int = 0
) -> "_native.Declaration":
    return (
        array.name,
        role,
        size,
        halo,
        bool(array.strides),
        array.dtype.name,
        value or array.dtype.size,
    )
