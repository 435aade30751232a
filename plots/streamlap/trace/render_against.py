"""The differences between two profiles, for a terminal or a program."""

import json
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from streamlap import text
from streamlap.trace.against import Difference, Outcome
from streamlap.trace.kernels import shortened
from streamlap.trace.render import place_of, wrapped
from streamlap.trace.spending import Comparison
from streamlap.verdict import Result

_STEPS_SHOWN = 20
_NAME_WIDTH = 80
PART_WORDS = {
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


def _rows(heading: str, table: pd.DataFrame, sides: tuple[str, str]) -> Iterator[list[str]]:
    if not table.empty:
        yield ["", heading, *sides, "change"]
    for name, base, new in table[["base", "new"]].itertuples():
        yield _cells(f"  {name}", base, new)


def comparison_rows(spent: Comparison, sides: tuple[str, str]) -> Iterator[list[str]]:
    parts = spent.parts[spent.parts.any(axis="columns")].rename(index=PART_WORDS)
    yield from _rows("Where the time went", parts, sides)
    kernels = spent.kernels.set_axis(pd.Index(shortened(spent.kernels.index), dtype=object))
    yield from _rows("Kernels that differ most", kernels, sides)
    yield from _rows("Idle, with the host in", spent.idle_in, sides)


def _verdict(difference: Difference) -> str:
    change = difference.change
    if change.regressed:
        return ", slower than the threshold allows."
    noise = f", though noise alone could give {math.expm1(change.margin):.1%}" * change.looks_worse
    return f"{noise}." + f" But {difference.doubt}." * bool(difference.doubt)


def _section(difference: Difference) -> Iterator[str]:
    base, new = difference.spans
    counts, sides = difference.step_counts, ("base", "new")
    what = {0: "The span", 1: "The step"}.get(max(counts), "A step (mean of {} and {})").format(
        *counts
    )
    share = f" ({new / base - 1:+.1%})" if base else ""
    yield text.printable(place_of(difference.range, difference.device))
    went = f"went from {text.duration(base)} to {text.duration(new)}{share}"
    yield from wrapped(f"{what} {went}{_verdict(difference)}", 2)
    rows = [
        *comparison_rows(difference.spent, sides),
        *_rows("What each fix would save", difference.savings, sides),
    ]
    if rows:
        yield from text.columns(rows, "<<>>>")
    steps = difference.steps
    if len(steps) > 1:
        shown = (steps["new"] - steps["base"]).abs().nlargest(_STEPS_SHOWN).index.sort_values()
        heading = "Each step" if len(shown) == len(steps) else "Steps that changed most"
        rows = [
            [*_cells(f"  {name}", before, after), PART_WORDS[most]]
            for name, before, after, most in steps.loc[shown].itertuples(index=False)
        ]
        yield from text.columns([["", heading, "base", "new", "change", "mostly"], *rows], "<<>>><")
    yield ""


def _unmatched(outcome: Outcome) -> list[str]:
    return [
        f"Not compared, as only the {which} profile has it: "
        + ", ".join(filter(None, (side.range, f"device {side.device}.")))
        for which, sides in (("base", outcome.only_in_base), ("new", outcome.only_in_new))
        for side in sides
    ]


def _last_line(outcome: Outcome) -> str:
    limit = f"by more than {outcome.threshold * 100:g}%"
    if outcome.result is Result.FAIL:
        return f"FAIL: slower {limit}."
    if outcome.result is Result.PASS:
        doubted = any(each.change.looks_worse for each in outcome.differences)
        return f"PASS: not {'shown to be ' * doubted}slower {limit}."
    if any(each.result is Result.UNDECIDED for each in outcome.differences):
        return (
            "UNDECIDED: some of it reads much slower, without proof. Profiles of more steps after "
            "warm-up would decide it, with --range to name the step."
        )
    return (
        "UNDECIDED: the new profile lacks rows of the base. Profile the same work, or choose rows "
        "that both have with --range."
    )


def as_text(outcome: Outcome, notes: list[str]) -> str:
    lines = [line for each in outcome.differences for line in _section(each)]
    remarks = (line for note in notes + _unmatched(outcome) for line in wrapped(note))
    return "\n".join([*lines, *remarks, _last_line(outcome)])


def _records(table: pd.DataFrame, key: str) -> list[dict[str, Any]]:
    return [
        {key: name, "base_us": base, "new_us": new}
        for name, base, new in table[["base", "new"]].itertuples()
    ]


def comparison_records(spent: Comparison) -> dict[str, Any]:
    return {
        "parts": _records(spent.parts, "part"),
        "kernels": _records(spent.kernels, "name"),
        "idle_in": _records(spent.idle_in, "name"),
    }


def as_json(outcome: Outcome, notes: list[str]) -> str:
    devices = [
        {
            "device": each.device,
            "range": each.range,
            "result": each.result,
            "per_step": any(each.step_counts),
            "base_us": each.spans[0],
            "new_us": each.spans[1],
            "change": each.spans[1] / each.spans[0] - 1 if each.spans[0] else None,
            "noise": math.expm1(each.change.margin),
            "slower": each.result is Result.FAIL,
            "doubt": each.doubt,
            **comparison_records(each.spent),
            "savings": _records(each.savings, "cause"),
            "steps": [
                {"name": name, "base_us": base, "new_us": new, "mostly": most or None}
                for name, base, new, most in each.steps.itertuples(index=False)
            ],
        }
        for each in outcome.differences
    ]
    whole = {
        "result": outcome.result,
        "passed": outcome.result is Result.PASS,
        "threshold": outcome.threshold,
        "devices": devices,
        "notes": notes + _unmatched(outcome),
    }
    return json.dumps(whole, indent=2)
