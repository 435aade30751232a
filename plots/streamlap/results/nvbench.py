"""nvbench's JSON, as the entries that Google Benchmark's would hold."""

from typing import Any

from streamlap.errors import InputError
from streamlap.results.columns import MICROSECONDS_IN

_VERSION = 1
BATCH, CPU_ONLY = "batch", "cpu_only"
# A state's time is the first of these that it has.
_TAGS = {
    "cold": "nv/cold/time/gpu/mean",
    BATCH: "nv/batch/time/gpu/mean",
    CPU_ONLY: "nv/cpu_only/time/cpu/mean",
}
_THROWN = "Unexpected error"  # nvbench records an exception as a skip that begins so


def is_nvbench(document: dict[str, Any]) -> bool:
    return any(isinstance(entry, dict) and "states" in entry for entry in document["benchmarks"])


def _entry(name: str, state: dict[str, Any]) -> dict[str, Any]:
    entry = {"name": name, "run_type": "iteration", "time_unit": "s"}
    if state.get("is_skipped"):
        reason = str(state.get("skip_reason") or "skipped")
        if reason.startswith(_THROWN):
            return entry | {"error_occurred": "true", "error_message": reason}
        return entry | {"skip_message": reason}
    values = {
        summary["tag"]: datum["value"]
        for summary in state.get("summaries") or []
        for datum in summary.get("data") or []
        if datum["name"] == "value"
    }
    times = {timer: float(values[tag]) for timer, tag in _TAGS.items() if values.get(tag)}
    timer = next((timer for timer, time in times.items() if time > 0), next(iter(times), ""))
    batch_us = times.get(BATCH, 0) * MICROSECONDS_IN["s"]
    return entry | {"real_time": times.get(timer), "timer": timer, "batch_us": batch_us}


def as_google_benchmark(document: dict[str, Any]) -> dict[str, Any]:
    """A row for each state, called `BENCHMARK/STATE`."""
    try:
        versions = document["meta"]["version"]
        if (version := versions["json"]["major"]) != _VERSION:
            raise InputError(f"is version {version} of nvbench's JSON, and only {_VERSION} is read")
        context = {
            "gpu": ", ".join(sorted({device["name"] for device in document.get("devices") or []})),
            "library_version": versions.get("nvbench", {}).get("string", ""),
        }
        entries = [
            _entry(f"{benchmark['name']}/{state['name']}", state)
            for benchmark in document["benchmarks"]
            for state in benchmark["states"] or []
        ]
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(f"is damaged, or from an nvbench before 2022: {error!r}") from None
    numbered = [entry | {"family_index": index} for index, entry in enumerate(entries)]
    return {"context": context, "benchmarks": numbered}
