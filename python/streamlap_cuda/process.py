"""Whether this process can use a GPU."""

import os

from . import _native

_started_in: int | None = None


def require_gpu() -> None:
    global _started_in
    if _started_in is None:
        _native.require_gpu()
        _started_in = os.getpid()
    elif _started_in != os.getpid():
        raise RuntimeError(
            "this process was forked from one that used the GPU, and CUDA does not survive a "
            "fork; start it with multiprocessing's 'spawn' or 'forkserver' method"
        )
