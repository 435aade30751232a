"""Replays each fix, and keeps those that save enough to mention."""

from dataclasses import dataclass

import numpy as np

from streamlap.trace.advice import advice
from streamlap.trace.causes import FINDERS
from streamlap.trace.causes.fix import Fix
from streamlap.trace.graph import Graph, Replay
from streamlap.trace.host import without_numbers
from streamlap.trace.intervals import Intervals

# What a fix that saves too little alone must add to the others: of the time that they leave, and
# of the span.
_LEAST_OF_THE_REST, _LEAST_OF_THE_SPAN = 0.05, 0.02


@dataclass(frozen=True)
class Finding:
    cause: str
    saving_us: float
    # What it adds to the other fixes, if that alone makes it a finding.
    saving_with_others_us: float | None
    cost_us: float
    evidence: str
    advice: str
    assumes: str
    calls: list[str]
    ranges: list[str]
    where: Intervals
    waits_for: str | None


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]  # the largest saving first
    unchanged: Replay
    with_all_fixes: Replay
    saving: int  # of all fixes


class _Trials:
    """Replays sets of fixes, each set once. Only the savings are kept, as replays are large.

    The graph is a guess in places, so a saving is also held to what is certain: the fixes save
    at most the time that they remove, and the span never falls below the bound.
    """

    def __init__(self, graph: Graph, fixes: list[Fix]) -> None:
        self._graph, self._fixes = graph, fixes
        self.unchanged = graph.replay()
        self._savings: dict[frozenset[int], int] = {}
        self._removes = [fix.where.total if fix.removes is None else fix.removes for fix in fixes]

    def replay(self, chosen: set[int]) -> Replay:
        if not chosen:
            return self.unchanged
        changed = self._graph.copy()
        for index in sorted(chosen):
            self._fixes[index].apply(changed)
        return changed.replay()

    def saving(self, chosen: set[int]) -> int:
        if (key := frozenset(chosen)) not in self._savings:
            replay = self.replay(chosen)
            self._savings[key] = min(
                self.unchanged.span - replay.span,
                self._graph.work.activity.windows.total - replay.bound,
                sum(self._removes[index] for index in chosen),
            )
        return max(self._savings[key], 0)

    def adds(self, index: int, others: set[int]) -> int:
        added = self.saving(others | {index}) - self.saving(others - {index})
        return min(added, self._removes[index])


def _at_stake(graph: Graph, fix: Fix) -> Intervals:
    activity = graph.work.activity
    return (fix.where & activity.stalls) | (fix.also_at_stake & activity.windows)


def _places(graph: Graph, fix: Fix) -> list[str]:
    """The user's code: operators first, then the ranges round the longest call or gap."""
    work, host = graph.work, graph.work.host
    if fix.gap_before is not None:
        call, moment = fix.gap_before
    elif fix.calls.any():
        call = np.flatnonzero(fix.calls)[work.calls.length[fix.calls].argmax()]
        moment = work.calls.start[call]
    else:
        return fix.ranges
    threads = np.flatnonzero(work.sequence_of_thread == work.calls.sequence[call])
    operators = host.operators_of(work.calls.rows[fix.calls])
    around = [
        name
        for name in host.ranges_around(moment, threads)
        if without_numbers(name) not in fix.ranges
    ]
    return list(dict.fromkeys([*fix.ranges, *operators, *around]))


def _finding(graph: Graph, fix: Fix, saving: int, together: int | None, iterations: int) -> Finding:
    work, where = graph.work, _at_stake(graph, fix)
    shown = {"Calls": work.host.summary(work.calls.rows[fix.calls]), "Ranges": _places(graph, fix)}
    named = [f"{label}: {', '.join(names)}." for label, names in shown.items() if names]
    totals = [f"Over all {iterations} iterations:"] if iterations > 1 else []
    scale = 1e3 * iterations
    # A host that has waited is also late for a while afterwards, which only the replay shows.
    cost = max(where.total, saving, together or 0)
    return Finding(
        fix.cause,
        saving / scale,
        None if together is None else together / scale,
        cost / scale,
        " ".join([*totals, fix.evidence, *named]),
        advice(fix.cause, fix.seen | work.host.seen, fix.name),
        f"Assumes that {fix.assumes}.",
        shown["Calls"],
        shown["Ranges"],
        where,
        fix.waits_for,
    )


def _only_repeats(index: int, kept: set[int], fixes: list[Fix], trials: _Trials, span: int) -> bool:
    simpler = {other for other in kept if fixes[other].cause in fixes[index].must_add_to}
    least = max(fixes[index].least_share * span, trials.saving({index}) / 2)
    return bool(simpler) and trials.adds(index, simpler) < least


def diagnose(graph: Graph, iterations: int) -> Diagnosis:
    span = max(graph.work.activity.telling_span, 1)
    fixes = [
        fix
        for find in FINDERS
        for fix in find(graph)
        if fix.where.total > fix.least_share * span / 2
    ]
    trials = _Trials(graph, fixes)
    kept = {
        index
        for index, fix in enumerate(fixes)
        if trials.saving({index}) >= fix.least_share * span
        or _at_stake(graph, fix).total >= fix.always_from * span
    }
    repeats = {index for index in kept if _only_repeats(index, kept, fixes, trials, span)}
    kept, everything = kept - repeats, set(range(len(fixes))) - repeats
    # Two causes can each hide the other, as one stream and a wait after every chunk do.
    together = {}
    least = max(_LEAST_OF_THE_REST * (span - trials.saving(kept)), _LEAST_OF_THE_SPAN * span)
    if trials.saving(everything) - trials.saving(kept) >= least:
        for index in everything - kept:
            if (adds := trials.adds(index, everything)) >= least:
                together[index] = adds
    kept |= set(together)
    findings = [
        _finding(graph, fixes[index], trials.saving({index}), together.get(index), iterations)
        for index in sorted(kept)
    ]
    findings.sort(key=lambda finding: (-finding.saving_us, -finding.cost_us))
    return Diagnosis(findings, trials.unchanged, trials.replay(kept), trials.saving(kept))
