"""The GPU work that was launched inside NVTX ranges, wherever it then ran."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap.errors import InputError
from streamlap.trace.intervals import Times
from streamlap.trace.profile import NONE, Profile

MOST_GROUPS = 2000
_TIMED_ITERATION = "timed iteration"


@dataclass(frozen=True)
class Selection:
    name: str | None
    # Each also has `instance`, which tells the passes through a range apart.
    operations: pd.DataFrame
    # Figures are means over this many timed iterations of the suite, and otherwise totals.
    iterations: int = 1


def _enclosing(ranges: pd.DataFrame, moments: pd.DataFrame) -> Times:
    """For each moment's `start`, the label of the outermost range that holds it, or NONE."""
    found = np.full(len(moments), NONE)
    times, threads, processes = (
        moments[column].to_numpy() for column in ("start", "thread", "process")
    )
    # Process-wide ranges come last, and win.
    for (thread, process), group in reversed(list(ranges.groupby(["thread", "process"]))):
        nested = group.sort_values(["start", "end"], ascending=[True, False])
        outer = nested[~(nested["end"] <= nested["end"].cummax().shift())]
        theirs = np.flatnonzero(processes == process if thread == NONE else threads == thread)
        latest = np.searchsorted(outer["start"], times[theirs], side="right") - 1
        inside = (latest >= 0) & (times[theirs] <= outer["end"].to_numpy()[latest])
        found[theirs[inside]] = outer.index[latest[inside]]
    return found


def _matching(ranges: pd.DataFrame, pattern: re.Pattern[str] | None) -> pd.DataFrame:
    return ranges[
        ranges["name"].isin(
            [name for name in ranges["name"].unique() if not pattern or pattern.search(name)]
        )
    ]


def _timed_iterations(ranges: pd.DataFrame, pattern: re.Pattern[str] | None) -> pd.DataFrame:
    """The suite's, each under its case's name. A case's range also holds floors and warm-ups."""
    suite = ranges[ranges["thread"] == NONE]
    iterations = suite[suite["name"] == _TIMED_ITERATION]
    cases = _enclosing(suite, iterations)
    return _matching(iterations.assign(name=ranges.loc[cases, "name"].to_numpy()), pattern)


def select(profile: Profile, pattern: re.Pattern[str] | None, by_range: bool) -> list[Selection]:
    if pattern is None and not by_range:
        return [Selection(None, profile.operations.assign(instance=0))]
    if profile.ranges.empty or profile.calls.empty:
        raise InputError("has no NVTX ranges, or no calls to follow from them")
    iterations = _timed_iterations(profile.ranges, pattern)
    ranges = _matching(profile.ranges, pattern) if iterations.empty else iterations
    if ranges.empty:
        known = ", ".join(map(str, profile.ranges["name"].value_counts().index[:8]))
        raise InputError(f"has no range that matches --range; its commonest are: {known}")

    launched = profile.operations[profile.operations["call"] != NONE]
    operations = launched.assign(instance=_enclosing(ranges, profile.calls.iloc[launched["call"]]))
    operations = operations[operations["instance"] != NONE]
    if operations.empty:
        raise InputError("has no GPU work that was launched inside those ranges")

    names = ranges.loc[operations["instance"], "name"].to_numpy()
    distinct = len(set(names))
    if not by_range:
        one_case = distinct == 1 and not iterations.empty
        return [Selection(None, operations, operations["instance"].nunique() if one_case else 1)]
    if distinct > MOST_GROUPS:
        raise InputError(
            f"has {distinct:,} range names, and --by-range takes {MOST_GROUPS:,}; choose "
            "some with --range"
        )
    return [
        Selection(str(name), group, 1 if iterations.empty else group["instance"].nunique())
        for name, group in operations.groupby(names, sort=False)
    ]
