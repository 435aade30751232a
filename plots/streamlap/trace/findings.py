"""The causes that cost enough to mention, each with its evidence and its fix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap import text
from streamlap.trace.activity import Activity
from streamlap.trace.causes import Gaps
from streamlap.trace.host import Doing
from streamlap.trace.intervals import Intervals, Times
from streamlap.trace.profile import NONE

_NAMES_SHOWN = 3
ENGINE_WORDS = {"H2D": "uploads", "KERNEL": "kernels", "D2H": "downloads"}


@dataclass(frozen=True)
class _Cause:
    least_share: float  # of the span
    calls: tuple[Doing, ...]  # those in its gaps to show; none for the launches of the work there
    advice: str


_CAUSES = {
    "pageable_copy": _Cause(
        0.02,
        (Doing.PAGEABLE_COPY, Doing.SYNCHRONOUS_COPY),
        "Copy from pinned memory (cudaMallocHost, or pin_memory in PyTorch), or stage "
        "through pinned slots.",
    ),
    "synchronous_copy": _Cause(
        0.02,
        (Doing.SYNCHRONOUS_COPY,),
        "Use cudaMemcpyAsync on the chunk's stream, and wait once at the end.",
    ),
    "blocking_call": _Cause(
        0.02,
        (Doing.FREE, Doing.WAIT),
        "Move frees and waits out of the loop: reuse buffers or use cudaFreeAsync, and "
        "order work with cudaStreamWaitEvent.",
    ),
    "single_stream": _Cause(
        0.02, (), "Split the data into chunks, and issue them in turn on two or more streams."
    ),
    "null_stream": _Cause(
        0.02,
        (),
        "Give every launch and copy a stream, and create streams with cudaStreamNonBlocking.",
    ),
    "idle_gaps": _Cause(
        0.05,
        tuple(Doing),
        "The GPU has nothing that it can run: issue ahead, prepare inputs on another "
        "thread, and allocate beforehand.",
    ),
    "small_chunks": _Cause(
        0.1,
        (),
        "Launching takes longer than the work: use fewer and larger chunks, fuse kernels, "
        "or replay a CUDA graph.",
    ),
    "few_chunks": _Cause(
        0.08,
        (),
        "The first and last chunk overlap with nothing: use more chunks, or smaller ones "
        "at the ends.",
    ),
}


@dataclass(frozen=True)
class Finding:
    cause: str
    cost_us: float
    evidence: str
    advice: str
    calls: list[str]
    ranges: list[str]
    where: Intervals


def _touching(rows: pd.DataFrame, where: Intervals) -> pd.DataFrame:
    # One more nanosecond, to take in the operation that ends a gap.
    return rows[where.covered(rows["start"].to_numpy() - 1, rows["end"].to_numpy()) > 0]


def _calls_behind(
    cause: str, where: Intervals, activity: Activity, calls: pd.DataFrame
) -> pd.DataFrame:
    if _CAUSES[cause].calls:
        return _touching(calls[calls["doing"].isin(_CAUSES[cause].calls)], where)
    operations = _touching(activity.operations, where)
    if cause == "null_stream":
        operations = operations[operations["on_null_stream"]]
    return calls.loc[np.setdiff1d(operations["call"], [NONE])]


def _by_time(calls: pd.DataFrame) -> list[str]:
    totals = (
        (calls["end"] - calls["start"]).groupby(calls["name"], observed=True).agg(["sum", "count"])
    )
    return [
        f"{name} x{row['count']:,} ({text.duration(row['sum'] / 1e3)})"
        for name, row in totals.nlargest(_NAMES_SHOWN, "sum").iterrows()
    ]


def _ranges_round(calls: pd.DataFrame, where: Intervals, ranges: pd.DataFrame) -> list[str]:
    """Innermost first: those round the longest of the calls, or else round the longest gap."""
    if calls.empty:
        longest = where.lengths.argmax()
        moment = (where.starts[longest] + where.ends[longest]) // 2
    else:
        call = calls.iloc[(calls["end"] - calls["start"]).argmax()]
        moment, ranges = call["start"], ranges[ranges["thread"].isin((call["thread"], NONE))]
    around = ranges[(ranges["start"] <= moment) & (moment <= ranges["end"])].sort_values(
        "start", ascending=False
    )
    return list(around["name"].unique()[:_NAMES_SHOWN])


def _gap_evidence(activity: Activity, gaps: Intervals, charge: Times) -> str:
    worst = charge.argmax()
    offset = gaps.starts[worst] - activity.windows.starts[0]
    return (
        f"{text.plural(int((charge > 0).sum()), 'gap')} in the "
        f"{ENGINE_WORDS[activity.busiest.name]}, the largest "
        f"{text.duration(charge[worst] / 1e3)} at {text.duration(offset / 1e3)} from the start."
    )


def find_causes(
    activity: Activity, calls: pd.DataFrame, ranges: pd.DataFrame, iterations: int
) -> list[Finding]:
    """Costliest first."""
    if activity.engines[activity.busiest].total == 0:
        return []
    gaps = Gaps(activity, calls)
    pageable = activity.operations[activity.operations["pageable"]]
    findings = []
    for cause, charge in gaps.charges().items():
        cost = int(charge.sum())
        evidence = [_gap_evidence(activity, gaps.where, charge)] if cost else []
        where = Intervals(gaps.where.starts[charge > 0], gaps.where.ends[charge > 0])
        if cause == "pageable_copy" and not pageable.empty:
            # Such a copy is slow in itself, so on the busiest engine its own time is at stake too.
            own = Intervals.of(pageable[pageable["kind"] == activity.busiest])
            cost += own.total
            where = Intervals.covering(
                np.append(where.starts, own.starts), np.append(where.ends, own.ends)
            )
            evidence.insert(
                0,
                f"Copies with pageable memory: {len(pageable):,}, taking "
                f"{text.duration(Intervals.of(pageable).total / 1e3)}.",
            )
        if cost < _CAUSES[cause].least_share * activity.windows.total:
            continue
        behind = _calls_behind(cause, where, activity, calls)
        shown = {"Calls": _by_time(behind), "Ranges": _ranges_round(behind, where, ranges)}
        evidence += [f"{label}: {', '.join(names)}." for label, names in shown.items() if names]
        findings.append(
            Finding(
                cause,
                cost / 1e3 / iterations,
                " ".join(evidence),
                _CAUSES[cause].advice,
                shown["Calls"],
                shown["Ranges"],
                where,
            )
        )
    return sorted(findings, key=lambda finding: -finding.cost_us)
