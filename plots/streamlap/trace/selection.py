"""The GPU work that was launched inside ranges, wherever it then ran."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap import text
from streamlap.errors import InputError
from streamlap.trace.host import outermost, without_numbers
from streamlap.trace.intervals import Intervals, Mask, Rows, latest, pick
from streamlap.trace.profile import NONE, Kind, Profile, Scope, name_matches

MOST_ROWS = 2000
_SUMMARISED_ROWS = 50
_TIMED_ITERATION = "timed iteration"
_BACKWARD = re.compile("^autograd::engine::")
_DIRECTLY = 0.05  # of a pass's length: the longest pause after it that is no break


@dataclass(frozen=True)
class Selection:
    name: str | None
    # Each also has `window`: time between windows is no part of the span.
    operations: pd.DataFrame
    # Figures are means over this many timed iterations of the suite, and otherwise totals.
    iterations: int = 1
    # The ranges whose labels are in the operations' `pass`. The suite's iterations need none.
    passes: pd.DataFrame | None = None


def _outermost_round(ranges: pd.DataFrame, owner: str, moments: pd.DataFrame) -> Rows:
    """For each moment, the position of the outermost range of the same `owner` round it."""
    groups, owners = pd.factorize(ranges[owner])
    starts, ends = ranges["start"].to_numpy(), ranges["end"].to_numpy()
    outer = outermost(starts, ends, groups)
    times, theirs = moments["start"].to_numpy(), owners.get_indexer(pd.Index(moments[owner]))
    found = pick(outer, latest(groups[outer], starts[outer], theirs, times), NONE)
    return np.where(times < pick(ends, found, -(2**62)), found, NONE)


def _enclosing(ranges: pd.DataFrame, moments: pd.DataFrame) -> Rows:
    """For each moment's `start`, the label of the outermost range that holds it, or NONE."""
    wide, own = (ranges[(ranges["thread"] == NONE) == is_wide] for is_wide in (True, False))
    found = pick(wide.index.to_numpy(), _outermost_round(wide, "process", moments), NONE)
    on_thread = pick(own.index.to_numpy(), _outermost_round(own, "thread", moments), NONE)
    return np.where(found != NONE, found, on_thread)


def _helps(profile: Profile, wanted: pd.DataFrame, launches: pd.DataFrame) -> Mask:
    """For each launch, whether its thread works for another: it mostly has no ranges of its own.

    Hooks and compiled graphs do give autograd's threads ranges, so PyTorch's are known otherwise.
    """
    ranges, threads = profile.ranges, launches["thread"].to_numpy()

    def mostly_in(chosen: pd.DataFrame) -> Mask:
        inside = pd.Series(_enclosing(chosen, launches) != NONE)
        return np.asarray(inside.groupby(threads).transform("mean").to_numpy() >= 0.5)

    helps = ~mostly_in(ranges[ranges["scope"] == Scope.USER])
    if profile.pytorch:
        helps |= mostly_in(ranges[name_matches(ranges, _BACKWARD)])
        helps |= ~np.isin(threads, wanted["thread"].unique())
    return helps


def _launched_for(profile: Profile, ranges: pd.DataFrame, launches: pd.DataFrame) -> Rows:
    """As `_enclosing`, but a range also takes what a helper thread launches meanwhile.

    The helper must launch on a stream that the range's thread uses too, unless that thread
    launches nothing.
    """
    found = _enclosing(ranges, launches)
    threads, helps = launches["thread"].to_numpy(), _helps(profile, ranges, launches)
    streams = launches[["thread", "process", "queue"]].drop_duplicates()
    helpers = streams[streams["thread"].isin(np.unique(threads[helps]))]
    ranges = ranges[(ranges["thread"] != NONE) & ranges["process"].isin(helpers["process"])]
    for (owner, process), theirs in ranges.groupby(["thread", "process"]):
        others = helpers[(helpers["process"] == process) & (helpers["thread"] != owner)]
        if not (own := streams.loc[streams["thread"] == owner, "queue"]).empty:
            others = others[others["queue"].isin(own)]
        if not others.empty:
            rows = np.flatnonzero(np.isin(threads, others["thread"]))
            adopted = _enclosing(
                theirs, launches.iloc[rows].assign(thread=theirs["thread"].iloc[0])
            )
            found[rows] = np.where(adopted != NONE, adopted, found[rows])
    return found


def passes_of(profile: Profile, ranges: pd.DataFrame) -> Rows:
    """For each operation, the label of the range that it was launched in, or NONE."""
    operations = profile.operations
    launched = operations["call"].to_numpy() != NONE
    launches = profile.calls[["start", "thread", "process"]].take(operations["call"][launched])
    passes = np.full(len(operations), NONE)
    passes[launched] = _launched_for(
        profile, ranges, launches.assign(queue=operations["queue"].to_numpy()[launched])
    )
    # Nothing launches a page fault: it belongs to the kernel that it happened in.
    kind, device = operations["kind"].to_numpy(), pd.factorize(operations["device"])[0]
    faults, kernels = np.flatnonzero(kind == Kind.FAULT), np.flatnonzero(kind == Kind.KERNEL)
    starts, ends = operations["start"].to_numpy(), operations["end"].to_numpy()
    kernel = pick(
        kernels, latest(device[kernels], starts[kernels], device[faults], starts[faults]), NONE
    )
    passes[faults] = np.where(starts[faults] < ends[kernel], pick(passes, kernel, NONE), NONE)
    return passes


def _matching(ranges: pd.DataFrame, pattern: re.Pattern[str] | None) -> pd.DataFrame:
    return ranges if pattern is None else ranges[name_matches(ranges, pattern)]


def _timed_iterations(ranges: pd.DataFrame, pattern: re.Pattern[str] | None) -> pd.DataFrame:
    """The suite's, each under its case's name. A case's range also holds floors and warm-ups."""
    suite = ranges[ranges["thread"] == NONE]
    iterations = suite[suite["name"] == _TIMED_ITERATION]
    cases = ranges.loc[_enclosing(suite, iterations), "name"]
    return _matching(iterations.assign(name=cases.array), pattern)


def _wanted(profile: Profile, pattern: re.Pattern[str] | None) -> pd.DataFrame:
    """The user's own ranges; failing those, operators and then Python functions."""
    for scope in Scope:
        if not (
            ranges := _matching(profile.ranges[profile.ranges["scope"] == scope], pattern)
        ).empty:
            return ranges
    known = profile.ranges[profile.ranges["scope"] == profile.ranges["scope"].min()]["name"]
    commonest = known.astype(object).value_counts().index[:8]
    raise InputError(
        f"has no range that matches --range; its commonest are: {', '.join(commonest)}"
    )


def _with_windows(operations: pd.DataFrame, ranges: pd.DataFrame, join: bool) -> pd.DataFrame:
    """Passes that follow each other directly, as training steps do, share a window."""
    window, labels = pd.factorize(operations["pass"])
    if join and len(labels) > 1:
        starts, ends = (ranges[side].loc[labels].to_numpy() for side in ("start", "end"))
        pauses = (_DIRECTLY * (ends - starts)).astype(np.int64)
        window = Intervals.covering(starts, ends + pauses).holding(starts)[window]
    return operations.assign(window=window)


def _row_names(
    names: "pd.Series[str]", lengths: "pd.Series[int]"
) -> tuple["pd.Series[str]", list[str]]:
    """Too many are summarised: first without their numbers, then by keeping the busiest."""
    if (distinct := names.nunique()) <= MOST_ROWS:
        return names, []
    names = names.cat.remove_unused_categories().map(without_numbers).astype(object)
    note = f"The {distinct:,} range names are summarised: # stands for any number"
    if (folded := names.nunique()) > MOST_ROWS:
        busiest = lengths.groupby(names).sum().nlargest(_SUMMARISED_ROWS).index
        names = names.where(names.isin(busiest), f"({folded - len(busiest):,} other names)")
        note += f", and only the {len(busiest)} busiest have a row of their own"
    return names, [f"{note}."]


def select(
    profile: Profile, pattern: re.Pattern[str] | None, by_range: bool
) -> tuple[list[Selection], list[str]]:
    """Also returns notes on what was left out or summarised."""
    if pattern is None and not by_range:
        return [Selection(None, profile.operations.assign(window=0))], []
    if profile.ranges.empty:
        raise InputError("has no NVTX ranges or record_function ranges to choose from")
    if profile.calls.empty:
        raise InputError("has no API calls, which would tie its GPU work to its ranges")
    iterations = _timed_iterations(profile.ranges, pattern)
    ranges = _wanted(profile, pattern) if iterations.empty else iterations

    passes = passes_of(profile, ranges)
    operations = profile.operations.assign(**{"pass": passes})[passes != NONE]
    if operations.empty:
        raise InputError("has no GPU work that was launched inside those ranges")
    notes = []
    if not (rest := profile.operations[passes == NONE]).empty:
        notes.append(
            f"Left out, as launched outside these ranges: {text.plural(len(rest), 'operation')} of "
            f"{text.duration((rest['end'] - rest['start']).sum() / 1e3)}. Where they ran within a "
            "span, that time is not idle."
        )

    def selection(name: str | None, rows: pd.DataFrame, as_mean: bool) -> Selection:
        count = rows["pass"].nunique() if as_mean and not iterations.empty else 1
        rows = _with_windows(rows, ranges, join=iterations.empty)
        return Selection(name, rows, count, ranges if iterations.empty else None)

    names = ranges["name"].loc[operations["pass"]].set_axis(operations.index)
    if not by_range:
        return [selection(None, operations, names.nunique() == 1)], notes
    names, summarised = _row_names(names, operations["end"] - operations["start"])
    groups = operations.groupby(names, sort=False, observed=True)
    return [selection(str(name), rows, True) for name, rows in groups], notes + summarised
