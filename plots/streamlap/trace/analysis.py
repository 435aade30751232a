"""Figures and findings for each device, in each selected range."""

import re
from dataclasses import dataclass

import pandas as pd

from streamlap.trace.activity import Activity
from streamlap.trace.findings import Finding, find_causes
from streamlap.trace.host import classify_calls
from streamlap.trace.profile import NONE, Profile
from streamlap.trace.selection import select

_HOST_CAUSES = ("pageable_copy", "synchronous_copy", "blocking_call", "idle_gaps")


@dataclass(frozen=True)
class DeviceAnalysis:
    range: str | None
    device: int
    iterations: int
    activity: Activity
    figures: dict[str, float | None]
    findings: list[Finding]

    @property
    def limit(self) -> str:
        return self.activity.limit(bool(self.findings) and self.findings[0].cause in _HOST_CAUSES)


def _calls_during(calls: pd.DataFrame, operations: pd.DataFrame) -> pd.DataFrame:
    """A slice, so that each of many ranges does not pay for the whole profile's calls."""
    launches = operations.loc[operations["call"] != NONE, "call"]
    if launches.empty:
        return calls.iloc[:0]
    return calls.iloc[
        launches.min() : max(
            launches.max() + 1, calls["start"].searchsorted(operations["end"].max())
        )
    ]


def analyse(
    profile: Profile, pattern: re.Pattern[str] | None = None, by_range: bool = False
) -> list[DeviceAnalysis]:
    calls = classify_calls(profile)
    analyses = []
    for selection in select(profile, pattern, by_range):
        for _, operations in selection.operations.groupby("device"):
            activity = Activity(operations)
            findings = find_causes(
                activity, _calls_during(calls, operations), profile.ranges, selection.iterations
            )
            analyses.append(
                DeviceAnalysis(
                    selection.name,
                    int(operations["device"].iloc[0]),
                    selection.iterations,
                    activity,
                    activity.figures(selection.iterations),
                    findings,
                )
            )
    return analyses
