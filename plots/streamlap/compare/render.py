"""A comparison for a terminal, a pull request or a program."""

import json

import pandas as pd

from streamlap import text
from streamlap.compare.judge import VERDICTS, Comparison

_MOST_ROWS = 200
_MOST_ROWS_WITH_UNCHANGED = 40
_HEADER = ("verdict", "change", "base", "new", "benchmark", "why")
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
]


def _shown(benchmarks: pd.DataFrame) -> list[tuple[str, ...]]:
    if len(benchmarks) > _MOST_ROWS_WITH_UNCHANGED:
        benchmarks = benchmarks[benchmarks["verdict"] != "unchanged"].head(_MOST_ROWS)
    return [
        (
            row["verdict"],
            text.cell(row["change"], "{:+.1%}".format),
            text.cell(row["base_us"], text.duration),
            text.cell(row["new_us"], text.duration),
            row["name"],
            row["reason"],
        )
        for row in benchmarks.to_dict("records")
    ]


def _outcome(comparison: Comparison, shown: int) -> str:
    counts = comparison.benchmarks["verdict"].value_counts()
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if verdict in counts)
    hidden = len(comparison.benchmarks) - shown
    return (
        f"{'FAIL' if comparison.failed else 'PASS'}: "
        f"{'' if comparison.compared else 'nothing was compared: '}{tally}. "
        f"{text.plural(comparison.base_runs, 'base run')} against "
        f"{comparison.new_runs} new, threshold {comparison.threshold * 100:g}%."
        + (
            f" The table leaves out {text.plural(hidden, 'row')}; --format json has all."
            if hidden
            else ""
        )
    )


def as_table(comparison: Comparison) -> str:
    rows = _shown(comparison.benchmarks)
    table = [*text.columns([_HEADER, *rows], "<>>><<"), ""] if rows else []
    return "\n".join(
        [*table, *map(text.printable, comparison.notes), _outcome(comparison, len(rows))]
    )


def as_markdown(comparison: Comparison) -> str:
    rows = _shown(comparison.benchmarks)
    lines = [f"**{_outcome(comparison, len(rows))}**", ""]
    if rows:
        cells = [
            _HEADER,
            ("---", "--:", "--:", "--:", "---", "---"),
            *(map(text.markdown, row) for row in rows),
        ]
        lines += [*(f"| {' | '.join(row)} |" for row in cells), ""]
    return "\n".join([*lines, *(f"- {text.markdown(note)}" for note in comparison.notes)])


def as_json(comparison: Comparison) -> str:
    head = json.dumps(
        {
            "failed": comparison.failed,
            "threshold": comparison.threshold,
            "base_runs": comparison.base_runs,
            "new_runs": comparison.new_runs,
            "notes": comparison.notes,
        }
    )
    # pandas writes the rows, since it is quick on a million and turns NaN into null.
    rows = comparison.benchmarks[_JSON_KEYS].to_json(orient="records", double_precision=12)
    return f'{head[:-1]}, "benchmarks": {rows}}}'
