"""Chrome traces: the PyTorch profiler's, and the suite's own timelines."""

import math
import re
from array import array
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any, TextIO

from streamlap.errors import InputError
from streamlap.trace import profile
from streamlap.trace.foreign import refusal
from streamlap.trace.json_stream import JsonStream
from streamlap.trace.profile import NONE, Card, Kind, Member, Memory, Names, Profile, Records, Scope

TIMELINE_SCHEMA = 1
_MOST_STRAY_ENTRIES = 10_000  # some writers end the list with an empty one
_LATEST_US = 4e15  # sums of two such times still fit in 64 bits, as nanoseconds
_SAFE_DIGITS = 19
_MOST_MARKS = 1000
_LARGEST_JOB = 2**20
_KEPT = (
    "schemaVersion",
    "deviceProperties",
    "computeProperties",
    "distributedInfo",
    "otherData",
    "ERROR",
    "WARNING",
)
_ELEMENT_BYTES = {"Half": 2, "BFloat16": 2, "Float": 4, "Int": 4, "Double": 8, "Long": 8}
_SHORTEST_PYTHON_NS = 100_000  # shorter functions are millions, and explain nothing
_WHOLE_NUMBER = re.compile(r"\d{1,15}(\.0*)?")
_DAMAGE = (AttributeError, KeyError, TypeError, ValueError, ArithmeticError)


def _nanoseconds(microseconds: int | str) -> int:
    if isinstance(microseconds, str) and microseconds[-4:-3] == ".":  # as PyTorch writes them
        digits = microseconds.replace(".", "", 1)
        if digits.isdecimal() and len(digits) < _SAFE_DIGITS:
            return int(digits)
    rough = float(microseconds)
    if not abs(rough) < _LATEST_US:
        raise ValueError("its time is out of range")
    # As a double, a timestamp since 1970 is exact only to a quarter of a µs.
    return round(rough * 1000 if abs(rough) < 1e11 else Decimal(microseconds) * 1000)


_copy_traits = lru_cache(maxsize=256)(profile.copy_traits)


def _integer(value: Any) -> int:
    """A tool that rewrites a trace may write 12 as 12.0, or as text."""
    return value if isinstance(value, int) else int(float(value))


def _whole(value: Any) -> int:
    """For details that a trace is of use without."""
    if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value):
        return _integer(value)
    return value if isinstance(value, int) and 0 <= value < 2**53 else 0


class _Collector:
    """Takes each event as it is parsed, so that a million never exist as dictionaries."""

    def __init__(self) -> None:
        self._operations, self._calls = array("q"), array("q")
        self._ranges, self._waits = array("q"), array("q")
        self._names, self._groups = Names(), Names()
        self._marks: set[object] = set()
        self._strays = 0
        # Older PyTorch versions use the capitalised spellings.
        self._takers: dict[str, Callable[[Any, Any, int, int], None]] = {
            **dict.fromkeys(("kernel", "Kernel"), self._kernel),
            **dict.fromkeys(("gpu_memcpy", "Memcpy", "gpu_memset", "Memset"), self._copy),
            **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime"), self._call),
            **dict.fromkeys(("cpu_op", "Operator", "user_annotation"), self._range),
            "python_function": self._range,
            "cuda_sync": self._wait,
        }

    def take(self, event: Any) -> None:
        if not isinstance(event, dict) or "ph" not in event:
            self._strays += 1
            if self._strays > _MOST_STRAY_ENTRIES:
                raise refusal([], "is JSON, but not a Chrome trace: its entries are not events")
            return
        try:
            if event["ph"] == "X" and (taker := self._takers.get(event.get("cat", ""))):
                start = _nanoseconds(event["ts"])
                taker(event, event.get("args") or {}, start, start + _nanoseconds(event["dur"]))
            elif not self._operations and len(self._marks) < _MOST_MARKS:
                self._mark(event)
        except _DAMAGE as error:
            raise InputError(
                f"has a damaged event '{str(event.get('name'))[: profile.LONGEST_NAME]}' "
                f"({type(error).__name__}: {str(error)[: profile.LONGEST_NAME]})"
            ) from None

    def records(self) -> Records:
        names = self._names.texts()
        operations, calls, ranges = (
            profile.named(profile.table(values, columns), names)
            for values, columns in (
                (self._operations, profile.OPERATION),
                (self._calls, profile.CALL),
                (self._ranges, profile.RANGE),
            )
        )
        if not (ranges["scope"] == Scope.USER).any():
            # Older versions file the user's ranges among the operators.
            by_name = ranges["name"].map(profile.scope_by_name).astype(int)
            ranges["scope"] = ranges["scope"].mask(ranges["scope"] == Scope.OPERATOR, by_name)
        waits = profile.table(self._waits, profile.WAIT)
        member = Member(groups=tuple(self._groups.texts().values()))
        return Records(operations, calls, ranges, waits, member=member, marks=self._marks)

    def _mark(self, event: Any) -> None:
        arguments = event["args"] if isinstance(event.get("args"), dict) else {}
        marks = (event.get("cat"), event.get("pid"), arguments.get("name"), *arguments)
        self._marks.update(mark for mark in marks if isinstance(mark, str))

    def _number(self, value: object) -> int:
        return self._names.number(str(value)[: profile.LONGEST_NAME])

    def _kernel(self, event: Any, arguments: Any, start: int, end: int) -> None:
        grid = arguments.get("grid")
        blocks = _whole(math.prod(map(_whole, grid[:3]))) if isinstance(grid, list) else 0
        size, group = 0, NONE
        if "Collective name" in arguments or "Process Group Name" in arguments:
            size = _whole(arguments.get("In msg nelems"))
            size *= _ELEMENT_BYTES.get(str(arguments.get("dtype")), 1)
            about = (arguments.get(f"Process Group {key}", "") for key in ("Name", "Ranks"))
            group = self._groups.number(" ".join(map(str, about)).strip())
        head = (start, end, Kind.KERNEL)
        self._operation(event, arguments, head, Memory.NO_COPY, (size, blocks, group))

    def _copy(self, event: Any, arguments: Any, start: int, end: int) -> None:
        kind, memory = _copy_traits(event.get("name", "")[: profile.LONGEST_NAME])
        size = _whole(arguments.get("bytes"))
        self._operation(event, arguments, (start, end, kind), memory, (size, 0, NONE))

    def _operation(
        self,
        event: Any,
        arguments: Any,
        head: tuple[int, int, Kind],
        memory: Memory,
        details: tuple[int, int, int],
    ) -> None:
        stream = _integer(arguments.get("stream", event.get("tid", 0)))
        device = _integer(arguments.get("device", event.get("pid", 0)))
        place = (device, stream, memory, stream == profile.USUAL_NULL_STREAM, 0)
        name = self._names.number(str(event.get("name", "unnamed")))
        correlation = _integer(arguments.get("correlation", NONE))
        self._operations.extend((*head, *place, correlation, name, *details))
        count = len(self._operations) // len(profile.OPERATION)
        profile.require_at_most(count, profile.MOST_OPERATIONS, "GPU operations")

    def _on_host(self, event: Any, start: int, end: int) -> tuple[int, ...]:
        count = (len(self._calls) + len(self._ranges)) // len(profile.CALL)
        profile.require_at_most(count + 1, profile.MOST_HOST_RECORDS, "calls and ranges")
        return start, end, self._number(event["name"]), self._number(event.get("tid")), 0

    def _call(self, event: Any, arguments: Any, start: int, end: int) -> None:
        correlation = _integer(arguments.get("correlation", NONE))
        self._calls.extend((*self._on_host(event, start, end), correlation))

    def _range(self, event: Any, _: Any, start: int, end: int) -> None:
        if event["cat"] == "python_function":
            if end - start >= _SHORTEST_PYTHON_NS:
                self._ranges.extend((*self._on_host(event, start, end), Scope.PYTHON))
        elif event["cat"] == "user_annotation":
            self._ranges.extend((*self._on_host(event, start, end), Scope.USER))
        elif "name" in event:
            self._ranges.extend((*self._on_host(event, start, end), Scope.OPERATOR))

    def _wait(self, _: Any, arguments: Any, *__: int) -> None:
        keys = ("correlation", "stream", "wait_on_stream", "wait_on_cuda_event_record_corr_id")
        self._waits.extend((0, *(_integer(arguments.get(key, NONE)) for key in keys)))
        count = len(self._waits) // len(profile.WAIT)
        profile.require_at_most(count, profile.MOST_HOST_RECORDS, "waits and events")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _member(about: Any, groups: tuple[str, ...]) -> Member:
    if not isinstance(about, dict) or not _WHOLE_NUMBER.fullmatch(str(about.get("rank"))):
        return Member(groups=groups)
    # Some versions give the size of the first group that was used, and not the world's.
    sizes = [
        each.get("pg_size") for each in _listed(about.get("pg_config")) if isinstance(each, dict)
    ]
    size = max(map(_whole, [about.get("world_size"), *sizes]))
    if (rank := _whole(about["rank"])) >= _LARGEST_JOB:
        raise InputError(f"is of rank {rank:,}, beyond the limit of {_LARGEST_JOB:,} ranks")
    return Member(rank, size if 0 < size <= _LARGEST_JOB else None, groups)


def _cards(properties: Any) -> dict[int, Card]:
    return {
        _whole(card.get("id")): Card(
            str(card.get("name", "")), _whole(card.get("numSms", card.get("multiProcessorCount")))
        )
        for card in _listed(properties)
        if isinstance(card, dict)
    }


def _require_known_schema(about: Any) -> None:
    schema = about.get("streamlap_schema") if isinstance(about, dict) else None
    if schema not in (None, TIMELINE_SCHEMA):
        raise InputError(f"has schema {schema}, and this version reads {TIMELINE_SCHEMA}")


def _collect(stream: JsonStream) -> Records:
    collector = _Collector()
    if stream.peek() == "[":
        for event in stream.elements():
            collector.take(event)
        return collector.records()

    about: dict[str, Any] = {}
    keys: set[object] = set()
    has_events = False
    for key in stream.keys():  # noqa: SIM118 (not a dictionary)
        if key == "traceEvents" and stream.peek() == "[":
            has_events = True
            for event in stream.elements():
                collector.take(event)
        elif key == "rocprofiler-sdk-tool":  # its value is all of the file
            raise refusal([key], "")
        elif key in _KEPT:
            about[key] = stream.value()
            _require_known_schema(about.get("otherData"))
        else:
            stream.value()
            keys.add(key if isinstance(key, str) and len(keys) < _MOST_MARKS else None)
    if not has_events:
        raise refusal(keys, "is JSON, but not a Chrome trace: it has no 'traceEvents'")
    records = collector.records()
    records.cards = _cards(about.get("deviceProperties", about.get("computeProperties")))
    records.pytorch = "schemaVersion" in about
    records.member = _member(about.get("distributedInfo"), records.member.groups)
    records.warnings = _listed(about.get("ERROR")) + _listed(about.get("WARNING"))
    return records


def read_chrome_trace(file: TextIO) -> Profile:
    stream = JsonStream(file)
    records = _collect(stream)
    stream.require_end()
    return profile.assemble(records)
