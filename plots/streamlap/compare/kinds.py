"""What the processes of a benchmark are assumed to do, by its kind, until its runs show it.

The figures were chosen on the recordings in results/h100/gate.
"""

import numpy as np
import pandas as pd

from streamlap.compare.comparison import TUNED_SCHEDULES
from streamlap.results.nvbench import CPU_ONLY

_STEADY_NOISE = 0.015
_KERNEL_NOISE = 0.01
_LINK_NOISE = 0.03  # PCIe's rate drifts, and the floor shows only part of that
_TUNED_NOISE = 0.06  # each process may choose another plan
_LAUNCH_NOISE = 0.15
_LAUNCHES_KERNEL_NOISE = 0.03  # such a row's kernel may be a chain of launches
_KERNEL_BOUND = 2 / 3  # of the time; such a chain alone takes over half of a launch-bound row
_HOST_NOISE = 0.2
_ONE_ITERATION_NOISE = 0.09  # of a link-bound row
_STEADY_OVERLAP_NOISE, _LOOSE_OVERLAP_NOISE = 0.04, 0.16
_STEADY_OVERLAP_US = 2000


def _is(rows: pd.DataFrame, column: str, words: str, place: str = "/") -> "pd.Series[bool]":
    """JSON has these columns only as parts of the name."""
    in_name = rows["name"].str.contains(f"{place}(?:{words})(?:/|$)", na=False)
    return rows[column].isin(words.split("|")) | in_name


def assumptions(rows: pd.DataFrame) -> pd.DataFrame:
    """From `Side.benchmarks`, with `us`, `has_floor`, `link_bound`, `kernel_share` and `degrees`.

    Gives a process's `noise`, `kernel_noise` and `overlap_noise`. If a row `shares_host`, a moment
    of other work on the cores or on PCIe can multiply its time in any one run, and `fastest` is the
    weight that its fastest runs get beside the mean. If it is `host_bound`, no floor shows that.
    """
    kernel = _is(rows, "family", "kernel", "^")
    tuned = _is(rows, "schedule", TUNED_SCHEDULES)
    on_host = _is(rows, "memory", "pageable|registered|staged") | _is(
        rows, "family", "timing|sync|concurrency|contended", "^"
    )
    on_host |= _is(rows, "family", "link", "^") & ~_is(rows, "memory", "pinned|mapped")
    on_host &= ~kernel
    # Release 0.1 said `launch` for both, so a long case can say either.
    no_busy_engine = rows["limit"].isin(("launch", "serial"))
    is_pipeline = no_busy_engine | rows["kernel_share"].notna()
    launch_bound = is_pipeline & ~(rows["link_bound"] | (rows["kernel_share"] > _KERNEL_BOUND))
    host_bound = (on_host | launch_bound) & ~kernel
    on_cpu = (rows["timer"] == CPU_ONLY) & ~(rows["has_floor"] | kernel)

    few_iterations = _ONE_ITERATION_NOISE / rows["iterations"].clip(lower=1) ** 0.5
    steady = pd.Series(_STEADY_NOISE, rows.index).mask(kernel, _KERNEL_NOISE)
    usual = (
        few_iterations.where(rows["link_bound"])
        .fillna(0)
        .clip(lower=_LINK_NOISE * rows["has_floor"])
        .clip(lower=_TUNED_NOISE * tuned)
        .mask(launch_bound, _LAUNCH_NOISE)
        .mask(on_host | on_cpu, _HOST_NOISE)
        .clip(lower=steady)
    )
    # A stock row's noise is a guess, which gives way quickly to what the row is seen to do. Our
    # kinds are known to have slow spells, and a few runs can all fall in one.
    noise = steady + (usual - steady) / rows["degrees"].clip(lower=1) ** np.where(on_cpu, 1.5, 0.5)
    loose = on_host | no_busy_engine | (rows["us"] < _STEADY_OVERLAP_US)
    overlap_noise = pd.Series(_STEADY_OVERLAP_NOISE, rows.index).mask(loose, _LOOSE_OVERLAP_NOISE)
    return pd.DataFrame(
        {
            "noise": noise,
            "kernel_noise": np.where(launch_bound, _LAUNCHES_KERNEL_NOISE, _STEADY_NOISE),
            "overlap_noise": overlap_noise.mask(tuned),
            "host_bound": host_bound,
            "fastest": rows["link_bound"].astype(float).mask(host_bound, 0.5),
            "shares_host": host_bound | (rows["has_floor"] & ~kernel),
        }
    )
