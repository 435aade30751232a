"""The differences between two profiles, for a terminal or a program."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from streamlap import text
from streamlap.trace.against import Difference
from streamlap.trace.render import place_of, wrapped

_STEPS_SHOWN = 20
_NAME_WIDTH = 60
_PART_WORDS = {
    "compute": "compute kernels",
    "collectives": "exposed collectives",
    "uploads": "exposed uploads",
    "downloads": "exposed downloads",
    "other": "other device work",
    "left_out": "work that was left out",
    "idle": "idle",
    "": "",
}


def _cells(name: str, base: float, new: float) -> list[str]:
    change = ("+" if new > base else "") + text.duration(round(new - base, 3))
    return ["", name[:_NAME_WIDTH], text.duration(base), text.duration(new), change]


def _rows(heading: str, table: pd.DataFrame) -> Iterator[list[str]]:
    if not table.empty:
        yield ["", heading, "base", "new", "change"]
    for name, base, new in table[["base", "new"]].itertuples():
        yield _cells(f"  {name}", base, new)


def _section(difference: Difference, threshold: float) -> Iterator[str]:
    base, new = difference.spans
    counts = difference.step_counts
    what = f"A step (mean of {counts[0]} and {counts[1]})" if any(counts) else "The span"
    share = "" if difference.change is None else f" ({difference.change:+.1%})"
    verdict = ", slower than the threshold allows" if difference.is_slower(threshold) else ""
    yield text.printable(place_of(difference.range, difference.device))
    yield f"  {what} went from {text.duration(base)} to {text.duration(new)}{share}{verdict}."
    parts = difference.parts[difference.parts.any(axis="columns")].rename(index=_PART_WORDS)
    rows = [
        *_rows("Where the time went", parts),
        *_rows("Kernels that changed most", difference.kernels),
        *_rows("What each fix would save", difference.savings),
    ]
    if rows:
        yield from text.columns(rows, "<<>>>")
    steps = difference.steps
    if not steps.empty:
        shown = (steps["new"] - steps["base"]).abs().nlargest(_STEPS_SHOWN).index.sort_values()
        heading = "Each step" if len(shown) == len(steps) else "Steps that changed most"
        rows = [
            [*_cells(f"  {name}", before, after), _PART_WORDS[most]]
            for name, before, after, most in steps.loc[shown].itertuples(index=False)
        ]
        yield from text.columns([["", heading, "base", "new", "change", "mostly"], *rows], "<<>>><")
    yield ""


def as_text(differences: list[Difference], threshold: float, notes: list[str]) -> str:
    lines = [line for each in differences for line in _section(each, threshold)]
    slower = any(each.is_slower(threshold) for each in differences)
    verdict = (
        f"{'FAIL: slower' if slower else 'PASS: not slower'} by more than {threshold * 100:g}%."
    )
    return "\n".join([*lines, *(line for note in notes for line in wrapped(note)), verdict])


def _records(table: pd.DataFrame, key: str) -> list[dict[str, Any]]:
    return [
        {key: name, "base_us": base, "new_us": new}
        for name, base, new in table[["base", "new"]].itertuples()
    ]


def as_json(differences: list[Difference], threshold: float, notes: list[str]) -> str:
    devices = [
        {
            "device": each.device,
            "range": each.range,
            "per_step": any(each.step_counts),
            "base_us": each.spans[0],
            "new_us": each.spans[1],
            "change": each.change,
            "slower": each.is_slower(threshold),
            "parts": _records(each.parts, "part"),
            "kernels": _records(each.kernels, "name"),
            "savings": _records(each.savings, "cause"),
            "steps": [
                {"name": name, "base_us": base, "new_us": new, "mostly": most or None}
                for name, base, new, most in each.steps.itertuples(index=False)
            ],
        }
        for each in differences
    ]
    passed = not any(each["slower"] for each in devices)
    return json.dumps(
        {"passed": passed, "threshold": threshold, "devices": devices, "notes": notes}, indent=2
    )
