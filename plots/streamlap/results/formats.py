"""A file's rows, under the CSV's column names. Text is categorical and numbers are floats."""

from pathlib import Path
from typing import Any

import pandas as pd

from streamlap.categories import categorical
from streamlap.errors import InputError
from streamlap.json_files import parse_json
from streamlap.results.columns import RUN, wanted
from streamlap.tables import find_table

_GUARDED_FORMULAS = tuple(f"'{start}" for start in "=+-@\t\r")


class NotResultsError(InputError):
    """Well-formed, but something else, such as a machine profile."""


def join(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenates, and keeps text categorical."""
    joined = pd.concat(
        [frame.select_dtypes(exclude="category") for frame in frames], ignore_index=True
    )
    for column in frames[0].select_dtypes("category"):
        parts = [
            frame[column].cat.set_categories(frame[column].cat.categories.astype(object))
            for frame in frames
        ]
        joined[column] = pd.api.types.union_categoricals(parts)
    return joined


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith(_GUARDED_FORMULAS) else text


def _text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    codes, texts = pd.factorize(cells.to_numpy())
    return pd.Series(categorical([_unguarded(text.strip()) for text in texts], codes), cells.index)


def read_csv(path: Path, detailed: bool) -> pd.DataFrame:
    table = find_table(path, lambda names: {"name", "real_time"} <= set(names))
    if table is None:
        raise InputError(
            "has no header with the columns 'name' and 'real_time', so it is cut off or "
            "holds no results"
        )
    text, numbers = wanted(detailed)
    chunks = [
        pd.DataFrame(
            {
                name: _text(chunk[name]) if name in text else table.numbers(chunk[name])
                for name in chunk.columns
            }
        ).assign(row=chunk.index)
        for chunk in table.chunks(lambda name: name in text + numbers)
    ]
    return join(chunks)


def read_json(path: Path, detailed: bool) -> pd.DataFrame:
    text, numbers = wanted(detailed)
    keys = (*text, *numbers, "skip_message", "run_type")
    # An entry shrinks to a tuple as it is parsed, which a million of them need.
    document = parse_json(
        path.read_text(encoding="utf-8-sig"),
        object_hook=lambda entry: tuple(map(entry.get, keys)) if "name" in entry else entry,
    )
    if not isinstance(document, dict) or not isinstance(document.get("benchmarks"), list):
        raise NotResultsError("has no list of 'benchmarks', so it holds no results")
    if not all(isinstance(entry, tuple) for entry in document["benchmarks"]):
        raise InputError("has a benchmark without a name")
    entries = pd.DataFrame(document["benchmarks"], columns=keys, dtype=object)
    entries["skipped"] = entries["skip_message"]
    entries["aggregate_name"] = entries["aggregate_name"].mask(
        entries["run_type"] == "iteration", "none"
    )
    context = document.get("context")
    if isinstance(context, dict):
        entries = entries.assign(
            **{key: str(context.get("date" if key == "started" else key, "")) for key in RUN}
        )

    rows = pd.DataFrame({name: _text(entries[name].fillna("").astype(str)) for name in text})
    for name in numbers:
        if entries[name].notna().any():
            try:
                rows[name] = entries[name].astype(float)
            except (TypeError, ValueError):
                raise InputError(f"has a '{name}' that is not a number") from None
    return rows.assign(row=rows.index + 1)
