"""The cases that a report shows: medians over the runs of the latest commit."""

import re
from typing import Any

import pandas as pd

from streamlap import text
from streamlap.results.columns import wanted
from streamlap.results.rows import MEASURED

WORKLOAD = ["workload", "variant", "dtype"]
# Such as `shape:4x4` or `radius:5`, which only the name has.
_OTHER_AXES = re.compile(r"/(?!size:|streams:|chunks:|instance:)(\w+:[^/]+)")


def eras(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each commit, oldest first; or of each run, if all have the same commit."""
    runs = rows.drop_duplicates("run")
    runs = runs.iloc[runs["started"].astype(str).argsort(kind="stable")]
    if runs["commit"].nunique() > 1:
        return [
            (commit or "no commit", rows[rows["commit"] == commit])
            for commit in runs["commit"].unique()
        ]
    return [
        (f"run {number}", rows[rows["run"] == run])
        for number, run in enumerate(runs["run"], start=1)
    ]


def latest_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one commit on one kind of GPU, since a median across those would describe nothing."""
    newest = (
        rows.iloc[::-1]
        .drop_duplicates("run")
        .astype({"started": str})
        .sort_values("started", kind="stable")
        .iloc[-1]
    )
    return rows[rows["commit"].eq(newest["commit"]) & rows["gpu"].eq(newest["gpu"])]


def summarise_cases(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each benchmark that was measured."""
    by_case = rows[rows["status"] == MEASURED].groupby("key", observed=True, sort=False)
    words, numbers = ([name for name in names if name in rows] for names in wanted(detailed=True))
    cases = by_case[words].first().astype(object).join(by_case[numbers].median())
    axes = [", ".join(_OTHER_AXES.findall(name)).replace(":", " ") for name in cases["name"]]
    return cases.assign(axes=pd.Series(axes, cases.index, dtype=object))


def family(cases: pd.DataFrame, name: str) -> pd.DataFrame:
    return cases[cases["family"] == name]


def problems(cases: pd.DataFrame) -> list[pd.DataFrame]:
    """The pipelines of each workload, variant and size."""
    by_problem = family(cases, "pipeline").groupby([*WORKLOAD, "size", "axes"], sort=False)
    return [group for _, group in by_problem]


def kernel_problems(cases: pd.DataFrame) -> list[pd.DataFrame]:
    """The kernel variants that ran on each input."""
    rows = family(cases, "kernel").dropna(subset="efficiency")
    return [group for _, group in rows.groupby(["workload", "dtype", "size", "axes"], sort=False)]


def kernel_ladders(cases: pd.DataFrame) -> list[pd.DataFrame]:
    """For each workload and type, the input with the most variants, and of those the largest."""
    ladders: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for problem in kernel_problems(cases):
        first = problem.iloc[0]
        ladders.setdefault((first["workload"], first["dtype"]), []).append(problem)
    return [
        max(rivals, key=lambda ladder: (len(ladder), ladder["size"].iloc[0]))
        for rivals in ladders.values()
    ]


def lead_efficiency(cases: pd.DataFrame) -> tuple[str, str, str]:
    """The columns of the limit and of its share, and its name. Release 0.1 measured no bound."""
    if cases["bound_efficiency"].notna().any():
        return "bound_us", "bound_efficiency", "bound"
    return "floor_us", "efficiency", "floor"


def workload_of(cases: pd.DataFrame, variant: str | None = None) -> str:
    first = cases.iloc[0]
    words = [first["workload"], first["variant"] if variant is None else variant, first["dtype"]]
    return text.short(" ".join(filter(None, words)))


def title_of(cases: pd.DataFrame, variant: str | None = None) -> str:
    return f"{workload_of(cases, variant)}, {text.count(cases['size'].iloc[0])}"


def schedule_in_words(case: Any) -> str:
    if (schedule := case["schedule"]) in ("auto", "auto_replayable"):
        chosen = case["label"].split("; ")[0]
        return f"{schedule} ({chosen})" if chosen else str(schedule)
    counts = [
        text.plural(int(case[column]), column[:-1])
        for column in ("streams", "chunks")
        if case[column] > 0
    ]
    return ", ".join([f"{case['schedule']} on {case['memory']} memory", *counts])


def fastest(cases: pd.DataFrame) -> "pd.Series[Any]":
    return cases.iloc[cases["real_time"].argmin()]


def axis(cases: pd.DataFrame, key: str) -> "pd.Series[float]":
    """An axis that only the name has, such as `radius:5`."""
    return cases["name"].str.extract(rf"/{key}:(\d+)", expand=False).astype(float)
