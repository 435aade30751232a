"""Engines and streams over time."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from streamlap import style, text
from streamlap.errors import InputError
from streamlap.trace.analysis import DeviceAnalysis
from streamlap.trace.intervals import Intervals
from streamlap.trace.profile import ENGINES, Kind
from streamlap.trace.render import title_of

_ENGINES = {
    Kind.H2D: ("upload", style.BLUE),
    Kind.KERNEL: ("kernels", style.ORANGE),
    Kind.D2H: ("download", style.GREEN),
    Kind.OTHER: ("on device", style.GREY),
    Kind.FAULT: ("page faults", style.VERMILION),
}
_MOST_PANELS = 8
_MOST_STREAMS = 12
_TITLE_LENGTH = 130
_MOST_BARS = 400
_COLUMNS = 1200
_FAINTEST = 0.15
LANE_INCHES = 0.24
_MARGIN_INCHES = 0.8


class Lanes:
    """Rows of intervals on one time axis, from the top down."""

    def __init__(self, axes: Axes, start: int, end: int) -> None:
        self._axes, self._start, self._end = axes, start, max(end, start + 1)
        self._unit, self._nanoseconds = ("ms", 1e6) if end - start >= 1e6 else ("µs", 1e3)
        self._labels: list[str] = []
        self._shaded = False

    def add(self, label: str, *layers: tuple[Intervals, str]) -> None:
        row = len(self._labels)
        self._labels.append(label)
        layers = tuple(layer for layer in layers if len(layer[0].starts))
        dense = sum(len(intervals.starts) for intervals, _ in layers) > _MOST_BARS
        self._shaded |= dense
        # Shades would blend into each other, so each gets a band of the lane.
        bands = pairwise(np.linspace(row - 0.4, row + 0.4, len(layers) + 1))
        for (intervals, colour), band in zip(layers, bands, strict=True):
            if dense:
                self._shade(band, intervals, colour)
            else:
                bars = (
                    np.column_stack([intervals.starts - self._start, intervals.lengths])
                    / self._nanoseconds
                )
                self._axes.broken_barh(
                    list(bars), (row - 0.4, 0.8), facecolor=colour, edgecolor=colour, linewidth=0.15
                )
        self._axes.set_yticks(range(len(self._labels)), self._labels)
        self._axes.set(
            xlim=(0, self._width),
            ylim=(row + 0.5, -0.5),
            xlabel=f"time ({self._unit})" + ("; darker is busier" if self._shaded else ""),
        )

    def add_engines(self, operations: pd.DataFrame) -> None:
        for kind, (label, colour) in _ENGINES.items():
            if kind in ENGINES or (operations["kind"] == kind).any():
                self.add(label, (Intervals.of(operations[operations["kind"] == kind]), colour))

    def add_streams(self, operations: pd.DataFrame) -> None:
        operations = operations[operations["kind"] != Kind.FAULT]
        busy = (operations["end"] - operations["start"]).groupby(operations["stream"]).sum()
        shown = sorted(busy.nlargest(_MOST_STREAMS).index)
        lanes = {f"stream {stream}": operations["stream"] == stream for stream in shown}
        if len(busy) > len(shown):
            lanes[f"{len(busy) - len(shown)} more"] = ~operations["stream"].isin(shown)
        for label, theirs in lanes.items():
            self.add(
                label,
                *(
                    (Intervals.of(operations[theirs & (operations["kind"] == kind)]), colour)
                    for kind, (_, colour) in _ENGINES.items()
                ),
            )

    @property
    def _width(self) -> float:
        return (self._end - self._start) / self._nanoseconds

    def _shade(self, band: tuple[float, float], intervals: Intervals, colour: str) -> None:
        """Too many to draw, so each column is as dark as it is busy."""
        edges = self._start + np.linspace(0, self._end - self._start, _COLUMNS + 1).astype(np.int64)
        share = intervals.covered(edges[:-1], edges[1:]) / np.diff(edges).clip(min=1)
        pixels = np.column_stack(
            [
                np.tile(to_rgb(colour), (_COLUMNS, 1)),
                np.where(share > 0, share.clip(_FAINTEST, 1), 0),
            ]
        )
        self._axes.imshow(
            pixels[np.newaxis],
            aspect="auto",
            interpolation="nearest",
            extent=(0, self._width, band[1], band[0]),
        )


def _shown(analysis: DeviceAnalysis, operations: pd.DataFrame) -> pd.DataFrame:
    """Of the suite's iterations, the middle one."""
    if analysis.iterations == 1:
        return operations
    windows = analysis.activity.operations["window"].unique()
    return operations[operations["window"] == int(windows[len(windows) // 2])]


def _title(analysis: DeviceAnalysis) -> str:
    return text.short(title_of(analysis).replace(", mean of", ", one of"), _TITLE_LENGTH)


def _draw(panels: list[Axes], analysis: DeviceAnalysis) -> None:
    """The profile, and below it any replay, on one scale."""
    operations = _shown(analysis, analysis.activity.operations)
    start, end = int(operations["start"].min()), int(operations["end"].max())
    lanes = Lanes(panels[0], start, end)
    for finding in analysis.findings:
        label = f"{finding.cause} (saves {text.duration(finding.saving_us)})"
        lanes.add(label, (finding.where, style.PURPLE))
    lanes.add_engines(operations)
    lanes.add_streams(operations)
    panels[0].set_title(_title(analysis))
    if analysis.replayed is not None:
        replayed = _shown(analysis, analysis.replayed)
        first = int(replayed["start"].min())
        Lanes(panels[1], first, first + end - start).add_engines(replayed)
        span = text.duration(analysis.figures["all_fixes_us"] or 0)
        panels[1].set_title(f"Replay with all fixes (a prediction): {span}")


def _heights(analysis: DeviceAnalysis) -> list[float]:
    streams = min(analysis.activity.operations["stream"].nunique(), _MOST_STREAMS)
    lanes = [len(analysis.findings) + len(ENGINES) + 1 + streams]
    return [LANE_INCHES * count for count in lanes + [len(ENGINES)] * bool(analysis.findings)]


def plot(analyses: list[DeviceAnalysis], path: Path) -> list[str]:
    """Returns notes on what it left out."""
    shown = analyses[:_MOST_PANELS]
    heights = [height for analysis in shown for height in _heights(analysis)]
    with style.house_style():
        size = (style.WIDTH_INCHES, sum(heights) + _MARGIN_INCHES * len(heights))
        figure = Figure(figsize=size, layout="constrained")
        panels = iter(figure.subplots(len(heights), squeeze=False, height_ratios=heights).flat)
        for analysis in shown:
            _draw([next(panels) for _ in _heights(analysis)], analysis)
        try:
            figure.savefig(path, format=path.suffix[1:] or "png")
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write {path}: {error}") from None
    notes = []
    if len(shown) < len(analyses):
        notes.append(
            f"The plot shows the first {len(shown)} of {len(analyses)} rows; choose others "
            "with --range."
        )
    if path.suffix != ".svg" and not all(style.font_has(_title(each)) for each in shown):
        notes.append("The plot's font lacks letters of a name. A file ending in .svg shows them.")
    return notes
