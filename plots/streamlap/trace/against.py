"""What changed between two profiles, and where the time went."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap.errors import InputError
from streamlap.trace.analysis import DeviceAnalysis
from streamlap.trace.intervals import Intervals, Rows
from streamlap.trace.profile import NONE, Kind, Profile, Scope, name_matches
from streamlap.trace.selection import passes_of

# Each instant of the span goes to the first of these that holds it, so they add up.
PARTS = ("compute", "collectives", "uploads", "downloads", "other", "left_out", "idle")
_STEP = re.compile(r"ProfilerStep|^(train(ing)?[ _])?(step|iter|iteration|batch)(\b|_?\d)", re.I)
_KERNELS_SHOWN = 5


@dataclass(frozen=True)
class Side:
    """One row of one profile, in µs."""

    range: str | None
    device: int
    savings: "pd.Series[float]"  # by cause
    # `PARTS` for each step, by its name; empty if there are no steps.
    steps: pd.DataFrame
    # Each kernel name's time, by the step's position and the name.
    kernels_in_steps: "pd.Series[float]"
    whole: "pd.Series[float]"
    kernels: "pd.Series[float]"


@dataclass(frozen=True)
class Difference:
    """Tables have the columns `base` and `new`: µs for a mean step, if `steps` has rows."""

    range: str | None
    device: int
    parts: pd.DataFrame
    kernels: pd.DataFrame
    savings: pd.DataFrame
    step_counts: tuple[int, int]
    # Step after step, as far as both go: `name`, `base`, `new`, and the part that changed `most`.
    steps: pd.DataFrame

    @property
    def spans(self) -> tuple[float, float]:
        return float(self.parts["base"].sum()), float(self.parts["new"].sum())

    @property
    def change(self) -> float | None:
        base, new = self.spans
        return new / base - 1 if base else None

    def is_slower(self, threshold: float) -> bool:
        base, new = self.spans
        return round(new * 1e3) > round(base * (1 + threshold) * 1e3)


def _parts(analysis: DeviceAnalysis, starts: Rows, ends: Rows) -> pd.DataFrame:
    activity, operations = analysis.activity, analysis.activity.operations
    layers = [
        Intervals.of(operations[(operations["kind"] == Kind.KERNEL) & ~operations["collective"]]),
        activity.engines[Kind.KERNEL],
        activity.engines[Kind.H2D],
        activity.engines[Kind.D2H],
        activity.busy,
        activity.others_busy,
        activity.windows,
    ]
    so_far, covered = Intervals.covering([], []), [0 * starts]
    for layer in layers:
        so_far |= layer
        covered.append(so_far.covered(starts, ends))
    return pd.DataFrame(np.diff(covered, axis=0).T / 1e3, columns=list(PARTS))


def _side(analysis: DeviceAnalysis, step_of: Rows, names: "pd.Series[str]") -> Side:
    operations, windows = analysis.activity.operations, analysis.activity.windows
    operations = operations.assign(
        step=step_of[operations.index], us=(operations["end"] - operations["start"]) / 1e3
    )
    # A step lasts from the end of the one before, so that the wait for its input is part of it.
    stepped = operations[operations["step"] != NONE]
    last = stepped.groupby("step")["end"].max().cummax()
    ends = last.to_numpy()
    starts = np.append(stepped["start"].to_numpy()[:1], ends)[:-1]
    steps = _parts(analysis, starts, ends).set_axis(pd.Index(names.loc[last.index], dtype=object))
    kernels = operations[operations["kind"] == Kind.KERNEL]
    number = last.index.get_indexer(pd.Index(kernels["step"]))
    findings = analysis.findings
    savings = pd.Series(
        [each.saving_us for each in findings], [each.cause for each in findings], float
    )
    return Side(
        analysis.range,
        analysis.device,
        savings.groupby(level=0, sort=False).sum(),
        steps,
        kernels["us"].groupby([number, kernels["name"].astype(object)]).sum(),
        _parts(analysis, windows.starts[:1], windows.ends[-1:]).iloc[0] / analysis.iterations,
        kernels["us"].groupby(kernels["name"].astype(object)).sum() / analysis.iterations,
    )


def sides_of(
    profile: Profile, analyses: list[DeviceAnalysis], pattern: re.Pattern[str] | None
) -> list[Side]:
    """The steps are the passes through the ranges of --range, or else ranges named like steps."""
    users = profile.ranges[profile.ranges["scope"] == Scope.USER]
    ranges = users[name_matches(users, pattern or _STEP)]
    no_steps = np.full(len(profile.operations), NONE)
    step_of = no_steps if ranges.empty or profile.calls.empty else passes_of(profile, ranges)
    return [
        _side(each, step_of if each.iterations == 1 else no_steps, ranges["name"])
        for each in analyses
    ]


def _both(base: "pd.Series[float]", new: "pd.Series[float]") -> pd.DataFrame:
    return pd.concat({"base": base, "new": new}, axis="columns", sort=False).fillna(0)


def _difference(base: Side, new: Side) -> Difference:
    sides, counts = (base, new), (len(base.steps), len(new.steps))
    if min(counts) < 1 or max(counts) < 2:
        counts = (0, 0)
        parts, kernels = _both(base.whole, new.whole), _both(base.kernels, new.kernels)
    else:
        # The first step lacks the wait for its input, so it would favour the shorter profile.
        first = int(counts[0] != counts[1] and min(counts) > 1)
        parts = _both(*(side.steps.iloc[first:].mean() for side in sides))
        kernels = _both(
            *(
                times[times.index.get_level_values(0) >= first].groupby(level=1).sum()
                / (count - first)
                for times, count in zip(
                    (side.kernels_in_steps for side in sides), counts, strict=True
                )
            )
        )
    before, after = (side.steps.iloc[: min(counts)].to_numpy() for side in sides)
    changes = np.abs(after - before)
    steps = pd.DataFrame(
        {
            "name": new.steps.index[: min(counts)],
            "base": before.sum(axis=1),
            "new": after.sum(axis=1),
            "most": np.where(changes.any(axis=1), np.array(PARTS)[changes.argmax(axis=1)], ""),
        }
    )
    moved = (kernels["new"] - kernels["base"]).abs()
    return Difference(
        new.range,
        new.device,
        parts,
        kernels.loc[moved[moved > 0].nlargest(_KERNELS_SHOWN).index],
        _both(*(side.savings / max(count, 1) for side, count in zip(sides, counts, strict=True))),
        counts,
        steps,
    )


def _keyed(sides: list[Side]) -> dict[tuple[str | None, int], Side]:
    """By range and by the device's place in order, as another run may get other cards."""
    devices = sorted({side.device for side in sides})
    return {(side.range, devices.index(side.device)): side for side in sides}


def differences(base: list[Side], new: list[Side]) -> tuple[list[Difference], list[str]]:
    """Also returns notes on the rows that only one profile has."""
    old, now = _keyed(base), _keyed(new)
    found = [_difference(old[key], side) for key, side in now.items() if key in old]
    if not found:
        raise InputError("the two profiles have no range in common, so nothing was compared")
    notes = [
        f"Not compared, as only the {which} profile has it: "
        + ", ".join(filter(None, (side.range, f"device {side.device}.")))
        for which, own, other in (("base", old, now), ("new", now, old))
        for key, side in own.items()
        if key not in other
    ]
    return found, notes
