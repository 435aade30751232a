"""How much slower a benchmark reads, once what the machine is seen to have done is allowed for.

Times and changes are logarithms.
"""

import numpy as np
import pandas as pd

from streamlap.compare.side import Side

_FASTEST_RUNS_APART = 1.3  # by chance, in a row that the host can slow


def _calm_times(side: Side, fastest_floor: "pd.Series[float]") -> pd.DataFrame:
    """The `mean` and the `min` of its runs, had each met that floor and the side's fastest core."""
    runs = side.processes
    floor_share = (-runs["ratio"]).apply(np.exp).clip(upper=1)
    floor_saving = (fastest_floor.reindex(runs.index) - runs["floor"]).apply(np.expm1)
    time = runs["time"] + (floor_share * floor_saving).apply(np.log1p).fillna(0)
    slow_core = (runs["core"] - side.least("core").reindex(runs.index)).fillna(0)
    # Only a part of the time depends on the core, and the fastest run limits that part.
    time = (time - slow_core).clip(lower=time.groupby(level=0).transform("min"))
    return time.groupby(level=0).agg(["mean", "min"]).reindex(side.benchmarks.index)


def reading(
    base: Side, new: Side, core: "pd.Series[float]", weight_of_fastest: "pd.Series[float]"
) -> "pd.Series[float]":
    """`core` is the change in the least slowdown of each side's cores.

    The fastest runs get their weight where they show less change than the means.
    """
    floor = pd.concat([base.least("floor"), new.least("floor")], axis=1).min(axis=1, skipna=False)
    change = _calm_times(new, floor) - _calm_times(base, floor)
    size = change["mean"] - weight_of_fastest * (change["mean"] - change["min"]).clip(lower=0)
    # A build can slow the link and the core too, and slow base runs can lift the base's mean.
    at_best = new.least("time") - base.least("time") - core.clip(upper=0)
    return (size - core.clip(lower=0)).clip(lower=at_best - np.log(_FASTEST_RUNS_APART))
