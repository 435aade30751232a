"""Figures of the `pipeline` family. Each is None if the run has no rows for it."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamlap import style, text
from streamlap.report.cases import (
    family,
    fastest,
    lead_efficiency,
    problems,
    schedule_in_words,
    title_of,
)
from streamlap.report.stream_map import mapped_problems
from streamlap.trace.plot import Lanes
from streamlap.trace.read import read_profile


def _doubling_axis(axes: Axes, values: "pd.Series[float]", label: str, form: str = "{:g}") -> None:
    ticks = sorted(values.unique())
    style.logarithmic(axes, "x")
    axes.set_xlabel(label)
    axes.set_xticks(ticks, [form.format(tick) for tick in ticks])


def time_against_streams(cases: pd.DataFrame) -> Figure | None:
    swept = mapped_problems(cases)
    if not swept:
        return None
    figure, panels = style.panels(len(swept), 2, 2.8)
    for axes, problem in zip(panels, swept, strict=True):
        unit, size = ("ms", 1e3) if problem["real_time"].min() >= 1e3 else ("µs", 1)
        pinned = problem[problem["memory"] == "pinned"]
        for schedule in ("depth", "breadth"):
            rows = (
                pinned[pinned["schedule"].isin((schedule, "serial"))]
                .sort_values("chunks")
                .drop_duplicates("streams")
            )
            rows = rows.sort_values("streams")
            if (rows["schedule"] == schedule).any():
                axes.plot(rows["streams"], rows["real_time"] / size, label=schedule)
        limit, _, limit_name = lead_efficiency(problem)
        axes.axhline(
            problem[limit].median() / size,
            color="black",
            linestyle="--",
            linewidth=1,
            label=limit_name,
        )
        for time in pinned.loc[pinned["schedule"] == "auto", "real_time"]:
            axes.axhline(time / size, color=style.GREEN, linestyle=":", label="auto")
        _doubling_axis(
            axes,
            pinned.loc[pinned["schedule"].isin(("serial", "depth", "breadth")), "streams"],
            "streams",
        )
        axes.set(
            title=title_of(problem), ylabel=f"time ({unit})", ylim=(0, axes.get_ylim()[1] * 1.08)
        )
    style.legend_for_all(figure)
    return figure


def work_dial(cases: pd.DataFrame) -> Figure | None:
    pipelines = family(cases, "pipeline")
    weighted = pipelines[
        pipelines["variant"].str.fullmatch(r"work\d+") & (pipelines["memory"] == "pinned")
    ].dropna(subset="kernel_alone_us")
    weighted = weighted[weighted["size"] == weighted["size"].max()]
    if weighted["variant"].nunique() < 2:
        return None
    best = weighted.loc[weighted.groupby("variant")["real_time"].idxmin()].sort_values(
        "kernel_alone_us"
    )
    _, share, limit_name = lead_efficiency(weighted)
    ratio = best["kernel_alone_us"] / best["link_floor_us"]
    figure, (speedup, efficiency) = style.panels(2, 2, 3)
    speedup.plot(ratio, best["speedup"], label="best schedule")
    speedup.plot(
        ratio,
        best["speedup"] / best[share],
        "--",
        marker="",
        color="black",
        linewidth=1,
        label=f"at the {limit_name}",
    )
    speedup.set(title="Speed-up over one stream", ylim=(1, None))
    efficiency.plot(ratio, best[share], label="best schedule")
    efficiency.plot(ratio, best[share] / best["speedup"], label="one stream")
    efficiency.set(title=f"Share of the {limit_name}", ylim=(0, None))
    for axes in (speedup, efficiency):
        _doubling_axis(axes, ratio, "kernel time / time of the copies", "{:.2g}")
        axes.legend()
    return figure


def timeline_pair(cases: pd.DataFrame, files: dict[str, Path]) -> pd.DataFrame | None:
    """One stream and the best overlap, of the problem that gains most from chunks."""
    pairs = []
    for problem in problems(cases):
        traced = problem[problem["name"].isin(files) & (problem["memory"] == "pinned")]
        serial = traced[traced["schedule"] == "serial"]
        # Where kernels move the data, one engine does everything, and there is nothing to see.
        chunked = traced[(traced["chunks"] > 1) & (traced["overlap"] > 0)]
        if not serial.empty and not chunked.empty:
            pairs.append(pd.DataFrame([fastest(serial), fastest(chunked)]))
    return max(
        pairs, key=lambda rows: rows["real_time"].iloc[0] / rows["real_time"].iloc[1], default=None
    )


def timelines(cases: pd.DataFrame, files: dict[str, Path]) -> Figure | None:
    """`files` has the timelines, by case."""
    pair = timeline_pair(cases, files)
    if pair is None:
        return None
    traces = [read_profile(files[name]).operations for name in pair["name"]]
    length = max(int(trace["end"].max() - trace["start"].min()) for trace in traces)
    figure, panels = style.panels(2, 1, 1.6)
    for axes, trace, case in zip(panels, traces, pair.to_dict("records"), strict=True):
        start = int(trace["start"].min())
        Lanes(axes, start, start + length).add_engines(trace)
        axes.set_title(
            text.printable(
                f"{title_of(pair)}: {schedule_in_words(case)}, {text.duration(case['real_time'])}"
            )
        )
    return figure


def predicted_against_measured(cases: pd.DataFrame) -> Figure | None:
    rows = cases[cases["memory"] == "pinned"].dropna(subset="predicted_us")
    if rows.empty:
        return None
    figure, (times, errors) = style.panels(2, 2, 3.6)
    for column, name in (("predicted_us", "model"), ("closed_form_us", "closed form")):
        error = (rows[column] / rows["real_time"] - 1).abs().dropna().sort_values()
        if error.empty:
            continue
        label = f"{name}: median {error.median():.1%}, 90th percentile {error.quantile(0.9):.1%}"
        times.plot(
            rows["real_time"],
            rows[column],
            linestyle="",
            alpha=0.7,
            label=name,
            zorder=3 if name == "model" else 2,
        )
        errors.step(
            100 * error,
            np.linspace(0, 100, len(error)),
            marker="",
            linestyle="-" if name == "model" else "--",
            label=label,
        )
    ends = [rows["real_time"].min(), rows["real_time"].max()]
    times.plot(ends, ends, marker="", color="black", linewidth=0.7)
    for which in "xy":
        style.logarithmic(times, which)
    times.set(
        xlabel="measured (µs)", ylabel="predicted (µs)", title=f"{len(rows)} pinned pipelines"
    )
    errors.set(
        xlabel="error (%)", ylabel="rows with at most this error (%)", title="Error", xlim=(0, None)
    )
    times.legend()
    errors.legend(loc="lower right")
    return figure
