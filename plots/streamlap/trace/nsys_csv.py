"""The `cuda_gpu_trace` report of `nsys stats`, as CSV."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from streamlap.errors import InputError
from streamlap.tables import Table, find_table
from streamlap.trace import profile
from streamlap.trace.profile import NONE, Kind, Profile

_TIME_COLUMN = re.compile(r"(start|duration)\s*[(:]\s*(n|u|µ|μ|m|)s(?:ec)?\)?")
_NANOSECONDS = {"n": 1, "u": 10**3, "µ": 10**3, "μ": 10**3, "m": 10**6, "": 10**9}
_DEVICE_NUMBER = re.compile(r"(\d+)\)?\s*$")
_NO_RANGES = "This format has no NVTX ranges; the SQLite export has them."


def _is_header(names: list[str]) -> bool:
    return {"name", "strm"} <= set(names) and sum(
        bool(_TIME_COLUMN.fullmatch(name)) for name in names
    ) == 2


def _kind(name: str) -> Kind:
    return profile.kind_of_copy(name) if name.strip().lower().startswith("[cuda ") else Kind.KERNEL


def _device(name: str) -> int:
    return int(match[1]) if (match := _DEVICE_NUMBER.search(name)) else 0


def _operations(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    def whole(column: str, scale: int = 1) -> "pd.Series[int]":
        values = table.numbers(rows[column]) * scale
        faulty = ~np.isfinite(values) | (rows["name"] == "")
        if faulty.any():
            raise InputError(
                f"row {values.index[faulty][0]} is cut off: it lacks '{column}' or a name"
            )
        return values.round().astype(np.int64)

    times = {
        match[1]: whole(name, _NANOSECONDS[match[2]])
        for name in rows.columns
        if (match := _TIME_COLUMN.fullmatch(name))
    }
    rows = rows.reindex(columns=["name", "strm", "device", "srcmemkd", "dstmemkd"], fill_value="")
    kind = rows["name"].astype("category").map(_kind).astype(np.int64)
    is_pageable = (
        rows[["srcmemkd", "dstmemkd"]].isin(["Pageable", "pageable", "PAGEABLE"]).any(axis=1)
    )
    stream = whole("strm")
    return pd.DataFrame(
        {
            "start": times["start"],
            "end": times["start"] + times["duration"],
            "kind": kind,
            "device": rows["device"].astype("category").map(_device).astype(np.int64),
            "stream": stream,
            "pageable": is_pageable & (kind != Kind.OTHER),
            "on_null_stream": stream == profile.USUAL_NULL_STREAM,
            "process": 0,
            "correlation": NONE,
        }
    )


def read_gpu_trace_csv(path: Path) -> Profile:
    table = find_table(path, _is_header)
    if table is None:
        raise InputError(
            "is not a profile: not an SQLite export, a Chrome trace or a cuda_gpu_trace CSV"
        )
    kept = ("name", "strm", "device", "srcmemkd", "dstmemkd")
    parts = []
    for rows in table.chunks(lambda name: name in kept or bool(_TIME_COLUMN.fullmatch(name))):
        parts.append(_operations(table, rows))
        profile.require_at_most(sum(map(len, parts)), profile.MOST_OPERATIONS, "GPU operations")
    calls, ranges = (
        profile.named(profile.table([], columns), {}) for columns in (profile.CALL, profile.RANGE)
    )
    return profile.assemble(pd.concat(parts), calls, ranges, [_NO_RANGES])
