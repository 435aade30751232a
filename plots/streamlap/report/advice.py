"""What to do on this machine, and what it gains: for the report's page and for the console."""

import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from streamlap import text
from streamlap.report.cases import WORKLOAD, family, fastest, schedule_in_words, workload_of

# Less is within what two rows of one run differ by.
_MIN_GAIN = 1.05
_CONSOLE_WIDTH = 120
_PINNED = ("pinned", "mapped")


@dataclass(frozen=True)
class Line:
    lead: str
    rest: str = ""


@dataclass(frozen=True)
class _Winner:
    """The fastest pipeline of one size from one kind of memory."""

    case: Any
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


def _winner(cases: pd.DataFrame) -> _Winner:
    best = fastest(cases)
    plain = cases[(cases["schedule"] == "serial") & (cases["memory"] == "pageable")]
    if plain.empty:
        return _Winner(best, best["speedup"], "one stream")
    return _Winner(best, plain["real_time"].min() / best["real_time"], "plain copies")


def _winners(cases: pd.DataFrame) -> dict[Any, _Winner]:
    return {size: _winner(same) for size, same in cases.groupby("size")}


def _from_what_size(winners: list[_Winner]) -> str:
    paying = len(winners) - 1
    while paying > 0 and winners[paying - 1].gain >= _MIN_GAIN:
        paying -= 1
    first = winners[paying]
    words = f"It pays from {first.amount}"
    if first is not winners[-1]:
        words += f" ({first.gain:.2f} times, with {'/'.join(first.case[['schedule', 'memory']])})"
    if paying == 0:
        return f"{words}, the least that was measured."
    return f"{words}, and not at {winners[paying - 1].amount}."


def _schedule_line(memory: str, winners: list[_Winner]) -> Line | None:
    if not winners or pd.isna(winners[-1].gain):
        return None
    largest = winners[-1]
    if largest.gain < _MIN_GAIN:
        return Line(
            f"From {memory} memory, keep it simple:",
            f"no schedule that ran beats {largest.baseline} at {largest.amount}.",
        )
    rest = f"{largest.gain:.2f} times as fast as {largest.baseline} at {largest.amount}"
    if largest.case["bound_efficiency"] > 0:
        rest += f", and {largest.case['bound_efficiency']:.2f} of the bound"
    sizes = f" {_from_what_size(winners)}" if len(winners) > 1 else ""
    return Line(f"From {memory} memory, use {schedule_in_words(largest.case)}:", f"{rest}.{sizes}")


def _memory_line(pinned: dict[Any, _Winner], pageable: dict[Any, _Winner]) -> Line | None:
    gains = [
        (pageable[size].case["real_time"] / winner.case["real_time"], winner.amount)
        for size, winner in pinned.items()
        if size in pageable
    ]
    if not gains:
        return None
    paying = ", ".join(f"{gain:.2f} times at {at}" for gain, at in gains if gain >= _MIN_GAIN)
    ties = ", ".join(at for gain, at in gains if gain < _MIN_GAIN)
    no_gain = f"It gains under 5% at {ties}." if ties else ""
    if not paying:
        return Line("There is no need to pin.", no_gain)
    return Line(
        "Pin the buffers that you reuse.",
        f"Over the best from pageable memory, that gains {paying}. {no_gain}".strip(),
    )


def _frames_line(cases: pd.DataFrame) -> Line | None:
    times = family(cases, "frames").pivot_table(
        index=["memory", "size"], columns="variant", values="real_time"
    )
    if not {"pipeline", "by_hand"} <= set(times.columns):
        return None
    gains = (times["by_hand"] / times["pipeline"]).dropna().groupby("memory")
    spans = [
        " to ".join(dict.fromkeys(f"{gain:.2f}" for gain in (each.min(), each.max())))
        + f" from {memory} memory"
        for memory, each in gains
    ]
    rest = f"Pipeline's speed over a double buffer by hand is {', and '.join(spans)}."
    return Line("For a series of frames,", rest) if spans else None


def advice(cases: pd.DataFrame) -> tuple[list[Line], str]:
    """And the workload that it comes from: the one that was measured most thoroughly."""
    lines, source = [], ""
    workloads = [same for _, same in family(cases, "pipeline").groupby(WORKLOAD, sort=False)]
    if workloads:
        sweep = max(workloads, key=len)
        is_pinned = sweep["memory"].isin(_PINNED)
        pinned, pageable = _winners(sweep[is_pinned]), _winners(sweep[~is_pinned])
        lines += [
            _schedule_line("pinned", list(pinned.values())),
            _schedule_line("pageable", list(pageable.values())),
            _memory_line(pinned, pageable),
        ]
        source = workload_of(sweep)
    return [line for line in [*lines, _frames_line(cases)] if line], source


def advice_as_text(cases: pd.DataFrame) -> str:
    """Empty if the rows answer no question."""
    lines, source = advice(cases)
    if not lines:
        return ""
    items = [f"{line.lead} {line.rest}" for line in lines]
    if source:
        items.append(f"Measured on {source}; a size is the bytes that cross PCIe in one run.")
    wrapper = textwrap.TextWrapper(_CONSOLE_WIDTH, initial_indent="  - ", subsequent_indent="    ")
    wrapped = (wrapper.fill(text.printable(item)) for item in items)
    return "\n".join(["What to do on this machine", *wrapped])
