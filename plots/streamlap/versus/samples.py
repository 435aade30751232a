"""What was measured, which is all that the verdicts depend on, and the file that keeps it."""

import json
import math
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from streamlap.errors import GIB, InputError, reading, require_size
from streamlap.json_files import parse_json
from streamlap.results.columns import LONGEST_US, SHORTEST_US

SIDES = ("base", "new")
FILE_NAME = "samples.jsonl"
SCHEMA = 1
FIGURES = (
    "kernel_alone_us",
    "link_floor_us",
    "h2d_busy_us",
    "kernel_busy_us",
    "d2h_busy_us",
    "overlap",
    "streams",
    "chunks",
)
_TRIMMED = 0.2  # of a pair's turns, at each end


def is_time(value: Any) -> bool:
    return isinstance(value, int | float) and SHORTEST_US <= value <= LONGEST_US


def figures_in(entry: dict[str, Any]) -> dict[str, float]:
    return {key: entry[key] for key in FIGURES if is_time(entry.get(key)) or entry.get(key) == 0}


@dataclass(frozen=True)
class Reading:
    """Of one benchmark in one process: its times, or why there are none."""

    turns_us: list[float] = field(default_factory=list)  # a short process is one turn
    figures: dict[str, float] = field(default_factory=dict)
    label: str = ""
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    skipped: str = ""

    @cached_property
    def time_us(self) -> float:
        return math.exp(_trimmed_mean([math.log(us) for us in self.turns_us if is_time(us)]))


def _trimmed_mean(values: list[float]) -> float:
    cut = int(len(values) * _TRIMMED)
    return fmean(sorted(values)[cut : len(values) - cut]) if values else math.nan


def log_ratios(base_us: list[float], new_us: list[float]) -> list[float]:
    """Of new over base, from turns that ran side by side."""
    turns = zip(base_us, new_us, strict=False)
    return [math.log(new / base) for base, new in turns if is_time(base) and is_time(new)]


def trimmed_mean_error(values: list[float]) -> float:
    """The standard error of a pair's change, from two or more log ratios."""
    cut, ordered = int(len(values) * _TRIMMED), sorted(values)
    kept = ordered[cut : len(values) - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = fmean(winsorised)
    return math.sqrt(sum((value - mean) ** 2 for value in winsorised) / len(kept) / (len(kept) - 1))


@dataclass(frozen=True)
class Pair:
    """One benchmark in a fresh process of each side. A side that lacks it has no reading."""

    name: str
    first: str  # the side that was started first
    base: Reading | None
    new: Reading | None
    seconds: float = 0.0
    # Before that, to replace the processes, which serve later rows too.
    starting_seconds: float = 0.0
    steps: dict[str, float] = field(default_factory=dict)  # where `seconds` went, if it is known

    @cached_property
    def change(self) -> float:
        """The logarithm of new over base. NaN without turns of both."""
        if not (self.base and self.new):
            return math.nan
        return _trimmed_mean(log_ratios(self.base.turns_us, self.new.turns_us))


@dataclass
class Samples:
    method: str
    listed: dict[str, list[str]]  # the names that each side has
    context: dict[str, dict[str, str]] = field(default_factory=dict)  # of each side
    pairs: dict[str, list[Pair]] = field(default_factory=lambda: defaultdict(list))  # by name

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.listed["new"], *self.listed["base"]]))


class SampleFile:
    """JSON lines, each written as it is measured, so that a run that is cut short keeps them."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._context: dict[str, dict[str, str]] = {}
        if self._path.exists():
            raise InputError(f"{self._path}: exists already; choose another folder, or remove it")
        with reading(folder):
            folder.mkdir(parents=True, exist_ok=True)

    def _write(self, record: dict[str, Any]) -> None:
        with reading(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def begin(self, samples: Samples) -> None:
        self._write({"schema": SCHEMA, "method": samples.method, "listed": samples.listed})

    def add(self, samples: Samples, pair: Pair) -> None:
        if samples.context != self._context:
            self._context = dict(samples.context)
            self._write({"context": samples.context})
        stored = asdict(pair)
        # Beside the pair, whose fields the schema fixes.
        self._write({"steps": stored.pop("steps"), "pair": stored})


def _stored_reading(stored: dict[str, Any] | None) -> Reading | None:
    if stored is None:
        return None
    return Reading(
        turns_us=list(map(float, stored["turns_us"])),
        figures=figures_in(stored["figures"]),
        warnings=list(map(str, stored["warnings"])),
        **{key: str(stored[key]) for key in ("label", "error", "skipped")},
    )


def _from_records(header: Any, records: list[Any]) -> Samples:
    if header["schema"] > SCHEMA:
        raise InputError(
            f"has schema {header['schema']}, and this version reads up to {SCHEMA}; "
            "upgrade streamlap"
        )
    listed = {side: list(map(str, header["listed"][side])) for side in SIDES}
    samples = Samples(str(header["method"]), listed)
    for record in records:
        for side, settings in record.get("context", {}).items():
            samples.context[side] = {key: str(value) for key, value in settings.items()}
        if stored := record.get("pair"):
            readings = {side: _stored_reading(stored[side]) for side in SIDES}
            pair = Pair(**stored | readings, steps=record.get("steps", {}))
            if not 0 <= pair.seconds <= LONGEST_US:
                raise ValueError(pair.seconds)
            samples.pairs[pair.name].append(pair)
    return samples


def read_samples(path: Path) -> Samples:
    """`path` is the folder that `-o` named, or the file in it."""
    path = path / FILE_NAME if path.is_dir() else path
    with reading(path):
        require_size(path.stat().st_size, GIB)
        records = []
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), start=1):
            with reading(f"record {number}"):
                records += [parse_json(line)] if line.strip() else []
        try:
            return _from_records(records[0], records[1:])
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            raise InputError("does not hold the samples of `streamlap versus`") from None
