"""The plan or the kernel to use for each problem, and what limits it."""

from typing import Any

import pandas as pd

from streamlap.report.cases import (
    family,
    fastest,
    kernel_ladders,
    problems,
    schedule_in_words,
    title_of,
)
from streamlap.report.choices import choices

_LIMITS = {
    "h2d": "the upload",
    "d2h": "the download",
    "kernel": "the kernel",
    "host": "the host's copies and waits",
    "serial": "stages that run in turn",
    "launch": "launches",
}
# From this share of a copy's speed, a kernel is taken to be waiting for memory.
_MEMORY_BOUND = 0.7
_MAX_BOUND_EFFICIENCY = 1.03


def _limit_in_words(case: Any) -> str:
    # Where kernels move the data, they are busy all the time, and PCIe holds them back.
    if case["limit"] == "kernel" and case["link_floor_us"] > 2 * case["kernel_alone_us"]:
        return "PCIe, which kernels cross"
    # Release 0.1 had no `serial`.
    if case["limit"] == "launch" and pd.isna(case["bound_us"]):
        return "launches, or stages in turn"
    return _LIMITS.get(case["limit"], "")


def best_pipelines(cases: pd.DataFrame) -> list[dict[Any, Any]]:
    return [
        choice.case.to_dict()
        | {
            "problem": title_of(problem),
            "start": choice.memory,
            "plan": schedule_in_words(choice.case),
            "gain": choice.gain,
            "limit": _limit_in_words(choice.case),
        }
        for problem in problems(cases)
        for choice in choices(problem).values()
    ]


def best_kernels(cases: pd.DataFrame) -> list[dict[Any, Any]]:
    found = []
    for ladder in kernel_ladders(cases):
        best = fastest(ladder)
        limit = (
            "memory bandwidth"
            if best["efficiency"] >= _MEMORY_BOUND
            else "arithmetic or latency, so this floor does not judge it"
        )
        found.append({**best.to_dict(), "problem": title_of(ladder, ""), "limit": limit})
    return found


def several_kernels(cases: pd.DataFrame) -> list[dict[Any, Any]]:
    return cases[cases["kernel_times_us"] != ""].to_dict("records")


def past_the_bound(cases: pd.DataFrame) -> list[str]:
    pipelines = family(cases, "pipeline")
    return list(pipelines.loc[pipelines["bound_efficiency"] > _MAX_BOUND_EFFICIENCY, "name"])
