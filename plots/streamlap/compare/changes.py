"""How each benchmark's time, kernel and overlap moved, and how far noise could move them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap.compare.noise import Difference, difference
from streamlap.compare.side import Side

# The noise between processes that is assumed until runs show it. docs/regressions.md has the
# method.
_STEADY_NOISE = 0.015
_HOST_NOISE = 0.2
_LAUNCH_NOISE = 0.08
_TUNED_NOISE = 0.04  # each process may choose another plan
_ONE_ITERATION_NOISE = 0.09  # of a link-bound row
_TIMER_NOISE_US = 0.3
_STEADY_OVERLAP_NOISE = 0.02
_LOOSE_OVERLAP_NOISE = 0.16

_ORDINARY_MEMORY = ("pageable", "registered", "staged")
_LATENCY_FAMILIES = ("timing", "sync", "concurrency")
_LONG_FLOOR_US = 200
NEAR_THE_FLOOR = 0.8
PAST_THE_FLOOR = 1.05


@dataclass(frozen=True)
class Changes:
    """The changes, but for `overlap`, are differences of logarithms."""

    base_us: "pd.Series[float]"
    base_kernel_us: "pd.Series[float]"
    raw_time: "pd.Series[float]"
    floor: "pd.Series[float]"
    link_bound: "pd.Series[bool]"
    floor_share: "pd.Series[float]"
    time: Difference  # with the link's drift taken out, where the link is the limit
    kernel: Difference
    overlap: Difference


def _link_bound(base: Side, new: Side, share: "pd.Series[float]") -> "pd.Series[bool]":
    """Close to the floor, or within twice a floor that is too long for launches to matter."""
    floor = base.typical("floor")
    bound: pd.Series[bool] = (share >= NEAR_THE_FLOOR) | (
        (share >= 0.5) & (floor >= np.log(_LONG_FLOOR_US))
    )
    return bound & ~(base.typical("kernel") > floor) & new.typical("floor").notna()


def measure_changes(base: Side, new: Side) -> Changes:
    described = base.benchmarks
    floor_share = (-base.typical("ratio")).apply(np.exp)
    link_bound = _link_bound(base, new, floor_share)
    on_host = described["memory"].isin(_ORDINARY_MEMORY) | described["family"].isin(
        _LATENCY_FAMILIES
    )
    # Release 0.1 said `launch` for both, so a long case can say either.
    no_busy_engine = described["limit"].isin(("launch", "serial"))
    mostly_kernel = base.typical("kernel") > base.typical("time") + np.log(0.5)
    launch_bound = no_busy_engine & ~(link_bound | mostly_kernel)

    def assumed(figure: str, least: "float | pd.Series[float]") -> "pd.Series[float]":
        """Processes differ at least as much as repetitions do."""
        scatter = (base.benchmarks[f"{figure}_scatter"] + new.benchmarks[f"{figure}_scatter"]) / 2
        return scatter.fillna(0).clip(lower=least)

    def judged_time(side: Side) -> "pd.Series[float]":
        return side.processes["ratio"].where(
            link_bound[side.processes.index].to_numpy(), side.processes["time"]
        )

    # What a kind of row may do gives way quickly to what this row is seen to do.
    unseen = (described["runs"] + new.benchmarks["runs"] - 2).clip(lower=1) ** -1.5
    few_iterations = (
        (_ONE_ITERATION_NOISE / described["iterations"].clip(lower=1) ** 0.5)
        .where(link_bound)
        .fillna(0)
    )
    usual_for_kind = (
        few_iterations.clip(lower=_TUNED_NOISE * (described["schedule"] == "auto"))
        .mask(launch_bound, _LAUNCH_NOISE)
        .mask(on_host, _HOST_NOISE)
        .clip(lower=_STEADY_NOISE)
    )
    least = _STEADY_NOISE + unseen * (usual_for_kind - _STEADY_NOISE)
    time_noise = assumed("ratio", least).where(link_bound, assumed("time", least))
    kernel_noise = assumed(
        "kernel", _STEADY_NOISE + _TIMER_NOISE_US / base.typical("kernel").apply(np.exp)
    )
    loose_overlap = on_host | no_busy_engine | (base.typical("time") < np.log(10 * _LONG_FLOOR_US))
    overlap_noise = pd.Series(
        np.where(loose_overlap, _LOOSE_OVERLAP_NOISE, _STEADY_OVERLAP_NOISE), described.index
    )
    return Changes(
        base_us=base.typical("time").apply(np.exp),
        base_kernel_us=base.typical("kernel").apply(np.exp),
        raw_time=new.typical("time") - base.typical("time"),
        floor=new.typical("floor") - base.typical("floor"),
        link_bound=link_bound,
        floor_share=floor_share,
        time=difference(judged_time(base), judged_time(new), time_noise),
        kernel=difference(base.processes["kernel"], new.processes["kernel"], kernel_noise),
        overlap=difference(base.processes["overlap"], new.processes["overlap"], overlap_noise),
    )
