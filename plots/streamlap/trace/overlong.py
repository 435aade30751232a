"""Cuts records whose end the rest of the profile contradicts, as some profilers write them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from streamlap import text
from streamlap.trace.host import Doing, doing_of
from streamlap.trace.intervals import Mask, Times, latest, pick, previous
from streamlap.trace.kernels import shortened
from streamlap.trace.profile import NONE, Kind, Profile

_NOT_YET = 2**62
_TOLERANCE_NS = 100_000
_CLOCKS_DIFFER_NS = 10**6
_OUTLIER = 10  # times the usual length of its name
# If more are too long, and are no outliers, the stream's number stands for several streams.
_MOST_IN_A_STREAM, _MOST_OF_A_STREAM = 3, 0.1


def _ends_by_stream(operations: pd.DataFrame, usual: Times) -> Times:
    """A kernel may start before its stream's last has ended, but not end long before it.

    A graph's branches can do that too, so only a later launch is evidence.
    """
    start, end, call, queue = (
        operations[each].to_numpy() for each in ("start", "end", "call", "queue")
    )
    after = previous(queue[::-1])[::-1]
    after = np.where(after == NONE, NONE, len(queue) - 1 - after)
    other_launch = (call == NONE) | (call != call[after])
    next_end = pd.Series(end[after]).astype("Int64").where(other_launch & (after != NONE))
    outlasts = end - _TOLERANCE_NS > next_end.groupby(queue).bfill().fillna(_NOT_YET).to_numpy(int)
    most = np.maximum(_MOST_OF_A_STREAM * np.bincount(queue), _MOST_IN_A_STREAM)
    outlasts &= (np.bincount(queue, outlasts) <= most)[queue] | (end - start > _OUTLIER * usual)
    return np.where(outlasts, start[after], end)


def _ends_by_waits(operations: pd.DataFrame, calls: pd.DataFrame, usual: Times) -> Times:
    """A wait may be for another stream or device, so it counts only against an outlier."""
    start, end, call = (operations[each].to_numpy() for each in ("start", "end", "call"))
    odd = (call != NONE) & (end - start > _OUTLIER * usual)
    odd &= ~operations["collective"].to_numpy()
    if not odd.any():
        return end
    thread, doing = pd.factorize(calls["thread"])[0], doing_of(calls)
    streams = operations["queue"].groupby(pick(thread, call, NONE)).nunique()
    on_one_stream: Mask = np.isin(thread, streams.index[streams == 1])
    waits = np.flatnonzero(
        (doing == Doing.WAIT_FOR_DEVICE) | ((doing == Doing.WAIT_FOR_STREAM) & on_one_stream)
    )
    following = pick(waits, latest(thread[waits], -waits, thread[call], -call), NONE)
    returned = pick(calls["end"].to_numpy(), following, _NOT_YET)
    # It must have waited as long as such an operation usually takes.
    waited = returned - start >= usual / 2
    return np.where(odd & waited & (end - _CLOCKS_DIFFER_NS > returned), returned, end)


def without_overlong_records(profile: Profile) -> Profile:
    operations = profile.operations
    timed = operations[operations["kind"] != Kind.FAULT]
    if timed.empty:
        return profile
    usual = (
        (timed["end"] - timed["start"])
        .groupby(timed["name"].cat.codes)
        .transform("median")
        .to_numpy(int)
    )
    ends = _ends_by_stream(timed, usual)
    ends = np.minimum(ends, _ends_by_waits(timed.assign(end=ends), profile.calls, usual))
    excess = timed["end"] - ends
    if not excess.any():
        return profile
    worst = timed.iloc[int(excess.to_numpy().argmax())]
    note = (
        f"Cut {text.plural(int((excess > 0).sum()), 'GPU record')} that outlasted later work on "
        f"the same stream, or a wait for it, by {text.duration(excess.sum() / 1e3)} in all. The "
        f"worst, {shortened([worst['name']])[0]}, was recorded as "
        f"{text.duration((worst['end'] - worst['start']) / 1e3)}."
    )
    cut = operations["end"] - excess.reindex(operations.index, fill_value=0)
    return replace(profile, operations=operations.assign(end=cut), notes=[*profile.notes, note])
