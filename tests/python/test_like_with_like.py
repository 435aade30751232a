"""nvbench's kinds of time and its devices, and what Google Benchmark does with threads."""

import json
import sys

import pytest
from support import as_json, streamlap
from test_false_passes import stock_json

from streamlap.results import threads

TAGS = {
    "cold": "nv/cold/time/gpu/mean",
    "batch": "nv/batch/time/gpu/mean",
    "cpu": "nv/cpu_only/time/cpu/mean",
}


def state(name="Device=0", **seconds):
    summaries = [
        {"tag": TAGS[kind], "data": [{"name": "value", "value": time and str(time)}]}
        for kind, time in seconds.items()
    ]
    return {"name": name, "is_skipped": False, "summaries": summaries}


def nvbench(path, *states):
    document = {
        "meta": {"version": {"json": {"major": 1}}},
        "devices": [{"id": 0, "name": f"GPU {path.stem}"}],
        "benchmarks": [{"name": "sum", "states": states}],
    }
    path.write_text(json.dumps(document))
    return path


def test_nvbench(tmp_path):
    base, new = (
        nvbench(
            tmp_path / name,
            state("Device=0", cold=seconds, batch=1e-6),
            state("Device=1", batch=seconds),
            {"name": "odd", "is_skipped": True, "skip_reason": "no such type", "summaries": None},
            {"name": "big", "is_skipped": True, "skip_reason": "Unexpected error: bad_alloc"},
        )
        for name, seconds in (("a.json", 0.001), ("b.json", 0.002))
    )
    result = as_json("compare", base, new, status=1)
    assert [(row["name"], row["verdict"], row["new_us"]) for row in result["benchmarks"]] == [
        ("sum/Device=0", "regression", pytest.approx(2000)),
        ("sum/Device=1", "regression", pytest.approx(2000)),
        ("sum/big", "error", None),
        ("sum/odd", "skipped", None),
    ]
    assert "The GPU differs: it was GPU a, and is GPU b." in result["notes"]
    new.write_text(new.read_text().replace('"major": 1', '"major": 2'))
    assert "version 2 of nvbench's JSON" in streamlap("compare", base, new, status=2)
    nvbench(new, state(cold="soon"))
    assert "is damaged" in streamlap("compare", base, new, status=2)


@pytest.mark.parametrize("no_cold_time", [{}, {"cold": None}, {"cold": "nan"}])
def test_a_batch_time_is_set_against_a_batch_time(tmp_path, no_cold_time):
    both = nvbench(tmp_path / "both.json", state(cold=20e-6, batch=10e-6))
    batch = nvbench(tmp_path / "batch.json", state(**no_cold_time, batch=15e-6))
    result = as_json("compare", both, batch, status=1)
    assert result["benchmarks"][0]["change"] == pytest.approx(0.5)
    assert "all are judged by their batch time" in result["notes"][0]
    assert as_json("compare", batch, both)["benchmarks"][0]["change"] == pytest.approx(-1 / 3)
    # Within one side too.
    (row,) = as_json("compare", tmp_path, both, status=None)["benchmarks"]
    assert (row["base_us"], row["new_us"]) == pytest.approx((150**0.5, 10))


@pytest.mark.parametrize("kind", ["batch", "cpu"])
def test_times_of_different_kinds_are_not_compared(tmp_path, kind):
    other = state("other", cold=1)
    base = nvbench(tmp_path / "a.json", state(cold=2), other)
    new = nvbench(tmp_path / "b.json", state(**{kind: 1}), other)
    row = as_json("compare", base, new, status=4)["benchmarks"][0]
    assert (row["change"], row["reason"]) == (None, "its runs share no kind of time")


def test_devices_pair_by_position(tmp_path):
    base = nvbench(
        tmp_path / "a.json", state("Device=10 N=1", cold=3), state("Device=4 N=1", cold=1)
    )
    new = nvbench(
        tmp_path / "b.json", state("Device=0 N=1", cold=1.5), state("Device=4 N=1", cold=3)
    )
    rows = as_json("compare", base, new, status=1)["benchmarks"]
    assert {row["name"]: row["change"] for row in rows} == pytest.approx(
        {"sum/Device=0 N=1": 0.5, "sum/Device=4 N=1": 0}
    )
    (row,) = as_json("compare", base, new, "--filter", "Device=0", status=1)["benchmarks"]
    assert row["change"] == pytest.approx(0.5)


def threaded(path, version, us):
    entries = (
        {"name": f"a/manual_time/threads:{n}", "real_time": us if n > 1 else 8} for n in (1, 4)
    )
    return stock_json(
        path, *entries, num_cpus=8, **({"library_version": version} if version else {})
    )


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ((None, 2), ("v1.9.0", 8), 0),
        (("v1.8.5", 2), ("1.10.1-3-gabc", 12), 0.5),
        (("v1.9.5", 8), ("v1.8.4", 4), 1),
        ((None, 2), ("v1.8.4", 8), 3),
        (("v1.9.0", 2), ("v1.9.5", 8), 3),
        (("v0.0.0", 2), ("v1.9.5", 8), 3),
    ],
)
def test_threads_across_google_benchmark_1_9(tmp_path, before, after, change):
    sides = threaded(tmp_path / "a.json", *before), threaded(tmp_path / "b.json", *after)
    result = as_json("compare", *sides, status=int(change > 0))
    assert sorted(row["change"] for row in result["benchmarks"]) == pytest.approx([0, change])
    assert (threads.NOTE in result["notes"]) == (change != 3)


def test_versus_across_google_benchmark_1_9(tmp_path):
    script = tmp_path / "bench.py"
    script.write_text(
        "import shutil, sys\n"
        "print('a/manual_time/threads:4')\n"
        "for flag, _, path in (word.partition('=') for word in sys.argv):\n"
        "    if flag == '--benchmark_out': shutil.copy(sys.argv[1], path)\n"
    )
    files = threaded(tmp_path / "a.json", None, 2), threaded(tmp_path / "b.json", "v1.9.0", 8)
    result = as_json("versus", *(f"{sys.executable} -S {script} {file}" for file in files))
    assert [(row["verdict"], row["base_us"]) for row in result["benchmarks"]] == [
        ("unchanged", pytest.approx(8))
    ]
    assert threads.NOTE in result["notes"]
