"""Where a device's time went, in a form that can be set against another's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap.trace.activity import Activity
from streamlap.trace.host import STEP, Host, without_numbers
from streamlap.trace.intervals import Intervals, Times
from streamlap.trace.profile import NONE, Kind, Scope

# Each instant goes to the first of these that holds it, so they add up.
PARTS = ("compute", "collectives", "uploads", "downloads", "other", "left_out", "idle")
_CALL = len(Scope)  # a scope of its own
_SHOWN, _CONSIDERED = 5, 30
_NEARLY_ALL = 0.9
_NEGLIGIBLE = 0.01  # of the largest change


@dataclass(frozen=True)
class Spending:
    """In µs, for each of some slices of time that follow each other, such as steps."""

    parts: pd.DataFrame
    # With `slice`, `name` and `us`: each kernel's time, and the device's idle time while the host
    # was in each range or call. The latter also has `scope` and `length`.
    kernels: pd.DataFrame
    idle_in: pd.DataFrame

    def since(self, first: int) -> "Spending":
        kernels, idle_in = (rows[rows["slice"] >= first] for rows in (self.kernels, self.idle_in))
        return Spending(self.parts.iloc[first:], kernels, idle_in)


@dataclass(frozen=True)
class Comparison:
    """Tables with the columns `base` and `new`, in µs. The last two have what changed most."""

    parts: pd.DataFrame
    kernels: pd.DataFrame
    idle_in: pd.DataFrame


def _idle_in(host: Host, activity: Activity, idle: Intervals, ends: Times) -> pd.DataFrame:
    launches, ranges = activity.operations["call"].to_numpy(), host.long_ranges
    threads = np.unique(host.thread[launches[launches != NONE]])
    first = idle.starts.min(initial=ends[-1])
    own = ranges.touching(first, ends[-1])
    own = own[np.isin(ranges.thread[own], threads) | ranges.on_any_thread[own]]
    calls = np.arange(host.reach.searchsorted(first), host.start.searchsorted(ends[-1]))
    is_long = host.end[calls] - host.start[calls] >= host.SHORTEST_NAMED_NS
    calls = calls[is_long & np.isin(host.thread[calls], threads)]
    codes, which = np.unique(ranges.name[own], return_inverse=True)
    plain = np.array([without_numbers(name) for name in host.range_names[codes]], object)
    # All that happens is in a step, so that says nothing.
    telling = np.array([not STEP.search(name) for name in host.range_names[codes]], bool)[which]
    own, which = own[telling], which[telling]
    start = np.append(ranges.start[own], host.start[calls])
    end = np.append(ranges.end[own], host.end[calls])
    rows = pd.DataFrame(
        {
            "slice": ends.searchsorted((start + end) // 2).clip(max=len(ends) - 1),
            "name": pd.Series(np.append(plain[which], host.names_of(calls)), dtype=object),
            "scope": np.append(ranges.scope[own], np.full(len(calls), _CALL)),
            "us": idle.covered(start, end) / 1e3,
            "length": (end - start) / 1e3,
        }
    )
    return rows[rows["us"] > 0].groupby(["slice", "name", "scope"], as_index=False).sum()


def spending(
    host: Host, activity: Activity, within: Intervals, start: int, ends: Times
) -> Spending:
    """Only the time `within` counts. The slices run from `start` to each of `ends` in turn."""
    starts = np.append(start, ends[:-1])
    within &= Intervals.covering([start], ends[-1:])
    engines = (activity.engines[kind] for kind in (Kind.KERNEL, Kind.H2D, Kind.D2H))
    left, remaining = within, [within.covered(starts, ends)]
    for layer in (activity.compute, *engines, activity.busy, activity.others_busy):
        left -= layer
        remaining.append(left.covered(starts, ends))
    parts = pd.DataFrame(-np.diff([*remaining, 0 * ends], axis=0).T / 1e3, columns=list(PARTS))

    kernels = activity.operations[activity.operations["kind"] == Kind.KERNEL]
    first, last = kernels["start"].to_numpy(), kernels["end"].to_numpy()
    times = pd.DataFrame(
        {
            "slice": ends.searchsorted(last).clip(max=len(ends) - 1),
            "name": kernels["name"],
            "us": within.covered(first, last) / 1e3,
        }
    )
    times = times.groupby(["slice", "name"], as_index=False, observed=True).sum()
    return Spending(
        parts + 0.0, times.astype({"name": object}), _idle_in(host, activity, left, ends)
    )


def side_by_side(base: "pd.Series[float]", new: "pd.Series[float]") -> pd.DataFrame:
    return pd.concat({"base": base, "new": new}, axis="columns", sort=False).fillna(0)


def _changed_most(table: pd.DataFrame, count: int) -> pd.DataFrame:
    moved = (table["new"] - table["base"]).abs().round(3)
    most = moved[moved > _NEGLIGIBLE * moved.max()].nlargest(count)
    return table.reindex(most.index)


def _innermost(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Leaves out a range whose change a shorter one of its scope has nearly all of."""
    about = rows.groupby("name").agg(scope=("scope", "min"), length=("length", "sum"))
    scope, length = (about[each].loc[table.index].to_numpy() for each in ("scope", "length"))
    change = (table["new"] - table["base"]).to_numpy()
    share = change / change[:, None]
    inner = (scope == scope[:, None]) & (length < length[:, None])
    held = (inner & (share >= _NEARLY_ALL) & (share <= 1 / _NEARLY_ALL)).any(axis=1)
    return table.iloc[np.flatnonzero(~held)]


def compared(base: Spending, new: Spending, counts: tuple[int, int] = (1, 1)) -> Comparison:
    """Each side's totals are divided by its count."""

    def means(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
        totals = side_by_side(*(rows.groupby("name")["us"].sum() for rows in (before, after)))
        return totals.div(list(counts))

    idle_in = _changed_most(means(base.idle_in, new.idle_in), _CONSIDERED)
    return Comparison(
        side_by_side(base.parts.sum(), new.parts.sum()).div(list(counts)),
        _changed_most(means(base.kernels, new.kernels), _SHOWN),
        _innermost(idle_in, pd.concat([base.idle_in, new.idle_in])).head(_SHOWN),
    )
