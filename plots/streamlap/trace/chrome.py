"""Chrome traces: the PyTorch profiler's, and the suite's own timelines."""

from array import array
from decimal import Decimal
from functools import lru_cache
from typing import Any

from streamlap.errors import InputError
from streamlap.json_files import parse_json
from streamlap.trace import profile
from streamlap.trace.profile import NONE, Kind, Profile

TIMELINE_SCHEMA = 1
# Older PyTorch versions use the second spelling of each.
_GPU_CATEGORIES = {"kernel", "Kernel", "gpu_memcpy", "Memcpy", "gpu_memset", "Memset"}
_CALL_CATEGORIES = {"cuda_runtime", "cuda_driver", "Runtime"}
_RANGE_CATEGORY = "user_annotation"


def _nanoseconds(microseconds: int | str | Decimal) -> int:
    """Through Decimal: as a double, a timestamp since 1970 is exact only to a quarter of a µs."""
    return round(Decimal(microseconds) * 1000)


@lru_cache(maxsize=256)
def _copy_traits(name: str) -> tuple[Kind, bool]:
    kind = profile.kind_of_copy(name)
    return kind, kind != Kind.OTHER and "Pageable" in name


class _Collector:
    """Takes each event as it is parsed, so that a million never exist as dictionaries."""

    def __init__(self) -> None:
        self.operations, self.calls, self.ranges = array("q"), array("q"), array("q")
        self.numbers: dict[str, int] = {}

    def __call__(self, event: dict[str, Any]) -> dict[str, Any] | None:
        if "ph" not in event:
            return event
        if event["ph"] == "X":
            try:
                self._take(event, event.get("cat"))
            except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError) as error:
                raise InputError(
                    f"has a damaged event '{event.get('name')}' ({type(error).__name__}: {error})"
                ) from None
        return None

    def _number(self, text: object) -> int:
        return self.numbers.setdefault(str(text), len(self.numbers))

    def _take(self, event: dict[str, Any], category: str | None) -> None:
        if (
            category not in _GPU_CATEGORIES
            and category not in _CALL_CATEGORIES
            and category != _RANGE_CATEGORY
        ):
            return
        start = _nanoseconds(event["ts"])
        end = start + _nanoseconds(event["dur"])
        arguments = event.get("args") or {}
        correlation = arguments.get("correlation", NONE)
        if category in _GPU_CATEGORIES:
            kind, pageable = (
                (Kind.KERNEL, False)
                if category in ("kernel", "Kernel")
                else _copy_traits(event.get("name", ""))
            )
            stream = int(arguments.get("stream", event.get("tid", 0)))
            device = int(arguments.get("device", event.get("pid", 0)))
            self.operations.extend(
                (
                    start,
                    end,
                    kind,
                    device,
                    stream,
                    pageable,
                    stream == profile.USUAL_NULL_STREAM,
                    0,
                    correlation,
                )
            )
            return
        host_record = (start, end, self._number(event["name"]), self._number(event.get("tid")), 0)
        if category == _RANGE_CATEGORY:
            self.ranges.extend(host_record)
        else:
            self.calls.extend((*host_record, correlation))


def read_chrome_trace(text: str) -> Profile:
    collected = _Collector()
    document = parse_json(text, object_hook=collected, parse_float=str)
    if isinstance(document, dict):
        if "traceEvents" not in document:
            raise InputError("is JSON, but not a Chrome trace: it has no 'traceEvents'")
        about = document.get("otherData")
        if (
            isinstance(about, dict)
            and about.get("streamlap_schema", TIMELINE_SCHEMA) != TIMELINE_SCHEMA
        ):
            raise InputError(
                f"has schema {about['streamlap_schema']}, and this version reads {TIMELINE_SCHEMA}"
            )
    names = dict(enumerate(collected.numbers))
    return profile.assemble(
        profile.table(collected.operations, profile.OPERATION),
        profile.named(profile.table(collected.calls, profile.CALL), names),
        profile.named(profile.table(collected.ranges, profile.RANGE), names),
        [],
    )
