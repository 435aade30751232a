"""Refuses a function that changes an array other than its chunks.

It is called for each chunk and for checks, so such an array would change more often than the caller
expects. PyTorch's version counters show that for nothing. They miss a kernel of the user's own, and
CuPy has none, so bytes are compared too: on a signature's first call, and then on fewer and fewer.
"""

import ctypes
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np

from . import dtypes
from .arrays import Bytes, Memory, extent_of, is_array, memory_of, write_bytes
from .calls import Call
from .checks import NotRowWiseError
from .copies import download
from .frameworks import has_version
from .survey import Place

# Arrays beyond this total are only summed, and so cannot be restored.
MOST_SAVED_BYTES = 64 << 20
# A call that moves this many times the watched bytes hides their comparison within 3%, where each
# array's fixed costs count as so many more bytes.
HIDING_FACTOR, BYTES_PER_ARRAY = 200, 512 << 10


class _Saved(NamedTuple):
    place: Place
    extent: Memory
    contents: Bytes | int  # its bytes, or their sum


def _kind(array: Any) -> list[str]:
    return [str(getattr(array, name, None)) for name in ("shape", "dtype", "device")]


def require_uploads_unchanged(call: Call, earlier_calls: int) -> None:
    """For a call without a `Watch`. What the function writes to a keyword's copy would be lost."""
    for host, copy, version in call.uploads:
        if version is not None:
            changed = copy._version != version
        elif earlier_calls.bit_count() > 1 or any(map(host.overlaps, call.outputs)):
            continue
        else:
            on_gpu = memory_of(copy, host.name, call.stream)
            changed = not np.array_equal(on_gpu.read(call.stream), host.read(call.stream))
        if changed:
            raise NotRowWiseError(
                f"the function changes the keyword {host.name}, of which it has only a copy on the "
                "GPU. Return such values, for each row or with reduce=."
            )


class Watch:
    """Encloses all of one call's uses of the function."""

    def __init__(self, call: Call, places: list[Place], earlier_calls: int) -> None:
        self._call, self._places = call, places
        for place in self._places:
            if place.is_keyword and call.writes_to(place.array):
                raise ValueError(
                    f"{place.name} shares memory with out, which changes between chunks; copy it"
                )
        self._versions = [
            (place, place.array._version) for place in self._places if has_version(place.array)
        ]
        self._saved: list[_Saved] = []
        if self._places and self._compares_bytes(earlier_calls):
            self._save()

    def _compares_bytes(self, earlier_calls: int) -> bool:
        # A first call on zeros adds nothing to a sum, so one comparison is not enough.
        if earlier_calls.bit_count() <= 1:
            return len(self._versions) < len(self._places) or earlier_calls == 0
        uncounted = [place.array for place in self._places if not has_version(place.array)]
        cost = sum(getattr(array, "nbytes", 0) + BYTES_PER_ARRAY for array in uncounted)
        return 0 < cost * HIDING_FACTOR <= sum(array.size for array in self._call.inputs)

    def _extent(self, array: Any) -> Memory | None:
        extent = extent_of(array, "", self._call.stream)
        if extent is None or (isinstance(array, np.ndarray) and extent.unwritable):
            return None
        return extent if extent.device in (None, self._call.device) else None

    def _save(self) -> None:
        extents = [
            (place, extent)
            for place in self._places
            if (extent := self._extent(place.array))
            and not any(map(extent.overlaps, self._call.outputs))
        ]
        room = MOST_SAVED_BYTES
        for place, extent in sorted(extents, key=lambda pair: pair[1].size):
            room -= extent.size
            self._saved.append(_Saved(place, extent, self._contents(extent, whole=room >= 0)))

    def _contents(self, extent: Memory, whole: bool) -> Bytes | int:
        call = self._call
        if whole or extent.size < 16:
            return extent.read(call.stream)
        first = extent.address + -extent.address % 8
        count = (extent.address + extent.size - first) // 8
        if extent.device is None:
            return int(np.asarray((ctypes.c_int64 * count).from_address(first)).sum())
        words = call.framework.view(first, (count,), dtypes.from_name("int64", ""), call.device)
        if not hasattr(words, "sum"):  # which a Framework need not have
            return extent.read(call.stream)
        return int(download(words.sum(), stream=call.stream))

    def _differs(self, saved: _Saved, extent: Memory | None) -> bool:
        if extent is None:
            return False
        now = self._contents(extent, whole=not isinstance(saved.contents, int))
        return not np.array_equal(now, saved.contents)

    def _undo(self, saved: _Saved) -> bool | None:
        """None if the array is as it was, and otherwise whether it could be made so."""
        place, extent, contents = saved
        undone = None
        try:
            now = place.array if place.holder is None else place.holder[place.key]
        except LookupError:
            now = None
        # One of another kind is a cache that has grown or moved, and not a running total.
        replaced = now is not place.array and is_array(now) and _kind(now) == _kind(place.array)
        if replaced and self._differs(saved, self._extent(now)):
            place.holder[place.key], undone = place.array, True
        if not self._differs(saved, extent):
            return undone
        if isinstance(contents, int):
            return False
        if extent.device is None:
            ctypes.memmove(extent.address, contents.ctypes.data, extent.size)
        else:
            write_bytes(extent.address, contents, extent.device, self._call.stream)
        return True

    def require_unchanged(self) -> None:
        """Restores all that it can before it raises."""
        changed = {
            id(place): (place, False)
            for place, version in self._versions
            if place.array._version != version
        }
        for saved in self._saved:
            undone = self._undo(saved)
            if undone is not None or id(saved.place) in changed:
                restored = not isinstance(saved.contents, int) if undone is None else undone
                changed[id(saved.place)] = saved.place, restored
        if not changed:
            return
        self._saved, self._versions = [], []
        names = list(dict.fromkeys(place.name for place, _ in changed.values()))
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        restored = all(restored for _, restored in changed.values())
        raise NotRowWiseError(
            f"the function is not row-wise: it changes {', '.join(names[:3])}{more}, and is called "
            f"for each chunk and for checks. That change {'is' if restored else 'could not be'} "
            "undone. Return such values, for each row or with reduce=, make scratch arrays inside "
            "the function, and call eval() on a module; or give rows=, with which the function "
            "gets each batch once."
        )

    def _require_same_versions(self) -> None:
        if any(place.array._version != version for place, version in self._versions):
            self.require_unchanged()

    def __enter__(self) -> Self:
        self._call.after_function = self._require_same_versions
        self._call.after_samples = self.require_unchanged
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # That cycle would keep the call's arrays until the garbage collector runs.
        self._call.after_function = self._call.after_samples = lambda: None
        try:
            self.require_unchanged()
        except NotRowWiseError:
            # It explains a failed check, but must not hide the function's own exception.
            if error is None or isinstance(error, NotRowWiseError):
                raise
