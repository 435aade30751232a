"""Benchmarks that share a name. The second is called `NAME #2`, and so on."""

from typing import Any

import numpy as np
import pandas as pd

from streamlap.categories import categorical
from streamlap.results.names import numbered

_WIDEST_REPETITIONS = 2.0


def _renamed(rows: pd.DataFrame, earlier: Any) -> pd.DataFrame:
    """`earlier` counts, for each row, the benchmarks of its name that came before."""
    if not earlier.any():
        return rows
    renamed = {
        column: categorical(list(map(numbered, rows[column], earlier)), np.arange(len(rows)))
        for column in ("name", "key")
    }
    return rows.assign(**renamed)


def tell_apart(rows: pd.DataFrame, statistic: "pd.Series[Any]") -> pd.DataFrame:
    """For one stock file. Adds `position`, which counts the rows that could be either.

    JSON numbers its benchmarks. In CSV, repetitions end with their aggregates; where those were
    removed, rows of one name are repetitions only if they could be, by their iterations and times.
    """
    name = rows["key"].cat.codes
    if "instance" in rows:
        earlier = rows["instance"].groupby(name).rank(method="dense") - 1
        return _renamed(rows, earlier.to_numpy(int))
    if name.is_unique:
        return rows
    in_process = [name, rows["part"], rows["run_id"].cat.codes]
    is_aggregate = statistic != ""
    follows_aggregate = is_aggregate.groupby(in_process).shift(fill_value=False)
    block = (follows_aggregate & statistic.isin(["", "mean"])).groupby(in_process).cumsum()
    by_block = rows.assign(is_aggregate=is_aggregate).groupby([*in_process, block])
    position = by_block.cumcount().mask(by_block["is_aggregate"].transform("any"), 0)
    times = by_block["real_time"]
    distinct = (by_block["iterations"].transform("nunique") > 1) | (
        times.transform("max") > _WIDEST_REPETITIONS * times.transform("min")
    )
    rows = rows.assign(position=position.mask(distinct, 0))
    return _renamed(rows, (block + position.where(distinct, 0)).to_numpy(int))


def align(*sides: pd.DataFrame) -> list[pd.DataFrame]:
    """Rows that could be either are separate benchmarks if any file shows that they are."""
    keys = {key for side in sides for key in side["key"].cat.categories if key.endswith(" #2")}
    shared = [key.removesuffix(" #2") for key in keys]
    return [
        _renamed(side, side["position"].where(side["key"].isin(shared), 0).to_numpy(int))
        for side in sides
    ]
