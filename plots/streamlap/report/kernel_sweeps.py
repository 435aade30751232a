"""The kernels' efficiency against the loss's channels and against the box filter's radius."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamlap import style, text
from streamlap.report.cases import axis, family

_LOSS_COLOURS = {"fused": style.BLUE, "fused_backward": style.VERMILION}


def _with_axis(rows: pd.DataFrame, values: "pd.Series[float]") -> pd.DataFrame:
    """In the order of a new column `x`, without the rows that a logarithmic axis cannot show."""
    rows = rows.assign(x=values)
    return rows[rows["x"] > 0].sort_values("x")


def _against_channels(axes: Axes, rows: pd.DataFrame) -> None:
    """Points and no lines, since shapes with the same channels differ in all else."""
    walks = rows["label"].str.contains("walk back")
    for (variant, walked), points in rows.groupby(["variant", walks]):
        axes.plot(
            points["x"],
            points["efficiency"],
            linestyle="none",
            marker="o" if variant == "fused" else "s",
            color=_LOSS_COLOURS[str(variant)],
            fillstyle="none" if walked else "full",
            label=f"{variant}, walk back" if walked else variant,
        )
    axes.set(title="pixel_loss float", xlabel="channels")


def _against_radius(axes: Axes, rows: pd.DataFrame) -> None:
    shapes = rows["name"].str.extract(r"/shape:([^/]+)", expand=False)
    for shape, line in rows.groupby(shapes):
        axes.plot(line["x"], line["efficiency"], label=text.printable(str(shape)))
    axes.set(title="box_filter tuned_runtime", xlabel="radius")


def kernel_sweeps(cases: pd.DataFrame) -> Figure | None:
    rows = family(cases, "kernel").dropna(subset="efficiency")
    losses = rows[rows["variant"].isin(_LOSS_COLOURS) & rows["dtype"].eq("float")]
    filters = rows[rows["variant"].eq("tuned_runtime")]
    channels = losses["name"].str.extract(r"/shape:\d+x(\d+)x", expand=False).astype(float)
    sweeps = [
        (draw, points)
        for draw, points in (
            (_against_channels, _with_axis(losses, channels)),
            (_against_radius, _with_axis(filters, axis(filters, "radius"))),
        )
        if points["x"].nunique() > 1
    ]
    if not sweeps:
        return None
    figure, panels = style.panels(len(sweeps), 2, 3.4)
    for axes, (draw, points) in zip(panels, sweeps, strict=True):
        draw(axes, points)
        style.logarithmic(axes, "x")
        axes.axhline(1, color="black", linestyle="--", linewidth=0.7, zorder=0)
        axes.set(ylabel="efficiency", ylim=(0, None))
        axes.legend(loc="lower left", ncols=2)
    return figure
