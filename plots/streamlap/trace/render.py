"""An analysis for a terminal or a program."""

import textwrap
from collections.abc import Iterator
from typing import Any

from streamlap import text
from streamlap.trace.activity import ENGINE_WORDS
from streamlap.trace.analysis import DeviceAnalysis
from streamlap.trace.copies import Copies, rate_in_words, size_in_words
from streamlap.trace.dependencies import HELD_NS
from streamlap.trace.findings import Finding

_WIDTH = 120
_NEAR_THE_BOUND = 0.75
_TRUSTED_ERROR = 0.02
# Of the span.
_NOTABLE_LEAD_IN, _NOTABLE_IDLE, _NOTABLE_STRETCH = 0.1, 0.1, 0.05
_DIRECTIONS = {
    "h2d": "host to device",
    "d2h": "device to host",
    "d2d": "device to device",
    "peer": "peer to peer",
    "migration": "page faults",
}
_COLUMNS = {
    "span": "span_us",
    "busy": "busy_us",
    "upload": "h2d_busy_us",
    "kernels": "kernel_busy_us",
    "download": "d2h_busy_us",
    "copy+compute": "copy_compute_us",
    "bound": "perfect_overlap_us",
}
_COLUMNS_IF_ANY = {
    "concurrent kernels": "concurrent_kernels_us",
    "collectives": "collective_us",
    "exposed": "exposed_collective_us",
    "migration": "migration_us",
    "left out": "left_out_us",
}
_BOUND_NOTE = (
    "The bound is the longest of the uploads, the downloads, the compute kernels and the "
    "collectives: the best that overlap alone could give. Savings are predictions, from a replay "
    "of the profile with each fix."
)


def wrapped(paragraph: str, indent: int = 0) -> list[str]:
    margin = " " * indent
    return textwrap.wrap(
        text.printable(paragraph),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def place_of(range_name: str | None, device: int) -> str:
    return f"{range_name}, device {device}" if range_name else f"Device {device}"


def title_of(analysis: DeviceAnalysis) -> str:
    return place_of(analysis.range, analysis.device) + (
        f", mean of {analysis.iterations} timed iterations" if analysis.iterations > 1 else ""
    )


def _prediction(analysis: DeviceAnalysis) -> str:
    span, bound, fixed, new_bound, error = (
        analysis.figures[name] or 0
        for name in (
            "span_us",
            "perfect_overlap_us",
            "all_fixes_us",
            "all_fixes_bound_us",
            "replay_error",
        )
    )
    doubt = ", so take its savings as rough" if error > _TRUSTED_ERROR else ""
    lower = f"They shorten the work itself, which lowers the bound to {text.duration(new_bound)}. "
    return (
        f"With all fixes the replay takes {text.duration(fixed)}, {1 - fixed / span:.0%} less. "
        f"{lower * (fixed < bound)}Unchanged, it is {error:.1%} off the span{doubt}."
    )


def _verdict(analysis: DeviceAnalysis) -> str:
    activity = analysis.activity
    engine, span = ENGINE_WORDS[activity.busiest], activity.telling_span
    busy = activity.telling_time(activity.busiest)
    if analysis.findings:
        return _prediction(analysis)
    if activity.outliers.total and not busy:
        return "No findings: nothing ran but a collective that probably waited for another rank."
    if busy == 0:
        return "No kernel and no copy to or from the host ran, so there is nothing to overlap."
    if busy >= _NEAR_THE_BOUND * (span - activity.others_busy.total):
        aside = ", with the outlying collectives set aside" * bool(activity.outliers.total)
        return (
            f"No findings. It is limited by its {engine}, which run for {busy / span:.0%} of "
            f"the span{aside}."
        )
    still = text.duration((span - busy) / 1e3 / analysis.iterations)
    if 2 * activity.idle.total > span - busy:
        return f"No findings, though the {engine} stand still for {still}."
    return (
        f"No findings, though the {engine} stand still for {still}, mostly for other work on the "
        "device that they seem to depend on."
    )


def _unexplained(analysis: DeviceAnalysis) -> Iterator[str]:
    rest, span = analysis.unexplained, analysis.activity.telling_span
    notable = rest.total >= _NOTABLE_IDLE * span or rest.longest >= _NOTABLE_STRETCH * span
    if rest.in_short_gaps >= _NOTABLE_IDLE * span > 0:
        yield (
            "Short gaps between launches take "
            f"{text.duration(rest.in_short_gaps / 1e3 / analysis.iterations)} that no finding "
            "removes."
        )
    if notable and rest.total:
        yield (
            f"The GPU is idle for {text.duration(rest.total / 1e3 / analysis.iterations)} "
            f"({rest.total / analysis.activity.windows.total:.0%} of the span) that is unexplained."
        )
        yield (
            f"The longest such stretch is {text.duration(rest.longest / 1e3)}"
            + f", {text.duration(rest.after / 1e3)} into the span" * bool(rest.after)
            + f", with the host in {' in '.join(rest.places)}" * bool(rest.places)
            + ", before work whose launch is not in the profile" * rest.launch_is_missing
            + "."
        )


def _summary(analysis: DeviceAnalysis) -> str:
    sentences, activity = [_verdict(analysis), *_unexplained(analysis)], analysis.activity
    only_kernels = not (analysis.figures["h2d_busy_us"] or analysis.figures["d2h_busy_us"])
    if only_kernels and activity.kernel_streams > 1 and not activity.concurrent_kernels:
        back_to_back = activity.busy.total >= _NEAR_THE_BOUND * activity.windows.total
        sentences.append(
            f"The kernels of its {activity.kernel_streams} streams never ran at once"
            + ", as when each fills the GPU or the streams share a connection" * back_to_back
            + "."
        )
    lead_in = analysis.lead_in
    if lead_in.nanoseconds > max(_NOTABLE_LEAD_IN * activity.windows.total, HELD_NS):
        sentences.append(
            f"The span leaves out {text.duration(lead_in.nanoseconds / 1e3)} in which the GPU was "
            "idle before the range's first operation"
            + "".join(f", with the host in {name}" for name in lead_in.ranges[:1])
            + "."
        )
    if others := analysis.figures["left_out_us"]:
        sentences.append(f"Work that was left out ran for {text.duration(others)} of the span.")
    return " ".join(sentences)


def _heading(finding: Finding) -> str:
    saving = f"saves {text.duration(finding.saving_us)}"
    if finding.saving_with_others_us is not None:
        saving += f" alone and {text.duration(finding.saving_with_others_us)} with the other fixes"
    return f"{finding.cause}: {saving}; {text.duration(finding.cost_us)} at stake"


def _copy_cells(copies: Copies) -> list[str]:
    rates = (copies.gb_per_s, copies.usual_gb_per_s)
    return [
        "",
        f"  {_DIRECTIONS[copies.direction]}",
        copies.memory,
        f"{copies.count:,.0f}",
        size_in_words(copies.bytes) if copies.bytes else "-",
        text.duration(copies.busy_us),
        *(rate_in_words(rate) if rate else "-" for rate in rates),
    ]


def _section(analysis: DeviceAnalysis) -> Iterator[str]:
    yield text.printable(title_of(analysis))
    figures, overlap = analysis.figures, analysis.figures["overlap"]
    columns = _COLUMNS | {label: key for label, key in _COLUMNS_IF_ANY.items() if figures[key]}
    times = [text.duration(figures[key] or 0) for key in columns.values()]
    rows = [
        ["", *columns, "overlap", "limit"],
        ["", *times, "-" if overlap is None else f"{overlap:.2f}", analysis.limit],
    ]
    yield from text.columns(rows, ">" * len(rows[0]))
    if analysis.copies:
        heading = ["", "copies", "memory", "count", "bytes", "busy", "rate", "usual if pinned"]
        yield from text.columns([heading, *map(_copy_cells, analysis.copies)], "<<<>>>>>")
    yield from wrapped(_summary(analysis), 2)
    for rank, finding in enumerate(analysis.findings, start=1):
        yield f"  {rank}. {_heading(finding)}"
        for paragraph in (finding.evidence, f"Fix: {finding.advice}", finding.assumes):
            yield from wrapped(paragraph, 5)
    yield ""


def as_text(analyses: list[DeviceAnalysis], notes: list[str]) -> str:
    lines = [line for analysis in analyses for line in _section(analysis)]
    return "\n".join(lines + [line for note in (_BOUND_NOTE, *notes) for line in wrapped(note)])


def as_records(analyses: list[DeviceAnalysis], notes: list[str]) -> dict[str, Any]:
    devices = [
        {
            "device": each.device,
            "range": each.range,
            **each.figures,
            "limit": each.limit,
            "iterations": each.iterations,
            "copies": [vars(copies) for copies in each.copies],
            "summary": _summary(each),
        }
        for each in analyses
    ]
    ranked = sorted(
        ((each, finding) for each in analyses for finding in each.findings),
        key=lambda pair: -pair[1].saving_us,
    )
    findings = [
        {key: value for key, value in vars(finding).items() if key not in ("where", "waits_for")}
        | {"device": each.device, "range": each.range}
        for each, finding in ranked
    ]
    return {"devices": devices, "findings": findings, "notes": [_BOUND_NOTE, *notes]}
