"""What a run found, in words."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from streamlap import text
from streamlap.report.cases import family, fastest, problems, title_of

_LIMITS = {
    "h2d": "The upload limits it.",
    "d2h": "The download limits it.",
    "kernel": "The kernel limits it.",
    "host": "The host's own copies and waits limit it.",
    "launch": (
        "No engine is busy for most of the time: launches, or stages that run in turn, limit it."
    ),
}
_MAPPED_LIMIT = "The kernel's own traffic across the link limits it."


@dataclass(frozen=True)
class Finding:
    subject: str
    words: str


def schedule_in_words(case: Any) -> str:
    if case["schedule"] == "auto":
        return f"auto ({case['label']})" if case["label"] else "auto"
    counts = [
        text.plural(int(case[column]), column[:-1])
        for column in ("streams", "chunks")
        if case[column] > 0
    ]
    return ", ".join([f"{case['schedule']} on {case['memory']} memory", *counts])


def _distance(efficiency: float) -> str:
    if efficiency > 1.02:
        return f"It beats its floor by {1 - 1 / efficiency:.0%} (efficiency {efficiency:.2f})."
    if efficiency >= 0.98:
        return f"It is at the machine's limit (efficiency {efficiency:.2f})."
    return (
        f"It takes {1 / efficiency:.2f} times as long as its floor (efficiency {efficiency:.2f})."
    )


def _pipeline_finding(cases: pd.DataFrame) -> Finding:
    best: Any = fastest(cases)
    speedup = "" if math.isnan(best["speedup"]) else f", a speed-up of {best['speedup']:.2f}"
    opening = "Best is" if len(cases) > 1 else "It ran as"
    sentences = [
        f"{opening} {schedule_in_words(best)}: {text.duration(best['real_time'])}{speedup}."
    ]
    if best["efficiency"] > 0:
        sentences.append(_distance(best["efficiency"]))
    crosses_link = (
        "zero_copy" in best["schedule"] + best["label"]
        and best["link_floor_us"] > best["kernel_alone_us"]
    )
    sentences.append(
        _MAPPED_LIMIT
        if crosses_link and best["limit"] == "kernel"
        else _LIMITS.get(best["limit"], "")
    )
    return Finding(title_of(cases), " ".join(sentences).strip())


def findings(cases: pd.DataFrame) -> list[Finding]:
    found = [_pipeline_finding(problem) for problem in problems(cases)]
    kernels = family(cases, "kernel").dropna(subset="efficiency")
    for workload, ladder in kernels.groupby("workload", sort=False):
        best = ladder.iloc[ladder["efficiency"].argmax()]
        found.append(
            Finding(
                f"{workload} kernels",
                f"{best['variant']} comes closest to the memory's limit: "
                f"{text.duration(best['real_time'])}, efficiency {best['efficiency']:.2f}.",
            )
        )
    return found
