"""What changed between two profiles, and whether that is more than noise."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from streamlap import text
from streamlap.errors import InputError
from streamlap.trace.spending import PARTS, Comparison, compared, side_by_side
from streamlap.trace.steps import Side
from streamlap.verdict import FALSE_ALARM_RATE, Change, Result

# Assumed, as one profile cannot show how processes differ: the standard deviation of each part.
# Idle time is the host's, which varies most.
_NOISE = dict.fromkeys(PARTS, 0.04) | {"compute": 0.01, "idle": 0.15}
# So much slower, one step is in doubt whatever the mean says.
_ABOUT_TWICE, _LEAST_DOUBTED_US = 1.9, 50
_NANOSECOND = 1e-3


@dataclass(frozen=True)
class Difference:
    """Times are in µs: for a mean step, if `steps` has rows."""

    range: str | None
    device: int
    spent: Comparison
    savings: pd.DataFrame
    step_counts: tuple[int, int]
    # Step after step, as far as both go: `name`, `base`, `new`, and the part that changed `most`.
    steps: pd.DataFrame
    change: Change
    # What reads far slower, though the mean does not show it.
    doubt: str | None

    @property
    def spans(self) -> tuple[float, float]:
        return float(self.spent.parts["base"].sum()), float(self.spent.parts["new"].sum())

    @property
    def result(self) -> Result:
        undecided = bool(self.change.in_doubt or self.doubt)
        return Result.of(failed=bool(self.change.regressed), undecided=undecided)


@dataclass(frozen=True)
class Outcome:
    differences: list[Difference]
    # The rows that only one profile has.
    only_in_base: list[Side]
    only_in_new: list[Side]
    threshold: float

    @property
    def result(self) -> Result:
        results = {each.result for each in self.differences}
        undecided = Result.UNDECIDED in results or bool(self.only_in_base)
        return Result.of(failed=Result.FAIL in results, undecided=undecided)


def _scatter(base: list[float], new: list[float], rate: float) -> float:
    """What the steps' own scatter can add to the mean. As many on each side are taken in pairs."""
    samples = [np.subtract(new, base)] if len(base) == len(new) else [np.array(base), np.array(new)]
    samples = [each for each in samples if len(each) > 1]
    variances = np.array([each.var(ddof=1) / len(each) for each in samples])
    if not variances.any():
        return 0
    degrees = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in samples]).sum()
    return float(stdtrit(degrees, 1 - rate) * math.sqrt(variances.sum()))


def _change(parts: pd.DataFrame, scatter: float, threshold: float, rate: float) -> Change:
    base, new = (max(round(float(parts[side].sum()), 3), _NANOSECOND) for side in ("base", "new"))
    noise = math.hypot(*(share * parts["base"][part] for part, share in _NOISE.items()))
    margin = ndtri(1 - rate) * math.sqrt(2) * noise + scatter
    allowed = max(round(base * (1 + threshold), 3), _NANOSECOND)
    return Change(math.log(new / base), math.log1p(margin / base), math.log(allowed / base))


def _far_slower(what: str, base: list[float], new: list[float]) -> str | None:
    """Slowest against slowest, and so on down, as a step that is slow by design may have moved."""
    if not base or not new:
        return None
    after = np.sort(new)[::-1]
    before = np.quantile(base, np.linspace(1, 0, len(after)), method="nearest")
    excess = (after - before) * (after >= _ABOUT_TWICE * before)
    if excess.max() < _LEAST_DOUBTED_US:
        return None
    worst = excess.argmax()
    return f"{what} takes {text.duration(after[worst])} against {text.duration(before[worst])}"


def _step_by_step(names: list[str], base: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    count = min(len(names), len(base), len(new))
    before, after = (side.iloc[:count].to_numpy() for side in (base, new))
    changes = np.abs(after - before)
    return pd.DataFrame(
        {
            "name": names[:count],
            "base": before.sum(axis=1),
            "new": after.sum(axis=1),
            "most": np.where(changes.any(axis=1), np.array(PARTS)[changes.argmax(axis=1)], ""),
        }
    )


def _difference(base: Side, new: Side, threshold: float, rate: float) -> Difference:
    if base.steps and new.steps:
        tables, names = (base.steps, new.steps), new.step_names
        before, after = (each.parts.sum(axis=1).tolist() for each in tables)
        counts = steps = (len(before), len(after))
        # The first step starts on an idle GPU, so it would count against the shorter profile.
        first = int(counts[0] != counts[1] and min(counts) > 1)
    else:
        tables, names, before, after = (base.whole, new.whole), [], base.iterations, new.iterations
        counts, steps, first = (max(len(before), 1), max(len(after), 1)), (0, 0), 0
    spent = compared(
        tables[0].since(first), tables[1].since(first), (counts[0] - first, counts[1] - first)
    )
    doubt = _far_slower("one step", before, after)
    if base.extent and new.extent and counts[0] == counts[1]:
        what = "the time from the first range to the last"
        doubt = doubt or _far_slower(what, [base.extent], [new.extent])
    return Difference(
        new.range,
        new.device,
        spent,
        side_by_side(base.savings, new.savings).div(list(counts)),
        steps,
        _step_by_step(names, tables[0].parts, tables[1].parts),
        _change(spent.parts, _scatter(before[first:], after[first:], rate), threshold, rate),
        doubt,
    )


def _keyed(sides: list[Side]) -> dict[tuple[str | None, int], Side]:
    """By range and by the device's place in order, as another run may get other cards."""
    devices = sorted({side.device for side in sides})
    return {(side.range, devices.index(side.device)): side for side in sides}


def outcome(base: list[Side], new: list[Side], threshold: float) -> Outcome:
    old, now = _keyed(base), _keyed(new)
    if not (shared := [key for key in now if key in old]):
        raise InputError("the two profiles have no range in common, so nothing was compared")
    rate = FALSE_ALARM_RATE / len(shared)
    return Outcome(
        [_difference(old[key], now[key], threshold, rate) for key in shared],
        [side for key, side in old.items() if key not in now],
        [side for key, side in now.items() if key not in old],
        threshold,
    )
