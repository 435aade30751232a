"""How each benchmark's time, kernel and overlap moved, and how far noise could move them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamlap.compare.comparison import TIMER_NOISE_US
from streamlap.compare.kinds import assumptions
from streamlap.compare.noise import Difference, difference
from streamlap.compare.reading import reading
from streamlap.compare.side import Side

_BUSY_CORES_SPREAD = 0.05
_SLOW_CORE = 1.1

RUNS_TO_SHOW_SPREAD = 3
_LONG_FLOOR_US = 200
_NEAR_THE_FLOOR = 0.8


@dataclass(frozen=True)
class Changes:
    """The changes, but for `overlap`, are differences of logarithms."""

    base_us: "pd.Series[float]"
    base_kernel_us: "pd.Series[float]"
    raw_time: "pd.Series[float]"
    # The judged time, as small and as large as a drifting link and busy or slow cores leave it.
    least: "pd.Series[float]"
    most: "pd.Series[float]"
    floor: "pd.Series[float]"
    link_bound: "pd.Series[bool]"
    few_base_runs: "pd.Series[bool]"  # which may all be slow ones
    one_new_run: "pd.Series[bool]"  # whose time the machine alone can multiply
    time: Difference  # with the link's drift taken out, where the link is the limit
    kernel: Difference
    overlap: Difference


def _link_bound(base: Side, new: Side, share: "pd.Series[float]") -> "pd.Series[bool]":
    """Close to the floor, or within twice a floor that is too long for launches to matter."""
    floor = base.typical("floor")
    bound: pd.Series[bool] = (share >= _NEAR_THE_FLOOR) | (
        (share >= 0.5) & (floor >= np.log(_LONG_FLOOR_US))
    )
    return bound & ~(base.typical("kernel") > floor) & new.typical("floor").notna()


def _off_core(base: Side, new: Side) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    runs = pd.concat([base.processes["off_core"], new.processes["off_core"]]).groupby(level=0)
    # A benchmark that mostly sleeps loses little to busy cores.
    share = (-runs.min()).apply(np.exp)
    change = (new.typical("off_core") - base.typical("off_core")) * share
    # A wait that the build adds looks the same, but seldom in a quarter of the rows.
    busy = ((runs.max() - runs.min()) * share).quantile(0.75) > _BUSY_CORES_SPREAD
    added = change.clip(lower=0) * busy
    # On idle cores, the base may have taken no more than its CPU time.
    hidden = base.typical("off_core") if busy else (-change).clip(lower=0)
    return added.fillna(0), hidden.fillna(0)


def measure_changes(base: Side, new: Side) -> Changes:
    described = base.benchmarks
    floor_share = (-base.typical("ratio")).apply(np.exp)
    link_bound = _link_bound(base, new, floor_share)
    base_us, base_kernel_us = (base.typical(each).apply(np.exp) for each in ("time", "kernel"))
    raw_time = new.typical("time") - base.typical("time")
    kind = assumptions(
        described.assign(
            us=base_us,
            has_floor=floor_share.notna(),
            link_bound=link_bound,
            kernel_share=(base.typical("kernel") - base.typical("time")).apply(np.exp),
            degrees=described["runs"] + new.benchmarks["runs"] - 2,
        )
    )
    noise = kind["noise"]
    few_base_runs = kind["host_bound"] & (described["runs"] < RUNS_TO_SHOW_SPREAD)
    few_base_runs &= raw_time.abs() > 0  # equal times are one measurement, given twice

    def assumed(figure: str, least: "float | pd.Series[float]") -> "pd.Series[float]":
        """Processes differ at least as much as repetitions do."""
        scatter = (base.benchmarks[f"{figure}_scatter"] + new.benchmarks[f"{figure}_scatter"]) / 2
        return scatter.fillna(0).clip(lower=least)

    def judged_time(side: Side) -> "pd.Series[float]":
        return side.processes["ratio"].where(
            link_bound[side.processes.index].to_numpy(), side.processes["time"]
        )

    time_noise = assumed("ratio", noise).where(link_bound, assumed("time", noise))
    kernel_noise = assumed("kernel", kind["kernel_noise"] + TIMER_NOISE_US / base_kernel_us)
    added_off_core, hidden_off_core = _off_core(base, new)
    time = difference(judged_time(base), judged_time(new), time_noise)
    core = (new.least("core") - base.least("core")).fillna(0)
    slow_core = core.clip(lower=0) * kind["host_bound"]
    # Launches that come too slowly leave nothing to overlap.
    overlap_noise = kind["overlap_noise"].mask(slow_core > np.log(_SLOW_CORE))
    return Changes(
        base_us=base_us,
        base_kernel_us=base_kernel_us,
        raw_time=raw_time,
        # A time may follow its floor only in part, and a build can slow the floor too.
        least=time.size.clip(upper=raw_time) - added_off_core - slow_core,
        most=reading(base, new, core, kind["fastest"]) + hidden_off_core,
        floor=new.typical("floor") - base.typical("floor"),
        link_bound=link_bound,
        few_base_runs=few_base_runs,
        one_new_run=kind["shares_host"] & (new.benchmarks["runs"] == 1),
        time=time,
        kernel=difference(base.processes["kernel"], new.processes["kernel"], kernel_noise),
        overlap=difference(base.processes["overlap"], new.processes["overlap"], overlap_noise),
    )
