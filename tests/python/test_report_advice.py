"""What the report says to do."""

import pytest
from report_rows import MAP, pipeline, printed_advice, text_of_report
from support import ROW, streamlap, write_rows


def auto(time, **cells):
    return pipeline("auto", "pinned", 512, time, speedup=200 / time, **cells)


def test_it_names_memory_plan_gain_and_size(tmp_path):
    rows = [
        pipeline("taper", "pinned", 2**9, 10, speedup=1.01),
        pipeline("taper", "pinned", 2**19, 100, speedup=1.2),
        pipeline("auto", "pinned", 2**29, 1000, speedup=1.5, label="zero_copy; host waits"),
        pipeline("serial", "pageable", 2**19, 500),
        pipeline("auto", "staged", 2**19, 250),
        pipeline("serial", "pageable", 2**29, 8160),
        pipeline("auto", "staged", 2**29, 1020),
        pipeline("", "pinned", 9, 50, family="frames", variant="pipeline", name="frames/a"),
        pipeline("", "pinned", 9, 60, family="frames", variant="by_hand", name="frames/b"),
    ]
    page = text_of_report(tmp_path, rows)
    assert "sum, 1 GiB From pinned memory, use a Pipeline with default options: 1 ms, 1.50" in page
    assert "It pays from 1 MiB (1.20 times, with taper/pinned), and not at 1 KiB." in page
    assert "8.00 times as fast as plain copies" in page
    assert "gains 2.50 times at 1 MiB. It gains under 5% at 1 GiB." in page
    assert "by hand is 1.20 from pinned memory" in page
    assert page.count("pipeline.run(in, out);") == 1
    assert "1.38" not in page.split("Rows")[0]


def test_the_console_gets_the_pages_advice_and_nothing_that_was_not_measured(tmp_path):
    rows = [pipeline("depth", "pinned", 512, 10, speedup=1.02)]
    words = "From pinned memory, keep it simple: no plan that ran beats one stream by 5% at 1 KiB."
    assert words in text_of_report(tmp_path, rows)
    assert words in printed_advice(tmp_path, rows)
    assert printed_advice(tmp_path, [ROW]) == ""


def test_the_advice_alone_needs_no_folder(tmp_path):
    run = write_rows(tmp_path / "run.csv", MAP)
    assert "By hand, use 4 streams" in streamlap("report", run, "--advice")
    assert "give -o DIR" in streamlap("report", run, status=2)
    assert list(tmp_path.iterdir()) == [run]


def test_a_tie_with_one_staged_stream_is_no_advice_to_copy_plainly(tmp_path):
    advice = printed_advice(tmp_path, [pipeline("auto", "staged", 512, 10, speedup=1.01)])
    assert "default options: 10 µs, 1.01 times as fast as one stream with staging" in advice


def test_by_hand_it_takes_the_fewest_streams_within_noise(tmp_path):
    advice = printed_advice(tmp_path, [*MAP, auto(80)])
    assert "By hand, use 4 streams and 16 chunks: 102 µs, 1.96 times" in advice
    assert "overlap 0.91" in advice
    assert "n_streams = 4, n_chunks = 16;" in advice


@pytest.mark.parametrize(
    ("time", "advised", "in_table"),
    [
        (83, "use a Pipeline with default options: 83 µs", "pinned auto 83 µs"),
        (85, "use paced on pinned memory, 3 streams, 32 chunks: 80 µs", "32 chunks 80 µs"),
    ],
)
def test_the_simpler_plan_wins_within_noise_and_the_table_agrees(tmp_path, time, advised, in_table):
    paced = pipeline("paced", "pinned", 512, 80, 3, 32, speedup=2.5, label="down at 27.5 GB/s")
    advice, table = text_of_report(tmp_path, [*MAP, paced, auto(time)]).split("for each problem")
    assert advised in advice
    assert in_table in table.split("Rows")[0]
    assert ("leads by 3.8%, within noise" in advice) == (time == 83)
    assert (".chunks = 32, .download_gbps = 27.5}" in advice) == (time == 85)


@pytest.mark.parametrize(
    ("fastest", "cells"),
    [
        (pipeline("graph", "pinned", 512, 50, 3, 8), {}),
        (pipeline("engines", "registered", 512, 50, 3, 4), {}),
        (pipeline("taper", "pinned", 512, 50, 3, 8), {"variant": "torch"}),
        (pipeline("taper", "pinned", 512, 50, 3, 8), {"warnings": "it cannot be divided"}),
    ],
)
def test_it_leaves_out_what_the_workload_may_not_use(tmp_path, fastest, cells):
    rows = [row | cells for row in (fastest | {"speedup": 4}, auto(90))]
    advice = printed_advice(tmp_path, rows)
    assert "default options: 90 µs" in advice
    assert fastest["schedule"] not in advice
    assert ("like=torch" in advice) == ("variant" in cells)


def test_each_workload_with_a_map_gets_its_own(tmp_path):
    mine = [
        pipeline("serial", "pinned", 512, 200, workload="mine"),
        pipeline("depth", "pinned", 512, 199, 2, 2, workload="mine"),
        pipeline("depth", "pinned", 512, 198, 4, 4, workload="mine"),
    ]
    first, second = printed_advice(tmp_path, [*mine, *MAP]).split("mine, 1 KiB")
    assert "By hand, use 4 streams" in first
    assert "By hand, use one stream" in second


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"bound_efficiency": 0.93}, "Little is left to gain."),
        ({"bound_efficiency": 0.65, "link_floor_us": 98}, "take 98 µs both ways at once."),
        ({"bound_efficiency": 0.65, "link_floor_us": 70}, ""),
        ({"bound_efficiency": 0.65, "link_floor_us": 98, "bytes_d2h": 0}, ""),
    ],
)
def test_it_says_when_little_is_left(tmp_path, cells, words):
    advice = printed_advice(tmp_path, [auto(100, **cells)])
    assert words in advice
    assert ("Little is left" in advice) == bool(words)
