"""A file's rows, under the CSV's column names. Text is categorical and numbers are floats."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from streamlap.categories import categorical
from streamlap.errors import InputError
from streamlap.json_files import parse_json
from streamlap.results.columns import RUN, wanted
from streamlap.results.context import settings
from streamlap.results.nvbench import as_google_benchmark, is_nvbench
from streamlap.tables import find_table

_PART = "part"
_NUMBERING = ("family_index", "per_family_instance_index", "repetition_index")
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


def _cleaned(text: str) -> str:
    # JSON can spell half of a surrogate pair, which no output could hold.
    text = text.strip().encode(errors="backslashreplace").decode()
    return text[1:] if text.startswith(_GUARDED_FORMULAS) else text


def _text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    codes, texts = pd.factorize(cells.to_numpy())
    return pd.Series(categorical(list(map(_cleaned, texts)), codes), cells.index)


def read_csv(path: Path, detailed: bool) -> pd.DataFrame:
    table = find_table(path, lambda names: {"name", "real_time"} <= set(names))
    if table is None:
        raise InputError(
            "has no header with the columns 'name' and 'real_time', so it is cut off or "
            "holds no results"
        )
    text, numbers = wanted(detailed)
    text = tuple(name for name in text if name not in ("context", "timer"))
    chunks = [
        pd.DataFrame(
            {
                name: _text(chunk[name]) if name in text else table.numbers(chunk[name])
                for name in chunk.columns.drop(_PART)
            }
        ).assign(row=chunk.index, part=chunk[_PART])
        for chunk in table.chunks(lambda name: name in text + numbers, _PART)
    ]
    return join(chunks)


def _numbers(cells: "pd.Series[Any]") -> "pd.Series[float]":
    try:
        return cells.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"has a '{cells.name}' that is not a number, or is too large") from None


def _instances(entries: pd.DataFrame, names: "pd.Series[Any]") -> "pd.Series[int] | None":
    """Numbers that differ between two benchmarks of one name, if the file's version has any."""
    family, instance, repetition = (_numbers(entries[key]).fillna(-1) for key in _NUMBERING)
    if (family >= 0).any():
        return family.groupby([family, instance]).ngroup()
    return (
        family.groupby([names.cat.codes, repetition]).cumcount() if repetition.max() >= 0 else None
    )


def _run_columns(context: Any) -> dict[str, str]:
    if not isinstance(context, dict):
        return {}
    rest = settings(context)
    columns = {key: rest.pop(key, str(context.get(key, ""))) for key in RUN}
    return columns | {"started": str(context.get("date", "")), "context": json.dumps(rest)}


def read_json(path: Path, detailed: bool) -> pd.DataFrame:
    text, numbers = wanted(detailed)
    keys = (*text, *numbers, *_NUMBERING, "skip_message", "run_type")

    def shrunk(entry: Any, sign: str) -> Any:
        is_entry = isinstance(entry, dict) and "name" in entry and sign in entry
        return tuple(map(entry.get, keys)) if is_entry else entry

    # An entry shrinks to a tuple as it is parsed, which a million of them need.
    document = parse_json(
        path.read_text(encoding="utf-8-sig"), object_hook=lambda entry: shrunk(entry, "real_time")
    )
    if not isinstance(document, dict) or not isinstance(document.get("benchmarks"), list):
        raise NotResultsError("has no list of 'benchmarks', so it holds no results")
    if is_nvbench(document):
        document = as_google_benchmark(document)
    tuples = [shrunk(entry, "name") for entry in document["benchmarks"]]
    if not all(isinstance(entry, tuple) for entry in tuples):
        raise InputError("has a benchmark without a name")
    entries = pd.DataFrame(tuples, columns=keys, dtype=object)
    entries["skipped"] = entries["skip_message"]
    entries["aggregate_name"] = entries["aggregate_name"].mask(
        entries["run_type"] == "iteration", "none"
    )
    entries = entries.assign(**{"context": ""} | _run_columns(document.get("context")))

    rows = pd.DataFrame({name: _text(entries[name].fillna("").map(str)) for name in text})
    for name in numbers:
        if entries[name].notna().any():
            rows[name] = _numbers(entries[name])
    if (instances := _instances(entries, rows["name"])) is not None:
        rows["instance"] = instances
    return rows.assign(row=rows.index + 1, part=0)
