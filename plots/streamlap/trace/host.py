"""What the launching thread was doing while the GPU waited for it."""

import re
from enum import IntEnum

import numpy as np
import pandas as pd

from streamlap.trace.intervals import Intervals, Times
from streamlap.trace.profile import NONE, Kind, Profile


class Doing(IntEnum):
    PAGEABLE_COPY = 0
    SYNCHRONOUS_COPY = 1
    FREE = 2
    WAIT = 3
    LAUNCH = 4
    OTHER = 5


HOLDS_THE_HOST = (Doing.PAGEABLE_COPY, Doing.SYNCHRONOUS_COPY, Doing.FREE, Doing.WAIT)
_BY_NAME = (
    (Doing.LAUNCH, re.compile("Async|Launch|EventRecord|WaitEvent|Memset")),
    (Doing.SYNCHRONOUS_COPY, re.compile("Memcpy")),
    (Doing.FREE, re.compile("Free|HostUnregister")),
    (Doing.WAIT, re.compile("Synchronize")),
)


def _doing(name: str) -> Doing:
    return next((doing for doing, pattern in _BY_NAME if pattern.search(name)), Doing.OTHER)


def classify_calls(profile: Profile) -> pd.DataFrame:
    """The calls, with what each was `doing`."""
    names = profile.calls["name"].cat
    doing = np.array([_doing(name) for name in names.categories], np.int8)[names.codes]
    launched = profile.operations[profile.operations["call"] != NONE]
    # A copy within the device returns at once, whatever its name. One from pageable memory does
    # not.
    within_device, pageable = (
        launched.loc[where, "call"].to_numpy()
        for where in (launched["kind"] == Kind.OTHER, launched["pageable"])
    )
    doing[within_device] = Doing.LAUNCH
    doing[pageable[doing[pageable] == Doing.LAUNCH]] = Doing.PAGEABLE_COPY
    return profile.calls.assign(doing=doing)


def time_spent(calls: pd.DataFrame, threads: Times, starts: Times, ends: Times) -> Times:
    """For each stretch of a thread's time (a column), how much went to each `Doing` (a row)."""
    spent = np.zeros((len(Doing), len(threads)), np.int64)
    relevant = calls.loc[
        calls["thread"].isin(np.unique(threads)), ["start", "end", "thread", "doing"]
    ]
    for (thread, _), group in relevant.groupby(["thread", "doing"]):
        theirs = threads == thread
        spent[group["doing"].iloc[0], theirs] = Intervals.of(group).covered(
            starts[theirs], ends[theirs]
        )
    return spent
