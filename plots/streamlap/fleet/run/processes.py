"""Child processes that may hang inside a driver."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_SECONDS_TO_DIE = 5


class Child:
    """Made by `started`."""

    def __init__(self, process: "subprocess.Popen[bytes]", log: Path, log_start: int) -> None:
        self._process, self._log, self._log_start = process, log, log_start
        self._began = time.monotonic()

    def wait(self, seconds: float) -> int | None:
        """Its exit status, or None if it is still running that long after it began."""
        try:
            return self._process.wait(max(0, self._began + seconds - time.monotonic()))
        except subprocess.TimeoutExpired:
            return None

    def output(self) -> list[str]:
        return lines_in(self._log, self._log_start)


def lines_in(log: Path, start: int = 0) -> list[str]:
    with log.open("rb") as file:
        file.seek(start)
        return [line for line in file.read().decode(errors="replace").splitlines() if line.strip()]


@contextmanager
def started(
    command: Sequence[str],
    log: Path,
    environment: Mapping[str, str] | None = None,
    cpus: frozenset[int] | None = None,
) -> Iterator[Child]:
    """Appends its output to `log`. On leaving, kills it and whatever it started."""
    own_cpus = os.sched_getaffinity(0)
    with log.open("ab") as file:
        log_start = file.tell()
        os.sched_setaffinity(0, cpus or own_cpus)  # for the child to inherit
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=environment,
                process_group=0,
            )
        finally:
            os.sched_setaffinity(0, own_cpus)
    try:
        yield Child(process, log, log_start)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            # A process that is stuck in the kernel outlives even this signal.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_DIE)
