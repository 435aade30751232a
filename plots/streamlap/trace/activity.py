"""What one device did, and the overlap figures of docs/method.md."""

from functools import cached_property

import pandas as pd

from streamlap.trace.intervals import Intervals
from streamlap.trace.profile import ENGINES, Kind

_LIMITING_SHARE = 0.7


class Activity:
    def __init__(self, operations: pd.DataFrame) -> None:
        self.operations = operations
        self.windows = Intervals.of(
            operations.groupby("instance").agg(start=("start", "min"), end=("end", "max"))
        )
        self.engines = {kind: self.busy_with(kind) for kind in ENGINES}
        self.busiest = max(ENGINES, key=lambda kind: self.engines[kind].total)

    def busy_with(self, *kinds: Kind) -> Intervals:
        return Intervals.of(
            self.operations.loc[self.operations["kind"].isin(kinds), ["start", "end"]]
        )

    @cached_property
    def busy(self) -> Intervals:
        return Intervals.of(self.operations)

    @cached_property
    def unhidden(self) -> int:
        """The time in which the other engines ran and the busiest did not."""
        return self.busy_with(*ENGINES).total - self.engines[self.busiest].total

    def limit(self, host_dominates: bool) -> str:
        if self.engines[self.busiest].total >= _LIMITING_SHARE * self.windows.total > 0:
            return self.busiest.name.lower()
        return "host" if host_dominates else "launch"

    def figures(self, iterations: int) -> dict[str, float | None]:
        h2d, kernel, d2h = (self.engines[kind].total for kind in ENGINES)
        longest = max(h2d, kernel, d2h)
        hideable = h2d + kernel + d2h - longest
        copies = self.busy_with(Kind.H2D, Kind.D2H).total
        copy_compute = kernel + copies - longest - self.unhidden
        nanoseconds = {
            "span_us": self.windows.total,
            "busy_us": self.busy.total,
            "h2d_busy_us": h2d,
            "kernel_busy_us": kernel,
            "d2h_busy_us": d2h,
            "copy_compute_us": copy_compute,
            "perfect_overlap_us": max(longest, self.busy_with(Kind.OTHER).total),
        }
        return {
            **{name: value / 1e3 / iterations for name, value in nanoseconds.items()},
            "overlap": 1 - self.unhidden / hideable if hideable else None,
            "compute_overlap": copy_compute / min(kernel, copies) if kernel and copies else None,
        }
