"""A profile in one form, whatever wrote it. Times are whole nanoseconds."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from streamlap.categories import categorical
from streamlap.errors import InputError

MOST_OPERATIONS = 3_000_000
MOST_HOST_RECORDS = 12_000_000
# Where a format does not say, this is the number that CUDA gives the first context's null stream.
USUAL_NULL_STREAM = 7
NONE = -1
NO_CALLS = (
    "This profile has no API calls, so it cannot show synchronous_copy or blocking_call: "
    "their cost appears "
    "under another cause, or under none."
)


class Kind(IntEnum):
    H2D = 0
    KERNEL = 1
    D2H = 2
    OTHER = 3  # device copies, memsets and whole graphs


ENGINES = (Kind.H2D, Kind.KERNEL, Kind.D2H)

OPERATION = (
    "start",
    "end",
    "kind",
    "device",
    "stream",
    "pageable",
    "on_null_stream",
    "process",
    "correlation",
)
CALL = ("start", "end", "name", "thread", "process", "correlation")
# A range's `thread` is NONE if it holds the calls of all its process's threads.
RANGE = ("start", "end", "name", "thread", "process")


@dataclass(frozen=True)
class Profile:
    # Each also has `call`, the row of the call that launched it, or NONE. Sorted by start.
    operations: pd.DataFrame
    calls: pd.DataFrame
    ranges: pd.DataFrame
    notes: list[str]


def require_at_most(records: int, limit: int, what: str) -> None:
    if records > limit:
        raise InputError(f"has more than the limit of {limit:,} {what}; profile a shorter stretch")


def table(values: Any, columns: tuple[str, ...]) -> pd.DataFrame:
    """From whole numbers, row after row."""
    return pd.DataFrame(np.asarray(values, np.int64).reshape(-1, len(columns)), columns=columns)


def named(rows: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    codes, numbers = pd.factorize(rows["name"])
    texts = [names.get(number, "unnamed") for number in numbers]
    return rows.assign(name=categorical(texts, codes))


def assemble(
    operations: pd.DataFrame, calls: pd.DataFrame, ranges: pd.DataFrame, notes: list[str]
) -> Profile:
    if operations.empty:
        raise InputError("has no GPU work: no kernel, copy or memset")
    require_at_most(len(operations), MOST_OPERATIONS, "GPU operations")
    if (operations["end"] < operations["start"]).any():
        raise InputError("has an operation that ends before it starts")

    # A runtime call and the driver call inside it can share a number; the outer one starts first.
    calls = calls.sort_values("start", kind="stable", ignore_index=True)
    launches = calls.loc[calls["correlation"] != NONE, ["process", "correlation"]].drop_duplicates()
    operations = operations.merge(
        launches.reset_index(names="call"), how="left", on=["process", "correlation"]
    )
    operations = operations.fillna({"call": NONE}).astype(
        {"call": np.int64, "pageable": bool, "on_null_stream": bool}
    )
    return Profile(
        operations.sort_values("start", kind="stable", ignore_index=True),
        calls,
        ranges,
        [*notes, NO_CALLS] if calls.empty else notes,
    )


def kind_of_copy(name: str) -> Kind:
    """From the words that the PyTorch profiler and `nsys stats` use."""
    words = name.lower()
    if any(word in words for word in ("htod", "htoa", "host-to-device", "host-to-array")):
        return Kind.H2D
    if any(word in words for word in ("dtoh", "atoh", "device-to-host", "array-to-host")):
        return Kind.D2H
    return Kind.OTHER
