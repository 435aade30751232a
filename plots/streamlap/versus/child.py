"""A program's process, which never outlives its owner, and the signals that end a comparison."""

import os
import re
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Self

from streamlap.errors import InputError

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 0.5
_LAST_BYTES, _LAST_WORDS = 2**16, 300
_NO_GPU_STATUS = 3
# What Google Benchmark 1.8 and later say of a command's own flag, with no line break after it.
_MIN_TIME_WARNING = re.compile(r"(-- LOG\(0\): )?Value passed to --benchmark_min_time .*?seconds\.")
_caught: list[int] = []


class InterruptError(Exception):
    def __init__(self, number: int) -> None:
        self.number = number


class NoGpuError(Exception):
    """Exit status 3."""


class ChildError(Exception):
    """The process ended early or hung, as the message says."""


@contextmanager
def deferring_signals() -> Iterator[None]:
    """A signal then raises `InterruptError` only in a wait for a child, where all is consistent."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    _caught.clear()
    earlier = {n: signal.signal(n, lambda number, _: _caught.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class Child:
    """Use it in a `with`. It hangs if it shows no progress for `patience` seconds."""

    def __init__(
        self, command: Sequence[str], patience: float, output: IO[bytes] | int = subprocess.DEVNULL
    ) -> None:
        """With `output=subprocess.PIPE`, it can be sent lines too."""
        self._patience = patience
        self._unread = b""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        try:
            # In a session of its own, all that it starts can be killed, and Ctrl-C comes to us.
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE if output == subprocess.PIPE else subprocess.DEVNULL,
                stdout=output,
                stderr=self._errors,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
        # Popen's own timed wait polls, and can be 50 ms late: half of a short process.
        self._running = threading.Thread(target=self._process.wait, daemon=True)
        self._running.start()

    def __enter__(self) -> Self:
        return self

    def ask_to_end(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)

    def __exit__(self, *_: object) -> None:
        # A launcher, such as srun, needs the first signal to end what it runs elsewhere.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)
                self._running.join(_GRACE_SECONDS if number == signal.SIGTERM else self._patience)
        for file in filter(None, (self._errors, self._process.stdin, self._process.stdout)):
            file.close()

    def _require_patience(self, since: float) -> None:
        if _caught:
            raise InterruptError(_caught[0])
        if time.monotonic() - since > self._patience:
            raise ChildError(f"hung: no answer in {self._patience:g} s (--timeout)")

    def wait(self, progress: Callable[[], int] = lambda: 0) -> int:
        """Gives the exit status. Any change in `progress` renews the patience."""
        since, seen = time.monotonic(), progress()
        while True:
            self._require_patience(since)
            self._running.join(_POLL_SECONDS)
            if not self._running.is_alive():
                return self._process.wait()
            if seen != (seen := progress()):
                since = time.monotonic()

    def send(self, line: str) -> None:
        assert self._process.stdin
        # If it has ended, the next read says why.
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())

    def line_starting(self, start: bytes) -> str:
        """The next such line of its output."""
        assert self._process.stdout
        since = time.monotonic()
        while True:
            while b"\n" in self._unread:
                line, _, self._unread = self._unread.partition(b"\n")
                if line.startswith(start):
                    return line.decode(errors="replace")
            self._require_patience(since)
            if select.select([self._process.stdout], [], [], _POLL_SECONDS)[0]:
                if not (received := self._process.stdout.read(2**16)):
                    self.wait()
                    raise ChildError(self.ending())
                self._unread += received

    def last_words(self) -> str:
        self._errors.seek(max(0, os.fstat(self._errors.fileno()).st_size - _LAST_BYTES))
        words = _MIN_TIME_WARNING.sub("", self._errors.read().decode(errors="replace"))
        lines = words.strip().splitlines()
        # Descriptions of the machine go there too, and explain no failure.
        return (
            ""
            if not lines or lines[-1].startswith(("Load Average", "***", "warning: "))
            else lines[-1][-_LAST_WORDS:].strip()
        )

    def ending(self) -> str:
        """How it ended, once it has. Raises `NoGpuError` if that is why."""
        status, words = self._process.returncode, self.last_words()
        if status == _NO_GPU_STATUS and "no usable GPU" in words:
            raise NoGpuError(words.removeprefix("error: "))
        how = f"exited with status {status}"
        if status == -signal.SIGKILL:
            how = "was killed by SIGKILL, perhaps for lack of memory"
        elif -status in set(signal.Signals):
            how = f"crashed with {signal.Signals(-status).name} ({signal.strsignal(-status)})"
        return f"{how}: {words}" if words else how
