"""Measures this machine's GPUs into a node's folder. A Slurm job runs it as a program."""

import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from streamlap.fleet.folder import ALONE, REMOTE, TOGETHER, Failure, Record, State, run_name
from streamlap.fleet.run import benchmark as cases
from streamlap.fleet.run.benchmark import Benchmark, Process, first_cell
from streamlap.fleet.run.topology import Binding, list_gpus, numa_bindings


class _Measurement:
    """Skips the runs that the folder already has, and the GPUs that have failed."""

    def __init__(
        self,
        folder: Path,
        benchmark: Benchmark,
        numa: Mapping[int, Binding],
        say: Callable[[str], None],
    ) -> None:
        self._folder, self._benchmark, self._numa, self._say = folder, benchmark, numa, say
        self._bindings: dict[str, Binding] = {}
        self.failures: list[Failure] = []

    def working(self, gpus: list[str]) -> list[str]:
        failed = {failure.gpu for failure in self.failures}
        return [gpu for gpu in gpus if gpu not in failed]

    def locate(self, gpu: str) -> None:
        """Asks the benchmark, since only CUDA knows which card an index stands for."""
        if not self._numa:
            return
        results = self._folder / f".{run_name(gpu, 'identity', 1)}"
        self.failures += self._benchmark.run(Process(gpu, results, cases.IDENTIFY_FLAGS))
        node = first_cell(results, "gpu_numa_node")
        results.unlink(missing_ok=True)
        if node.isdecimal() and int(node) in self._numa:
            self._bindings[gpu] = self._numa[int(node)]

    def alone(self, gpu: str, number: int) -> None:
        self._run([gpu], ALONE, number, cases.ALONE_FLAGS)
        if gpu in self._bindings:
            self._run([gpu], REMOTE, number, cases.REMOTE_FLAGS)

    def together(self, gpus: list[str], number: int) -> None:
        if (count := len(self.working(gpus))) > 1:
            self._run(gpus, f"{TOGETHER}{count}", number, cases.together_flags(count))

    def _cpus(self, gpu: str, placement: str) -> frozenset[int] | None:
        """Linux takes a process's memory from the NUMA node that it runs on."""
        if binding := self._bindings.get(gpu):
            return binding.remote if placement == REMOTE else binding.own
        return None

    def _run(self, gpus: list[str], placement: str, number: int, flags: tuple[str, ...]) -> None:
        processes = [
            Process(
                gpu,
                self._folder / run_name(gpu, placement, number),
                flags,
                self._cpus(gpu, placement),
            )
            for gpu in self.working(gpus)
        ]
        if not all(process.results.exists() for process in processes):
            names = ",".join(process.gpu for process in processes)
            self._say(f"GPU {names}: {placement.rstrip('0123456789')}, run {number}")
            self.failures += self._benchmark.run(*processes)


def _without_repeats(failures: list[Failure], gpus: list[str]) -> list[Failure]:
    """What befell every GPU alike befell the node."""
    kinds = {replace(failure, gpu="") for failure in failures}
    return list(kinds) if len(kinds) == 1 and len(failures) == len(gpus) > 1 else failures


def measure_node(
    folder: Path, benchmark: Benchmark, numa: Mapping[int, Binding], say: Callable[[str], None]
) -> None:
    """`folder` must hold the node's record, which names the suspects and receives the outcome."""
    record = Record.load(folder)
    record.save(folder, State.RUNNING)
    gpus, lost = list_gpus(folder / "node.log", benchmark.timeout)
    measurement = _Measurement(folder, benchmark, numa, say)
    for gpu in gpus:
        measurement.locate(gpu)
    for number, due in enumerate(record.gpus_of_each_run(gpus), 1):
        for gpu in due:
            measurement.alone(gpu, number)
        measurement.together(gpus, number)
    failures = lost + _without_repeats(measurement.failures, gpus)
    record.save(folder, failures[0].state if failures else State.MEASURED, *failures)


def command_for(folder: Path, benchmark: Benchmark) -> list[str]:
    """Runs `main` under this interpreter, which the nodes must therefore have too."""
    packages = str(Path(__file__).parents[3])
    start = (
        "import sys; sys.path.insert(0, sys.argv[1]); "
        "from streamlap.fleet.run.node import main; main(*sys.argv[2:])"
    )
    arguments = [packages, str(folder), str(benchmark.timeout), *benchmark.command]
    return [sys.executable, "-u", "-c", start, *arguments]


def main(folder: str, timeout: str, *command: str) -> None:
    # Leaving by an exception kills the benchmarks. The job's own state tells `fleet run` why.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    measure_node(Path(folder), Benchmark(command, float(timeout)), numa_bindings(), print)
