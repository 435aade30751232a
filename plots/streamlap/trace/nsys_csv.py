"""The `cuda_gpu_trace` report of `nsys stats`, as CSV."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from streamlap.errors import InputError
from streamlap.tables import Table, find_table
from streamlap.trace import profile
from streamlap.trace.foreign import refusal
from streamlap.trace.profile import NONE, Card, Kind, Memory, Names, Profile, Records

NOT_A_PROFILE = (
    "not a profile that trace reads: an Nsight Systems export, a Chrome trace or a "
    "cuda_gpu_trace CSV"
)
_TIME_COLUMN = re.compile(r"(start|duration)\s*[(:]\s*(n|u|µ|μ|m|)s(?:ec)?\)?")
_NANOSECONDS = {"n": 1, "u": 10**3, "µ": 10**3, "μ": 10**3, "m": 10**6, "": 10**9}
_SIZE_COLUMN = re.compile(r"bytes(?:\s*\((b|[kmg]i?b)\))?")
_BYTES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_TEXT_COLUMNS = ["name", "device", "srcmemkd", "dstmemkd"]
_CHARACTERS_SAMPLED = 2**14
_GRID_COLUMNS = ["grdx", "grdy", "grdz"]
_DEVICE_NUMBER = re.compile(r"(\d{1,9})\)?$")
_NO_RANGES = "This format has no NVTX ranges; the SQLite export has them."


def _is_header(names: list[str]) -> bool:
    return {"name", "strm"} <= set(names) and sum(
        bool(_TIME_COLUMN.fullmatch(name)) for name in names
    ) == 2


def _traits(name: str, source: str, target: str) -> tuple[Kind, Memory]:
    words = " ".join(name.lower().split())
    if not words.startswith("[cuda "):
        return Kind.KERNEL, Memory.NO_COPY
    kind, _ = profile.copy_traits(words)
    return profile.copy_traits(f"{words} {source if kind == Kind.H2D else target}")


def _device(name: str) -> int:
    return int(match[1]) if (match := _DEVICE_NUMBER.search(name)) else 0


def _is_wanted(name: str) -> bool:
    return name in ("strm", *_TEXT_COLUMNS, *_GRID_COLUMNS) or any(
        column.fullmatch(name) for column in (_TIME_COLUMN, _SIZE_COLUMN)
    )


def _detail(cells: "pd.Series[str]") -> "pd.Series[float]":
    """A size, which the profile is of use without: 0 where it is absent or unreadable."""
    codes, texts = pd.factorize(cells)
    values = pd.to_numeric(pd.Series(texts, dtype=object).str.replace(",", "."), errors="coerce")
    return pd.Series(values.where(values.between(0, 2**40), 0).to_numpy(float)[codes], cells.index)


def _operations(table: Table, rows: pd.DataFrame, names: Names) -> pd.DataFrame:
    """`name` and `card` are numbers of texts, which are added to `names`."""
    words = rows.reindex(columns=_TEXT_COLUMNS, fill_value="").apply(
        lambda cells: cells.astype("category").map(str.strip).astype("category")
    )

    def numbered(column: str) -> "pd.Series[int]":
        return pd.Series(words[column].map(names.number), dtype=int)

    def whole(column: str, scale: int = 1) -> "pd.Series[int]":
        values = table.numbers(rows[column]) * scale
        faulty = ~np.isfinite(values) | (words["name"] == "")
        if faulty.any():
            raise InputError(
                f"row {values.index[faulty][0]} is cut off: it lacks '{column}' or a name"
            )
        if (huge := values.abs() > 2**62).any():
            raise InputError(f"row {values.index[huge][0]}: '{column}' is out of range")
        return values.round().astype(np.int64)

    times = {
        match[1]: whole(name, _NANOSECONDS[match[2]])
        for name in rows.columns
        if (match := _TIME_COLUMN.fullmatch(name))
    }
    sizes = (
        _detail(rows[name]) * _BYTES.get(match[1], 1)
        for name in rows.columns
        if (match := _SIZE_COLUMN.fullmatch(name))
    )
    grid = rows.reindex(columns=_GRID_COLUMNS, fill_value="").apply(_detail)
    codes, distinct = pd.MultiIndex.from_frame(words[["name", "srcmemkd", "dstmemkd"]]).factorize()
    kind, memory = np.array([_traits(*each) for each in distinct], np.int64)[codes].T
    stream = whole("strm")
    return pd.DataFrame(
        {
            "start": times["start"],
            "end": times["start"] + times["duration"],
            "kind": kind,
            "device": words["device"].map(_device).astype(np.int64),
            "stream": stream,
            "memory": memory,
            "on_null_stream": stream == profile.USUAL_NULL_STREAM,
            "process": 0,
            "correlation": NONE,
            "name": numbered("name"),
            "bytes": np.minimum(next(sizes, 0), 2**53).round().astype(np.int64),
            "blocks": grid.prod(axis=1).clip(upper=2**53).astype(np.int64),
            "group": NONE,
            "card": numbered("device"),
        }
    )


def _gaps_in_copies(operations: pd.DataFrame) -> list[str]:
    """Notes on what the copies' cells left unsaid. A size may have been rounded to 0."""
    memory = operations["memory"]
    unsaid = {
        "no known SrcMemKd or DstMemKd, so taken as pinned": memory == Memory.UNKNOWN,
        "pageable memory but no size in Bytes, so taken to be no faster when pinned": (
            (memory == Memory.PAGEABLE) & (operations["bytes"] == 0)
        ),
    }
    return [f"Copies with {what}: {rows.sum():,}." for what, rows in unsaid.items() if rows.any()]


def read_gpu_trace_csv(path: Path) -> Profile:
    table = find_table(path, _is_header)
    if table is None:
        with path.open(errors="replace") as file:
            cells = re.split(r"[,;\t\n]", file.read(_CHARACTERS_SAMPLED).replace('"', ""))
        raise refusal(cells, f"is {NOT_A_PROFILE}")
    numbers = Names()
    parts = []
    for rows in table.chunks(_is_wanted):
        if not rows.empty:
            parts.append(_operations(table, rows, numbers))
        profile.require_at_most(sum(map(len, parts)), profile.MOST_OPERATIONS, "GPU operations")
    names = numbers.texts()
    columns = (*profile.OPERATION, "card")
    operations = pd.concat(parts) if parts else profile.table([], columns)
    notes = [_NO_RANGES, *_gaps_in_copies(operations)]
    cards = {_device(names[card]): Card(names[card]) for card in operations.pop("card").unique()}
    return profile.assemble(Records(profile.named(operations, names), notes=notes, cards=cards))
