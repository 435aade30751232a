"""Whether a difference between two sets of processes is more than their noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from streamlap.verdict import FALSE_ALARM_RATE

# How many processes' worth of belief the assumed noise carries, beside the noise that is seen.
_ASSUMED_WEIGHT = 1
# A noise estimate that may not fall below the assumed one has lighter tails than a bare sample's.
_EXTRA_DEGREES = 4


@dataclass(frozen=True)
class Difference:
    """New less base, for each benchmark. NaN where a side lacks the figure."""

    size: "pd.Series[float]"
    noise: "pd.Series[float]"  # of one process
    error: "pd.Series[float]"  # of the difference
    degrees: "pd.Series[float]"

    def critical(self, tests: int) -> "pd.Series[float]":
        """In standard errors, such that all `tests` together rarely raise one false alarm."""
        level = FALSE_ALARM_RATE / max(tests, 1)
        table = {
            degrees: stats.t.isf(level, degrees + _EXTRA_DEGREES)
            for degrees in self.degrees.unique()
        }
        return self.degrees.map({**table, 0: stats.norm.isf(level)})

    def margin(self, tests: int) -> "pd.Series[float]":
        return self.critical(tests) * self.error

    def runs_to_resolve(self, tests: int) -> "pd.Series[float]":
        """On each side, if the difference and the noise stay as they are."""
        runs = 2 * (self.critical(tests) * self.noise / self.size) ** 2
        return runs.clip(lower=self.degrees // 2 + 2).apply(np.ceil)


def difference(
    base: "pd.Series[float]", new: "pd.Series[float]", assumed_noise: "pd.Series[float]"
) -> Difference:
    """`base` and `new` hold a value for each process, indexed by benchmark, as the result is.

    A benchmark without an assumed noise is not judged.
    """
    before, after = (
        side.groupby(level=0)
        .agg(["count", "mean", "var"])
        .reindex(assumed_noise.index)
        .fillna({"count": 0, "var": 0})
        for side in (base, new)
    )
    degrees = (before["count"] + after["count"] - 2).clip(lower=0)
    squares = (before["count"] - 1) * before["var"] + (after["count"] - 1) * after["var"]
    blended = (squares + _ASSUMED_WEIGHT * assumed_noise**2) / (degrees + _ASSUMED_WEIGHT)
    noise = blended.clip(lower=(squares / degrees).fillna(0)) ** 0.5
    error = noise * (1 / before["count"] + 1 / after["count"]) ** 0.5
    size = (after["mean"] - before["mean"]).where(assumed_noise.notna())
    return Difference(size, noise, error, degrees)
