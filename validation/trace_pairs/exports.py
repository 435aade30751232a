"""Profiles, cut down to what may be shared."""

import gzip
import json
import os
import sqlite3
import subprocess
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

ONE_CONNECTION = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
_NSYS = ["nsys", "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none"]
_NAME_COLUMNS = {"nameId", "textId", "shortName", "demangledName"}
_KEPT_DETAILS = {"device", "stream", "correlation", "bytes", "grid"}
_KEPT = ("CUPTI_ACTIVITY_KIND_", "NVTX_EVENTS", "StringIds", "TARGET_INFO_CUDA_CONTEXT_INFO")


def profile(command: Sequence[str | Path], export: Path, **environment: str) -> None:
    options = ["--cuda-graph-trace=node", "--export=sqlite", "-o", str(export.with_suffix(""))]
    result = subprocess.run(
        [*_NSYS, *options, *command],
        check=False,
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=40,
    )
    if result.returncode or not export.exists():
        raise RuntimeError(f"nsys failed: {result.stdout[-500:]}{result.stderr[-1500:]}")


def cut_down(export: Path, destination: Path, range_glob: str, only_inside: bool) -> None:
    """Keeps what is inside the first matching range, or else that range and all after it.

    A whole export also holds the environment and the machine's process list.
    """
    with (
        closing(sqlite3.connect(export)) as whole,
        closing(sqlite3.connect(":memory:", isolation_level=None)) as database,
    ):
        whole.backup(database)
        query = "SELECT start, end FROM NVTX_EVENTS WHERE text GLOB ? ORDER BY start"
        start, end = database.execute(query, [range_glob]).fetchone()
        bounds = [start + 1, end] if only_inside else [start, 2**62]
        database.execute("CREATE TABLE gpus AS SELECT id, name, smCount FROM TARGET_INFO_GPU")
        used = []
        for (table,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'gpus'"
        ).fetchall():
            columns = {row[1] for row in database.execute(f"PRAGMA table_info({table})")}
            if not table.startswith(_KEPT):
                database.execute(f"DROP TABLE {table}")
                continue
            if "end" in columns:
                database.execute(
                    f"DELETE FROM {table} WHERE start NOT BETWEEN ? AND ? AND end NOT NULL", bounds
                )
            used += [
                f"SELECT {name} FROM {table} WHERE {name} NOT NULL"
                for name in _NAME_COLUMNS & columns
            ]
        database.execute("ALTER TABLE gpus RENAME TO TARGET_INFO_GPU")
        database.execute(f"DELETE FROM StringIds WHERE id NOT IN ({' UNION '.join(used)})")
        destination.unlink(missing_ok=True)
        database.execute("VACUUM INTO ?", [str(destination)])


def _shareable(whole: Any, events: list[Any]) -> bytes:
    """A whole PyTorch trace also holds paths and the host's name."""
    kept = [
        event
        | {"name": event["name"][:80]}
        | {"args": {key: x for key, x in event.get("args", {}).items() if key in _KEPT_DETAILS}}
        for event in events
    ]
    cut = {key: whole[key] for key in ("schemaVersion", "deviceProperties")} | {"traceEvents": kept}
    return json.dumps(cut).encode()


def all_steps(trace: Path, destination: Path) -> None:
    whole = json.loads(trace.read_bytes())
    events = [event for event in whole["traceEvents"] if event["ph"] == "X"]
    destination.write_bytes(_shareable(whole, events))


def first_steps(trace: Path, destination: Path, steps: int) -> None:
    """Of what `all_steps` wrote. The result is packed."""
    whole = json.loads(trace.read_bytes())
    events = whole["traceEvents"]
    ranges = [event for event in events if event["cat"] == "user_annotation"]
    until = sorted(event["ts"] for event in ranges if "ProfilerStep" in event["name"])[steps]
    on_host = [event for event in events if "stream" not in event["args"] and event["ts"] < until]
    launches = {event["args"].get("correlation") for event in on_host}
    on_device = [
        event
        for event in events
        if "stream" in event["args"] and event["args"]["correlation"] in launches
    ]
    destination.write_bytes(gzip.compress(_shareable(whole, on_host + on_device), mtime=0))
