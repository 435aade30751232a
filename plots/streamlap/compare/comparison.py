"""What `compare` and `versus` are asked, and the form of their answer."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from streamlap.verdict import Result

DEFAULT_THRESHOLD = 0.03
LOST_OVERLAP = 0.1
TIMER_NOISE_US = 0.3  # in a kernel's time between events
# A tuner answers for the time, and may choose a plan that is as fast without overlap.
TUNED_SCHEDULES = "auto|auto_replayable"
NEWLY_SKIPPED = (
    "The new side did not measure {rows} that the base did: mend the cause, or give "
    "--allow-missing."
)
# Worst first.
VERDICTS = (
    "error",
    "regression",
    "missing",
    "inconclusive",
    "skipped",
    "improvement",
    "new",
    "unchanged",
)


@dataclass(frozen=True)
class Policy:
    threshold: float = DEFAULT_THRESHOLD
    strict: bool = False
    allow_missing: bool = False
    pattern: re.Pattern[str] | None = None
    min_change_us: float = 0.0

    def least_change(self, base_us: Any) -> Any:
        """The logarithm of the least slowdown that counts in such a time, or in each of them."""
        return np.log1p(np.fmax(self.threshold, self.min_change_us / base_us))


@dataclass(frozen=True)
class Comparison:
    # Worst first. `figure` names what a verdict rests on, with its change, if that is not the time.
    benchmarks: pd.DataFrame
    notes: list[str]
    base_runs: int
    new_runs: int
    threshold: float
    compared: bool = True  # whether both sides measured any one row
    interrupted: bool = False
    remedy: str = ""  # what would decide the undecided rows

    @property
    def result(self) -> Result:
        unfinished = self.interrupted or not self.compared
        return Result.of(
            failed=bool(self.benchmarks["fails"].any()),
            undecided=bool(self.benchmarks["undecided"].any()) or unfinished,
        )


def worst_first(benchmarks: pd.DataFrame) -> pd.DataFrame:
    rank = benchmarks["verdict"].map({verdict: rank for rank, verdict in enumerate(VERDICTS)})
    keys = (-benchmarks["change"].fillna(0), rank, ~benchmarks["undecided"], ~benchmarks["fails"])
    return benchmarks.iloc[np.lexsort(keys)]
