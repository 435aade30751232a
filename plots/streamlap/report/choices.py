"""The plan to use for a problem. The advice, the table and the map all take it from here."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from streamlap import text
from streamlap.report.cases import fastest

# Less is within what two rows of one run differ by.
NOISE = 1.05
PINNED, PAGEABLE = "pinned", "pageable"
ONE_STAGED_STREAM = "one stream with staging"
# The variants that `streamlap_cuda.benchmark` gives. From Python, no plan can be named.
_FRAMEWORKS = ("torch", "cupy")
# The output check's verdict. Rows in chunks may still have passed the benchmark's own `verify`.
_INDIVISIBLE = "cannot be divided"
_SIMPLEST_FIRST = ("serial", "auto", "depth", "auto_replayable")


@dataclass(frozen=True)
class Choice:
    """Among the rows of one problem that begin in one kind of memory."""

    memory: str
    case: Any
    fastest: Any
    gain: float
    baseline: str

    @property
    def amount(self) -> str:
        traffic = pd.Series([self.case["bytes_h2d"], self.case["bytes_d2h"]]).sum()
        return _bytes(traffic) if traffic > 0 else f"{text.count(self.case['size'])} elements"


def _bytes(amount: float) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if amount >= size:
            return f"{float(f'{amount / size:.3g}'):g} {unit}"
    return f"{amount:.0f} B"


def is_python(case: Any) -> bool:
    return case["variant"] in _FRAMEWORKS


def _divisible(problem: pd.DataFrame) -> pd.DataFrame:
    if problem["warnings"].str.contains(_INDIVISIBLE).any():
        return problem[~(problem["chunks"] > 1)]
    return problem


def _usable(problem: pd.DataFrame) -> pd.DataFrame:
    """Without the plans that run for every workload, but need a promise that it has not made."""
    rows = _divisible(problem)
    rows = rows[rows["schedule"].ne("graph") & rows["memory"].ne("registered")]
    return rows[~rows["variant"].isin(_FRAMEWORKS) | rows["schedule"].isin(("serial", "auto"))]


def _effort(case: Any) -> tuple[float, ...]:
    schedule = case["schedule"]
    if schedule in _SIMPLEST_FIRST and (schedule == "auto" or case["memory"] != "staged"):
        counts = (case["streams"], case["chunks"]) if schedule == "depth" else ()
        return (_SIMPLEST_FIRST.index(schedule), *counts, case["real_time"])
    return (len(_SIMPLEST_FIRST), case["real_time"])


def _choose(memory: str, rows: pd.DataFrame) -> Choice:
    best = fastest(rows)
    ties = rows[rows["real_time"] <= NOISE * best["real_time"]]
    case = min((row for _, row in ties.iterrows()), key=_effort)
    plain = rows[rows["schedule"].eq("serial") & rows["memory"].eq(PAGEABLE)]
    if plain.empty:
        baseline = ONE_STAGED_STREAM if case["memory"] == "staged" else "one stream"
        return Choice(memory, case, best, case["speedup"], baseline)
    return Choice(memory, case, best, plain["real_time"].min() / case["real_time"], "plain copies")


def choices(problem: pd.DataFrame) -> dict[str, Choice]:
    """By kind of memory: the simplest plan that is within noise of the fastest."""
    rows = _usable(problem)
    is_pinned = rows["memory"].isin((PINNED, "mapped"))
    kinds = {PINNED: rows[is_pinned], PAGEABLE: rows[~is_pinned]}
    return {memory: _choose(memory, same) for memory, same in kinds.items() if not same.empty}


def map_cells(problem: pd.DataFrame) -> pd.DataFrame:
    """The rows of the map of streams against chunks. Empty unless the streams were varied."""
    rows = problem[problem["schedule"].isin(("serial", "depth")) & problem["memory"].eq(PINNED)]
    rows = rows.dropna(subset=["streams", "chunks"])
    return rows if rows.loc[rows["schedule"] == "depth", "streams"].nunique() > 1 else rows[:0]


def choice_on_the_map(problem: pd.DataFrame) -> Choice | None:
    """The fewest streams, and then the fewest chunks, that are within noise of the best cell."""
    cells = map_cells(_divisible(problem))
    return None if cells.empty else _choose(PINNED, cells)
