"""Figures of the other families. Each is None if the run has no rows for it."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamlap import style, text
from streamlap.report.cases import (
    axis,
    family,
    fastest,
    kernel_ladders,
    kernel_problems,
    workload_of,
)

_BAR_INCHES = 0.3
_MAX_BARS = 40
_ROUND_SIZES = {16**power for power in range(12)}
# The title, and how many times the size is moved.
_DIRECTIONS = {
    "h2d": ("Host to device", 1),
    "d2h": ("Device to host", 1),
    "duplex": ("Both at once, added up", 2),
}
# The kinds of memory, and then the fills of the staging ring.
_TRANSFERS = {
    "pinned": (style.BLUE, "o", "-"),
    "pageable": (style.VERMILION, "s", "-"),
    "staged": (style.GREEN, "^", "-"),
    "strided": (style.SKY, "<", ":"),
    "transposed": (style.GREY, "P", ":"),
    "gathered": (style.PURPLE, ">", ":"),
    "converted": (style.ORANGE, "D", ":"),
    "narrowed": ("black", "v", ":"),
    "narrowed_pixels": ("black", "*", ":"),
}


def _bars(
    axes: Axes, labels: Iterable[str], values: "pd.Series[float]", notes: Iterable[str]
) -> None:
    bars = axes.barh(range(len(values)), values, color=style.BLUE)
    axes.bar_label(
        bars, list(notes), padding=4, bbox={"facecolor": "white", "linewidth": 0, "pad": 1}
    )
    axes.set_yticks(range(len(values)), [text.short(label) for label in labels])
    axes.invert_yaxis()


def _speed_against_size(axes: Axes, rows: pd.DataFrame, ways: int) -> None:
    for variant, line in rows.sort_values("size").groupby("variant", sort=False):
        colour, marker, linestyle = _TRANSFERS.get(str(variant), (style.GREY, "x", ":"))
        axes.plot(
            line["size"],
            ways * line["size"] / line["real_time"] / 1e3,
            color=colour,
            marker=marker,
            markersize=4 if linestyle == "-" else 7,
            linestyle=linestyle,
            label=text.short(str(variant)),
        )
    sizes = sorted(rows["size"].unique())
    ticks = [size for size in sizes if size in _ROUND_SIZES] or sizes[:: 1 + len(sizes) // 4]
    style.logarithmic(axes, "x")
    axes.set_xticks(ticks, [f"{text.count(size)}B" for size in ticks])
    axes.set_xlabel("size of the caller's array")


def link_bandwidth(cases: pd.DataFrame) -> Figure | None:
    rows = family(cases, "link").dropna(subset="size")
    directions = [name for name in _DIRECTIONS if rows["workload"].eq(name).any()]
    if not directions:
        return None
    figure, panels = style.panels(len(directions), 3, 3.6)
    for axes, direction in zip(panels, directions, strict=True):
        title, ways = _DIRECTIONS[direction]
        _speed_against_size(axes, rows[rows["workload"] == direction], ways)
        axes.set_title(title)
    top = max(axes.get_ylim()[1] for axes in panels)
    for axes in panels:
        axes.set_ylim(0, top)
        axes.grid(axis="y", linewidth=0.3)
    panels[0].set_ylabel("GB/s")
    style.legend_for_all(figure)
    return figure


def contended(cases: pd.DataFrame) -> Figure | None:
    rows = family(cases, "contended").dropna(subset=["size", "speedup"]).head(_MAX_BARS)
    if rows.empty:
        return None
    labels, notes = [], []
    for row in rows.to_dict("records"):
        labels.append(
            ", ".join(filter(None, [row["workload"], f"{text.count(row['size'])}B", row["axes"]]))
        )
        figures = {
            "{:.2f}": row["speedup"],
            "{:.1f} cores": row["cpu_cores"],
            "other stream at {:.2f}": row["compute_speed"],
        }
        notes.append(", ".join(form.format(value) for form, value in figures.items() if value > 0))
    figure, (axes,) = style.panels(1, 1, 0.8 + _BAR_INCHES * len(rows))
    _bars(axes, labels, rows["speedup"], notes)
    axes.axvline(1, color="black", linestyle="--", linewidth=0.7, zorder=0)
    axes.set(xlabel="speed against plain copies", xlim=(0, 1.6 * max(rows["speedup"].max(), 1)))
    return figure


def _efficiency_panels(groups: list[tuple[str, pd.DataFrame, "pd.Series[str]"]]) -> Figure | None:
    """A panel for each title, rows and their labels."""
    if not groups:
        return None
    most = max(len(rows) for _, rows, _ in groups)
    figure, panels = style.panels(len(groups), 2, 0.8 + _BAR_INCHES * most)
    for axes, (title, rows, labels) in zip(panels, groups, strict=True):
        notes = (
            f"{share:.2f}, {text.duration(time)}"
            for share, time in zip(rows["efficiency"], rows["real_time"], strict=True)
        )
        _bars(axes, labels, rows["efficiency"], notes)
        axes.axvline(1, color="black", linestyle="--", linewidth=0.7, zorder=0)
        axes.set(title=text.short(title), xlabel="efficiency", xlim=(0, 1.6), xticks=[0, 0.5, 1])
    return figure


def kernel_variants(cases: pd.DataFrame) -> Figure | None:
    return _efficiency_panels(
        [(workload_of(ladder, ""), ladder, ladder["variant"]) for ladder in kernel_ladders(cases)]
    )


def kernel_inputs(cases: pd.DataFrame) -> Figure | None:
    """The fastest variant on each input, for workloads that ran on several."""
    best = pd.DataFrame(map(fastest, kernel_problems(cases)), columns=cases.columns)
    groups = []
    for _, inputs in best.groupby(["workload", "dtype"], sort=False):
        if len(inputs) > 1:
            rows = inputs.head(_MAX_BARS)
            names = rows["axes"].where(rows["axes"] != "", rows["size"].map(text.count))
            labels = rows["variant"] + ", " + names.str.removeprefix("shape ")
            groups.append((workload_of(rows, ""), rows, labels))
    return _efficiency_panels(groups)


def static_against_dynamic(cases: pd.DataFrame) -> Figure | None:
    ratios = {}
    for ladder in kernel_ladders(cases):
        times = ladder.groupby("variant", sort=False)["real_time"].first()
        for variant, time in times.items():
            static = str(variant).removesuffix("_runtime").replace("dynamic", "static")
            if static != variant and static in times:
                first = ladder.iloc[0]
                ratios[
                    " ".join(f"{first['workload']} {first['dtype']} {variant} / {static}".split())
                ] = time / times[static]
    if not ratios:
        return None
    figure, (axes,) = style.panels(1, 1, 0.8 + _BAR_INCHES * len(ratios))
    _bars(axes, ratios, pd.Series(ratios), (f"{ratio - 1:+.1%}" for ratio in ratios.values()))
    axes.axvline(1, color="black", linestyle="--", linewidth=0.7, zorder=0)
    axes.set(
        xlabel="time with dynamic shared memory / time with static",
        xlim=(0, 1.15 * max(ratios.values())),
    )
    return figure


def timer_errors(cases: pd.DataFrame) -> Figure | None:
    rows = family(cases, "timing")
    rows = rows.assign(length=axis(rows, "length_us")).dropna(subset=["length", "timer_error_us"])
    if rows.empty:
        return None
    figure, (axes,) = style.panels(1, 1, 3.8)
    for timer, line in rows.groupby("variant", sort=False):
        axes.plot(line["length"], line["timer_error_us"], label=text.short(str(timer)))
    # A timer that does not wait reads short by the kernel's whole length, and would flatten the
    # rest.
    reach = 1.2 * max(rows["timer_error_us"].max(), 1)
    style.logarithmic(axes, "x")
    axes.set(
        xlabel="the kernel's length (µs)",
        ylabel="reading less length (µs)",
        ylim=(-reach / 2, reach),
    )
    axes.axhline(0, color="black", linewidth=0.5, zorder=0)
    figure.legend(loc="outside right upper")
    return figure


def hazards(cases: pd.DataFrame) -> Figure | None:
    rows = family(cases, "hazard").dropna(subset="speedup")
    if rows.empty:
        return None
    grid = rows.pivot_table(index="workload", columns="variant", values="speedup", sort=False)
    labels = rows.groupby(["workload", "variant"])["label"].first().to_dict()
    figure, (axes,) = style.panels(1, 1, 0.8 + _BAR_INCHES * len(grid))
    style.heat_map(
        axes,
        grid,
        (1, 2),
        1.5,
        lambda call, streams, value: f"{value:.2f} {text.printable(labels[call, streams])}",
    )
    axes.set_xticks(range(grid.shape[1]), [text.short(name, 20) for name in grid.columns])
    axes.set_yticks(range(grid.shape[0]), [text.short(name, 20) for name in grid.index])
    axes.set(xlabel="streams", ylabel="the call between two kernels")
    return figure


def other_benchmarks(cases: pd.DataFrame) -> Figure | None:
    """For stock Google Benchmark files, whose rows have no family."""
    rows = family(cases, "").nlargest(_MAX_BARS, "real_time")
    if rows.empty:
        return None
    figure, (axes,) = style.panels(1, 1, 0.8 + _BAR_INCHES * len(rows))
    _bars(axes, rows["name"], rows["real_time"], map(text.duration, rows["real_time"]))
    axes.set(xlabel="time (µs)", xlim=(0, 1.15 * rows["real_time"].max()))
    return figure
