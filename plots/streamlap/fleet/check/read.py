"""A folder of runs, as GPUs and their times."""

import os
import re
import statistics
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from streamlap.errors import InputError, reading
from streamlap.fleet.check.figures import figure_of
from streamlap.fleet.check.runs import Run, read_runs
from streamlap.fleet.folder import ALONE, RECORD_NAME, Failure, Record, State, parse_run_name

GPU_COLUMNS = [
    "host",
    "gpu",
    "model",
    "gpu_uuid",
    "pci_address",
    "link_generation",
    "link_width",
    "narrowed",
    "hindrance",
]
_INDEX = re.compile(r"(?:gpu|dev|device)[-_]?(\d{1,2})(?!\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Unmeasured:
    host: str
    gpu: str
    state: State
    reason: str


@dataclass(frozen=True)
class Fleet:
    """`gpus` has GPU_COLUMNS, all text. `samples` has a line for each row of each run.

    There `gpu` indexes `gpus`, `row` indexes `rows`, `run` rises with the run's place in the
    folder, and `log_time` is the logarithm of µs. `rows` has `name`, `placement` and `figure`.
    """

    gpus: pd.DataFrame
    rows: pd.DataFrame
    samples: pd.DataFrame
    unmeasured: list[Unmeasured]


def _folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    if root.is_file():
        yield root.parent, [root.name]
        return
    visited = set()
    for folder, inner, files in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        yield Path(folder), sorted(name for name in files if not name.startswith("."))


def _holds_results(path: Path) -> bool:
    """Timelines, profiles and this command's own output are JSON too."""
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in (".csv", ".tsv", ".partial")
    with path.open("rb") as file:
        start = file.read(4096)
    return b'"context"' in start or b'"benchmarks"' in start


def _index_in(path: Path, host: str) -> str:
    """Released files do not name their GPU, but people call them node7/gpu3.csv."""
    short_name = re.escape(host.partition(".")[0])
    words = re.sub(rf"(?<![a-z]){short_name}(?!\d)", "", f"{path.parent.name}/{path.stem}")
    return str(int(found[-1])) if (found := _INDEX.findall(words)) else ""


class _Reader:
    def __init__(self) -> None:
        self._numbers: dict[tuple[str, ...], int] = {}
        self._gpus: list[list[str]] = []
        self._rows: dict[tuple[str, str], int] = {}
        self._seen: set[tuple[int, str, int]] = set()
        self._runs = 0
        self._samples = array("d")
        self._unmeasured: list[Unmeasured] = []
        self._faults: list[str] = []
        self._records = 0

    def add_folder(self, folder: Path, names: list[str]) -> None:
        node = self._add_record(folder) if RECORD_NAME in names else ""
        for name in names:
            path = folder / name
            index, placement = parse_run_name(name)
            try:
                with reading(path):
                    for run in read_runs(path) if _holds_results(path) else ():
                        host = node or run.host
                        label = index or run.pci_address or run.uuid or _index_in(path, host)
                        self._add_run(run, host, label, placement)
            except InputError as error:
                self._add_fault(node, index, error)

    def _add_fault(self, host: str, gpu: str, error: InputError) -> None:
        self._faults.append(str(error))
        self._unmeasured.append(Unmeasured(host, gpu, State.UNREADABLE, str(error)))

    def _add_record(self, folder: Path) -> str:
        try:
            record = Record.load(folder)
        except InputError as error:
            self._add_fault(folder.name, "", error)
            return folder.name
        self._records += 1
        if record.state != State.MEASURED:
            unfinished = Failure(record.state, "it has not finished; `fleet run` again resumes")
            self._unmeasured += [
                Unmeasured(record.node, failure.gpu, failure.state, failure.reason)
                for failure in record.failures or [unfinished]
            ]
        return record.node

    def _add_run(self, run: Run, host: str, label: str, placement: str) -> None:
        if not host:
            raise InputError("does not say on which host it ran")
        if run.error:
            self._unmeasured.append(Unmeasured(host, label, State.FAILED, run.error))
        gpu = self._numbers.setdefault((host, run.model, run.uuid or label), len(self._gpus))
        if gpu == len(self._gpus):
            self._gpus.append([])
        if placement == ALONE or not self._gpus[gpu]:
            link = [run.link_generation, run.link_width, run.narrowed, run.hindrance]
            self._gpus[gpu] = [host, label, run.model, run.uuid, run.pci_address, *link]
        times = {name: statistics.median(values) for name, values in run.times.items()}
        # A copy of a file is no second opinion.
        key = gpu, run.run_id + placement, hash(tuple(times.values()))
        if run.run_id and key in self._seen:
            return
        self._seen.add(key)
        self._runs += 1
        for name, time in times.items():
            if figure_of(name, placement):
                row = self._rows.setdefault((name, placement), len(self._rows))
                self._samples.extend((gpu, self._runs, row, time))

    def fleet(self, root: Path) -> Fleet:
        if not (self._gpus or self._records):
            raise InputError(self._faults[0] if self._faults else f"{root}: has no results")
        gpu, run, row, time = np.frombuffer(self._samples).reshape(-1, 4).T
        samples = pd.DataFrame({"gpu": gpu, "run": run, "row": row}).astype(np.int32)
        rows = [(name, placement, figure_of(name, placement)) for name, placement in self._rows]
        return Fleet(
            pd.DataFrame(self._gpus, columns=GPU_COLUMNS, dtype=object),
            pd.DataFrame(rows, columns=["name", "placement", "figure"], dtype=object),
            samples.assign(log_time=np.log(time)),
            self._unmeasured,
        )


def read_fleet(root: Path) -> Fleet:
    """Reads results at any depth. One bad file is an unmeasured entry, and stops nothing."""
    reader = _Reader()
    for folder, names in _folders(root):
        reader.add_folder(folder, names)
    return reader.fleet(root)


def joined(fleet: Fleet, other: Fleet) -> Fleet:
    """The GPUs of `fleet` keep their numbers, and those of `other` follow."""
    rows = pd.concat([fleet.rows, other.rows], ignore_index=True)
    numbers = rows.groupby(["name", "placement"], sort=False).ngroup().to_numpy()
    samples = other.samples.assign(
        gpu=other.samples["gpu"] + len(fleet.gpus),
        row=numbers[len(fleet.rows) + other.samples["row"].to_numpy()],
    )
    # The same name on both sides is still two hosts, measured at two times.
    gpus = other.gpus.assign(host=other.gpus["host"] + "\n")
    return Fleet(
        pd.concat([fleet.gpus, gpus], ignore_index=True),
        rows.drop_duplicates(ignore_index=True),
        pd.concat([fleet.samples, samples], ignore_index=True),
        fleet.unmeasured,
    )
