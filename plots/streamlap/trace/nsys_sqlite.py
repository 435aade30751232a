"""Nsight Systems' SQLite export. Its empty tables are absent, and its columns vary by version."""

import re
import sqlite3
from array import array
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from streamlap.errors import InputError
from streamlap.trace import profile
from streamlap.trace.profile import NONE, Kind, Profile

_ACTIVITY = "CUPTI_ACTIVITY_KIND_"
_THREAD_BITS = 24
_COPY_KIND = (
    f"CASE WHEN copyKind IN (1, 3, 11) THEN {Kind.H2D:d} WHEN copyKind IN (2, 4, 12) THEN "
    f"{Kind.D2H:d} ELSE {Kind.OTHER:d} END"
)
_PAGEABLE = (
    "coalesce(copyKind IN (1, 3) AND {srcKind} = 0 OR copyKind IN (2, 4) AND {dstKind} = 0, 0)"
)
_OPERATION_TABLES = {
    "KERNEL": (f"{Kind.KERNEL:d}", "0"),
    "MEMCPY": (_COPY_KIND, _PAGEABLE),
    "MEMSET": (f"{Kind.OTHER:d}", "0"),
    "GRAPH_TRACE": (f"{Kind.OTHER:d}", "0"),
}
_PUSHED_RANGES, _STARTED_RANGES, _DOMAIN_NAMED = "59, 70", "60, 71", 75
_API_VERSION = re.compile(r"(_pt(ds|sz)|_v\d+)+$")
_STEP = re.compile(r" \d+$")  # such as "upload 3"
_WHOLE_GRAPHS = (
    "Graphs were recorded whole, so they count only as busy time. Profile with "
    "--cuda-graph-trace=node."
)


class _Columns(dict[str, str]):
    """In a query, a column that this export lacks reads as NULL."""

    def __missing__(self, name: str) -> str:
        return "NULL"


class _Export:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.tables = {
            name
            for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        }

    def rows(self, table: str, selection: str, condition: str = "1") -> sqlite3.Cursor:
        if table not in self.tables:
            return self._database.execute("SELECT 1 WHERE 0")
        columns = _Columns(
            {row[1]: row[1] for row in self._database.execute(f"PRAGMA table_info({table})")}
        )
        return self._database.execute(
            f"SELECT {selection} FROM {table} WHERE {condition}".format_map(columns)
        )

    def count(self, tables: list[str]) -> int:
        return sum(count for table in tables for (count,) in self.rows(table, "count(*)"))

    def integers(self, table: str, selection: str, columns: tuple[str, ...]) -> pd.DataFrame:
        return profile.table(
            np.fromiter(chain.from_iterable(self.rows(table, selection)), np.int64), columns
        )


def _operations(export: _Export) -> pd.DataFrame:
    null_streams = {
        stream
        for table, column in (
            ("TARGET_INFO_CUDA_CONTEXT_INFO", "nullStreamId"),
            ("TARGET_INFO_CUDA_NULL_STREAM", "streamId"),
        )
        for (stream,) in export.rows(table, f"{{{column}}}")
    } - {None} or {profile.USUAL_NULL_STREAM}
    launch = f"coalesce({{globalPid}} >> {_THREAD_BITS}, 0), coalesce({{correlationId}}, {NONE})"
    operations = pd.concat(
        export.integers(
            _ACTIVITY + table,
            f"start, end, {kind}, deviceId, streamId, {pageable}, 0, {launch}",
            profile.OPERATION,
        )
        for table, (kind, pageable) in _OPERATION_TABLES.items()
    )
    return operations.assign(on_null_stream=operations["stream"].isin(null_streams))


def _calls(export: _Export, strings: dict[int, str]) -> pd.DataFrame:
    thread = "coalesce({globalTid}, 0)"
    selection = (
        f"start, end, nameId, {thread}, {thread} >> {_THREAD_BITS}, coalesce({{correlationId}}, "
        f"{NONE})"
    )
    calls = export.integers(f"{_ACTIVITY}RUNTIME", selection, profile.CALL)
    return profile.named(
        calls,
        {
            number: _API_VERSION.sub("", strings.get(number, "unnamed"))
            for number in calls["name"].unique()
        },
    )


def _ranges(export: _Export, strings: dict[int, str]) -> pd.DataFrame:
    process = f"globalTid >> {_THREAD_BITS}"
    # The suite's cases span the threads that stage their chunks.
    suite_domains = {
        (owner, domain)
        for owner, domain, name, number in export.rows(
            "NVTX_EVENTS",
            f"{process}, {{domainId}}, {{text}}, {{textId}}",
            f"eventType = {_DOMAIN_NAMED}",
        )
        if (name or strings.get(number)) == "streamlap"
    }
    records = export.rows(
        "NVTX_EVENTS",
        f"start, end, {{text}}, {{textId}}, globalTid, {process}, {{domainId}}, eventType "
        f"IN ({_STARTED_RANGES})",
        f"end NOT NULL AND globalTid NOT NULL AND eventType IN ({_PUSHED_RANGES}, "
        f"{_STARTED_RANGES})",
    )
    numbers: dict[str, int] = {}
    values = array("q")
    for start, end, text, number, thread, owner, domain, started in records:
        name = str(text or strings.get(number, "unnamed"))
        spans_threads = started or ((owner, domain) in suite_domains and not _STEP.search(name))
        values.extend(
            (
                start,
                end,
                numbers.setdefault(name, len(numbers)),
                NONE if spans_threads else thread,
                owner,
            )
        )
    return profile.named(profile.table(values, profile.RANGE), dict(enumerate(numbers)))


def _read(export: _Export) -> Profile:
    if not any(table == "StringIds" or table.startswith(_ACTIVITY) for table in export.tables):
        raise InputError("is an SQLite database, but not an Nsight Systems export")
    profile.require_at_most(
        export.count([_ACTIVITY + table for table in _OPERATION_TABLES]),
        profile.MOST_OPERATIONS,
        "GPU operations",
    )
    profile.require_at_most(
        export.count([f"{_ACTIVITY}RUNTIME", "NVTX_EVENTS"]),
        profile.MOST_HOST_RECORDS,
        "calls and ranges",
    )
    strings = {number: str(value) for number, value in export.rows("StringIds", "id, value")}
    notes = [_WHOLE_GRAPHS] if export.count([f"{_ACTIVITY}GRAPH_TRACE"]) else []
    return profile.assemble(
        _operations(export), _calls(export, strings), _ranges(export, strings), notes
    )


def read_sqlite(path: Path) -> Profile:
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            (page_size,) = database.execute("PRAGMA page_size").fetchone()
            if path.stat().st_size % page_size:
                raise InputError("is cut off: it ends within a page")
            return _read(_Export(database))
    except (sqlite3.DatabaseError, TypeError, ValueError) as error:
        raise InputError(f"is cut off or damaged: {error}") from None
