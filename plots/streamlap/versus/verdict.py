"""A row's verdict from its pairs, and whether more pairs could change it."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from streamlap.compare.comparison import LOST_OVERLAP, TIMER_NOISE_US, TUNED_SCHEDULES, Policy
from streamlap.text import plural
from streamlap.verdict import FALSE_ALARM_RATE, Change
from streamlap.versus.causes import cause_of
from streamlap.versus.estimate import Estimate, estimate
from streamlap.versus.rounds import Standing
from streamlap.versus.samples import SIDES, Pair, Reading

_TIME_SHARE, _FIGURE_SHARE = 0.8, 0.1  # of a row's part: its time; its kernel; its overlap
_INTERVAL_RISK = 0.025  # at each end of a row's own interval
FEWEST_PAIRS = 8  # below which even a large change may not be told from noise
_ERRORS_TO_REGRESS = 5.5  # about what the test asks of one row among tens, from tens of pairs
_MEMORY = re.compile(r"\bmemory\b|bad_alloc", re.IGNORECASE)
_TUNED = re.compile(f"/({TUNED_SCHEDULES})(/|$)")


@dataclass(frozen=True)
class Verdict:
    """Changes are relative, and NaN where they are unknown."""

    verdict: str
    reason: str = ""
    fails: bool = False
    decided: bool = True  # whether its sampling may end
    undecided: bool = False  # whether it keeps the comparison from passing, though it does not fail
    figure: str = ""  # as in `Comparison`
    cause: str = ""
    pairs: int = 0
    base_us: float = math.nan
    new_us: float = math.nan
    change: float = math.nan
    change_low: float = math.nan
    change_high: float = math.nan
    detectable_change: float = math.nan
    looks_worse: bool = False
    may_be_doubled: bool = False  # some pair read far slower, and the others do not rule it out
    error: float = math.inf  # the standard error of the change's logarithm
    sought_change: float = math.nan  # the largest that the row may well have

    def pairs_to_show(self, change: float) -> float:
        """A guess at how many more it takes, which only steers sampling."""
        if self.pairs < FEWEST_PAIRS or math.isinf(self.error):
            return max(FEWEST_PAIRS - self.pairs, 1)
        return self.pairs * max((_ERRORS_TO_REGRESS * self.error / change) ** 2 - 1, 0.25)

    @property
    def standing(self) -> Standing:
        urgent = self.undecided or self.may_be_doubled
        pairs = self.pairs_to_show(self.sought_change)
        return Standing(self.decided, self.looks_worse or urgent, pairs, urgent)


def _relative(logarithm: float) -> float:
    return math.expm1(logarithm) if abs(logarithm) < math.log(1e100) else math.nan


def _typical(readings: Sequence[Reading | None]) -> float:
    times = [reading.time_us for reading in readings if reading and reading.time_us > 0]
    return median(times) if times else math.nan


def _why_not_measured(last: Pair, measured_before: bool, policy: Policy) -> Verdict:
    base, new = last.base, last.new
    errors = {side: r.error for side, r in zip(SIDES, (base, new), strict=True) if r and r.error}
    # One side can lack the memory that the other holds. Nothing then shows that the new is sound.
    lacking = {
        side: reading.skipped
        for side, reading, other in zip(SIDES, (base, new), (new, base), strict=True)
        if reading
        and other
        and not other.skipped
        and _MEMORY.search(reading.skipped or reading.error)
    }
    if causes := lacking | errors:
        reason = "; ".join(f"{side}: {causes[side]}" for side in SIDES if side in causes)
        always_failed = "base" in errors and not measured_before
        only_base = "new" not in causes
        fails = not always_failed or (only_base and (policy.strict or bool(lacking)))
        return Verdict("error", reason, fails)
    if new is None:
        return Verdict("missing", fails=not policy.allow_missing)
    base_measured = measured_before or (base is not None and base.time_us > 0)
    if not new.time_us > 0:
        fails = policy.strict and base_measured
        undecided = base_measured and not (fails or policy.allow_missing)
        return Verdict("skipped", new.skipped or "it has no time", fails, undecided=undecided)
    return Verdict("new", "the base did not measure it" if base else "")


def _estimate(pairs: Sequence[Pair], difference: Callable[[Pair], float], risk: float) -> Estimate:
    orders: dict[bool, list[float]] = {True: [], False: []}
    for pair in pairs:
        if not math.isnan(value := difference(pair)):
            orders[pair.first == "base"].append(value)
    return estimate(orders[True], orders[False], risk)


def _figures(pair: Pair, figure: str) -> tuple[float, float]:
    before, after = (
        reading.figures.get(figure, math.nan) if reading else math.nan
        for reading in (pair.base, pair.new)
    )
    return before, after


def _kernel_change(pair: Pair) -> float:
    before, after = _figures(pair, "kernel_alone_us")
    return math.log(after / before) if before > 0 and after > 0 else math.nan


def _overlap_loss(pair: Pair) -> float:
    before, after = _figures(pair, "overlap")
    return math.nan if _TUNED.search(pair.name) else before - after


def _worse_figure(pairs: Sequence[Pair], policy: Policy, risk: float) -> Verdict | None:
    """A slower kernel or lost overlap counts even where the link hides it from the time."""
    kernel_us = _figures(pairs[0], "kernel_alone_us")[0]
    if math.isnan(kernel_us) and math.isnan(_overlap_loss(pairs[0])):
        return None
    kernel_limit = math.inf
    if kernel_us > 0:
        kernel_limit = max(policy.least_change(kernel_us), math.log1p(TIMER_NOISE_US / kernel_us))
    kernel, loss = (
        Change(found.size, found.margin(risk), limit)
        for found, limit in (
            (_estimate(pairs, _kernel_change, risk), float(kernel_limit)),
            (_estimate(pairs, _overlap_loss, risk), LOST_OVERLAP),
        )
    )
    growth, fall = f"{_relative(kernel.size):+.1%}", f"{-loss.size:+.2f}"
    findings = [
        Verdict("regression", words, figure=figure, cause=cause)
        if change.regressed
        else Verdict(
            "inconclusive",
            f"{words} could be noise",
            undecided=kernel.in_doubt,
            figure=figure,
            looks_worse=True,
        )
        for change, cause, figure, words in (
            (kernel, "kernel", f"kernel {growth}", f"kernel_alone_us {growth}"),
            (loss, "lost overlap", f"overlap {fall}", f"lost overlap: {fall}"),
        )
        if change.looks_worse
    ]
    return max(findings, key=lambda finding: finding.verdict == "regression", default=None)


def _measured(pairs: Sequence[Pair], base_us: float, policy: Policy, rows: float) -> Verdict:
    risk = FALSE_ALARM_RATE / rows
    found = _estimate(pairs, lambda pair: pair.change, _TIME_SHARE * risk)
    margin, limit = found.margin(_INTERVAL_RISK), float(policy.least_change(base_us))
    time = Change(found.size, found.margin(_TIME_SHARE * risk), limit)
    words, count = f"time {_relative(time.size):+.1%}", plural(len(pairs), "pair")
    worse = None if time.regressed else _worse_figure(pairs, policy, _FIGURE_SHARE * risk)
    if time.regressed:
        cause, evidence = cause_of(pairs[0].name, pairs, base_us * _relative(time.size))
        if cause:
            words += f"; {cause}: {evidence}" if evidence else f"; {cause}"
        # A change that is real but under the threshold gets the time to show that it is.
        result = Verdict("regression", words, cause=cause, decided=time.size - margin > limit / 2)
    elif time.in_doubt and not (worse and worse.verdict == "regression"):
        result = Verdict("inconclusive", f"far slower, but unproven after {count}", undecided=True)
    elif worse:
        result = replace(worse, figure="") if time.looks_worse else worse
    elif time.improved:
        result = Verdict("improvement", words)
    elif abs(time.size) + margin < limit:
        result = Verdict("unchanged")
    else:
        result = Verdict("inconclusive", f"within noise after {count}")
    if result.verdict == "inconclusive":
        worst = Change(max(pair.change for pair in pairs), math.inf, limit)
        result = replace(
            result,
            decided=False,
            fails=policy.strict,
            undecided=result.undecided and not policy.strict,
            may_be_doubled=worst.in_doubt and time.size + margin >= math.log(2),
        )
    set_aside = f"{plural(found.outliers, 'outlying pair')} set aside" if found.outliers else ""
    return replace(
        result,
        reason="; ".join(filter(None, (result.reason, set_aside))),
        fails=result.fails or result.verdict == "regression",
        change=_relative(time.size),
        change_low=_relative(time.size - margin),
        change_high=_relative(time.size + margin),
        detectable_change=_relative(max(limit, time.margin)),
        looks_worse=result.looks_worse or time.looks_worse,
        error=found.error,
        sought_change=max(abs(time.size) + found.error, 1.5 * limit),
    )


def judge(pairs: Sequence[Pair], policy: Policy, rows: float) -> Verdict:
    """`pairs` are one row's, and at least one. It may raise 1 / `rows` of the false alarms."""
    whole = [pair for pair in pairs if not math.isnan(pair.change)]
    base_us = _typical([pair.base for pair in pairs])
    if len(whole) < len(pairs):
        result = _why_not_measured(pairs[-1], bool(whole), policy)
        new_us = _typical([pair.new for pair in pairs])
    else:
        result = _measured(whole, base_us, policy, rows)
        new_us = base_us * (1 + result.change)
    return replace(result, pairs=len(whole), base_us=base_us, new_us=new_us)
