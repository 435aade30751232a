"""Measures the nodes that lack results, and then the suspects again."""

import fcntl
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from streamlap.errors import InputError, reading
from streamlap.fleet.check.judge import Policy, Verdict, judge
from streamlap.fleet.check.read import read_fleet
from streamlap.fleet.folder import (
    NOT_RUN_TO_THE_END,
    RUNS_OF_A_SUSPECT,
    State,
    node_folder,
    record_of,
)
from streamlap.fleet.run.benchmark import Benchmark
from streamlap.fleet.run.node import measure_node
from streamlap.fleet.run.topology import numa_bindings
from streamlap.text import plural


class Launcher(Protocol):
    def measure(self, names: Sequence[str], deadline: float) -> None:
        """Leaves each node's record in a final state, also when it is interrupted."""


class _DeadlineError(Exception):
    pass


@dataclass(frozen=True)
class ThisMachine:
    """The launcher where there is no Slurm. It must be called on the main thread."""

    root: Path
    benchmark: Benchmark
    say: Callable[[str], None]

    def measure(self, names: Sequence[str], deadline: float) -> None:
        (name,) = names
        folder = node_folder(self.root, name)
        record = record_of(self.root, name)
        record.save(folder, State.QUEUED)
        try:
            with _until(deadline):
                measure_node(folder, self.benchmark, numa_bindings(), self.say)
        except _DeadlineError:
            record.fail(folder, State.DEADLINE, "the deadline passed")
        except KeyboardInterrupt:
            record.fail(folder, State.CANCELLED, "fleet run was interrupted")
            raise


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise _DeadlineError

    previous = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-6))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@contextmanager
def _sole_use_of(root: Path) -> Iterator[None]:
    with reading(root):
        root.mkdir(parents=True, exist_ok=True)
        lock = (root / ".lock").open("w")
    with lock:
        with suppress(OSError):  # some cluster file systems have no locks
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{root}: another fleet run is using it") from None
        yield


def _queue_suspects(root: Path, names: Sequence[str], verdict: Verdict) -> list[str]:
    """Returns the nodes that have new ones, or ones in doubt that may have more runs."""
    queued = []
    for name in sorted(verdict.suspects.keys() & set(names)):
        record = record_of(root, name)
        new = verdict.suspects[name].difference(record.suspects)
        doubted = [
            gpu
            for gpu in sorted(verdict.in_doubt[name] - new)
            if record.runs_due(gpu) < RUNS_OF_A_SUSPECT[-1]
        ]
        if (new or doubted) and record.state not in NOT_RUN_TO_THE_END:
            record.suspects = sorted(new.union(record.suspects))
            record.doubted += doubted
            record.save(node_folder(root, name), State.QUEUED)
            queued.append(name)
    return queued


def measure_fleet(
    root: Path,
    names: Sequence[str],
    launcher: Launcher,
    policy: Policy,
    seconds: float,
    say: Callable[[str], None],
) -> Verdict:
    """The verdict is on all that `root` holds, earlier runs' nodes included."""
    deadline = time.monotonic() + seconds
    with _sole_use_of(root):
        wanted = [name for name in names if record_of(root, name).state != State.MEASURED]
        say(f"measuring {len(wanted):,} of {plural(len(names), 'node')} into {root}")
        while True:
            if wanted:
                launcher.measure(wanted, deadline)
            verdict = judge(read_fleet(root), policy)
            wanted = _queue_suspects(root, names, verdict)
            if not wanted:
                return verdict
            say(f"measuring the suspects on {plural(len(wanted), 'node')} again")
