"""Keeps a thread that computes in Python from delaying every chunk.

A thread that wants the GIL asks for it only after the switch interval, 5 ms by default. A chunk
needs the GIL for its launch, and again after each of PyTorch's operators.
"""

import sys
import threading

SHORT_INTERVAL = 100e-6


class _ShortSwitchInterval:
    """Any number of threads may be inside. The last to leave restores the interval."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._usual = self._short = 0.0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, SHORT_INTERVAL))
                self._short = sys.getswitchinterval()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            # Unless the program has chosen another since.
            if self._users == 0 and sys.getswitchinterval() == self._short:
                # CPython truncates it to whole microseconds.
                sys.setswitchinterval(self._usual + 0.5e-6)


short_switch_interval = _ShortSwitchInterval()
