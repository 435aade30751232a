"""Brings together records that a profiler took with different clocks or thread numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from streamlap import text
from streamlap.trace.intervals import Intervals, Times, latest
from streamlap.trace.profile import NONE, Profile, Scope, name_matches

_TOLERANCE_NS = 20_000
_QUICKEST_START_NS, _QUICKEST_RETURN_NS = 5000, 2000
_STRETCHES = 8
_WAIT = re.compile("(Stream|Device|Ctx)Synchronize")
_MOST_THREADS_MATCHED = 32
_MOST_CALLS_SAMPLED = 10_000


def _too_early(latencies: Times) -> int:
    """By how much work starts before its launch. Clocks drift, so the least of several counts."""
    least = np.array([part.min() for part in np.array_split(latencies, _STRETCHES) if len(part)])
    least = least[least < -_TOLERANCE_NS]
    # One stray record is no offset.
    return int(_QUICKEST_START_NS - least.max()) if len(least) > 1 else 0


def _too_late(launches: pd.DataFrame, ends: Times, least_latency: int, waits: pd.DataFrame) -> int:
    """By how much waits return before their thread's last launch has run, if nothing is quicker."""
    if least_latency <= _TOLERANCE_NS:
        return 0
    threads, numbers = pd.factorize(launches["thread"])
    theirs = numbers.get_indexer(pd.Index(waits["thread"]))
    last = latest(threads, launches["start"].to_numpy(), theirs, waits["start"].to_numpy())
    excess = (ends[last] - waits["end"].to_numpy())[last != NONE]
    late = int(np.median(excess)) if len(excess) else 0
    return late + _QUICKEST_RETURN_NS if _TOLERANCE_NS < late < least_latency else 0


def _with_one_clock(profile: Profile) -> Profile:
    """Moves all of a device's operations alike, which changes none of its figures."""
    operations, calls = profile.operations, profile.calls
    waits = calls[name_matches(calls, _WAIT)]
    launched = operations.loc[operations["call"] != NONE, ["device", "start", "end", "call"]]
    shifts, notes = {}, []
    for device, rows in launched.groupby("device"):
        launches = calls[["start", "thread"]].take(rows["call"].to_numpy())
        latencies = rows["start"].to_numpy() - launches["start"].to_numpy()
        shift = _too_early(latencies) or -_too_late(
            launches, rows["end"].to_numpy(), int(latencies.min()), waits
        )
        if shift:
            shifts[device] = shift
            notes.append(
                f"Device {device}'s clock is {text.duration(abs(shift) / 1e3)} "
                f"{'behind' if shift > 0 else 'ahead of'} the host's; the replay allows for it."
            )
    if not shifts:
        return profile
    by = operations["device"].map(shifts).fillna(0).astype(np.int64)
    moved = operations.assign(start=operations["start"] + by, end=operations["end"] + by)
    return replace(
        profile,
        operations=moved.sort_values("start", kind="stable", ignore_index=True),
        notes=profile.notes + notes,
    )


def _with_one_number_a_thread(profile: Profile) -> Profile:
    """Some versions of PyTorch give a thread one number in its operators, another in its calls.

    A thread without ranges is then the thread without calls whose operators hold its launches.
    """
    calls, ranges = profile.calls, profile.ranges
    operators = ranges.loc[ranges["scope"] == Scope.OPERATOR, ["start", "end", "thread"]]
    operators = operators[~operators["thread"].isin([NONE, *calls["thread"].unique()])]
    if operators.empty:
        return profile
    launched = profile.operations["call"].to_numpy()
    launches = calls[["start", "thread"]].take(launched[launched != NONE])
    launches = launches[~launches["thread"].isin(ranges["thread"].unique())]
    inside = {
        thread: Intervals.of(operators[operators["thread"] == thread])
        for thread in operators["thread"].value_counts().index[:_MOST_THREADS_MATCHED]
    }
    numbers = {}
    for thread in launches["thread"].value_counts().index[:_MOST_THREADS_MATCHED]:
        starts = launches.loc[launches["thread"] == thread, "start"].to_numpy()
        starts = starts[:: 1 + len(starts) // _MOST_CALLS_SAMPLED]
        shares = {own: (held.holding(starts) != NONE).mean() for own, held in inside.items()}
        # Of several that hold them, the one that is in operators least can least be chance.
        if fitting := [own for own, share in shares.items() if share > 0.9]:
            numbers[thread] = min(fitting, key=lambda own: inside[own].total)
            del inside[numbers[thread]]
    return replace(profile, calls=calls.assign(thread=calls["thread"].replace(numbers)))


def aligned(profile: Profile) -> Profile:
    return _with_one_clock(_with_one_number_a_thread(profile))
