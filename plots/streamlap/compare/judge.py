"""A verdict for each benchmark."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from streamlap.compare.changes import NEAR_THE_FLOOR, PAST_THE_FLOOR, Changes, measure_changes
from streamlap.compare.context import context_notes, latest_of_each
from streamlap.compare.side import Side, summarise
from streamlap.errors import InputError
from streamlap.results.namesakes import align
from streamlap.results.rows import FAILED, MEASURED, SKIPPED

DEFAULT_THRESHOLD = 0.03
LOST_OVERLAP = 0.1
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


@dataclass(frozen=True)
class Comparison:
    benchmarks: pd.DataFrame  # worst first
    notes: list[str]
    base_runs: int
    new_runs: int
    threshold: float
    compared: bool = True  # whether both sides measured any one row
    interrupted: bool = False

    @property
    def rows_fail(self) -> bool:
        return bool(self.benchmarks["fails"].any())

    @property
    def failed(self) -> bool:
        return self.rows_fail or self.interrupted or not self.compared


def worst_first(benchmarks: pd.DataFrame) -> pd.DataFrame:
    rank = benchmarks["verdict"].map({verdict: rank for rank, verdict in enumerate(VERDICTS)})
    return benchmarks.iloc[
        np.lexsort((-benchmarks["change"].fillna(0), rank, ~benchmarks["fails"]))
    ]


def _selected(rows: pd.DataFrame, pattern: re.Pattern[str] | None) -> pd.DataFrame:
    if pattern is None:
        return rows
    return rows[rows["name"].isin([name for name in rows["name"].unique() if pattern.search(name)])]


def _measured_verdicts(changes: Changes, policy: Policy) -> pd.DataFrame:
    """For benchmarks that both sides measured. Later findings override earlier ones."""
    time, kernel, overlap = changes.time, changes.kernel, changes.overlap
    tests = sum(int(figure.size.count()) for figure in (time, kernel, overlap))
    limit = np.log1p(policy.threshold)
    result = pd.DataFrame(
        {"verdict": "unchanged", "reason": ""}, index=time.size.index, dtype=object
    )

    def mark(
        where: "pd.Series[bool]", verdict: str, reason: str, *values: "pd.Series[Any]"
    ) -> None:
        result.loc[where, "verdict"] = verdict
        result.loc[where, "reason"] = [
            reason.format(*row) for row in zip(*(value[where] for value in values), strict=True)
        ]

    time_change, kernel_change = time.size.apply(np.expm1), kernel.size.apply(np.expm1)
    together = (
        changes.link_bound & (changes.floor.abs() > limit) & (changes.floor * changes.raw_time > 0)
    )
    mark(
        together,
        "unchanged",
        "the machine changed: the link floor moved {:+.1%} too",
        changes.floor.apply(np.expm1),
    )
    beyond = time.margin(tests).clip(lower=limit)
    against_floor = changes.link_bound.map({True: " against the link floor", False: ""})
    # A row that stands off its floor follows it only in part, so its own time has to agree.
    share = changes.floor_share.where(changes.link_bound)
    least_raw = np.select([share > PAST_THE_FLOOR, share < NEAR_THE_FLOOR], [limit / 2, 0], -np.inf)
    matters = (changes.base_us * time_change).abs() >= policy.min_change_us
    kernel_matters = changes.base_kernel_us * kernel_change >= policy.min_change_us
    slower = matters & (changes.raw_time > least_raw)
    faster = matters & (-changes.raw_time > least_raw)
    mark(
        ~matters & (time.size.abs() > limit),
        "unchanged",
        "{:+.1%} is under --min-change",
        time_change,
    )
    mark(
        faster & (time.size < -beyond), "improvement", "time {:+.1%}{}", time_change, against_floor
    )
    doubt = "could be noise; about {:.0f} runs a side would tell"
    mark(
        -overlap.size > LOST_OVERLAP,
        "inconclusive",
        f"overlap {{:+.2f}} {doubt}",
        overlap.size,
        overlap.runs_to_resolve(tests),
    )
    mark(
        kernel_matters & (kernel.size > limit),
        "inconclusive",
        f"kernel {{:+.1%}} {doubt}",
        kernel_change,
        kernel.runs_to_resolve(tests),
    )
    mark(
        slower & (time.size > limit),
        "inconclusive",
        f"{{:+.1%}} {doubt}",
        time_change,
        time.runs_to_resolve(tests),
    )
    mark(slower & (time.size > beyond), "regression", "time {:+.1%}{}", time_change, against_floor)
    mark(
        -overlap.size > overlap.margin(tests).clip(lower=LOST_OVERLAP),
        "regression",
        "lost overlap: {:+.2f}",
        overlap.size,
    )
    mark(
        kernel_matters & (kernel.size > kernel.margin(tests).clip(lower=limit)),
        "regression",
        "kernel_alone_us {:+.1%}",
        kernel_change,
    )
    return result.assign(judged_change=time_change, detectable_change=beyond.apply(np.expm1))


def _verdicts(base: Side, new: Side, policy: Policy) -> pd.DataFrame:
    changes = measure_changes(base, new)
    result = _measured_verdicts(changes, policy)
    before, after = base.benchmarks["status"], new.benchmarks["status"]
    message, skip_reason = (
        new.benchmarks[column].astype(object).fillna("") for column in ("error_message", "skipped")
    )
    for where, verdict, reason in (
        (before.isna(), "new", ""),
        (before.notna() & changes.raw_time.isna(), "new", "the base did not measure it"),
        (
            (after == SKIPPED) & changes.raw_time.isna(),
            "skipped",
            (skip_reason + message).replace("", "it has no time"),
        ),
        (after == FAILED, "error", message.replace("", "not verified")),
        (after.isna(), "missing", ""),
    ):
        result["verdict"] = result["verdict"].mask(where, verdict)
        result["reason"] = result["reason"].mask(where, reason)

    verdict_of = result["verdict"]
    doubtful = (verdict_of == "inconclusive") | ((verdict_of == "skipped") & (before == MEASURED))
    newly_fails = (verdict_of == "error") & (base.typical("time").notna() | (before != FAILED))
    return result.assign(
        name=new.benchmarks["name"].astype(object).fillna(base.benchmarks["name"].astype(object)),
        change=changes.raw_time.apply(np.expm1),
        base_us=changes.base_us,
        new_us=new.typical("time").apply(np.exp),
        fails=(verdict_of == "regression")
        | newly_fails
        | (doubtful & policy.strict)
        | ((verdict_of == "missing") & (not policy.allow_missing)),
    )


def compare(base: pd.DataFrame, new: pd.DataFrame, policy: Policy) -> Comparison:
    """`base` and `new` are as `results.load` gives them. The result is indexed by matching key."""
    base, new, notes = latest_of_each(base, new)
    base, new = (_selected(side, policy.pattern) for side in align(base, new))
    base_keys, new_keys = (
        pd.Index(np.asarray(side["key"].unique()), dtype=object) for side in (base, new)
    )
    keys = base_keys.append(new_keys).unique()
    if len(keys) == len(base_keys) + len(new_keys):
        raise InputError(
            "have no benchmark in common" + (" that matches --filter" if policy.pattern else "")
        )

    result = _verdicts(summarise(base, keys), summarise(new, keys), policy).set_axis(keys)
    notes += context_notes(base, new)
    if drifted := int(result["reason"].str.startswith("the machine changed").sum()):
        notes.append(
            f"The machine changed: in {drifted} of the rows, time and link floor moved together."
        )
    base_runs, new_runs = base["run"].nunique(), new["run"].nunique()
    if base_runs == new_runs == 1 and result["detectable_change"].notna().any():
        notes.append(
            "One run a side cannot show the noise between processes, so a typical row must slow by "
            f"{result['detectable_change'].median():.0%} to fail. More runs (five against "
            "three) resolve smaller changes."
        )
    compared = bool(result["change"].notna().any())
    return Comparison(worst_first(result), notes, base_runs, new_runs, policy.threshold, compared)
