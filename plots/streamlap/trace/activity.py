"""What one device did, and the overlap figures of docs/method.md."""

from functools import cached_property

import numpy as np
import pandas as pd

from streamlap.trace.intervals import Intervals, Mask, Rows, Times, previous
from streamlap.trace.profile import ENGINES, Kind

LONGEST_DISPATCH_NS = 1_000_000  # PyTorch's own time between two launches
_LIMITING_SHARE = 0.7
ENGINE_WORDS = {Kind.H2D: "uploads", Kind.KERNEL: "kernels", Kind.D2H: "downloads"}


def windows_of(starts: Times, ends: Times, window: Rows) -> Intervals:
    """From the first start to the last end of each window's operations."""
    first, last = np.full(window.max() + 1, starts.max()), np.full(window.max() + 1, starts.min())
    np.minimum.at(first, window, starts)
    np.maximum.at(last, window, ends)
    return Intervals.covering(first[first <= last], last[first <= last])


class Activity:
    """`operations` are the selected ones, and `left_out` the others that ran in their windows."""

    def __init__(
        self, operations: pd.DataFrame, left_out: pd.DataFrame, windows: Intervals
    ) -> None:
        self.operations, self.left_out, self.windows = operations, left_out, windows
        self._starts, self._ends = operations["start"].to_numpy(), operations["end"].to_numpy()
        self._kind = operations["kind"].to_numpy()
        self._collective = operations["collective"].to_numpy()
        self.engines = {kind: self.busy_with(kind) for kind in ENGINES}
        self.compute = self._union((self._kind == Kind.KERNEL) & ~self._collective)
        self.collectives = self._union(self._collective)
        # Outliers would drown all else, so shares are taken of the span without them.
        outlier = operations["outlier"].to_numpy()
        self.outliers = self._union(outlier) - self._union(~outlier & outlier.any())
        self.telling_span = windows.total - self.outliers.total
        self.busiest = max(ENGINES, key=self.telling_time)

    def telling_time(self, engine: Kind) -> int:
        return self.engines[engine].total - self.outliers.total * (engine == Kind.KERNEL)

    def _union(self, which: Mask) -> Intervals:
        return Intervals.covering(self._starts[which], self._ends[which])

    def busy_with(self, *kinds: Kind) -> Intervals:
        return self._union(np.isin(self._kind, kinds))

    @cached_property
    def busy(self) -> Intervals:
        return Intervals.covering(self._starts, self._ends)

    @cached_property
    def others_busy(self) -> Intervals:
        return Intervals.of(self.left_out) & self.windows

    @cached_property
    def idle(self) -> Intervals:
        return (self.busy | self.others_busy).gaps_within(self.windows)

    @cached_property
    def bound(self) -> int:
        """Each of these can run beside all the others."""
        copies = (self.busy_with(kind) for kind in (Kind.H2D, Kind.D2H, Kind.OTHER))
        return max(each.total for each in (self.compute, self.collectives, *copies))

    @cached_property
    def stalls(self) -> Intervals:
        """Where the busiest engine stood still. Perfect overlap would leave none."""
        working = self.busy_with(self.busiest, Kind.OTHER) | self.others_busy
        return working.gaps_within(self.windows)

    @cached_property
    def exposed_collectives(self) -> Intervals:
        others = self.left_out[
            (self.left_out["kind"] == Kind.KERNEL) & ~self.left_out["collective"]
        ]
        return self.collectives - (self.compute | Intervals.of(others))

    @cached_property
    def concurrent_kernels(self) -> int:
        """The time in which compute kernels of two or more streams ran."""
        rows = np.flatnonzero((self._kind == Kind.KERNEL) & ~self._collective)
        queues = self.operations["queue"].to_numpy()[rows]
        starts, ends, before = self._starts[rows], self._ends[rows], previous(queues)
        reach = pd.Series(ends).groupby(queues).cummax().to_numpy()
        # A kernel may start before its own stream's last has ended.
        starts = np.where(before >= 0, np.clip(reach[before], starts, ends), starts)
        return Intervals.at_least(2, starts, ends).total

    @cached_property
    def kernel_streams(self) -> int:
        is_compute = (self._kind == Kind.KERNEL) & ~self._collective
        return len(np.unique(self.operations["queue"].to_numpy()[is_compute]))

    def limit(self, waits_for: str | None) -> str:
        """`waits_for` is what holds the work up, if a finding says."""
        least, busiest = _LIMITING_SHARE * self.telling_span, self.telling_time(self.busiest)
        if busiest >= least > 0:
            exposed = (self.exposed_collectives - self.outliers).total
            mostly_collective = self.busiest == Kind.KERNEL and 2 * exposed > busiest
            return "collective" if mostly_collective else self.busiest.name.lower()
        if waits_for:
            return waits_for
        if self.busy_with(Kind.OTHER).total >= least > 0:
            return "device"
        if self.busy.total - self.outliers.total >= least > 0:
            return "serial"
        gaps = self.idle.lengths
        return "unknown" if 2 * gaps[gaps > LONGEST_DISPATCH_NS].sum() > gaps.sum() else "launch"

    def figures(self, iterations: int) -> dict[str, float | None]:
        h2d, kernel, d2h = (self.engines[kind].total for kind in ENGINES)
        longest = max(h2d, kernel, d2h)
        hideable = h2d + kernel + d2h - longest
        unhidden = self.busy_with(*ENGINES).total - longest
        copies = self.busy_with(Kind.H2D, Kind.D2H).total
        copy_compute = kernel + copies - longest - unhidden
        nanoseconds = {
            "span_us": self.windows.total,
            "busy_us": self.busy.total,
            "idle_us": self.idle.total,
            "left_out_us": self.others_busy.total,
            "h2d_busy_us": h2d,
            "kernel_busy_us": kernel,
            "d2h_busy_us": d2h,
            "copy_compute_us": copy_compute,
            "concurrent_kernels_us": self.concurrent_kernels,
            "collective_us": self.collectives.total,
            "exposed_collective_us": self.exposed_collectives.total,
            "migration_us": self.busy_with(Kind.FAULT).total,
            "perfect_overlap_us": self.bound,
        }
        return {
            **{name: value / 1e3 / iterations for name, value in nanoseconds.items()},
            "overlap": 1 - unhidden / hideable if hideable else None,
            "compute_overlap": copy_compute / min(kernel, copies) if kernel and copies else None,
        }
