import gzip
import io
import json
import random
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from record_profiles import CAUSES
from simulated_program import DOWN, UP
from support import FIXTURES, as_json, gpu_event, host_event, streamlap, write_trace

from streamlap.trace import analysis, json_stream, profile, read
from streamlap.trace.intervals import Intervals
from streamlap.trace.longest_paths import earliest_times


def test_intervals_agree_with_counting_every_instant():
    chance = random.Random(1)
    window = Intervals.covering([0], [100])
    for _ in range(300):
        starts = np.array([chance.randrange(80) for _ in range(chance.randrange(8))], np.int64)
        ends = starts + [chance.randrange(20) for _ in starts]
        busy = {
            instant
            for start, end in zip(starts, ends, strict=True)
            for instant in range(start, end)
        }
        intervals = Intervals.covering(starts, ends)
        assert intervals.total == len(busy)
        assert intervals.gaps_within(window).total == 100 - len(busy)
        assert intervals.covered(np.array([30]), np.array([60])) == len(busy & set(range(30, 60)))


@pytest.mark.parametrize("seed", range(20))
def test_earliest_times_agree_with_taking_each_edge_in_turn(seed):
    chance, nodes, clock = np.random.default_rng(seed), 30, 1_700_000_000 * 10**9
    target = np.sort(chance.integers(1, nodes, 3 * seed))
    source, weight = chance.integers(0, target), chance.integers(-50, 100, len(target))
    earliest = clock + chance.integers(0, 200, nodes)
    expected = earliest.copy()
    for first, second, between in zip(source, target, weight, strict=True):
        expected[second] = max(expected[second], expected[first] + between)
    assert earliest_times(earliest, source, target, weight).tolist() == expected.tolist()


def test_an_edge_from_a_node_that_is_not_yet_settled_is_ignored():
    source, target, weight = np.array([[0, 2, 1], [1, 1, 2], [5, 50, 7]])
    assert earliest_times(np.zeros(3, int), source, target, weight).tolist() == [0, 5, 12]


def test_json_read_in_pieces_is_the_same_wherever_the_pieces_end(monkeypatch):
    chance = random.Random(2)
    values = [{}, {"a": [{}, {}]}, {"name": '"}, {'}, 12345, "}, {", None, [{"b": 1}, {}]]
    for _ in range(300):
        monkeypatch.setattr(json_stream, "_BLOCK", chance.randrange(1, 200))
        monkeypatch.setattr(json_stream, "_BATCH", chance.randrange(1, 60))
        lists = {key: chance.choices(values, k=chance.randrange(12)) for key in "xy"}
        text = json.dumps(lists, indent=chance.choice([None, 1]))
        stream = json_stream.JsonStream(io.StringIO(text))
        assert {key: list(stream.elements()) for key in stream.keys()} == lists  # noqa: SIM118


@pytest.mark.parametrize("cause", CAUSES)
def test_a_planted_cause_is_ranked_first(cause):
    result = as_json("trace", FIXTURES / f"{cause}.sqlite")
    first = result["findings"][0]
    assert first["cause"] == cause
    assert 0 < first["cost_us"] <= result["devices"][0]["span_us"]
    assert first["ranges"] == ["read input"] * (cause == "host_work") + ["pipeline"]
    assert first["advice"]
    if cause == "blocking_call":
        assert "cudaFree x15" in first["evidence"]


def test_a_healthy_pipeline_gets_no_finding_and_is_told_its_limit():
    result = as_json("trace", FIXTURES / "healthy.sqlite")
    assert (result["findings"], result["devices"][0]["limit"]) == ([], "h2d")
    assert "limited by its uploads" in streamlap("trace", FIXTURES / "healthy.sqlite")


def pipeline(start, chunks, first_call):
    """Equal stages of 100 µs, issued at once and then waited for."""
    events = []
    for chunk in range(chunks):
        for stage, (category, name) in enumerate(
            (("gpu_memcpy", UP), ("kernel", "k"), ("gpu_memcpy", DOWN))
        ):
            call = first_call + 3 * chunk + stage
            events.append(
                host_event(
                    "cudaLaunchKernel" if stage == 1 else "cudaMemcpyAsync",
                    start + call - first_call,
                    1,
                    call,
                )
            )
            events.append(
                gpu_event(
                    category, name, start + 5 + 100 * (chunk + stage), 100, 20 + chunk % 4, call
                )
            )
    return [
        *events,
        host_event(
            "cudaDeviceSynchronize", start + 3 * chunks, 100 * (chunks + 2) + 8 - 3 * chunks
        ),
    ]


@pytest.mark.parametrize(("chunks", "causes"), [(16, []), (3, ["blocking_call", "few_chunks"])])
def test_a_wait_that_ends_a_long_pipeline_is_no_fault(tmp_path, chunks, causes):
    events = [
        event
        for turn in range(5)
        for event in pipeline(turn * (100 * (chunks + 2) + 10), chunks, 100 * turn)
    ]
    assert [
        finding["cause"]
        for finding in as_json("trace", write_trace(tmp_path / "t.json", events))["findings"]
    ] == causes


def test_figures_are_exact_for_each_device_at_a_late_clock(tmp_path):
    events = [
        gpu_event("gpu_memcpy", UP, "T0.001", 10),
        gpu_event("kernel", "k", "T4.002", 8, 14),
        gpu_event("gpu_memcpy", DOWN, "T9.001", 4, 15),
        gpu_event("gpu_memset", "Memset", "T9.001", 6),
        gpu_event("gpu_user_annotation", "not work", "T0.001", 99),
        gpu_event("kernel", "k", "T0.001", 3, device=1),
    ]
    path = write_trace(tmp_path / "t.json", events)
    plain = (
        path.read_text()
        .replace('"T', "171286740234000")
        .replace('001",', "001,")
        .replace('002",', "002,")
    )
    path.write_bytes(gzip.compress(plain.encode()))
    first, second = as_json("trace", path)["devices"]
    expected = {
        "span_us": 15,
        "busy_us": 15,
        "h2d_busy_us": 10,
        "kernel_busy_us": 8,
        "d2h_busy_us": 4,
        "copy_compute_us": 8,
        "overlap": 0.75,
        "perfect_overlap_us": 10,
    }
    assert {key: first[key] for key in expected} == expected
    assert (second["device"], second["busy_us"], second["overlap"]) == (1, 3, None)


def test_a_profile_of_the_suite_gives_a_row_a_case_for_one_iteration():
    rows = as_json("trace", FIXTURES / "suite.sqlite", "--by-range")["devices"]
    assert [row["range"].split("/")[3:5] for row in rows] == [
        ["depth", "pinned"],
        ["graph", "pinned"],
        ["depth", "staged"],
    ]
    # Each uploads the same 32 MiB, the last from several threads.
    assert [row["h2d_busy_us"] for row in rows] == pytest.approx(
        [rows[0]["h2d_busy_us"]] * 3, rel=0.15
    )
    assert {row["iterations"] for row in rows} == {3}


def test_the_csv_report_is_read_and_says_what_it_cannot_show(tmp_path):
    original = FIXTURES / "pageable_copy.csv"
    result = as_json("trace", original)
    assert result["findings"][0]["cause"] == "pageable_copy"
    assert any("cannot show synchronous_copy" in note for note in result["notes"])
    # It has the warm-up too, so twice the kernels of the cut-down export.
    export = as_json("trace", FIXTURES / "pageable_copy.sqlite")
    assert result["devices"][0]["kernel_busy_us"] == pytest.approx(
        2 * export["devices"][0]["kernel_busy_us"], rel=0.01
    )
    (tmp_path / "saved.csv").write_text(
        "\ufeffProcessing...\n" + original.read_text().replace(",", ";").replace("\n", "\r\n")
    )
    assert as_json("trace", tmp_path / "saved.csv") == result


def altered_export(path, script):
    shutil.copy(FIXTURES / "healthy.sqlite", path)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def test_absent_tables_and_columns_are_borne_and_the_file_is_left_alone(tmp_path):
    script = (
        "DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME; ALTER TABLE "
        "CUPTI_ACTIVITY_KIND_MEMCPY DROP COLUMN srcKind"
    )
    path = altered_export(tmp_path / "odd? #name.sqlite", script)
    before = path.read_bytes()
    (device,), (clean,) = (
        as_json("trace", each)["devices"] for each in (path, FIXTURES / "healthy.sqlite")
    )
    assert [each["memory"] for each in device["copies"]] == ["unknown", "pinned"]
    assert device | {"copies": None} == clean | {"copies": None}
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ((FIXTURES / "healthy.sqlite").read_bytes()[:20000], "cut off"),
        ((FIXTURES / "healthy.sqlite").read_bytes()[:16384], "cut off"),
        ((FIXTURES / "pageable_copy.csv").read_bytes()[:1000], "cut off"),
        (b'{"traceEvents": [{"ph": "X", ', "cut off"),
        (gzip.compress(b'{"traceEvents": []}')[:-9], "cut off"),
        (b'{"traceEvents": [{"ph": "X", "cat": "cpu_op", "ts": 1, "dur": 1}]}', "no GPU work"),
        (
            b'{"traceEvents": [{"ph": "X", "cat": "kernel", "ts": "soon", "dur": 1}]}',
            "damaged event",
        ),
        (b'{"benchmarks": []}', "not a Chrome trace"),
        (b"name,real_time\n", "not a profile"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_profile_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "profile").write_bytes(content)
    assert cause in streamlap("trace", tmp_path / "profile", status=2)


def test_another_database_and_an_export_without_gpu_work_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE notes (body)")
    assert "not an Nsight Systems export" in streamlap("trace", tmp_path / "other.db", status=2)
    idle = altered_export(
        tmp_path / "idle.sqlite",
        "DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; DROP TABLE CUPTI_ACTIVITY_KIND_MEMCPY",
    )
    assert "no GPU work" in streamlap("trace", idle, status=2)


def test_limits_hold_also_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "LARGEST_JSON", 1000)
    monkeypatch.setattr(profile, "MOST_OPERATIONS", 10)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b" " * 2000))
    assert "unpacks to more than" in streamlap("trace", tmp_path / "bomb.gz", status=2)
    assert "limit of 10 GPU operations" in streamlap("trace", FIXTURES / "healthy.sqlite", status=2)


def test_names_that_would_fill_the_memory_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(profile, "MOST_NAME_MIB", 0)
    events = [gpu_event("kernel", f"{index:0300}", 10 + index, 1) for index in range(4000)]
    output = streamlap("trace", write_trace(tmp_path / "t.json", events), status=2)
    assert "MiB of different names" in output


def test_too_many_devices_and_rows_that_overlap_too_much_are_refused(tmp_path, monkeypatch):
    events = [gpu_event("kernel", "k", 10, 1, device=number) for number in range(300)]
    assert "300 devices" in streamlap("trace", write_trace(tmp_path / "t.json", events), status=2)
    monkeypatch.setattr(analysis, "MOST_REPLAYED", 600)
    output = streamlap("trace", FIXTURES / "suite.sqlite", "--by-range", status=2)
    assert "choose fewer with --range" in output


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("picture", "noted"), [("plot.png", True), ("plot.svg", False)])
def test_a_plot_says_in_our_words_that_its_font_lacks_a_script(tmp_path, picture, noted):
    events = [
        host_event("卷积", 0, 50, category="user_annotation"),
        host_event("cudaLaunchKernel", 1, 4, correlation=1),
        gpu_event("kernel", "k", 6, 10, correlation=1),
    ]
    trace = write_trace(tmp_path / "t.json", events)
    output = streamlap("trace", trace, "--by-range", "--plot", tmp_path / picture)
    assert ("font lacks" in output) == noted


def test_the_plot_marks_findings_and_stays_small_with_many_operations(tmp_path):
    events = [gpu_event("kernel", "k", 10 * index, 2, stream=index % 20) for index in range(20_000)]
    streamlap("trace", write_trace(tmp_path / "t.json", events), "--plot", tmp_path / "plot.svg")
    picture = (tmp_path / "plot.svg").read_text()
    assert "small_chunks" in picture
    assert "8 more" in picture
    assert "Replay with all fixes (a prediction)" in picture
    assert len(picture) < 500_000
    assert "cannot write" in streamlap(
        "trace", tmp_path / "t.json", "--plot", tmp_path / "no" / "plot.png", status=2
    )
