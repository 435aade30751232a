"""One side of a comparison, reduced to a value for each benchmark and process."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from streamlap.results.nvbench import CPU_ONLY
from streamlap.results.rows import MEASURED

_MAD_TO_DEVIATION = 1.4826
_KIND = ("family", "schedule", "memory", "limit", "timer")
_FIGURES = {
    "real_time": "time",
    "link_floor_us": "floor",
    "kernel_alone_us": "kernel",
    "cpu_time": "cpu",
    "core_slowdown": "core",
}


@dataclass(frozen=True)
class Side:
    """Both frames are indexed by the benchmark's number."""

    # A row a process: medians of the logarithms of `time`, `floor`, their `ratio`, `kernel`, the
    # `core`'s slowdown and `off_core`, which is real over CPU time where the CPU's clock timed it;
    # `overlap`.
    processes: pd.DataFrame
    # A row a benchmark: its worst status, what describes it, its runs, the iterations in each, and
    # the scatter of its repetitions.
    benchmarks: pd.DataFrame

    def typical(self, figure: str) -> "pd.Series[float]":
        return self._means[figure]

    def least(self, figure: str) -> "pd.Series[float]":
        return self.processes[figure].groupby(level=0).min().reindex(self.benchmarks.index)

    @cached_property
    def _means(self) -> pd.DataFrame:
        return self.processes.groupby(level=0).mean().reindex(self.benchmarks.index)


def summarise(rows: pd.DataFrame, keys: "pd.Index[str]") -> Side:
    """A benchmark's number is its key's position in `keys`."""
    rows = rows.set_axis(keys.get_indexer(rows["key"].cat.categories)[rows["key"].cat.codes])
    measured = rows[rows["status"] == MEASURED]
    times = measured[list(_FIGURES)].rename(columns=_FIGURES)
    values = times.where(times > 0).apply(np.log)
    off_core = (values["time"] - values.pop("cpu")).where(measured["timer"] == CPU_ONLY)
    values = values.assign(
        ratio=values["time"] - values["floor"],
        off_core=off_core.clip(lower=0),
        overlap=measured["overlap"],
    )
    by_process = values.groupby([values.index, measured["run"].cat.codes.to_numpy()])
    scatter = (values - by_process.transform("median")).abs().groupby(
        level=0
    ).median() * _MAD_TO_DEVIATION

    worst = rows.sort_values("status", kind="stable")
    described = worst.loc[
        ~worst.index.duplicated(keep="last"),
        ["name", "status", "error_message", "skipped", *_KIND],
    ]
    processes = by_process.median().droplevel(1)
    runs = processes.groupby(level=0).size()
    iterations = measured["iterations"].groupby(level=0).sum(min_count=1) / runs
    benchmarks = described.join(scatter.add_suffix("_scatter")).assign(
        runs=runs, iterations=iterations
    )
    return Side(processes, benchmarks.reindex(range(len(keys))))
