import numpy as np

ROWS = 3001


def noise(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape or (ROWS, 8)).astype(dtype)


def add(a, b):
    return a + b


def double(a):
    return a * 2


class InterfaceOnly:
    """A GPU array as Numba shows one."""

    def __init__(self, interface):
        self.__cuda_array_interface__ = interface


class DLPackOnly:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
