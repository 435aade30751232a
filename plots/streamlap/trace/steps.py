"""A profile's rows, step by step, as `--against` compares them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap.trace.analysis import DeviceAnalysis
from streamlap.trace.host import STEP, Host
from streamlap.trace.intervals import Intervals, Rows, Times, pick
from streamlap.trace.profile import NONE, Profile, Scope, name_matches
from streamlap.trace.selection import passes_of
from streamlap.trace.spending import Spending, spending
from streamlap.trace.work import NEVER


@dataclass(frozen=True)
class Side:
    """One row of one profile, in µs."""

    range: str | None
    device: int
    savings: "pd.Series[float]"  # by cause, over all of `whole`
    whole: Spending
    # How many of the suite's timed iterations `whole` holds, and the length of each.
    iterations: list[float]
    step_names: list[str]
    steps: Spending | None
    # From the first of the user's ranges to the last, unless ranges were chosen.
    extent: float | None


def _margins(
    on_device: Intervals, host: Host, stepped: pd.DataFrame, ranges: pd.DataFrame
) -> tuple[Times, Times]:
    """When each step begins and ends: the GPU's idle time at either end of its range is its own.

    Before its first operation that is only the host's time, as unrecorded work may have run.
    """
    first = stepped.drop_duplicates("step").set_index("step").loc[ranges.index]
    start, end = (
        first["start"].to_numpy(),
        stepped.groupby("step")["end"].max().loc[ranges.index].to_numpy(),
    )
    issued = np.minimum(pick(host.start, first["call"].to_numpy(), -NEVER), start)
    before = pick(on_device.ends, on_device.starts.searchsorted(start) - 1, NEVER)
    after = np.append(on_device.starts, -NEVER)[on_device.ends.searchsorted(end, side="right")]
    lead = (issued - ranges["start"].to_numpy()).clip(min=0)
    return (
        np.maximum(start - lead, before).clip(max=start),
        np.minimum(ranges["end"].to_numpy(), after).clip(min=end),
    )


def _steps(
    profile: Profile, host: Host, analysis: DeviceAnalysis, step_of: Rows, on_device: Intervals
) -> tuple[list[str], Spending | None]:
    """A step lasts from the end of the one before, so that the wait for its input is part of it."""
    activity = analysis.activity
    stepped = activity.operations.assign(step=step_of)[step_of != NONE]
    if stepped.empty or analysis.iterations > 1:
        return [], None
    ranges = profile.ranges.loc[np.unique(stepped["step"])]
    starts, ends = _margins(on_device, host, stepped, ranges)
    within = activity.windows | Intervals.covering(starts, ends)
    slices = spending(host, activity, within, int(starts.min()), np.maximum.accumulate(ends))
    return list(ranges["name"]), slices


def sides_of(profile: Profile, analyses: list[DeviceAnalysis]) -> list[Side]:
    """The steps are the passes through the chosen ranges, or else ranges named like steps."""
    host, users = Host(profile), profile.ranges[profile.ranges["scope"] == Scope.USER]
    named = users[name_matches(users, STEP)]
    no_steps = named.empty or profile.calls.empty
    steps = np.full(len(profile.operations), NONE) if no_steps else passes_of(profile, named)
    busy = {device: Intervals.of(rows) for device, rows in profile.operations.groupby("device")}

    def side(analysis: DeviceAnalysis) -> Side:
        operations, windows = analysis.activity.operations, analysis.activity.windows
        chosen = "pass" in operations
        step_of = operations["pass"].to_numpy() if chosen else steps[operations.index]
        savings = pd.Series(
            [each.saving_us * analysis.iterations for each in analysis.findings],
            [each.cause for each in analysis.findings],
            float,
        )
        extent = windows if chosen else windows | Intervals.of(users)
        return Side(
            analysis.range,
            analysis.device,
            savings.groupby(level=0, sort=False).sum(),
            spending(host, analysis.activity, windows, windows.starts[0], windows.ends[-1:]),
            list(windows.lengths / 1e3) if analysis.iterations > 1 else [],
            *_steps(profile, host, analysis, step_of, busy[analysis.device]),
            None if chosen else (extent.ends[-1] - extent.starts[0]) / 1e3,
        )

    return [side(each) for each in analyses]
