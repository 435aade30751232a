"""A loop of queries is a wait, though no one call in it is."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from streamlap.categories import categorical
from streamlap.trace.host import POLLED
from streamlap.trace.intervals import pick
from streamlap.trace.profile import NONE, Profile, name_matches

_QUERY = re.compile("(Stream|Event)Query")
_FEWEST_QUERIES = 20
_LONGEST_PAUSE_NS = 20_000  # after a longer one, the host was doing something else


def with_polling_as_waits(profile: Profile) -> Profile:
    """Each loop becomes one call. PyTorch's allocator queries many events without waiting."""
    calls = profile.calls
    is_query = name_matches(calls, _QUERY)
    if profile.pytorch or is_query.sum() < _FEWEST_QUERIES:
        return profile
    order = np.argsort(calls["thread"].to_numpy(), kind="stable")
    order, places = order[is_query[order]], np.flatnonzero(is_query[order])
    start, end, thread = (calls[each].to_numpy()[order] for each in ("start", "end", "thread"))
    goes_on = (np.diff(places) == 1) & (np.diff(thread) == 0)
    goes_on &= start[1:] - end[:-1] <= _LONGEST_PAUSE_NS
    firsts = np.flatnonzero(np.append(True, ~goes_on))
    counts = np.diff(firsts, append=len(order))
    is_loop = counts >= _FEWEST_QUERIES
    # The last query stands for its loop, as the profile may say which event that one found done.
    lasts = order[(firsts + counts - 1)[is_loop]]
    kept = np.ones(len(calls), bool)
    kept[order[np.repeat(is_loop, counts)]] = False
    kept[lasts] = True

    names, starts = calls["name"].cat, calls["start"].to_numpy(copy=True)
    codes = names.codes.to_numpy(np.int32, copy=True)
    codes[lasts] += len(names.categories)
    starts[lasts] = start[firsts[is_loop]]
    all_names = [*names.categories, *(name + POLLED for name in names.categories)]
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(starts[rows], kind="stable")]
    new_row = np.full(len(calls), NONE)
    new_row[rows] = np.arange(len(rows))

    def renumbered(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        return table.assign(
            **{each: pick(new_row, table[each].to_numpy(), NONE) for each in columns}
        )

    waits = renumbered(profile.waits, "call", "record")
    return replace(
        profile,
        calls=calls.assign(start=starts, name=categorical(all_names, codes))
        .take(rows)
        .reset_index(drop=True),
        operations=renumbered(profile.operations, "call"),
        waits=waits[waits["call"] != NONE].sort_values("call"),
    )
