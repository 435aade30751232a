"""A profile in one form, whatever wrote it. Times are whole nanoseconds."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from streamlap import text
from streamlap.categories import categorical
from streamlap.errors import InputError
from streamlap.trace.foreign import profiler_warnings, refusal
from streamlap.trace.intervals import pick
from streamlap.trace.kernels import is_collective

MOST_OPERATIONS = 3_000_000
MOST_HOST_RECORDS = 10_000_000
MOST_NAMES = 1_000_000
MOST_NAME_MIB = 256
MOST_DEVICES = 256
LONGEST_NAME = 300  # the rest of a name is cut off, unless it is a kernel's
# Where a format does not say, this is the number that CUDA gives the first context's null stream.
USUAL_NULL_STREAM = 7
NONE = -1
NO_CALLS = (
    "This profile has no API calls, so it cannot show synchronous_copy or blocking_call: their "
    "cost appears under another cause, or under none. The replay assumes that each operation "
    "waited for the one that ended last before it."
)
_HOUR = 3600 * 10**9
_LONGEST_DAYS = 30
_CLOCKS_DIFFER_NS = 10**6  # work can seem to start this long before its launch
# Such as aten::item and AddmmBackward0, but not a range called Optimizer.step#SGD.step.
_OPERATOR = re.compile(r"(aten|autograd|torch|c10d|prims?)::|\w+Backward\d*$")


class Kind(IntEnum):
    H2D = 0
    KERNEL = 1
    D2H = 2
    OTHER = 3  # device copies, memsets and whole graphs
    FAULT = 4  # managed memory that migrated without being asked to


class Memory(IntEnum):
    """A copy's other side than the device's own memory."""

    NO_COPY = 0
    PINNED = 1
    PAGEABLE = 2
    MANAGED = 3
    UNKNOWN = 4  # on the host
    DEVICE = 5
    PEER = 6


class Scope(IntEnum):
    """Who opened a range."""

    USER = 0
    OPERATOR = 1
    PYTHON = 2


ENGINES = (Kind.H2D, Kind.KERNEL, Kind.D2H)

# `bytes` is a copy's or a collective's, and `blocks` a kernel's; each is 0 where the format does
# not say. `group` is the place of a collective's process group in `Member.groups`, or NONE.
OPERATION = (
    "start",
    "end",
    "kind",
    "device",
    "stream",
    "memory",
    "on_null_stream",
    "process",
    "correlation",
    "name",
    "bytes",
    "blocks",
    "group",
)
CALL = ("start", "end", "name", "thread", "process", "correlation")
# A range's `thread` is NONE if it holds the calls of all its process's threads.
RANGE = ("start", "end", "name", "thread", "process", "scope")
# Of a call that waits, or makes `stream` wait. `record` is the correlation of the call that
# recorded the event on `event_stream`. What the format does not say is NONE.
WAIT = ("process", "correlation", "stream", "event_stream", "record")


@dataclass(frozen=True)
class Card:
    name: str = ""
    multiprocessors: int = 0


@dataclass(frozen=True)
class Member:
    """What a profile says of its place in a job."""

    rank: int | None = None
    world_size: int | None = None
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    # Sorted by start. Each also has `pageable` and `collective`; `outlier`, if it is a collective
    # that no advice may rest on; `call`, the row of its launch or NONE; and `queue`, which numbers
    # the streams of all processes from 0.
    operations: pd.DataFrame
    # Sorted by start, without those made inside another call.
    calls: pd.DataFrame
    ranges: pd.DataFrame
    # With `call` and `record` as rows of `calls`.
    waits: pd.DataFrame
    notes: list[str]
    cards: dict[int, Card]
    pytorch: bool
    member: Member


def table(values: Any, columns: tuple[str, ...]) -> pd.DataFrame:
    """From whole numbers, row after row."""
    rows = np.asarray(values, np.int64).reshape(-1, len(columns))
    return pd.DataFrame(rows, columns=columns, copy=False)


def named(rows: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    codes, numbers = pd.factorize(rows["name"])
    texts = [names.get(number, "unnamed") for number in numbers]
    return rows.assign(name=categorical(texts, codes))


@dataclass
class Records:
    """What a reader found, in any order, with names as categories."""

    operations: pd.DataFrame
    calls: pd.DataFrame = field(default_factory=lambda: named(table([], CALL), {}))
    ranges: pd.DataFrame = field(default_factory=lambda: named(table([], RANGE), {}))
    waits: pd.DataFrame = field(default_factory=lambda: table([], WAIT))
    notes: list[str] = field(default_factory=list)
    cards: dict[int, Card] = field(default_factory=dict)
    pytorch: bool = False
    member: Member = field(default_factory=Member)
    # The profiler's own, and for a file without GPU work what could tell its format.
    warnings: list[object] = field(default_factory=list)
    marks: set[object] = field(default_factory=set)


def require_at_most(records: int, limit: int, what: str) -> None:
    if records > limit:
        raise InputError(f"has more than the limit of {limit:,} {what}; profile a shorter stretch")


class Names:
    """Numbers texts in the order in which they come."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._length = 0

    def number(self, name: str) -> int:
        if (number := self._numbers.get(name)) is None:
            number = self._numbers[name] = len(self._numbers)
            self._length += len(name)
            require_at_most(number, MOST_NAMES, "different names")
            require_at_most(self._length >> 20, MOST_NAME_MIB, "MiB of different names")
        return number

    def texts(self) -> dict[int, str]:
        return dict(enumerate(self._numbers))


def name_is(rows: pd.DataFrame, test: Callable[[str], object]) -> Any:
    """For each row, though each distinct name is tested only once."""
    names = rows["name"].cat
    return np.array([bool(test(name)) for name in names.categories], bool)[names.codes]


def name_matches(rows: pd.DataFrame, pattern: re.Pattern[str]) -> Any:
    return name_is(rows, pattern.search)


def scope_by_name(name: str) -> Scope:
    """For formats that do not tell PyTorch's operators from the user's ranges."""
    return Scope.OPERATOR if _OPERATOR.match(name) else Scope.USER


def _timed(rows: pd.DataFrame, starts_late: Any = False) -> pd.DataFrame:
    """CUPTI writes 0 for a time that it could not take. Our own timelines start at 0, though.

    `starts_late` marks the rows that are known not to. Where a profiler counts from its own start,
    such a 0 may also have become a time long before it.
    """
    starts = rows["start"].to_numpy()
    clock_is_late = starts[starts > 0].min(initial=2**62) > _HOUR and (starts > 0).any()
    untimed = ((rows["end"] == 0) & (starts >= 0)) | ((starts == 0) & (clock_is_late | starts_late))
    untimed |= (starts < -_HOUR) & (starts >= 0).any()
    return rows[~untimed] if untimed.any() else rows


def _without_gpu_work(records: Records) -> InputError:
    hints = profiler_warnings(records.warnings, has_gpu_work=False)
    if not hints and name_matches(records.calls, re.compile("Launch")).any():
        hints = ["It has launches, so the profiler failed to record them; try a newer one."]
    elif not hints and records.pytorch and records.calls.empty:
        hints = ["Profile with ProfilerActivity.CUDA."]
    return refusal(records.marks, ". ".join(["has no GPU work: no kernel, copy or memset", *hints]))


def _checked(operations: pd.DataFrame) -> pd.DataFrame:
    require_at_most(len(operations), MOST_OPERATIONS, "GPU operations")
    if (devices := operations["device"].nunique()) > MOST_DEVICES:
        raise InputError(f"has {devices:,} devices, more than the limit of {MOST_DEVICES}")
    if (operations["end"] < operations["start"]).any():
        raise InputError("has an operation that ends before it starts")
    if int(operations["end"].max()) - int(operations["start"].min()) > _LONGEST_DAYS * 24 * _HOUR:
        raise InputError(f"spans over {_LONGEST_DAYS} days, so its times are not from one clock")
    return operations


def _outermost(calls: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The calls without those inside another, and for every correlation the outer call's row."""
    calls = calls.take(np.lexsort((-calls["end"], calls["start"]))).reset_index(drop=True)
    threads = calls["thread"]
    reach = calls["end"].groupby(threads).cummax().groupby(threads).shift(fill_value=-(2**62))
    inner = (calls["end"] <= reach) & (calls["start"] < reach)
    row = ((~inner).cumsum() - 1).mask(inner, NONE).groupby(threads).cummax()
    rows = calls[["process", "correlation"]].assign(call=row)
    return calls[~inner].reset_index(drop=True), rows[rows["correlation"] != NONE]


def _call_of(records: pd.DataFrame, column: str, rows: pd.DataFrame) -> Any:
    keys = ["process", "correlation"]
    wanted = records[["process", column]].set_axis(keys, axis="columns")
    rows = rows[rows["correlation"].isin(wanted["correlation"])].drop_duplicates(keys)
    return wanted.merge(rows, how="left", on=keys)["call"].fillna(NONE).to_numpy(np.int64)


def assemble(records: Records) -> Profile:
    """Takes over the tables of `records`."""
    records.calls, rows = _outermost(_timed(records.calls))
    launch = _call_of(records.operations, "correlation", rows)
    launched_late = pick(records.calls["start"].to_numpy(), launch, 0) > _CLOCKS_DIFFER_NS
    operations = _timed(records.operations.assign(call=launch), launched_late)
    if operations.empty:
        raise _without_gpu_work(records)
    operations = _checked(operations)
    notes = records.notes + profiler_warnings(records.warnings, has_gpu_work=True)
    if dropped := len(records.operations) - len(operations):
        notes.append(f"Dropped {text.plural(dropped, 'GPU record')} with a timestamp of zero.")
    if records.calls.empty:
        notes.append(NO_CALLS)

    operations = operations.astype(
        {"memory": np.int8, "on_null_stream": bool, "kind": np.int8, "group": np.int32}
    )
    operations = operations.assign(
        queue=operations.groupby(["process", "device", "stream"]).ngroup(),
        pageable=operations["memory"] == Memory.PAGEABLE,
        collective=(name_is(operations, is_collective) | (operations["group"] != NONE))
        & (operations["kind"] == Kind.KERNEL),
        outlier=False,
    )
    waits = records.waits.assign(
        call=_call_of(records.waits, "correlation", rows),
        record=_call_of(records.waits, "record", rows),
    )
    ranges = _timed(records.ranges)
    return Profile(
        operations.sort_values("start", kind="stable", ignore_index=True),
        records.calls,
        ranges.take(np.lexsort((-ranges["end"], ranges["start"]))).reset_index(drop=True),
        waits[waits["call"] != NONE].drop_duplicates("call").sort_values("call"),
        notes,
        records.cards,
        records.pytorch or bool((ranges["scope"] == Scope.OPERATOR).any()),
        records.member,
    )


def copy_traits(description: str) -> tuple[Kind, Memory]:
    """From the words that the PyTorch profiler and `nsys stats` use."""
    words = description.lower().replace("-", "")

    def says(*any_of: str) -> bool:
        return any(word in words for word in any_of)

    if says("unified"):
        return Kind.FAULT, Memory.MANAGED
    kinds = (Memory.PAGEABLE, Memory.PINNED, Memory.MANAGED)
    on_host = next((each for each in kinds if says(each.name.lower())), Memory.UNKNOWN)
    if says("htod", "htoa", "hosttodevice", "hosttoarray"):
        return Kind.H2D, on_host
    if says("dtoh", "atoh", "devicetohost", "arraytohost"):
        return Kind.D2H, on_host
    if says("ptop", "peertopeer"):
        return Kind.OTHER, Memory.PEER
    within = says("dtod", "dtoa", "atod", "atoa", "deviceto", "arrayto")
    return Kind.OTHER, Memory.DEVICE if within else Memory.NO_COPY
