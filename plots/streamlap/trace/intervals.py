"""Sets of instants, in whole nanoseconds so that sums are exact."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

Times = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class Intervals:
    """Sorted, and apart from each other."""

    starts: Times
    ends: Times

    @classmethod
    def covering(cls, starts: npt.ArrayLike, ends: npt.ArrayLike) -> "Intervals":
        order = np.argsort(starts, kind="stable")
        first = np.asarray(starts, np.int64)[order]
        reach = np.maximum.accumulate(np.asarray(ends, np.int64)[order])
        opens = np.ones(len(first), bool)
        opens[1:] = first[1:] > reach[:-1]
        return cls(first[opens], reach[np.roll(opens, -1)])

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Intervals":
        return cls.covering(rows["start"].to_numpy(), rows["end"].to_numpy())

    @property
    def lengths(self) -> Times:
        return self.ends - self.starts

    @property
    def total(self) -> int:
        return int(self.lengths.sum())

    def covered(self, starts: Times, ends: Times) -> Times:
        """How much of each [start, end) is in the set."""
        return (self._covered_before(ends) - self._covered_before(starts)).clip(min=0)

    def gaps_within(self, windows: "Intervals") -> "Intervals":
        """What is left of `windows`, which hold all of this set."""
        starts = np.sort(np.concatenate([windows.starts, self.ends]))
        ends = np.sort(np.concatenate([self.starts, windows.ends]))
        return Intervals(starts[ends > starts], ends[ends > starts])

    def _covered_before(self, instants: Times) -> Times:
        if len(self.starts) == 0:
            return np.zeros(len(instants), np.int64)
        last = np.maximum(np.searchsorted(self.starts, instants) - 1, 0)
        earlier = np.cumsum(self.lengths) - self.lengths
        return np.asarray(
            earlier[last] + np.clip(instants - self.starts[last], 0, self.lengths[last])
        )
