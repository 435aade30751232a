"""The API calls: what each does, and in which of the user's ranges it was made."""

import re
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from streamlap import text
from streamlap.trace.advice import Seen, seen_if
from streamlap.trace.intervals import Mask, Rows, Times, latest, pick
from streamlap.trace.profile import NONE, Kind, Profile, Scope, name_matches

NAMES_SHOWN = 3
DATA_LOADER = re.compile("DataLoader|DataPipe", re.IGNORECASE)
STEP = re.compile(r"ProfilerStep|^(train(ing)?[ _])?(step|iter|iteration|batch)(\b|_?\d)", re.I)
POLLED = " in a loop"  # ends the name of a call that stands for many queries
_NUMBER = re.compile(r"(?<![A-Za-z\d])#?\d+\b")
_LIBRARY_FRAME = re.compile(r"^(<built-in|nn\.Module|torch/)|(site|dist)-packages/")
_AUTOGRAD = "autograd::engine::evaluate_function: "
_GRAPH_LAUNCH = re.compile("GraphLaunch")
_HOST_FUNCTION = re.compile("LaunchHostFunc|StreamAddCallback")
_SHOWN_BY_RANGES = {
    Seen.DDP: re.compile(r"DistributedDataParallel|torch(::|\.)distributed(::|\.ddp\.)reducer"),
    Seen.FSDP: re.compile("FSDP|FullyShardedDataParallel"),
}


class Doing(IntEnum):
    LAUNCH = 0
    PAGEABLE_COPY = 1
    SYNCHRONOUS_COPY = 2
    FREE = 3
    WAIT_FOR_DEVICE = 4
    WAIT_FOR_STREAM = 5
    WAIT_FOR_EVENT = 6
    ORDER_STREAMS = 7
    ALLOCATE = 8
    PREFETCH = 9
    OTHER = 10


COPIES = (Doing.PAGEABLE_COPY, Doing.SYNCHRONOUS_COPY)
WAITS = (Doing.FREE, Doing.WAIT_FOR_DEVICE, Doing.WAIT_FOR_STREAM, Doing.WAIT_FOR_EVENT)
_BY_NAME = (
    (Doing.ORDER_STREAMS, re.compile("StreamWaitEvent")),
    (Doing.ALLOCATE, re.compile("Malloc|Alloc|HostRegister|MemCreate|MemMap|MemSetAccess")),
    (Doing.PREFETCH, re.compile("MemPrefetch")),
    (Doing.LAUNCH, re.compile("Async|Launch|Memset")),
    (Doing.SYNCHRONOUS_COPY, re.compile("Memcpy")),
    (Doing.FREE, re.compile("Free|HostUnregister")),
    (Doing.WAIT_FOR_STREAM, re.compile(f"StreamSynchronize|StreamQuery.*{POLLED}")),
    (Doing.WAIT_FOR_EVENT, re.compile(f"EventSynchronize|EventQuery.*{POLLED}")),
    (Doing.WAIT_FOR_DEVICE, re.compile("Synchronize")),
)


def _doing(name: str) -> Doing:
    return next((doing for doing, pattern in _BY_NAME if pattern.search(name)), Doing.OTHER)


def doing_of(calls: pd.DataFrame) -> Rows:
    """By their names alone."""
    names = calls["name"].cat
    return np.asarray(np.array([_doing(name) for name in names.categories], np.int8)[names.codes])


def without_numbers(name: str) -> str:
    """So that `step 17` and `step 18` are one name."""
    return _NUMBER.sub("#", name)


def outermost(starts: Times, ends: Times, threads: Rows) -> Rows:
    """Of ranges sorted by start, the longer first: those that no other on their thread holds."""
    reach = pd.Series(ends).groupby(threads).cummax().groupby(threads).shift(fill_value=-(2**62))
    return np.flatnonzero(ends > reach.to_numpy())


def _about_the_program(profile: Profile) -> Seen:
    seen = Seen.PYTORCH if profile.pytorch else Seen.CUDA
    seen |= seen_if(name_matches(profile.calls, _HOST_FUNCTION).any(), Seen.HOST_FUNCTION)
    seen |= seen_if(any("AMD" in card.name for card in profile.cards.values()), Seen.AMD)
    for sign, pattern in _SHOWN_BY_RANGES.items():
        seen |= seen_if(name_matches(profile.ranges, pattern).any(), sign)
    return seen


class Ranges:
    """Some of a profile's ranges, as arrays. Threads are numbered as in `Host`."""

    def __init__(self, rows: pd.DataFrame, threads: "pd.Index[int]") -> None:
        self.start, self.end = rows["start"].to_numpy(), rows["end"].to_numpy()
        self.name = rows["name"].cat.codes.to_numpy()
        self.thread = threads.get_indexer(pd.Index(rows["thread"]))
        self.on_any_thread = rows["thread"].to_numpy() == NONE
        self.scope = rows["scope"].to_numpy()
        self._reach = np.maximum.accumulate(self.end)

    def lengths_of(self, names: Rows) -> Times:
        return np.concatenate([self._lengths_by_name[name] for name in names.tolist()])

    @cached_property
    def _lengths_by_name(self) -> dict[Any, Times]:
        lengths = self.end - self.start
        return {
            name: lengths[rows]
            for name, rows in pd.Series(lengths).groupby(self.name).indices.items()
        }

    def touching(self, start: int, end: int) -> Rows:
        first, last = self._reach.searchsorted(start), self.start.searchsorted(end, side="right")
        return first + np.flatnonzero(self.end[first:last] >= start)


class Host:
    """All of a profile's calls, as arrays. Threads are numbered from 0."""

    SHORTEST_NAMED_NS = 100_000

    def __init__(self, profile: Profile) -> None:
        calls, ranges = profile.calls, profile.ranges
        self.start, self.end = calls["start"].to_numpy(), calls["end"].to_numpy()
        self.thread, threads = pd.factorize(calls["thread"])
        self._name, self._names = calls["name"].cat.codes.to_numpy(), calls["name"].cat.categories
        self.range_names = ranges["name"].cat.categories
        self.doing = doing_of(calls)

        launched = profile.operations[profile.operations["call"] != NONE]
        # A copy within the device returns at once, whatever its name. One from pageable memory
        # does not.
        self.doing[launched.loc[launched["kind"].isin((Kind.KERNEL, Kind.OTHER)), "call"]] = (
            Doing.LAUNCH
        )
        self.doing[launched.loc[launched["pageable"], "call"]] = Doing.PAGEABLE_COPY

        self.loaded = np.sort(ranges.loc[name_matches(ranges, DATA_LOADER), "end"].to_numpy())
        self.seen = _about_the_program(profile)
        # The first launch of each kernel, and the first call of each name.
        self.is_first = ~calls["name"].duplicated().to_numpy()
        self.is_first[launched.loc[~launched["name"].duplicated(), "call"]] = True

        self.graph_launches = np.flatnonzero(name_matches(calls, _GRAPH_LAUNCH))
        self.has_empty_graph = not np.isin(self.graph_launches, launched["call"]).all()

        self._waits = {
            column: profile.waits[column].to_numpy()
            for column in ("call", "stream", "event_stream", "record")
        }
        is_operator = ranges["scope"] == Scope.OPERATOR
        is_long = ranges["end"] - ranges["start"] >= self.SHORTEST_NAMED_NS
        self._places = Ranges(ranges[~is_operator], threads)
        in_library = (ranges["scope"] == Scope.PYTHON) & name_matches(ranges, _LIBRARY_FRAME)
        self.long_ranges = Ranges(ranges[is_long & ~in_library], threads)
        self.operator = self._outermost_operators(Ranges(ranges[is_operator], threads))

    @cached_property
    def reach(self) -> Times:
        """The latest end of any call so far."""
        return np.maximum.accumulate(self.end)

    def _outermost_operators(self, operators: Ranges) -> Rows:
        """For each call, the name's number of the operator that made it, or NONE."""
        outer = outermost(operators.start, operators.end, operators.thread)
        outer = outer[operators.thread[outer] != NONE]
        found = latest(operators.thread[outer], operators.start[outer], self.thread, self.start)
        inside = self.start <= pick(operators.end[outer], found, -(2**62))
        return np.where(inside, pick(operators.name[outer], found, NONE), NONE)

    def about_waits(self, calls: Rows, column: str) -> Rows:
        """A column of the profile's waits for each call, or NONE."""
        found = np.searchsorted(self._waits["call"], calls)
        is_known = (
            pick(self._waits["call"], np.minimum(found, len(self._waits["call"]) - 1), NONE)
            == calls
        )
        return pick(self._waits[column], np.where(is_known, found, NONE), NONE)

    def names_of(self, calls: Rows) -> list[str]:
        return list(self._names[self._name[calls]])

    def named(self, calls: Rows, pattern: re.Pattern[str]) -> Mask:
        matches = np.array([bool(pattern.search(name)) for name in self._names], bool)
        return matches[self._name[calls]]

    def in_operator(self, calls: Rows, pattern: re.Pattern[str]) -> Mask:
        names, which = np.unique(self.operator[calls], return_inverse=True)
        matches = [name != NONE and bool(pattern.search(self.range_names[name])) for name in names]
        return np.array(matches, bool)[which]

    def call_at(self, moment: int, threads: Rows) -> list[str]:
        """The name of the call that one of these threads was in, if any."""
        rows = np.arange(self.reach.searchsorted(moment), self.start.searchsorted(moment))
        rows = rows[(self.end[rows] > moment) & np.isin(self.thread[rows], threads)]
        return self.names_of(rows[:1])

    def summary(self, calls: Rows) -> list[str]:
        """The names that took longest, with their counts and times."""
        names, which = np.unique(self._name[calls], return_inverse=True)
        counts, times = np.bincount(which), np.bincount(which, self.end[calls] - self.start[calls])
        return [
            f"{self._names[names[each]]} x{counts[each]:,} ({text.duration(times[each] / 1e3)})"
            for each in np.argsort(-times, kind="stable")[:NAMES_SHOWN]
        ]

    def operators_of(self, calls: Rows) -> list[str]:
        """Those in which these calls took longest."""
        calls = calls[self.operator[calls] != NONE]
        names, which = np.unique(self.operator[calls], return_inverse=True)
        times = np.bincount(which, self.end[calls] - self.start[calls])
        return [
            self.range_names[names[each]].removeprefix(_AUTOGRAD)
            for each in np.argsort(-times, kind="stable")[:NAMES_SHOWN]
            if times[each] >= times.max() / 10
        ]

    def ranges_around(self, moment: int, threads: Rows) -> list[str]:
        """The user's own Python function, if there is one, and ranges from the innermost."""
        places = self._places
        rows = places.touching(moment, moment)[::-1]
        rows = rows[places.end[rows] > moment]  # whole µs let the next call start as a range ends
        rows = rows[np.isin(places.thread[rows], threads) | places.on_any_thread[rows]]
        frames, ranges = (
            [self.range_names[name] for name in places.name[rows[places.scope[rows] == scope]]]
            for scope in (Scope.PYTHON, Scope.USER)
        )
        own = [frame for frame in frames if not _LIBRARY_FRAME.search(frame)]
        return list(dict.fromkeys(own[:1] + ranges))[:NAMES_SHOWN]
