"""A comparison for a terminal, a pull request or a program."""

import json
import math
from collections.abc import Iterable

import pandas as pd

from streamlap import text
from streamlap.compare.comparison import VERDICTS, Comparison
from streamlap.verdict import Result

_MOST_ROWS = 200
_MOST_ROWS_WITH_UNCHANGED = 40
_WORDS = ("verdict", "benchmark", "why")
_JSON_KEYS = [
    "name",
    "verdict",
    "change",
    "judged_change",
    "detectable_change",
    "base_us",
    "new_us",
    "reason",
    "fails",
    "undecided",
]
_VERSUS_KEYS = ["change_low", "change_high", "pairs", "cause"]


def _table(benchmarks: pd.DataFrame) -> list[list[str]]:
    """The header, then the rows that are shown."""
    if len(benchmarks) > _MOST_ROWS_WITH_UNCHANGED:
        benchmarks = benchmarks[benchmarks["verdict"] != "unchanged"].head(_MOST_ROWS)
    cells: dict[str, Iterable[str]] = {
        "verdict": benchmarks["verdict"],
        "change": [
            figure or text.cell(change, "{:+.1%}".format)
            for figure, change in benchmarks[["figure", "change"]].to_numpy()
        ],
    }
    if "change_low" in benchmarks:
        cells["interval"] = [
            "" if figure or math.isnan(low + high) else f"{low:+.1%} to {high:+.1%}"
            for figure, low, high in benchmarks[["figure", "change_low", "change_high"]].to_numpy()
        ]
    for side in ("base", "new"):
        cells[side] = [text.cell(time, text.duration) for time in benchmarks[f"{side}_us"]]
    cells |= {"benchmark": benchmarks["name"], "why": benchmarks["reason"]}
    return [list(cells), *map(list, zip(*cells.values(), strict=True))]


def _alignment(header: list[str]) -> str:
    return "".join("<" if title in _WORDS else ">" for title in header)


def _outcome(comparison: Comparison, shown: int) -> str:
    counts = comparison.benchmarks["verdict"].value_counts()
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if verdict in counts)
    hidden = len(comparison.benchmarks) - shown
    outcome = "INTERRUPTED" if comparison.interrupted else comparison.result
    return (
        f"{outcome}: "
        f"{'' if comparison.compared else 'nothing was compared: '}{tally}. "
        f"{text.plural(comparison.base_runs, 'base run')} against "
        f"{comparison.new_runs} new, threshold {comparison.threshold * 100:g}%."
        + (
            f" The table leaves out {text.plural(hidden, 'row')}; --format json has all."
            if hidden
            else ""
        )
        + (f" {comparison.remedy}" if comparison.result is Result.UNDECIDED else "")
    ).rstrip()


def as_table(comparison: Comparison) -> str:
    header, *rows = _table(comparison.benchmarks)
    table = [*text.columns([header, *rows], _alignment(header)), ""] if rows else []
    return "\n".join(
        [*table, *map(text.printable, comparison.notes), _outcome(comparison, len(rows))]
    )


def as_markdown(comparison: Comparison) -> str:
    header, *rows = _table(comparison.benchmarks)
    lines = [f"**{_outcome(comparison, len(rows))}**", ""]
    if rows:
        cells = [
            header,
            ["---" if side == "<" else "--:" for side in _alignment(header)],
            *(map(text.markdown, row) for row in rows),
        ]
        lines += [*(f"| {' | '.join(row)} |" for row in cells), ""]
    return "\n".join([*lines, *(f"- {text.markdown(note)}" for note in comparison.notes)])


def as_json(comparison: Comparison) -> str:
    head = json.dumps(
        {
            "result": comparison.result,
            "failed": comparison.result is not Result.PASS,
            "remedy": comparison.remedy,
            "threshold": comparison.threshold,
            "base_runs": comparison.base_runs,
            "new_runs": comparison.new_runs,
            "notes": comparison.notes,
        }
    )
    # pandas writes the rows, since it is quick on a million and turns NaN into null.
    rows = comparison.benchmarks.filter(_JSON_KEYS + _VERSUS_KEYS).to_json(
        orient="records", double_precision=12
    )
    return f'{head[:-1]}, "benchmarks": {rows}}}'
