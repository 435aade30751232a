"""What to do on this machine, and what it gains: for the report's page and for the console."""

import textwrap
from dataclasses import dataclass, replace

import pandas as pd

from streamlap import text
from streamlap.report import snippets
from streamlap.report.cases import WORKLOAD, family, problems, schedule_in_words, workload_of
from streamlap.report.choices import (
    NOISE,
    ONE_STAGED_STREAM,
    PAGEABLE,
    PINNED,
    Choice,
    choice_on_the_map,
    choices,
    is_python,
    map_cells,
)

_CONSOLE_WIDTH = 120
_MAX_WORKLOADS = 6
_NEAR_THE_BOUND = 0.9


@dataclass(frozen=True)
class Line:
    lead: str
    rest: str = ""
    code: str = ""
    by_hand: bool = False


@dataclass(frozen=True)
class Topic:
    title: str
    lines: list[Line]
    gain: float = 0


def _result(choice: Choice) -> str:
    case = choice.case
    parts = [
        text.duration(case["real_time"]),
        f"{choice.gain:.2f} times as fast as {choice.baseline}",
    ]
    if case["bound_efficiency"] > 0:
        parts.append(f"{case['bound_efficiency']:.2f} of the bound")
    if case["overlap_note"]:
        parts.append("with the copies inside the kernel")
    elif case["chunks"] > 1 and case["overlap"] >= 0:
        parts.append(f"overlap {case['overlap']:.2f}")
    return ", ".join(parts) + "."


def _little_is_left(choice: Choice) -> str:
    case = choice.case
    if case["bound_efficiency"] >= _NEAR_THE_BOUND:
        return "Little is left to gain."
    goes_both_ways = case["bytes_h2d"] > 0 and case["bytes_d2h"] > 0
    at_the_floor = case["real_time"] <= NOISE * case["link_floor_us"]
    if choice.memory == PINNED and goes_both_ways and at_the_floor:
        return (
            "Little is left to gain: the bound takes each direction alone, and on this host the "
            f"pinned copies alone take {text.duration(case['link_floor_us'])} both ways at once."
        )
    return ""


def _tie(choice: Choice) -> str:
    lead = choice.case["real_time"] / choice.fastest["real_time"] - 1
    if lead <= 0:
        return ""
    return f"The fastest, {schedule_in_words(choice.fastest)}, leads by {lead:.1%}, within noise."


def _pays(choice: Choice) -> bool:
    # That baseline has the library's staging too, so a tie with it is no reason for plain copies.
    if choice.baseline == ONE_STAGED_STREAM:
        return True
    return choice.case["schedule"] != "serial" and choice.gain >= NOISE


def _from_what_size(by_size: list[Choice]) -> str:
    if len(by_size) == 1 or by_size[0].baseline == ONE_STAGED_STREAM:
        return ""
    paying = len(by_size) - 1
    while paying > 0 and _pays(by_size[paying - 1]):
        paying -= 1
    first = by_size[paying]
    words = f"It pays from {first.amount}"
    if first is not by_size[-1]:
        words += f" ({first.gain:.2f} times, with {'/'.join(first.case[['schedule', 'memory']])})"
    if paying == 0:
        return f"{words}, the least that was measured."
    return f"{words}, and not at {by_size[paying - 1].amount}."


def _sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _plan_line(by_size: list[Choice]) -> Line | None:
    if not by_size or pd.isna(by_size[-1].gain):
        return None
    choice = by_size[-1]
    case = choice.case
    if not _pays(choice):
        reason = f"no plan that ran beats {choice.baseline} by 5% at {choice.amount}."
        return Line(
            f"From {choice.memory} memory, keep it simple:",
            _sentences(reason, _little_is_left(choice)),
        )
    plan = "a Pipeline with default options" if case["schedule"] == "auto" else None
    return Line(
        f"From {choice.memory} memory, use {plan or schedule_in_words(case)}:",
        _sentences(
            _result(choice), _little_is_left(choice), _tie(choice), _from_what_size(by_size)
        ),
        snippets.pipeline_code(case),
    )


def _by_hand_line(problem: pd.DataFrame) -> Line | None:
    choice = choice_on_the_map(problem)
    if not choice or pd.isna(choice.gain):
        return None
    if not _pays(choice):
        return Line("By hand, use one stream:", "more streams or chunks add under 5%.")
    streams, chunks = (int(choice.case[count]) for count in ("streams", "chunks"))
    return Line(
        f"By hand, use {text.plural(streams, 'stream')} and {text.plural(chunks, 'chunk')}:",
        _sentences(_result(choice), "More streams or chunks add under 5%."),
        "" if is_python(choice.case) else snippets.loop_code(choice.case),
        by_hand=True,
    )


def _memory_line(by_size: list[dict[str, Choice]]) -> Line | None:
    gains = [
        (both[PAGEABLE].case["real_time"] / both[PINNED].case["real_time"], both[PINNED].amount)
        for both in by_size
        if both.keys() == {PINNED, PAGEABLE}
    ]
    if not gains:
        return None
    paying = ", ".join(f"{gain:.2f} times at {at}" for gain, at in gains if gain >= NOISE)
    ties = ", ".join(at for gain, at in gains if gain < NOISE)
    no_gain = f"It gains under 5% at {ties}." if ties else ""
    if not paying:
        return Line("There is no need to pin.", no_gain)
    return Line(
        "Pin the buffers that you reuse.",
        _sentences(f"Over the best from pageable memory, that gains {paying}.", no_gain),
    )


def _workload_topic(workload: pd.DataFrame) -> Topic:
    """Of its largest size. The smaller ones only say from where a plan pays."""
    by_size = {problem["size"].iloc[0]: problem for problem in reversed(problems(workload))}
    sized = [by_size[size] for size in sorted(by_size) if choices(by_size[size])]
    if not sized:
        return Topic("", [])
    chosen = [choices(problem) for problem in sized]
    pinned, pageable = (
        [each[memory] for each in chosen if memory in each and memory in chosen[-1]]
        for memory in (PINNED, PAGEABLE)
    )
    lines = [_plan_line(pinned), _by_hand_line(sized[-1]), _plan_line(pageable)]
    largest = (pinned or pageable)[-1]
    return Topic(
        f"{workload_of(workload)}, {largest.amount}",
        [line for line in (*lines, _memory_line(chosen)) if line],
        largest.gain,
    )


def _frames_topic(cases: pd.DataFrame) -> Topic:
    times = family(cases, "frames").pivot_table(
        index=["memory", "size"], columns="variant", values="real_time"
    )
    if not {"pipeline", "by_hand"} <= set(times.columns):
        return Topic("", [])
    gains = (times["by_hand"] / times["pipeline"]).dropna().groupby("memory")
    spans = [
        " to ".join(dict.fromkeys(f"{gain:.2f}" for gain in (each.min(), each.max())))
        + f" from {memory} memory"
        for memory, each in gains
    ]
    rest = f"over a double buffer by hand is {', and '.join(spans)}."
    return Topic("A series of frames", [Line("Pipeline::submit's speed", rest)] if spans else [])


def _with_each_snippet_once(topics: list[Topic]) -> list[Topic]:
    shown: set[str] = set()

    def once(line: Line) -> Line:
        # The loops differ only in their two counts.
        key = "loop" if line.by_hand else line.code
        is_new = key not in shown
        shown.add(key)
        return line if is_new else replace(line, code="")

    return [replace(topic, lines=list(map(once, topic.lines))) for topic in topics]


def advice(cases: pd.DataFrame) -> list[Topic]:
    """For the workloads that have a map, or else for any; the greatest gain first."""
    workloads = [same for _, same in family(cases, "pipeline").groupby(WORKLOAD, sort=False)]
    mapped = [workload for workload in workloads if not map_cells(workload).empty]
    thorough = sorted(mapped or workloads, key=len, reverse=True)[:_MAX_WORKLOADS]
    topics = sorted(map(_workload_topic, thorough), key=lambda topic: -topic.gain)
    return _with_each_snippet_once(
        [topic for topic in (*topics, _frames_topic(cases)) if topic.lines]
    )


def advice_as_text(cases: pd.DataFrame) -> str:
    """Empty if the rows answer no question."""
    topics = advice(cases)
    if not topics:
        return ""
    wrapper = textwrap.TextWrapper(_CONSOLE_WIDTH, initial_indent="  - ", subsequent_indent="    ")
    parts = ["What to do on this machine (a size is the bytes that cross PCIe in one run)"]
    for topic in topics:
        parts.append(f"\n{topic.title}")
        for line in topic.lines:
            parts.append(wrapper.fill(text.printable(f"{line.lead} {line.rest}")))
            parts += (f"        {text.printable(code)}" for code in line.code.splitlines())
    return "\n".join(parts)
