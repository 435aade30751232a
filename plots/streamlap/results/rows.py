"""From a file's rows to one row a repetition, in µs, each with its status."""

import numpy as np
import pandas as pd

from streamlap.categories import categorical
from streamlap.errors import InputError
from streamlap.results.columns import LONGEST_US, MICROSECONDS_IN, SCHEMA, SHORTEST_US, wanted
from streamlap.results.names import matching_keys, split_aggregate
from streamlap.results.namesakes import tell_apart
from streamlap.results.nvbench import CPU_ONLY

MEASURED, SKIPPED, FAILED = range(3)
_TRUTH = {
    "": False,
    "false": False,
    "0": False,
    "0.0": False,
    "no": False,
    "true": True,
    "1": True,
    "1.0": True,
    "yes": True,
}


def _refuse(rows: pd.DataFrame, faulty: "pd.Series[bool]", fault: str) -> None:
    if faulty.any():
        first = rows[faulty].iloc[0]
        raise InputError(
            f"row {first['row']} ({first['name']}) {fault.format_map(first.to_dict())}"
        )


def _truth(rows: pd.DataFrame, column: str) -> "pd.Series[bool]":
    words = rows[column].str.lower()
    _refuse(
        rows, ~words.isin(_TRUTH), f"has {column} '{{{column}}}', which is neither true nor false"
    )
    return words.isin([word for word, value in _TRUTH.items() if value])


def _without_aggregates(rows: pd.DataFrame, stock: bool) -> pd.DataFrame:
    """Where a benchmark has no repetitions, its median stands in, or else its mean."""
    codes = [rows[column].cat.codes for column in ("name", "aggregate_name")]
    groups = rows.groupby(codes, sort=False).ngroup().to_numpy()
    firsts = (
        rows[["name", "aggregate_name", "iterations"]]
        .iloc[np.unique(groups, return_index=True)[1]]
        .to_numpy()
        .tolist()
    )
    iterations = {name: count for name, _, count in firsts}
    split = [split_aggregate(name, declared, iterations) for name, declared, _ in firsts]
    keys = matching_keys({name for name, _ in split})
    statistic = pd.Series(categorical([statistic for _, statistic in split], groups), rows.index)
    rows = rows.assign(
        name=categorical([name for name, _ in split], groups),
        key=categorical([keys[name] for name, _ in split], groups),
        rank=statistic.map({"": 0, "median": 1, "mean": 2}).astype(float),
        position=0,
    )
    if stock:
        rows = tell_apart(rows, statistic)
    return rows[rows["rank"] == rows["rank"].groupby(rows["key"].cat.codes).transform("min")]


def normalise(rows: pd.DataFrame, detailed: bool) -> pd.DataFrame:
    if rows.empty:
        raise InputError("has no benchmark rows")
    if "schema" in rows:
        # A spreadsheet's row of totals has a sum there, and no unit.
        schema = rows["schema"].where(rows.get("time_unit", rows["name"]) != "").max()
        if schema > SCHEMA:
            raise InputError(
                f"has schema {schema:g}, and this version reads up to {SCHEMA}; upgrade streamlap"
            )
        _refuse(rows, rows["schema"].isna(), "is cut off: it has no schema")
    stock = "schema" not in rows
    floor_from_efficiency = "link_floor_us" not in rows
    text, numbers = wanted(detailed)
    blank = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), pd.Index([""], dtype=object))
    rows = rows.assign(
        **{name: blank if name in text else np.nan for name in text + numbers if name not in rows}
    )
    _refuse(rows, rows["name"] == "", "has no name")
    rows = _without_aggregates(rows, stock)
    if rows.empty:
        raise InputError("has no benchmark rows, only statistics that are not times")

    # Google Benchmark 1.7 can skip only by failing, and its later CSV gives a skip only a message.
    errored = _truth(rows, "error_occurred")
    has_message = rows["error_message"] != ""
    skipped = (
        (rows["skipped"] != "")
        | (has_message & ~errored)
        | rows["error_message"].str.startswith("skipped: ")
    )
    failed = (errored & ~skipped) | ((rows["verified"] != "") & ~_truth(rows, "verified"))
    ran = ~(skipped | failed)
    unit = rows["time_unit"].str.lower().map(MICROSECONDS_IN).astype(float)
    _refuse(
        rows, ran & (rows["time_unit"] == ""), "has no time_unit, so it is cut off or is no result"
    )
    _refuse(rows, ran & unit.isna(), "has the unknown time_unit '{time_unit}'")
    _refuse(rows, ran & (rows["real_time"] < 0), "has a negative time")

    time = rows["real_time"] * unit
    measured = ran & (rows["real_time"] > 0)
    _refuse(
        rows,
        measured & ~time.between(SHORTEST_US, LONGEST_US),
        "has the impossible time {real_time:g} {time_unit}",
    )
    rows = rows.assign(
        real_time=time,
        cpu_time=rows["cpu_time"] * unit,
        status=np.select([failed, measured], [FAILED, MEASURED], SKIPPED),
    )
    if stock:
        by_the_library = (rows["timer"] == "") & ~rows["name"].str.contains("/manual_time")
        timers = rows["timer"].cat.set_categories(list({*rows["timer"].cat.categories, CPU_ONLY}))
        rows["timer"] = timers.mask(by_the_library, CPU_ONLY)
    if floor_from_efficiency:
        rows["link_floor_us"] = time * rows["efficiency"]
    values = rows[list(numbers)]
    plausible = (values == 0) | ((values.abs() >= SHORTEST_US) & (values.abs() <= LONGEST_US))
    rows[list(numbers)] = values.where(plausible).where(measured, np.nan, axis=0)
    return rows.drop(
        columns=[
            "row",
            "rank",
            "schema",
            "time_unit",
            "error_occurred",
            "verified",
            "aggregate_name",
            "instance",
        ],
        errors="ignore",
    )


def warnings_in(rows: pd.DataFrame) -> set[str]:
    return {
        warning for cell in rows["warnings"].unique() for warning in cell.split("; ") if warning
    }
