"""Where a regression's time went."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median

from streamlap.compare.comparison import LOST_OVERLAP
from streamlap.text import duration
from streamlap.versus.samples import Pair, Reading

_LEAST_SHARE = 0.5  # of the added time, for a figure to explain it
_LEAST_AGREEMENT = 0.85
_KERNEL_FIGURES = ("kernel_alone_us", "kernel_busy_us")
_LINK_FIGURES = ("h2d_busy_us", "d2h_busy_us", "link_floor_us")

Readings = Sequence[tuple[Reading, Reading]]


def _growth(readings: Readings, figure: str) -> float:
    """0 unless the pairs agree on its sign, as most figures are not taken in turns, and drift."""
    changes = [
        new.figures[figure] - base.figures[figure]
        for base, new in readings
        if figure in base.figures and figure in new.figures
    ]
    if not changes:
        return -math.inf
    growth = median(changes)
    agreeing = sum(change * growth > 0 for change in changes)
    return growth if agreeing >= _LEAST_AGREEMENT * len(changes) else 0


def _usual_plan(readings: Sequence[Reading]) -> str:
    """Empty unless most processes ran the same."""
    plans = Counter(
        reading.label or "{streams:g} streams, {chunks:g} chunks".format_map(reading.figures)
        for reading in readings
        if {"streams", "chunks"} <= reading.figures.keys()
    )
    return next((plan for plan, count in plans.items() if 2 * count > len(readings)), "")


def cause_of(name: str, pairs: Sequence[Pair], added_us: float) -> tuple[str, str]:
    """One of `kernel`, `link`, `lost overlap`, `another plan` and `host`, and its evidence.

    Both are empty for a benchmark that reports only its time.
    """
    family = name.partition("/")[0]
    if family in ("kernel", "link"):
        return family, ""
    readings = [(pair.base, pair.new) for pair in pairs if pair.base and pair.new]
    before, after = (_usual_plan(side) for side in zip(*readings, strict=True))
    if before and after and before != after:
        return "another plan", f"{after} in place of {before}"
    overlap = _growth(readings, "overlap")
    if -math.inf < overlap < -LOST_OVERLAP:
        return "lost overlap", f"{overlap:+.2f}"
    for cause, figures in (("kernel", _KERNEL_FIGURES), ("link", _LINK_FIGURES)):
        growth, figure = max((_growth(readings, figure), figure) for figure in figures)
        if growth >= _LEAST_SHARE * added_us:
            return cause, f"{figure} +{duration(growth)}"
    if overlap == -math.inf:
        return "", ""
    # Overlap is a share of the time that could be hidden, which is all but the busiest kind's.
    busy = [readings[0][0].figures.get(f"{kind}_busy_us", 0) for kind in ("h2d", "kernel", "d2h")]
    if -overlap * (sum(busy) - max(busy)) >= _LEAST_SHARE * added_us:
        return "lost overlap", f"{overlap:+.2f}"
    return "host", "kernels, copies and overlap do not explain it"
