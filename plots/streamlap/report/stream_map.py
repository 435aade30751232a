"""The map of streams against chunks: each cell's time, and its overlap beside it."""

from collections import defaultdict

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from streamlap import style, text
from streamlap.report.cases import problems, title_of, workload_of
from streamlap.report.choices import Choice, choice_on_the_map, map_cells

_MAX_PROBLEMS = 12
_LIGHT_ABOVE = 0.55


def mapped_problems(cases: pd.DataFrame) -> list[pd.DataFrame]:
    """The workload that gains most from chunks comes first, and its largest size."""
    mapped = [problem for problem in problems(cases) if not map_cells(problem).empty]
    gains: dict[str, float] = defaultdict(float)
    for problem in mapped:
        times = map_cells(problem).sort_values(["chunks", "streams"])["real_time"]
        name = workload_of(problem)
        gains[name] = max(gains[name], times.iloc[0] / times.min())
    mapped.sort(key=lambda problem: (-gains[workload_of(problem)], -problem["size"].iloc[0]))
    return mapped[:_MAX_PROBLEMS]


def _grid(cells: pd.DataFrame, column: str) -> pd.DataFrame:
    return cells.groupby(["streams", "chunks"])[column].median().unstack()


def _label_axes(axes: Axes, grid: pd.DataFrame, chosen: Choice | None) -> None:
    axes.set_xticks(range(grid.shape[1]), [f"{value:g}" for value in grid.columns])
    axes.set_yticks(range(grid.shape[0]), [f"{value:g}" for value in grid.index])
    axes.set(xlabel="chunks", ylabel="streams")
    if grid.index[-1] > grid.columns[0]:
        words = "more streams than chunks"
        axes.text(0.02, 0.95, words, transform=axes.transAxes, va="top", color=style.GREY)
    if chosen:
        column = list(grid.columns).index(chosen.case["chunks"])
        row = list(grid.index).index(chosen.case["streams"])
        corner = (column - 0.5, row - 0.5)
        axes.add_patch(
            Rectangle(corner, 1, 1, fill=False, color=style.VERMILION, linewidth=2.5, clip_on=False)
        )


def _draw(left: Axes, right: Axes, problem: pd.DataFrame) -> None:
    cells = map_cells(problem)
    times = _grid(cells, "real_time")
    unit, size = ("ms", 1e3) if cells["real_time"].min() >= 1e3 else ("µs", 1)
    style.heat_map(
        left,
        cells["real_time"].min() / times,
        (0, 1),
        _LIGHT_ABOVE,
        lambda streams, chunks, _: f"{float(f'{times[chunks][streams] / size:.3g}'):g}",
        "lower",
    )
    overlaps = _grid(cells, "overlap")
    style.heat_map(
        right, overlaps, (0, 1), _LIGHT_ABOVE, lambda _, __, value: f"{value:.2f}", "lower"
    )
    tuned = problem.loc[problem["schedule"].eq("auto") & problem["memory"].eq("pinned")]
    auto = "".join(f" (auto: {text.duration(time)})" for time in tuned["real_time"].head(1))
    left.set_title(f"{title_of(problem)}: time in {unit}{auto}")
    right.set_title("Overlap" if overlaps.notna().any(axis=None) else "Overlap was not traced")
    for axes in (left, right):
        _label_axes(axes, times, choice_on_the_map(problem))


def streams_by_chunks(cases: pd.DataFrame, most: int = _MAX_PROBLEMS) -> Figure | None:
    mapped = mapped_problems(cases)[:most]
    if not mapped:
        return None
    figure, panels = style.panels(2 * len(mapped), 2, 2.4)
    for left, right, problem in zip(panels[::2], panels[1::2], mapped, strict=True):
        _draw(left, right, problem)
    figure.colorbar(panels[1].images[0], ax=panels[1], label="best time / time; overlap")
    return figure
