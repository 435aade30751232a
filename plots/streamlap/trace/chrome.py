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
from streamlap.trace.json_stream import JsonStream
from streamlap.trace.profile import NONE, Card, Kind, Profile, Records, Scope

TIMELINE_SCHEMA = 1
_MOST_STRAY_ENTRIES = 10_000  # some writers end the list with an empty one
_LATEST_US = 4e15  # sums of two such times still fit in 64 bits, as nanoseconds
_SAFE_DIGITS = 19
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


@lru_cache(maxsize=256)
def _copy_traits(name: str) -> tuple[Kind, bool]:
    kind = profile.kind_of_copy(name)
    return kind, kind != Kind.OTHER and "Pageable" in name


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
        self._numbers: dict[str, int] = {}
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
                raise InputError("is JSON, but not a Chrome trace: its entries are not events")
            return
        try:
            if event["ph"] == "X" and (taker := self._takers.get(event.get("cat", ""))):
                start = _nanoseconds(event["ts"])
                taker(event, event.get("args") or {}, start, start + _nanoseconds(event["dur"]))
        except _DAMAGE as error:
            raise InputError(
                f"has a damaged event '{str(event.get('name'))[: profile.LONGEST_NAME]}' "
                f"({type(error).__name__}: {str(error)[: profile.LONGEST_NAME]})"
            ) from None

    def records(self) -> Records:
        names = dict(enumerate(self._numbers))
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
        return Records(operations, calls, ranges, profile.table(self._waits, profile.WAIT))

    def _number(self, value: object) -> int:
        text = str(value)[: profile.LONGEST_NAME]
        if (number := self._numbers.get(text)) is None:
            number = self._numbers[text] = len(self._numbers)
            profile.require_at_most(number, profile.MOST_NAMES, "different names")
        return number

    def _kernel(self, event: Any, arguments: Any, start: int, end: int) -> None:
        grid = arguments.get("grid")
        blocks = _whole(math.prod(map(_whole, grid[:3]))) if isinstance(grid, list) else 0
        self._operation(event, arguments, (start, end, Kind.KERNEL), False, (0, blocks))

    def _copy(self, event: Any, arguments: Any, start: int, end: int) -> None:
        kind, pageable = _copy_traits(event.get("name", "")[: profile.LONGEST_NAME])
        size = _whole(arguments.get("bytes"))
        self._operation(event, arguments, (start, end, kind), pageable, (size, 0))

    def _operation(
        self,
        event: Any,
        arguments: Any,
        head: tuple[int, int, Kind],
        pageable: bool,
        sizes: tuple[int, int],
    ) -> None:
        stream = _integer(arguments.get("stream", event.get("tid", 0)))
        device = _integer(arguments.get("device", event.get("pid", 0)))
        place = (device, stream, pageable, stream == profile.USUAL_NULL_STREAM, 0)
        name = self._number(event.get("name", "unnamed"))
        correlation = _integer(arguments.get("correlation", NONE))
        self._operations.extend((*head, *place, correlation, name, *sizes))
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


def _cards(properties: Any) -> dict[int, Card]:
    return {
        _whole(card.get("id")): Card(
            str(card.get("name", "")), _whole(card.get("numSms", card.get("multiProcessorCount")))
        )
        for card in (properties if isinstance(properties, list) else [])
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

    cards, has_events, pytorch = {}, False, False
    for key in stream.keys():  # noqa: SIM118 (not a dictionary)
        if key == "traceEvents" and stream.peek() == "[":
            has_events = True
            for event in stream.elements():
                collector.take(event)
        elif key in ("deviceProperties", "computeProperties"):
            cards = _cards(stream.value())
        elif key == "otherData":
            _require_known_schema(stream.value())
        else:
            stream.value()
            pytorch |= key == "schemaVersion"
    if not has_events:
        raise InputError("is JSON, but not a Chrome trace: it has no 'traceEvents'")
    records = collector.records()
    records.cards, records.pytorch = cards, pytorch
    return records


def read_chrome_trace(file: TextIO) -> Profile:
    stream = JsonStream(file)
    records = _collect(stream)
    stream.require_end()
    return profile.assemble(records)
