"""Sets of instants, in whole nanoseconds so that sums are exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

Times = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]
Rows = npt.NDArray[np.int64]  # positions in a table; -1 for none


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
    def at_least(cls, depth: int, starts: Times, ends: Times) -> "Intervals":
        """The instants that lie in `depth` or more of these intervals."""
        opens = np.sort(starts)[depth - 1 :]
        closes = np.sort(ends)[: len(opens)]
        return cls.covering(opens[opens < closes], closes[opens < closes])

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

    def holding(self, instants: Times) -> Rows:
        """For each instant, the interval that holds it, ends included, or -1."""
        last = np.searchsorted(self.starts, instants, side="right") - 1
        return np.where(instants <= np.append(self.ends, 0)[last], last, -1)

    def __or__(self, other: "Intervals") -> "Intervals":
        return self.covering(np.append(self.starts, other.starts), np.append(self.ends, other.ends))

    def __and__(self, other: "Intervals") -> "Intervals":
        return self.at_least(
            2, np.append(self.starts, other.starts), np.append(self.ends, other.ends)
        )

    def __sub__(self, other: "Intervals") -> "Intervals":
        return (self & other).gaps_within(self)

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


def latest(groups: Rows, times: Times, in_groups: Rows, by: Times) -> Rows:
    """For each query, the item of its group with the latest time up to `by`, or -1.

    Groups are small numbers from 0. Of items with one time, the last is taken.
    """
    if len(times) == 0:
        return np.full(len(by), -1)
    ordered, width = np.sort(times, kind="stable"), len(times) + 1
    keys = groups * width + np.searchsorted(ordered, times, side="right")
    order = np.argsort(keys, kind="stable")
    wanted = in_groups * width + np.searchsorted(ordered, by, side="right")
    found = np.searchsorted(keys[order], wanted, side="right") - 1
    return np.where((found >= 0) & (groups[order[found]] == in_groups), order[found], -1)


def previous(groups: Rows) -> Rows:
    """For each item, the one before it in its group, or -1."""
    order = np.argsort(groups, kind="stable")
    before = np.full(len(groups), -1)
    follows = groups[order[1:]] == groups[order[:-1]]
    before[order[1:][follows]] = order[:-1][follows]
    return before


def pick(values: npt.NDArray[Any], rows: Rows, otherwise: Any) -> npt.NDArray[Any]:
    """`values[rows]`, and `otherwise` for -1."""
    fallback = np.asarray(otherwise, values.dtype)
    if len(values) == 0:
        return np.full(rows.shape, fallback)
    return np.where(rows < 0, fallback, values[rows])


def rows_between(firsts: Rows, ends: Rows) -> Rows:
    """Every row in some [first, end), once and in order."""
    stretches = Intervals.covering(firsts, np.maximum(firsts, ends))
    skipped = stretches.starts - (np.cumsum(stretches.lengths) - stretches.lengths)
    return np.asarray(np.arange(stretches.total) + np.repeat(skipped, stretches.lengths))
