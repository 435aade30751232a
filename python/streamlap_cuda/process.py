"""Whether this process can use a GPU."""

import os

from . import _native

_process = os.getpid()
_started_in: int | None = None


def _note_fork() -> None:
    global _process
    _process = os.getpid()


os.register_at_fork(after_in_child=_note_fork)


def require_gpu() -> None:
    global _started_in
    if _started_in is None:
        _native.require_gpu()
        _started_in = _process
    elif _started_in != _process:
        raise RuntimeError(
            "this process was forked from one that used the GPU, and CUDA does not survive a "
            "fork; start it with multiprocessing's 'spawn' or 'forkserver' method"
        )
