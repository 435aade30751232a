"""The runs in one result file: which GPU each was on, and the times that are judged."""

import csv
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any

from streamlap.errors import InputError, require_size
from streamlap.fleet.check.figures import figure_of
from streamlap.json_files import starts_like_json
from streamlap.results.columns import MICROSECONDS_IN, SCHEMA
from streamlap.results.load import LARGEST_FILE, load
from streamlap.results.rows import FAILED, MEASURED
from streamlap.tables import find_table

_IDENTITY = ("run_id", "host", "gpu", "gpu_uuid", "pci_address")
_LINK = ("link_generation", "link_width")
_OUTCOME = ("error_occurred", "error_message", "skipped", "verified", "schema")
_SHARED = (*_IDENTITY, *_LINK, "time_unit", "warnings", *_OUTCOME)  # alike in most of a run's rows
_NO_ERROR, _NOT_WRONG = ("", "false", "False"), ("", "true", "True")
_NARROWED = re.compile(r"PCIe link is narrowed[^;]*")
_HINDRANCE = re.compile(r"(clocks are throttled|another process)[^;]*")


@dataclass
class Run:
    """One process. Text that the file lacks is empty."""

    run_id: str
    host: str
    model: str
    uuid: str
    pci_address: str
    link_generation: str = ""
    link_width: str = ""
    # From the benchmark's own warnings.
    narrowed: str = ""
    hindrance: str = ""
    error: str = ""
    times: dict[str, list[float]] = field(default_factory=dict, init=False)  # µs, a repetition each

    def __post_init__(self) -> None:
        self.model = " ".join(self.model.split())

    def note_warnings(self, warnings: str) -> None:
        if match := _NARROWED.search(warnings):
            self.narrowed = match[0]
        if match := _HINDRANCE.search(warnings):
            self.hindrance = match[0]


@lru_cache
def _getter(header: tuple[str, ...], names: tuple[str, ...]) -> Callable[[list[str]], Any]:
    """For a row that has an empty cell appended, which stands for each missing column."""
    return itemgetter(*(header.index(name) if name in header else -1 for name in names))


def _split(line: str) -> list[str]:
    """Few lines have quotes, and splitting the rest plainly is faster."""
    return next(csv.reader([line], strict=True)) if '"' in line else line.rstrip("\n").split(",")


@lru_cache(maxsize=2**16)
def _is_judged(name: str) -> bool:
    if name.endswith(("_stddev", "_time")) or name != name.strip():
        raise ValueError
    return bool(figure_of(name))


def _interpret(
    cells: tuple[str, ...], runs: dict[tuple[str, ...], Run], has_schema: bool
) -> tuple[Run, float]:
    """From the cells of _SHARED, the row's run and its unit in µs, which is 0 if it was skipped."""
    *machine, unit, warnings, error, message, skipped, verified, schema = cells
    failed = (message or error not in _NO_ERROR or verified not in _NOT_WRONG) and not skipped
    is_padded = any(cell != cell.strip().lstrip("'") for cell in machine)
    if failed or is_padded or schema != str(SCHEMA) * has_schema:
        raise ValueError
    run = runs.setdefault(cells[: len(_IDENTITY)], Run(*machine))
    run.note_warnings(warnings)
    return run, 0 if skipped else MICROSECONDS_IN[unit]


def _read_as_written(path: Path) -> list[Run]:
    """Throws ValueError or KeyError on errors, aggregates, and what a spreadsheet has changed.

    A fleet is tens of thousands of small files, and a data frame for each would take minutes.
    """
    runs: dict[tuple[str, ...], Run] = {}
    interpreted: dict[tuple[str, ...], tuple[Run, float]] = {}
    with path.open(encoding="utf-8-sig") as file:
        header = tuple(_split(file.readline()))
        if len(set(header)) < len(header) or not {"name", "real_time", "host"} <= set(header):
            raise ValueError
        own, shared = _getter(header, ("name", "real_time")), _getter(header, _SHARED)
        for cells in map(_split, file):
            if len(cells) != len(header):
                raise ValueError
            if cells[0] == header[0] and tuple(cells) == header:  # files were joined
                continue
            cells.append("")
            if (key := shared(cells)) not in interpreted:
                interpreted[key] = _interpret(key, runs, "schema" in header)
            (run, unit), (name, time) = interpreted[key], own(cells)
            if _is_judged(name) and unit:
                run.times.setdefault(name, []).append(_positive(time) * unit)
    if not runs:
        raise ValueError
    return list(runs.values())


def _positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError
    return number


def _identities(path: Path) -> dict[str, Run]:
    """By run, from the columns that the general reader leaves out."""
    table = find_table(path, lambda names: {"name", "real_time"} <= set(names))
    runs: dict[str, Run] = {}
    for chunk in table.chunks(("time_unit", *_IDENTITY, *_LINK).__contains__) if table else ():
        cells = chunk[chunk["time_unit"] != ""].reindex(columns=_IDENTITY + _LINK, fill_value="")
        for row in cells.drop_duplicates(_IDENTITY).to_numpy().tolist():
            run = Run(*(cell.strip().removeprefix("'") for cell in row))
            if runs.setdefault(run.run_id, run) is not run:
                raise InputError(f"has several GPUs under the one run_id '{run.run_id}'")
    return runs


def _read_generally(path: Path) -> list[Run]:
    try:
        rows = load([path])
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{path}: ")) from None
    known = {} if starts_like_json(path) else _identities(path)
    runs = []
    for run_id, own in rows.groupby("run_id", observed=True, sort=False):
        first = own.iloc[0]
        run = known.get(str(run_id)) or Run(str(run_id), first["host"], first["gpu"], "", "")
        run.note_warnings("; ".join(own["warnings"].unique()))
        for _, row in own[own["status"] == FAILED].head(1).iterrows():
            run.error = f"{row['name']} failed: {row['error_message'] or 'it was not verified'}"
        measured = own[own["status"] == MEASURED]
        for name, time in zip(measured["key"], measured["real_time"], strict=True):
            if figure_of(name):
                run.times.setdefault(name, []).append(time)
        runs.append(run)
    return runs


def read_runs(path: Path) -> list[Run]:
    """Throws InputError, OSError or UnicodeDecodeError, as `errors.reading` expects."""
    require_size(path.stat().st_size, LARGEST_FILE)
    if path.suffix != ".partial":
        with suppress(ValueError, KeyError, csv.Error):
            return _read_as_written(path)
    return _read_generally(path)
