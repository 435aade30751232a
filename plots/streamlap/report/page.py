"""Puts the advice, findings, figures and rows on one page."""

import base64
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from streamlap import style, text
from streamlap.errors import InputError
from streamlap.report import family_figures, pipeline_figures
from streamlap.report.advice import advice, advice_as_text
from streamlap.report.cases import latest_rows, lead_efficiency, summarise_cases
from streamlap.report.findings import best_kernels, best_pipelines, past_the_bound, several_kernels
from streamlap.report.history import history
from streamlap.report.kernel_sweeps import kernel_sweeps
from streamlap.report.stream_map import streams_by_chunks
from streamlap.results.load import load
from streamlap.results.rows import FAILED, MEASURED, warnings_in

_MAX_TABLE_ROWS = 5000
# Release 0.1 said this of its own grid, which is no news about the machine.
_OWN_STREAM_COUNTS = "some cases have more streams than"
# As the binary names a case's timeline.
_NOT_IN_FILE_NAMES = re.compile(r"[^\w\x80-\U0010ffff]", re.ASCII)


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    caption: str
    svg: bytes

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def timeline_files(runs: list[Path], cases: pd.DataFrame) -> dict[str, Path]:
    folders = [run if run.is_dir() else run.parent for run in runs]
    found = {
        path.stem: path
        for folder in folders
        for pattern in ("*/timelines/*.json", "timelines/*.json")
        for path in sorted(folder.glob(pattern))
    }
    return {
        name: found[stem]
        for name in cases["name"]
        if (stem := _NOT_IN_FILE_NAMES.sub("-", name)) in found
    }


def _figures(
    runs: list[Path], rows: pd.DataFrame, cases: pd.DataFrame
) -> Iterator[tuple[str, str, str, Figure | None]]:
    yield (
        "timeline",
        "One stream, and overlapped",
        "What each engine did in a traced pass, on one time axis.",
        pipeline_figures.timelines(cases, timeline_files(runs, cases)),
    )
    yield (
        "streams_by_chunks",
        "How many streams and chunks",
        "From pinned memory, with each chunk's upload, kernel and download on the streams in turn. "
        "The frame marks the fewest streams and chunks within 5% of the best time. Overlap is 0 if "
        "copies and kernels run in turn, and 1 if all hide behind the busiest.",
        streams_by_chunks(cases),
    )
    yield (
        "streams",
        "Time against streams",
        "Pinned memory, with the fewest chunks that were run for each stream count.",
        pipeline_figures.time_against_streams(cases),
    )
    yield (
        "work_dial",
        "Light and heavy kernels",
        "Overlap gains most where the kernel and the copies take equally long.",
        pipeline_figures.work_dial(cases),
    )
    yield (
        "link",
        "Transfer speed against size",
        "One copy and the wait for it. Pageable is cudaMemcpyAsync, and staged is the library on "
        "the same memory. A fill that sends fewer bytes than it reads can pass pinned memory.",
        family_figures.link_bandwidth(cases),
    )
    yield (
        "contended",
        "Staging on a busy machine",
        "The library against plain copies from pageable memory, timed in alternation.",
        family_figures.contended(cases),
    )
    yield (
        "kernels",
        "Kernel ladders",
        "1 is each byte moved once, at the speed of a device copy. A kernel with much to compute "
        "stays below it.",
        family_figures.kernel_variants(cases),
    )
    yield (
        "kernel_inputs",
        "Kernels on other inputs",
        "The fastest variant that ran on each, on the same scale.",
        family_figures.kernel_inputs(cases),
    )
    yield (
        "kernel_sweeps",
        "Against channels and radius",
        "Each point is one shape. A sample that is too large for the chip is walked back.",
        kernel_sweeps(cases),
    )
    yield (
        "shared_memory",
        "Static against dynamic shared memory",
        "Pairs differ only in the declaration, except that dynamic_runtime also learns its "
        "radius at run time.",
        family_figures.static_against_dynamic(cases),
    )
    yield (
        "timers",
        "Timer errors",
        "A clock that does not wait for the kernel runs off the bottom.",
        family_figures.timer_errors(cases),
    )
    yield (
        "hazards",
        "Hazards",
        "Two kernels on two streams: 2 is concurrent, and 1 is in turn.",
        family_figures.hazards(cases),
    )
    yield (
        "model",
        "Predicted against measured",
        "Each prediction was made before its case ran.",
        pipeline_figures.predicted_against_measured(cases),
    )
    yield (
        "benchmarks",
        "Benchmarks",
        "The longest, by median time.",
        family_figures.other_benchmarks(cases),
    )
    yield (
        "history",
        "History",
        "A cross marks a regression against the point before it.",
        history(rows, cases),
    )


def as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _render(rows: pd.DataFrame, cases: pd.DataFrame, sections: list[Section], note: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamlap", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["duration"] = partial(text.cell, show=text.duration)
    environment.filters["ratio"] = partial(text.cell, show="{:.2f}".format)
    return environment.get_template("report.html").render(
        note=note,
        run=rows.iloc[-1],
        runs=text.plural(rows["run"].nunique(), "run"),
        advice=advice(cases),
        pipelines=best_pipelines(cases)[:_MAX_TABLE_ROWS],
        kernels=best_kernels(cases),
        several_kernels=several_kernels(cases)[:_MAX_TABLE_ROWS],
        past_the_bound=past_the_bound(cases),
        has_bound=lead_efficiency(cases)[2] == "bound",
        warnings=sorted(
            warning for warning in warnings_in(rows) if not warning.startswith(_OWN_STREAM_COUNTS)
        ),
        unmeasured=rows[rows["status"] != MEASURED]
        .assign(failed=lambda rows: rows["status"] == FAILED)
        .drop_duplicates("key")
        .head(_MAX_TABLE_ROWS)
        .to_dict("records"),
        sections=sections,
        case_count=len(cases),
        cases=cases.head(_MAX_TABLE_ROWS).to_dict("records"),
    )


def advice_for(runs: list[Path]) -> str:
    return advice_as_text(summarise_cases(latest_rows(load(runs, detailed=True))))


def write_report(runs: list[Path], folder: Path, note: str = "") -> tuple[Path, str]:
    """Returns the page's path, and the advice that it opens with."""
    rows = load(runs, detailed=True)
    latest = latest_rows(rows)
    cases = summarise_cases(latest)
    with style.house_style():
        sections = [
            Section(name, title, caption, as_svg(figure))
            for name, title, caption, figure in _figures(runs, rows, cases)
            if figure
        ]
    page = folder / "report.html"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for section in sections:
            (folder / f"{section.name}.svg").write_bytes(section.svg)
        page.write_text(_render(latest, cases, sections, note), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return page, advice_as_text(cases)
