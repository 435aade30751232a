"""Measures `streamlap trace`'s CPU time and memory on made-up profiles of growing size.

Each step of the made-up program has several causes in it, so that many fixes are replayed. As a
job, each step also has an all-reduce, to which one rank comes late.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

_KERNELS_IN_A_STEP = 48
_BYTES = 2**22
_STRAGGLER, _LATE_US = 1, 300
_NAMES = ["cudaMemcpyAsync", "cudaLaunchKernel", "cudaStreamSynchronize", "step", "DataLoader"]


class Record(NamedTuple):
    category: str
    name: str
    start_us: int
    length_us: int
    correlation: int = 0


def _records(operations: int, rank: int | None = None) -> Iterator[Record]:
    now, correlation = 1000, 0
    for _ in range(operations // (_KERNELS_IN_A_STEP + 2 + (rank is not None))):
        start = now
        late = _LATE_US * (rank == _STRAGGLER)
        all_reduce = [("kernel", "ncclDevKernel_AllReduce", 6, 100 + _LATE_US - late)]
        yield Record("user_annotation", "DataLoader", now, 400 + late)
        now = done = now + 410 + late
        for category, name, call, length in (
            ("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 400, 400),
            *(("kernel", f"kernel {index}", 6, 12) for index in range(_KERNELS_IN_A_STEP)),
            *all_reduce * (rank is not None),
            ("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 6, 200),
        ):
            correlation += 1
            yield Record("cuda_runtime", _NAMES[category == "kernel"], now, call, correlation)
            begin = max(done + 1, now + 8)
            yield Record(category, name, begin, length, correlation)
            now, done = now + call + 10, begin + length
        correlation += 1
        yield Record("cuda_runtime", "cudaStreamSynchronize", now, done + 3 - now, correlation)
        now = done + 1500
        yield Record("user_annotation", "step", start - 1, now - start - 1)


def _write_json(path: Path, operations: int, rank: int | None = None) -> None:
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        for category, name, start, length, correlation in _records(operations, rank):
            details = {"device": 0, "stream": 7, "correlation": correlation, "bytes": _BYTES}
            times = {"ts": 7e12 + 1e6 * (rank or 0) + start + 0.125, "dur": float(length)}
            event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, **times}
            file.write(json.dumps(event | {"args": details}) + ",\n")
        file.write("{}]}")


def _write_sqlite(path: Path, operations: int) -> None:
    launched = "start, end, deviceId, streamId, correlationId"
    tables = {
        "kernel": ("CUPTI_ACTIVITY_KIND_KERNEL", launched),
        "gpu_memcpy": ("CUPTI_ACTIVITY_KIND_MEMCPY", f"{launched}, bytes, copyKind, srcKind"),
        "cuda_runtime": (
            "CUPTI_ACTIVITY_KIND_RUNTIME",
            "start, end, nameId, globalTid, correlationId",
        ),
        "user_annotation": ("NVTX_EVENTS", "start, end, eventType, globalTid, text"),
    }
    with closing(sqlite3.connect(path)) as database, database:
        for table, columns in (*tables.values(), ("StringIds", "id, value")):
            database.execute(f"CREATE TABLE {table} ({columns})")
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(_NAMES))
        for category, name, start, length, correlation in _records(operations):
            row: list[int | str] = [1000 * start, 1000 * (start + length)]
            if category == "cuda_runtime":
                row += [_NAMES.index(name), 1, correlation]
            elif category == "user_annotation":
                row += [59, 1, name]
            else:
                copy = [_BYTES, 1 if "HtoD" in name else 2, 0] * (category == "gpu_memcpy")
                row += [0, 7, correlation, *copy]
            marks = ", ".join("?" * len(row))
            database.execute(f"INSERT INTO {tables[category][0]} VALUES ({marks})", row)


def _measure(path: Path) -> str:
    command = [sys.executable, "-m", "streamlap", "trace", str(path), "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    seconds, gibibytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
    straggler = f", straggler {result['straggler']}" if "ranks" in result else ""
    findings = len(result["findings"])
    return f"{seconds:5.1f} s of CPU, {gibibytes:.2f} GiB, {findings} findings{straggler}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--ranks", type=int, help="measure a folder of so many ranks instead")
    arguments = parser.parse_args()
    for operations in arguments.operations:
        if arguments.ranks:
            with tempfile.TemporaryDirectory() as folder:
                for rank in range(arguments.ranks):
                    _write_json(Path(folder) / f"rank{rank}.json", operations, rank)
                cost = _measure(Path(folder))
                print(f"{operations:>9,} operations, {arguments.ranks} ranks: {cost}", flush=True)
            continue
        for name, write in (("JSON", _write_json), ("SQLite", _write_sqlite)):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder) / "profile", operations)
                print(f"{operations:>9,} operations, {name:6}: {_measure(path)}", flush=True)


if __name__ == "__main__":
    main()
