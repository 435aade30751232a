"""The cases that a report shows: medians over the runs of the latest commit."""

from typing import Any

import pandas as pd

from streamlap import text
from streamlap.results.columns import wanted
from streamlap.results.rows import MEASURED

PROBLEM = ["workload", "variant", "dtype", "size"]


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
    return by_case[words].first().astype(object).join(by_case[numbers].median())


def family(cases: pd.DataFrame, name: str) -> pd.DataFrame:
    return cases[cases["family"] == name]


def problems(cases: pd.DataFrame) -> list[pd.DataFrame]:
    """The pipelines of each workload, variant and size."""
    return [group for _, group in family(cases, "pipeline").groupby(PROBLEM, sort=False)]


def title_of(cases: pd.DataFrame) -> str:
    first = cases.iloc[0]
    words = " ".join(filter(None, first[["workload", "variant", "dtype"]]))
    return text.printable(f"{words}, {text.count(first['size'])}")


def fastest(cases: pd.DataFrame) -> "pd.Series[Any]":
    return cases.iloc[cases["real_time"].argmin()]


def axis(cases: pd.DataFrame, key: str) -> "pd.Series[float]":
    """An axis that only the name has, such as `radius:5`."""
    return cases["name"].str.extract(rf"/{key}:(\d+)", expand=False).astype(float)
