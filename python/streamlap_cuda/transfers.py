"""The arrays of a nested structure, matched with their places at the other end of one transfer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, dtypes
from .arrays import Memory, describe, is_array
from .dtypes import DType
from .frameworks import Framework
from .trees import LEAF, Tree, flatten, is_leaf

Indices = NDArray[np.integer[Any]]
# A leaf's position, its memory, and its dtype at the other end.
Moved = tuple[int, Memory, DType]
_INDEX_TYPES = frozenset(map(np.dtype, ("int32", "int64", "uint32", "uint64")))


def indices_from(given: Any) -> Indices:
    if (
        not isinstance(given, np.ndarray)
        and is_array(given)
        and describe(given, "indices", 0).device is not None
    ):
        raise TypeError("indices has to be in host memory, and is on the GPU")
    indices = np.asarray(given)
    if indices.dtype.kind not in "iu" and indices.size:
        advice = "; np.flatnonzero() gives those of a mask" if indices.dtype == bool else ""
        raise TypeError(f"indices has to hold integers, and has the dtype {indices.dtype}{advice}")
    serves = indices.dtype in _INDEX_TYPES and indices.flags.aligned
    return np.asarray(indices if serves else indices.astype(np.int64), order="C")


def picked_shape(host: Memory, indices: Indices | None) -> tuple[int, ...]:
    if indices is None:
        return host.shape
    if not host.shape:
        raise ValueError(f"{host.name} has the shape (), and so no rows to pick")
    return indices.shape + host.shape[1:]


def _requests(dtype: Any, tree: Tree, name: str) -> list[tuple[DType | None, bool]]:
    """For each leaf the dtype that is asked for, and whether that was for this leaf alone."""
    if is_leaf(dtype):
        asked = None if dtype is None else dtypes.from_any(dtype, name)
        return [(asked, tree is LEAF)] * len(tree.names(""))
    if isinstance(dtype, Mapping):
        if unknown := [key for key in dtype if key not in tree.keys]:
            raise ValueError(f"{name} has the key {unknown[0]!r}, which the arrays do not have")
        dtype = [dtype.get(key) for key in tree.keys]
    elif tree.is_mapping:
        raise ValueError(f"{name} is a sequence, and the arrays are in a mapping")
    if tree is LEAF or len(dtype) != len(tree.children):
        raise ValueError(f"{name} does not have the structure of the arrays")
    parts = zip(tree.keys or range(len(dtype)), dtype, tree.children, strict=True)
    return [it for key, part, child in parts for it in _requests(part, child, f"{name}[{key!r}]")]


class Leaves:
    """A structure, and the `positions` of the arrays in it. Other leaves pass as they are."""

    __slots__ = ("_requests", "names", "positions", "tree", "values")

    def __init__(self, structure: Any, name: str, dtype: Any) -> None:
        self.values, self.tree = flatten(structure)
        self.names = self.tree.names(name)
        self._requests = None if dtype is None else _requests(dtype, self.tree, "dtype")
        self.positions = [0]
        if self.tree is not LEAF:
            self.positions = [at for at, value in enumerate(self.values) if is_array(value)]
            if self.values and not self.positions:
                raise TypeError(f"{name} is a {type(structure).__name__} that holds no array")

    def other_dtype(self, position: int, memory: Memory) -> DType:
        if self._requests is None:
            return memory.dtype
        asked, alone = self._requests[position]
        # As with a module's `to`, a floating-point dtype for all leaves the counters as they are.
        if asked is None or not (alone or asked.kind == memory.dtype.kind):
            return memory.dtype
        return dtypes.require_convertible(memory.dtype, asked, memory.name)

    def on_host(self, framework: Framework, keeps_own: bool = False) -> list[Moved]:
        """What an upload moves. `keeps_own` leaves those of a structure that are there already."""
        moved = []
        for at in self.positions:
            host = describe(self.values[at], self.names[at], 0)
            dtype = self.other_dtype(at, host)
            if host.device is None:
                moved.append((at, host, framework.dtype_for(dtype)))
            elif not (
                keeps_own
                and self.tree is not LEAF
                and dtype == host.dtype
                and framework.owns(host.array)
            ):
                raise TypeError(f"{host.name} has to be in host memory, and is on the GPU")
        return moved


class Transfer:
    """Copies that go together, on one device and after the work of one stream."""

    __slots__ = ("copies", "device", "kept", "names", "stream")

    def __init__(self, device: int, stream: int) -> None:
        self.device, self.stream = device, stream
        self.copies: list[_native.Copy] = []
        self.names: list[str] = []
        self.kept: list[object] = []  # what owns the memory at both ends

    def add(self, name: str, address: int, view: "_native.View", owners: object) -> None:
        self.copies.append((address, view))
        self.names.append(name)
        self.kept.append(owners)

    def add_new(
        self,
        leaves: Leaves,
        moved: Sequence[Moved],
        framework: Framework,
        indices: Indices | None = None,
        place: str = "",
    ) -> Any:
        """Uploads to new arrays, which it returns in the structure of `leaves`."""
        values = leaves.values.copy()
        for at, host, dtype in moved:
            values[at], address = framework.allocate(picked_shape(host, indices), dtype)
            self.add(
                host.name + place, address, host.view(dtype, indices), (host, indices, values[at])
            )
        return leaves.tree.rebuild(values)

    def run(self, copy: "_native.Copier") -> None:
        try:
            copy(self.copies, self.device, self.stream)
        except (IndexError, ValueError) as error:
            raise self.blamed(error, copy)[1] from None

    def blamed(self, error: Exception, copy: "_native.Copier") -> tuple[int, Exception]:
        """The library gives the place of a bad value or index, and this finds its array.

        It also says how many copies come before that one, and makes those.
        """
        for number, alone in enumerate(self.copies):
            try:
                copy([alone], self.device, self.stream)
            except (IndexError, ValueError) as own:
                return number, type(own)(f"{self.names[number]}: {own}")
        return 0, error
