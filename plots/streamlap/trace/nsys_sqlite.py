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
from streamlap.trace.foreign import refusal
from streamlap.trace.profile import NONE, Card, Kind, Memory, Names, Profile, Records

_ACTIVITY = "CUPTI_ACTIVITY_KIND_"
_THREAD_BITS = 24
_PROCESS = f"coalesce({{globalPid}} >> {_THREAD_BITS}, 0)"
_PREFETCHED = 1  # of migrationCause
_COPY_KIND = (
    f"CASE WHEN copyKind IN (11, 12, 13) AND {{migrationCause}} IS NOT {_PREFETCHED} "
    f"THEN {Kind.FAULT:d} WHEN copyKind IN (1, 3, 11) THEN {Kind.H2D:d} "
    f"WHEN copyKind IN (2, 4, 12) THEN {Kind.D2H:d} ELSE {Kind.OTHER:d} END"
)
_MEMORY = (
    f"CASE WHEN copyKind IN (11, 12, 13) THEN {Memory.MANAGED:d} "
    f"WHEN copyKind = 10 THEN {Memory.PEER:d} WHEN copyKind IN (5, 6, 7, 8) THEN {Memory.DEVICE:d} "
    f"WHEN copyKind NOT IN (1, 2, 3, 4) THEN {Memory.NO_COPY:d} "
    "ELSE CASE (CASE WHEN copyKind IN (1, 3) THEN {srcKind} ELSE {dstKind} END) "
    f"WHEN 0 THEN {Memory.PAGEABLE:d} WHEN 1 THEN {Memory.PINNED:d} WHEN 4 THEN {Memory.MANAGED:d} "
    f"WHEN 6 THEN {Memory.MANAGED:d} ELSE {Memory.UNKNOWN:d} END END"
)
_KERNEL_NAME = "coalesce({demangledName}, {shortName}, -1)"
_WARNING_OR_ERROR = "{severity} IN (2, 3)"
_OWN_NAMES = {-2: "copy", -3: "memset", -4: "graph"}
# Each table's kind and memory, and its name, bytes and blocks.
_OPERATION_TABLES = {
    "KERNEL": (
        f"{Kind.KERNEL:d}",
        "0",
        _KERNEL_NAME + ", 0, coalesce({gridX} * {gridY} * {gridZ}, 0)",
    ),
    "MEMCPY": (_COPY_KIND, _MEMORY, "-2, coalesce({bytes}, 0), 0"),
    "MEMSET": (f"{Kind.OTHER:d}", "0", "-3, 0, 0"),
    "GRAPH_TRACE": (f"{Kind.OTHER:d}", "0", "-4, 0, 0"),
}
_NO_ID = 2**32 - 1
_PYTORCH_KERNEL = "at::native::"
_OPERATOR_DETAILS = re.compile(r", (seq|op_id|sizes) = .*")  # from PyTorch's emit_nvtx
_PUSHED_RANGES, _STARTED_RANGES, _DOMAIN_NAMED = "59, 70", "60, 71", 75
_API_VERSION = re.compile(r"(_pt(ds|sz)|_v\d+)+$")
_PREFETCH = re.compile("MemPrefetch")
_STEP = re.compile(r" \d+$")  # such as "upload 3"
_WHOLE_GRAPHS = (
    "Graphs were recorded whole, so they count only as busy time. Profile with "
    "--cuda-graph-trace=node."
)
_FEWEST_UNSEEN_QUERIES = 100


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

    def integers(
        self, table: str, selection: str, columns: tuple[str, ...], condition: str = "1"
    ) -> pd.DataFrame:
        values = chain.from_iterable(self.rows(table, selection, condition))
        return profile.table(np.fromiter(values, np.int64), columns)


def _physical_devices(export: _Export, operations: pd.DataFrame) -> "pd.Series[int]":
    """Each process numbers the cards that it can see from 0."""
    known = export.integers(
        "TARGET_INFO_CUDA_DEVICE",
        "{pid}, {cudaId}, {gpuId}",
        ("pid", "device", "card"),
        "{pid} + {cudaId} + {gpuId} NOT NULL",
    ).drop_duplicates(["pid", "device"])
    own = pd.DataFrame(
        {"pid": operations["process"] % 2**_THREAD_BITS, "device": operations["device"]}
    ).merge(known, how="left")
    return own["card"].fillna(own["device"]).astype(np.int64)


def _whole_names(export: _Export, wanted: set[int]) -> dict[int, str]:
    """Two instances of a template may differ only at the end of a long name."""
    names = Names()
    rows = export.rows("StringIds", "id, value")
    numbers = {key: names.number(str(value)) for key, value in rows if key in wanted}
    texts = names.texts()
    return {key: texts[number] for key, number in numbers.items()}


def _operations(export: _Export) -> pd.DataFrame:
    null_streams = {
        stream
        for table, column in (
            ("TARGET_INFO_CUDA_CONTEXT_INFO", "nullStreamId"),
            ("TARGET_INFO_CUDA_NULL_STREAM", "streamId"),
        )
        for (stream,) in export.rows(table, f"{{{column}}}")
    } - {None} or {profile.USUAL_NULL_STREAM}
    launch = f"{_PROCESS}, coalesce({{correlationId}}, {NONE})"
    operations = pd.concat(
        (
            export.integers(
                _ACTIVITY + table,
                f"start, end, {kind}, deviceId, streamId, {memory}, 0, {launch}, {details}, {NONE}",
                profile.OPERATION,
            )
            for table, (kind, memory, details) in _OPERATION_TABLES.items()
        ),
        ignore_index=True,
    )
    names = _whole_names(export, set(operations["name"].unique()))
    return profile.named(operations, names | _OWN_NAMES).assign(
        on_null_stream=operations["stream"].isin(null_streams),
        device=_physical_devices(export, operations),
    )


def _waits(export: _Export) -> pd.DataFrame:
    """An event's number is used again, so a wait is for its latest record before it."""
    waits, events = (
        export.integers(
            _ACTIVITY + table,
            f"{_PROCESS}, {{correlationId}}, coalesce(nullif({{streamId}}, {_NO_ID}), {NONE}), "
            f"coalesce({{eventId}}, {_NO_ID})",
            ("process", "correlation", stream, "event"),
            "{correlationId} NOT NULL",
        ).sort_values("correlation")
        for table, stream in (("SYNCHRONIZATION", "stream"), ("CUDA_EVENT", "event_stream"))
    )
    events = events.assign(record=events["correlation"])[events["event"] != _NO_ID]
    joined = pd.merge_asof(waits, events, on="correlation", by=["process", "event"])
    return joined[list(profile.WAIT)].fillna(NONE).astype(np.int64)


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


def _with_prefetch_calls(operations: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """A prefetch's copies have no correlation, so each gets that of the last such call."""
    keys = ["start", "process"]
    prefetches = calls.loc[profile.name_matches(calls, _PREFETCH), [*keys, "correlation"]]
    is_copy = operations["kind"].isin((Kind.H2D, Kind.D2H))
    orphans = operations.loc[is_copy & (operations["correlation"] <= 0), keys].sort_values("start")
    found = pd.merge_asof(orphans, prefetches.sort_values("start"), on="start", by="process")
    operations.loc[orphans.index, "correlation"] = found["correlation"].fillna(NONE).to_numpy(int)
    return operations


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
    names = Names()
    values = array("q")
    for start, end, text, number, thread, owner, domain, started in records:
        name = str(text or strings.get(number, "unnamed"))[: profile.LONGEST_NAME]
        name = _OPERATOR_DETAILS.sub("", name)
        spans_threads = started or ((owner, domain) in suite_domains and not _STEP.search(name))
        values.extend(
            (
                start,
                end,
                names.number(name),
                NONE if spans_threads else thread,
                owner,
                profile.scope_by_name(name),
            )
        )
    return profile.named(profile.table(values, profile.RANGE), names.texts())


def _unseen_queries(waits: pd.DataFrame, calls: pd.DataFrame) -> list[str]:
    """A note. Nsight Systems can record a query's wait and skip its call, which has its thread."""
    unseen = (~waits["correlation"].isin(calls["correlation"])).sum()
    note = (
        f"{unseen:,} waits or queries have no call in this profile, so a loop that polls shows as "
        "idle_gaps. Nsight Systems skips some calls unless given --cuda-trace-all-apis=true."
    )
    return [note] if unseen >= _FEWEST_UNSEEN_QUERIES else []


def _read(export: _Export) -> Profile:
    if "StringIds" not in export.tables and (
        "StringTable" in export.tables
        or not any(each.startswith((_ACTIVITY, "DIAGNOSTIC_EVENT")) for each in export.tables)
    ):
        raise refusal(export.tables, "is an SQLite database, but not an Nsight Systems export")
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
    profile.require_at_most(
        export.count([f"{_ACTIVITY}SYNCHRONIZATION", f"{_ACTIVITY}CUDA_EVENT"]),
        profile.MOST_HOST_RECORDS,
        "waits and events",
    )
    profile.require_at_most(export.count(["StringIds"]), profile.MOST_NAMES, "different names")
    strings = {
        number: str(value)
        for number, value in export.rows(
            "StringIds", f"id, substr(value, 1, {profile.LONGEST_NAME})"
        )
    }
    cards = {
        number: Card(str(name or ""), int(multiprocessors or 0))
        for number, name, multiprocessors in export.rows(
            "TARGET_INFO_GPU", "{id}, {name}, {smCount}"
        )
    }
    notes = [_WHOLE_GRAPHS] if export.count([f"{_ACTIVITY}GRAPH_TRACE"]) else []
    calls, waits = _calls(export, strings), _waits(export)
    pytorch = any(_PYTORCH_KERNEL in name for name in strings.values())
    if not pytorch:  # whose allocator queries many events without waiting
        notes += _unseen_queries(waits, calls)
    return profile.assemble(
        Records(
            _with_prefetch_calls(_operations(export), calls),
            calls,
            _ranges(export, strings),
            waits,
            notes,
            cards,
            pytorch,
            warnings=[
                each for (each,) in export.rows("DIAGNOSTIC_EVENT", "{text}", _WARNING_OR_ERROR)
            ],
        )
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
    except (sqlite3.DatabaseError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"is cut off or damaged: {error}") from None
