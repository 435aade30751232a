"""One process of `streamlap-bench` on one GPU: its flags, and what became of it."""

import csv
import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from streamlap.errors import InputError
from streamlap.fleet.folder import Failure, State
from streamlap.fleet.run.processes import Child, started

_PROGRAM = "streamlap-bench"
_NO_GPU_STATUS = 3
_LONGEST_REASON = 300
REPETITIONS_TOGETHER = 7

_MEDIUM, _LARGE = "size:16777216", "size:268435456"
_LAUNCH = "sync/wait/(device|stream|event)/length_us:0"


def _flags(*cases: str, min_time: str = "0.2s") -> tuple[str, ...]:
    return f"--benchmark_filter=^({'|'.join(cases)})$", f"--benchmark_min_time={min_time}"


ALONE_FLAGS = _flags(
    f"link/(h2d|d2h|duplex)/pinned/({_MEDIUM}|{_LARGE})",
    f"link/(h2d|d2h)/(pageable|staged)/{_MEDIUM}",
    "pipeline/vector_sum/plain/depth/pinned/size:67108864/streams:4/chunks:16",
    "kernel/vector_sum/plain/size:67108864",
    _LAUNCH,
)
REMOTE_FLAGS = _flags(f"link/(h2d|d2h|duplex)/pinned/{_LARGE}")
IDENTIFY_FLAGS = _flags(_LAUNCH, min_time="1x")


def together_flags(gpus: int) -> tuple[str, ...]:
    """One case, so that all do the same at any moment.

    The driver starts processes in turn. Repetitions are longer for more GPUs, so that the median
    one still falls where all are copying.
    """
    flags = _flags(f"link/duplex/pinned/{_LARGE}", min_time=f"{gpus / 10:g}s")
    return *flags, f"--benchmark_repetitions={REPETITIONS_TOGETHER}"


def default_command() -> list[str]:
    """The program on the PATH, or else the one that `./run` built beside this package."""
    built = Path(__file__).parents[4] / "build" / "release" / _PROGRAM
    if found := shutil.which(_PROGRAM) or shutil.which(built):
        return [str(Path(found).absolute())]
    raise InputError(
        f"there is no {_PROGRAM} on the PATH or in build/release; build it with "
        "`./run build`, or give its path after --"
    )


def first_cell(results: Path, column: str, containing: str = "") -> str:
    """The first that is not empty, if there is one."""
    if not results.exists():
        return ""
    with results.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        cells = (row.get(column) for row in csv.DictReader(file))
        return next((cell for cell in cells if cell and containing in cell), "")


@dataclass(frozen=True)
class Process:
    """What to run on one GPU. `results` comes to exist only if it succeeds."""

    gpu: str
    results: Path
    flags: Sequence[str]
    cpus: frozenset[int] | None = None

    @property
    def draft(self) -> Path:
        return self.results.with_name(f".{self.results.name}")


@dataclass(frozen=True)
class Benchmark:
    """`command` must take Google Benchmark's flags. Those that it already has are kept."""

    command: Sequence[str]
    timeout: float

    def run(self, *processes: Process) -> list[Failure]:
        """All at once."""
        with ExitStack() as stack:
            try:
                children = [stack.enter_context(self._start(process)) for process in processes]
            except OSError as error:
                reason = f"{error.filename or self.command[0]}: {error.strerror}"
                return [Failure(State.FAILED, reason, process.gpu) for process in processes]
            outcomes = list(map(self._finish, processes, children))
        return [failure for failure in outcomes if failure]

    @contextmanager
    def _start(self, process: Process) -> Iterator[Child]:
        given = {word.partition("=")[0] for word in self.command}
        flags = [flag for flag in process.flags if flag.partition("=")[0] not in given]
        # In this order, an index means what it does to nvidia-smi and to Slurm.
        environment = {
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            **os.environ,
            "CUDA_VISIBLE_DEVICES": process.gpu,
        }
        process.draft.unlink(missing_ok=True)
        with started(
            [*self.command, *flags, f"--benchmark_out={process.draft}"],
            process.results.with_suffix(".log"),
            environment,
            process.cpus,
        ) as child:
            yield child

    def _finish(self, process: Process, child: Child) -> Failure | None:
        status = child.wait(self.timeout)
        if status is None:
            reason = f"the benchmark did not finish in {self.timeout:g} s"
            return Failure(State.HUNG, reason, process.gpu)
        # Under a cluster's limit every GPU would lack the same rows, so that none would miss them.
        if status == 0 and (lack := first_cell(process.draft, "skipped", "of host memory")):
            return Failure(State.FAILED, f"a row was skipped: it {lack}", process.gpu)
        if status == 0 and process.draft.exists():
            process.draft.replace(process.results)
            return None
        if status == 0:
            return Failure(State.FAILED, "the benchmark wrote no --benchmark_out", process.gpu)
        ending = f"exited {status}" if status > 0 else f"died ({signal.strsignal(-status)})"
        last_words = first_cell(process.draft, "error_message") or "".join(child.output()[-1:])
        reason = f"the benchmark {ending}: {last_words.removeprefix('error: ')}".removesuffix(": ")
        state = State.NO_GPU if status == _NO_GPU_STATUS else State.FAILED
        return Failure(state, reason[:_LONGEST_REASON], process.gpu)
