"""An analysis for a terminal or a program."""

import json
import textwrap
from collections.abc import Iterator

from streamlap import text
from streamlap.trace.analysis import DeviceAnalysis
from streamlap.trace.findings import ENGINE_WORDS

_WIDTH = 120
_NEAR_THE_BOUND = 0.75
_COLUMNS = {
    "span": "span_us",
    "busy": "busy_us",
    "upload": "h2d_busy_us",
    "kernels": "kernel_busy_us",
    "download": "d2h_busy_us",
    "copy+compute": "copy_compute_us",
    "bound": "perfect_overlap_us",
}
_BOUND_NOTE = (
    "The bound is the busiest engine's time: the best that perfect overlap could give, "
    "ignoring dependencies."
)


def _wrapped(paragraph: str, indent: int = 0) -> list[str]:
    margin = " " * indent
    return textwrap.wrap(
        text.printable(paragraph),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
    )


def title_of(analysis: DeviceAnalysis) -> str:
    title = (
        f"{analysis.range}, device {analysis.device}"
        if analysis.range
        else f"Device {analysis.device}"
    )
    return title + (
        f", mean of {analysis.iterations} timed iterations" if analysis.iterations > 1 else ""
    )


def _summary(analysis: DeviceAnalysis) -> str:
    span, bound = (analysis.figures[name] or 0 for name in ("span_us", "perfect_overlap_us"))
    engine = ENGINE_WORDS[analysis.activity.busiest.name]
    if analysis.activity.engines[analysis.activity.busiest].total == 0:
        return "No kernel and no copy to or from the host ran, so there is nothing to overlap."
    if analysis.findings:
        return (
            f"Perfect overlap could save at most {text.duration(span - bound)}. Where findings "
            "share a gap, their costs overlap."
        )
    if bound >= _NEAR_THE_BOUND * span:
        return (
            f"No findings. It is limited by its {engine}, which run for {bound / span:.0%} of "
            "the span."
        )
    return (
        f"No findings, though the {engine} stand still for {text.duration(span - bound)}: "
        "the work's own dependencies, "
        "or something that this profile does not show, hold them back."
    )


def _section(analysis: DeviceAnalysis) -> Iterator[str]:
    yield text.printable(title_of(analysis))
    overlap = analysis.figures["overlap"]
    times = [text.duration(analysis.figures[name] or 0) for name in _COLUMNS.values()]
    rows = [
        ["", *_COLUMNS, "overlap", "limit"],
        ["", *times, "-" if overlap is None else f"{overlap:.2f}", analysis.limit],
    ]
    yield from text.columns(rows, ">" * len(rows[0]))
    yield from _wrapped(_summary(analysis), 2)
    for rank, finding in enumerate(analysis.findings, start=1):
        yield f"  {rank}. {finding.cause}: {text.duration(finding.cost_us)} at stake"
        yield from _wrapped(finding.evidence, 5)
        yield from _wrapped(f"Fix: {finding.advice}", 5)
    yield ""


def as_text(analyses: list[DeviceAnalysis], notes: list[str]) -> str:
    lines = [line for analysis in analyses for line in _section(analysis)]
    return "\n".join(lines + [line for note in (_BOUND_NOTE, *notes) for line in _wrapped(note)])


def as_json(analyses: list[DeviceAnalysis], notes: list[str]) -> str:
    devices = [
        {
            "device": each.device,
            "range": each.range,
            **each.figures,
            "limit": each.limit,
            "iterations": each.iterations,
            "summary": _summary(each),
        }
        for each in analyses
    ]
    ranked = sorted(
        ((each, finding) for each in analyses for finding in each.findings),
        key=lambda pair: -pair[1].cost_us,
    )
    findings = [
        {key: value for key, value in vars(finding).items() if key != "where"}
        | {"device": each.device, "range": each.range}
        for each, finding in ranked
    ]
    return json.dumps(
        {"devices": devices, "findings": findings, "notes": [_BOUND_NOTE, *notes]}, indent=2
    )
