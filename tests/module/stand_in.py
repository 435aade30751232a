"""A small framework on the fake GPU, with the two habits of real ones that make streams race.

Its work only joins a stream, and its allocator hands memory out again as soon as Python lets go.
"""

import ctypes
import math
import operator
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
from numpy.lib.array_utils import byte_bounds
from streamlap_on_fake import Framework, _fake, _native, dtypes


def at(address, shape, dtype):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address))


def pinned(array):
    copy = at(_fake.allocate_pinned(array.nbytes), array.shape, array.dtype)
    copy[...] = array
    return copy


class Block:
    def __init__(self, free, size):
        self.free = free
        self.address = free.pop() if free else _fake.allocate(size)

    def __del__(self):
        self.free.append(self.address)


class Export(np.ndarray):
    """Has a `block`, which its capsule thus keeps from the allocator."""


def _operation(function):
    def method(self, *others):
        return self.framework.compute(function, self, *others)

    return method


class Array:
    def __init__(self, framework, values, block=None):
        self.framework, self.values, self.block = framework, values, block
        self.shape, self.dtype = values.shape, values.dtype

    def __len__(self):
        return self.shape[0]

    @property
    def T(self):  # noqa: N802
        return Array(self.framework, self.values.T, self.block)

    def __getitem__(self, index):
        if self.framework.owns(index):
            # As in a real framework, the host has to wait for the result's length.
            _native.synchronize(0, self.framework.current)
            return self.framework.compute(operator.itemgetter(index.values.copy()), self)
        index = index if isinstance(index, tuple) else (index,)
        index += () if ... in index else (...,)  # a view, even of one value
        return Array(self.framework, self.values[index], self.block)

    def __setitem__(self, index, source):
        self.framework.launch(np.copyto, self[index], source)

    def __imul__(self, other):
        self[...] = self * other
        return self

    def __dlpack_device__(self):
        return 2, self.framework.ordinal

    def __iadd__(self, other):
        self[...] = self + other
        return self

    def __dlpack__(self, *, stream, max_version=None):
        assert stream != 0
        _native.order(0, self.framework.current, stream)
        export = self.values.view(Export)
        export.block = self.block
        return export.__dlpack__(max_version=max_version)

    __add__, __sub__ = _operation(operator.add), _operation(operator.sub)
    __mul__, __truediv__ = _operation(operator.mul), _operation(operator.truediv)
    __matmul__, __gt__ = _operation(operator.matmul), _operation(operator.gt)
    sum, cumsum = _operation(np.sum), _operation(np.cumsum)
    mean, min, max = _operation(np.mean), _operation(np.min), _operation(np.max)


class StandIn(Framework):
    name = "stand_in"

    def __init__(self):
        self.ordinal = 0
        self.current = 0
        self.largest_allocation = math.inf
        self._free = defaultdict(list)
        self._kernels = []  # the fake does not own them

    def device(self):
        return 0

    def stream(self):
        return self.current

    def empty(self, shape, dtype):
        return self._allocate(shape, dtype.in_numpy())

    def from_dlpack(self, capsule):
        address, shape, _, code, bits, _ = _native.read_dlpack(capsule)
        dtype = dtypes.from_dlpack(code, bits, "").in_numpy()
        return Array(self, at(address, shape, dtype), capsule)

    def owns(self, value):
        return isinstance(value, Array)

    def minimum(self, first, second):
        return self.compute(np.minimum, first, second)

    def maximum(self, first, second):
        return self.compute(np.maximum, first, second)

    def __reduce__(self):
        return StandIn, ()

    @contextmanager
    def side_stream(self):
        self.current = _fake.new_stream()
        yield
        self.current = 0

    def _allocate(self, shape, dtype):
        size = max(1, math.prod(shape) * dtype.itemsize)
        if size > self.largest_allocation:
            raise MemoryError("the stand-in is out of memory")
        block = Block(self._free[self.current, size], size)
        return Array(self, at(block.address, shape, dtype), block)

    def launch(self, function, *arguments):
        values = [each.values if self.owns(each) else each for each in arguments]
        bounds = [byte_bounds(each.values) for each in arguments if self.owns(each)]
        self._kernels.append(lambda: function(*values))
        _fake.launch(self.current, self._kernels[-1], [(low, high - low) for low, high in bounds])

    def compute(self, function, *arguments):
        blanks = (np.ones_like(each.values) if self.owns(each) else each for each in arguments)
        blank = function(*blanks)
        result = self._allocate(blank.shape, blank.dtype)
        self.launch(lambda to, *values: np.copyto(to, function(*values)), result, *arguments)
        return result
