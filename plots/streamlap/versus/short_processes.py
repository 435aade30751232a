"""Pairs from any Google Benchmark program: a short process of one side, then one of the other."""

import json
import math
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

from streamlap.results import threads
from streamlap.results.columns import MICROSECONDS_IN
from streamlap.results.context import settings
from streamlap.results.names import short_name
from streamlap.versus.alternation import Pace
from streamlap.versus.child import Child, ChildError
from streamlap.versus.programs import Listed, Program
from streamlap.versus.samples import SIDES, Pair, Reading, figures_in, is_time

METHOD = "as short processes, one after the other"
_LEAST_MIN_TIME, _MOST_MIN_TIME = 0.01, 0.05
# Each of the two processes first tries fewer iterations, and then aims above the minimum.
_MIN_TIMES_A_PAIR = 5
# A program that is slow to start runs a row for each such span that its shortest process took.
_SECONDS_A_ROW = 0.2
_MOST_ROWS = 16
_REGEX_SYNTAX = re.compile(r"[.\[\\()*+?{|^$]")
_NO_MATCH = ("Failed to match", "matches no case")

Entry = dict[str, Any]


def _document(path: Path) -> tuple[Entry, bool]:
    """The results, and whether they are whole. A file that a crash cut off has the earlier rows."""
    for file in filter(Path.exists, (path, Path(f"{path}.partial"))):
        text = file.read_text(encoding="utf-8", errors="backslashreplace")
        for ending in ("", "]}"):
            with suppress(ValueError, AttributeError):
                document = json.loads(text + ending, strict=False)
                if all("name" in entry for entry in document.get("benchmarks")):
                    return document, file == path and not ending
        return {}, not text
    return {}, True


def _reading(entries: list[Entry]) -> Reading:
    for entry in entries:
        message = str(entry.get("error_message", ""))
        if entry.get("skipped") or message.startswith("skipped: "):
            reason = entry.get("skip_message") or message.removeprefix("skipped: ")
            return Reading(skipped=str(reason or "no reason given"))
        if entry.get("error_occurred") or entry.get("verified") == 0:
            return Reading(error=message or "not verified")
    for statistic in (None, "median", "mean"):
        chosen = [entry for entry in entries if (entry.get("aggregate_name") or None) == statistic]
        if times := [
            entry["real_time"] * MICROSECONDS_IN.get(entry.get("time_unit", "ns"), math.nan)
            for entry in chosen
            if is_time(entry.get("real_time"))
        ]:
            return Reading([median(times)], figures_in(chosen[0]), str(chosen[0].get("label", "")))
    return Reading(skipped="it has no time")


def _readings(entries: list[Entry], wanted: list[Listed]) -> dict[Listed, Reading]:
    # Our programs list a name without its `/manual_time`.
    listed = {short_name(name): name for name, _ in wanted} | {name: name for name, _ in wanted}
    by_name: dict[str, dict[Any, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for position, entry in enumerate(entries):
        name = str(entry.get("run_name", entry["name"]))
        name = listed.get(name, listed.get(short_name(name), name))
        family = entry.get("family_index", position) if (name, 1) in wanted else 0
        instance = entry.get("per_family_instance_index", 0) if (name, 1) in wanted else 0
        by_name[name][family, instance].append(entry)
    return {
        (name, earlier): _reading(instances[number])
        for name, instances in by_name.items()
        for earlier, number in enumerate(sorted(instances))
    }


class ShortProcesses:
    """A `Round`. It fills in `context`, by side, as it learns it."""

    def __init__(
        self, programs: dict[str, Program], context: dict[str, dict[str, str]], pace: Pace
    ) -> None:
        self._programs, self._context = programs, context
        min_time = max(pace.longest_seconds / _MIN_TIMES_A_PAIR, _LEAST_MIN_TIME)
        self._min_time = f"--benchmark_min_time={min(min_time, _MOST_MIN_TIME):.3f}"
        self._shortest_seconds = math.inf

    def _run(self, side: str, wanted: list[Listed]) -> tuple[dict[Listed, Reading], str]:
        """One process: its readings, and how it failed if it did."""
        program = self._programs[side]
        names = "|".join(_REGEX_SYNTAX.sub(r"\\\g<0>", name) for name in dict(wanted))
        paced = any(word.startswith("--benchmark_min_time") for word in program.command)
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "results.json"
            command = [
                *program.command,
                *([] if paced else [self._min_time + program.min_time_unit]),
                f"--benchmark_filter=^({names})$",
                f"--benchmark_out={path}",
                "--benchmark_out_format=json",
            ]

            def written() -> int:
                with suppress(FileNotFoundError):  # ours renames its file as it ends
                    return sum(file.stat().st_size for file in path.parent.iterdir())
                return 0

            with Child(command, program.patience) as child:
                try:
                    status, failure = child.wait(written), child.ending()
                except ChildError as error:
                    status, failure = -1, str(error)
            document, whole = _document(path)
        if isinstance(document.get("context"), dict) and side not in self._context:
            self._context[side] = settings(document["context"])
            self._context[side].pop("executable", "")
        readings = _readings(document.get("benchmarks", []), wanted)
        explained = status == 1 and any(reading.error for reading in readings.values())
        if whole and (status == 0 or explained or any(words in failure for words in _NO_MATCH)):
            self._shortest_seconds = min(self._shortest_seconds, time.monotonic() - started)
            return readings, ""
        return readings, failure

    def _measure(self, side: str, names: list[str]) -> dict[str, Reading]:
        """A failure is charged to the row that was running, and the rest get a new process."""
        program = self._programs[side]
        if program.failure:
            return dict.fromkeys(names, Reading(error=program.failure))
        # A filter cannot part benchmarks of one name, and a program runs them in its own order.
        asked = {program.rows[name][0] for name in names if name in program.rows}
        wanted = [listed for listed in program.rows.values() if listed[0] in asked]
        readings: dict[Listed, Reading] = {}
        while wanted:
            found, failure = self._run(side, wanted)
            readings |= found
            if not failure:
                break
            unfinished = [listed for listed in wanted if listed not in found]
            # With none, it failed as it ended, which any of its rows may have caused.
            blamed = [row for row in unfinished if row[0] == unfinished[0][0]] or wanted
            readings |= dict.fromkeys(blamed, Reading(error=failure))
            wanted = [listed for listed in unfinished if listed not in blamed]
        return {
            name: readings[row] for name in names if (row := program.rows.get(name)) in readings
        }

    def _alike(self, side: str, name: str, reading: Reading | None) -> Reading | None:
        if reading is None or side not in threads.to_multiply(self._context):
            return reading
        return replace(reading, turns_us=[us * threads.threads_of(name) for us in reading.turns_us])

    def _batch(self, names: Iterator[str]) -> list[str]:
        known = math.isfinite(self._shortest_seconds)
        size = math.ceil(self._shortest_seconds / _SECONDS_A_ROW) if known else 1
        return list(islice(names, min(size, _MOST_ROWS)))

    def __call__(self, names: Iterator[str], first: str) -> Generator[Pair, None, None]:
        while batch := self._batch(names):
            started = time.monotonic()
            order = sorted(SIDES, key=lambda side: side != first)
            readings = {side: self._measure(side, batch) for side in order}
            seconds = (time.monotonic() - started) / len(batch)
            for name in batch:
                base, new = (self._alike(side, name, readings[side].get(name)) for side in SIDES)
                yield Pair(name, first, base, new, seconds)
