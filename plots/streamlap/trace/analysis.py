"""Figures and findings for each device, in each selected range."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap.errors import InputError
from streamlap.trace.activity import Activity, windows_of
from streamlap.trace.collectives import outlier_notes
from streamlap.trace.copies import Copies, copies_of
from streamlap.trace.dependencies import build_graph
from streamlap.trace.findings import Finding, diagnose
from streamlap.trace.host import Host
from streamlap.trace.intervals import Intervals, pick, rows_between
from streamlap.trace.profile import NONE, Card, Kind, Profile
from streamlap.trace.selection import Selection, select
from streamlap.trace.unexplained import Unexplained, unexplained
from streamlap.trace.work import NEVER, Work

MOST_REPLAYED = 5_000_000
_LEAST_IN_A_ROW = 250  # a row takes as much memory as so many operations


@dataclass(frozen=True)
class LeadIn:
    """The device's idle time in the selected ranges before their first operations."""

    nanoseconds: int = 0
    # Where the longest such wait went.
    ranges: tuple[str, ...] = ()


@dataclass(frozen=True)
class DeviceAnalysis:
    range: str | None
    device: int
    iterations: int
    activity: Activity
    figures: dict[str, float | None]
    findings: list[Finding]
    # The selected operations at the times of the replay with all fixes, if there are any.
    replayed: pd.DataFrame | None
    lead_in: LeadIn
    copies: list[Copies]
    unexplained: Unexplained

    @property
    def limit(self) -> str:
        worst = max(self.findings, key=lambda finding: finding.cost_us, default=None)
        return self.activity.limit(worst.waits_for if worst else None)


class _Device:
    """Finds what ran beside a selection, without a pass over all of the device's operations."""

    def __init__(self, operations: pd.DataFrame) -> None:
        self._operations = operations
        self._starts, self._ends = operations["start"].to_numpy(), operations["end"].to_numpy()
        self._reach = np.maximum.accumulate(self._ends)

    def beside(self, selected: pd.DataFrame, windows: Intervals) -> pd.DataFrame:
        rows = rows_between(
            self._reach.searchsorted(windows.starts), self._starts.searchsorted(windows.ends)
        )
        rows = rows[~np.isin(self._operations.index.to_numpy()[rows], selected.index)]
        return self._operations.iloc[
            rows[windows.covered(self._starts[rows], self._ends[rows]) > 0]
        ]

    def lead_in(self, host: Host, selected: pd.DataFrame, passes: pd.DataFrame | None) -> LeadIn:
        if passes is None:
            return LeadIn()
        first = selected[(selected["call"] != NONE)].drop_duplicates("window")
        ends = first["start"].to_numpy()
        done = pick(self._reach, self._starts.searchsorted(ends) - 1, NEVER)
        starts = np.maximum(passes["start"].loc[first["pass"]].to_numpy(), done).clip(max=ends)
        if not (ends > starts).any():
            return LeadIn()
        longest = (ends - starts).argmax()
        around = host.ranges_around(
            (starts[longest] + ends[longest]) // 2, host.thread[first["call"].to_numpy()[[longest]]]
        )
        return LeadIn(Intervals.covering(starts, ends).total, tuple(around))


def _analysis(
    profile: Profile, host: Host, selection: Selection, activity: Activity, lead_in: LeadIn
) -> DeviceAnalysis:
    device = int(activity.operations["device"].iloc[0])
    figures = activity.figures(selection.iterations)
    figures["lead_in_us"] = lead_in.nanoseconds / 1e3
    figures |= {
        "all_fixes_us": figures["span_us"],
        "all_fixes_bound_us": figures["perfect_overlap_us"],
        "replay_error": None,
    }
    findings, replayed, span = [], None, activity.windows.total
    card, scale = profile.cards.get(device, Card()), 1e3 * selection.iterations
    rest = Unexplained(activity.idle.total, longest=int(activity.idle.lengths.max(initial=0)))
    if span and (activity.operations["kind"] != Kind.FAULT).any():
        work = Work(activity, host, card, profile.pytorch)
        diagnosis = diagnose(build_graph(work), selection.iterations)
        findings, unchanged, fixed = (
            diagnosis.findings,
            diagnosis.unchanged,
            diagnosis.with_all_fixes,
        )
        figures["all_fixes_us"] = (span - diagnosis.saving) / scale
        figures["all_fixes_bound_us"] = fixed.bound / scale
        rest = unexplained(work, diagnosis)
        ops = work.operations
        # Page faults outside every kernel are in the span, but not in the graph.
        recorded = windows_of(*(each[ops.selected] for each in (ops.start, ops.end, ops.window)))
        figures["replay_error"] = abs(unchanged.span - recorded.total) / span
        if findings:
            replayed = ops.rows[["kind", "stream", "window"]].assign(
                start=fixed.starts, end=fixed.ends
            )[ops.selected]
    figures["unexplained_us"] = rest.total / scale
    copies = copies_of(activity.operations, card, selection.iterations)
    return DeviceAnalysis(
        selection.name,
        device,
        selection.iterations,
        activity,
        figures,
        findings,
        replayed,
        lead_in,
        copies,
        rest,
    )


def _analyses(profile: Profile, selections: list[Selection]) -> Iterator[DeviceAnalysis]:
    host = Host(profile)
    devices = {number: _Device(rows) for number, rows in profile.operations.groupby("device")}
    replayed = 0
    for selection in selections:
        for number, operations in selection.operations.groupby("device"):
            windows = windows_of(
                *(operations[each].to_numpy() for each in ("start", "end", "window"))
            )
            activity = Activity(operations, devices[number].beside(operations, windows), windows)
            replayed += max(len(operations) + len(activity.left_out), _LEAST_IN_A_ROW)
            if replayed > MOST_REPLAYED:
                raise InputError(
                    f"has rows that together hold more than the limit of {MOST_REPLAYED:,} "
                    "operations, with the work beside them; choose fewer with --range"
                )
            lead_in = devices[number].lead_in(host, operations, selection.passes)
            yield _analysis(profile, host, selection, activity, lead_in)


def analyse_with_notes(
    profile: Profile, pattern: re.Pattern[str] | None, by_range: bool
) -> tuple[list[DeviceAnalysis], list[str]]:
    selections, notes = select(profile, pattern, by_range)
    return list(_analyses(profile, selections)), profile.notes + outlier_notes(profile) + notes


def analyse(
    profile: Profile, pattern: re.Pattern[str] | None = None, by_range: bool = False
) -> list[DeviceAnalysis]:
    return analyse_with_notes(profile, pattern, by_range)[0]
