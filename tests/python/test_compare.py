import shutil

import pytest
from support import ROW, as_json, streamlap, write_runs

TIME, FLOOR = ROW["real_time"], ROW["link_floor_us"]
FAILS = {"error_occurred": "true", "error_message": "wrong result", "real_time": "", "verified": ""}


@pytest.fixture
def base(tmp_path):
    return write_runs(tmp_path / "base", 5)


@pytest.mark.parametrize(
    ("changes", "verdict", "reason", "status"),
    [
        ({}, "unchanged", "", 0),
        ({"real_time": 1.05 * TIME}, "regression", "against the link floor", 1),
        ({"real_time": 0.9 * TIME}, "improvement", "time -", 0),
        (
            {"real_time": 1.1 * TIME, "link_floor_us": 1.1 * FLOOR},
            "unchanged",
            "the machine changed",
            0,
        ),
        ({"kernel_alone_us": 330}, "regression", "kernel_alone_us +10.0%", 1),
        ({"overlap": 0.4}, "regression", "lost overlap", 1),
        (FAILS, "error", "wrong result", 1),
        ({"verified": "false"}, "error", "not verified", 1),
        ({"skipped": "needs 1 TiB", "real_time": ""}, "skipped", "needs 1 TiB", 2),
    ],
)
def test_verdicts(base, tmp_path, changes, verdict, reason, status):
    (row,) = as_json("compare", base, write_runs(tmp_path / "new", 3, **changes), status=status)[
        "benchmarks"
    ]
    assert (row["name"], row["verdict"]) == ("pipeline/sum", verdict)
    assert reason in row["reason"]
    if verdict not in ("error", "skipped"):
        assert row["change"] == pytest.approx(changes.get("real_time", TIME) / TIME - 1, abs=0.01)


@pytest.mark.parametrize("floor", [50.0, FLOOR, 1.4 * TIME])
def test_a_row_whose_time_stood_still_is_not_blamed_for_a_faster_link(tmp_path, floor):
    before = write_runs(tmp_path / "base", 5, link_floor_us=floor)
    after = write_runs(tmp_path / "new", 3, link_floor_us=0.85 * floor)
    assert "1 unchanged" in streamlap("compare", before, after, "--strict")


def test_missing_and_new_benchmarks(base, tmp_path):
    more = write_runs(tmp_path / "more", 3, others=[{"name": "extra"}])
    assert "1 new" in streamlap("compare", base, more)
    assert "1 missing" in streamlap("compare", more, base, status=1)
    streamlap("compare", more, base, "--allow-missing")
    streamlap("compare", more, base, "--filter", "sum$")


def test_an_old_failure_is_no_regression_and_its_repair_is_no_speed_up(tmp_path):
    broken = write_runs(tmp_path / "broken", 1, others=[{"name": "other"}], **FAILS)
    mended = write_runs(tmp_path / "mended", 1, others=[{"name": "other"}])
    assert "PASS: 1 error" in streamlap("compare", broken, broken)
    assert "PASS: 1 new" in streamlap("compare", broken, mended)


@pytest.mark.parametrize("kind", [{"limit": "launch", "link_floor_us": 50}, {"schedule": "auto"}])
@pytest.mark.parametrize(("runs", "verdict"), [((1, 1), "inconclusive"), ((5, 3), "regression")])
def test_rows_that_differ_between_processes_need_several_runs(tmp_path, kind, runs, verdict):
    before = write_runs(tmp_path / "base", runs[0], **kind)
    after = write_runs(tmp_path / "new", runs[1], **kind, real_time=1.12 * TIME)
    (row,) = as_json("compare", before, after, status=None)["benchmarks"]
    assert row["verdict"] == verdict


def test_one_run_a_side_is_cautious_and_says_what_would_help(tmp_path):
    sides = (
        write_runs(tmp_path / "base", 1, 0),
        write_runs(tmp_path / "new", 1, 0, real_time=1.04 * TIME),
    )
    output = streamlap("compare", *sides)
    assert "1 inconclusive" in output
    assert "runs a side would tell" in output
    streamlap("compare", *sides, "--strict", status=1)


def test_a_copy_of_a_run_is_not_a_second_run(tmp_path):
    folder = write_runs(tmp_path / "base", 1, run_id="one")
    shutil.copy(folder / "run0.csv", folder / "copy.csv")
    assert as_json("compare", folder, folder)["base_runs"] == 1


@pytest.mark.parametrize(
    ("threshold", "status"), [("20%", 0), ("20", 0), ("0.2", 0), ("5%", 1), ("-1", 2), ("nan", 2)]
)
def test_threshold(base, tmp_path, threshold, status):
    streamlap(
        "compare",
        base,
        write_runs(tmp_path / "new", 3, real_time=1.1 * TIME),
        f"--threshold={threshold}",
        status=status,
    )


def test_another_gpu_and_new_warnings_are_pointed_out(base, tmp_path):
    output = streamlap(
        "compare",
        base,
        write_runs(tmp_path / "new", 3, gpu="H200", warnings="clocks are throttled"),
    )
    assert "The GPU differs: it was H100, and is H200" in output
    assert "Only the new runs warn: clocks are throttled" in output


def test_the_worst_comes_first_and_names_stay_text(tmp_path):
    hostile = "a|b <img src=x> [x](y) @team \x1b[2J"
    before = write_runs(tmp_path / "base", 3, others=[{"name": hostile}])
    after = write_runs(
        tmp_path / "new", 3, real_time=1.2 * TIME, others=[{"name": hostile, "real_time": 2 * TIME}]
    )
    assert [row["name"] for row in as_json("compare", before, after, status=1)["benchmarks"]] == [
        hostile,
        "pipeline/sum",
    ]
    assert "\x1b" not in streamlap("compare", before, after, status=1)
    line = streamlap("compare", before, after, "--format", "markdown", status=1).splitlines()[4]
    assert line.count("|") == 7
    assert not set("<[(@") & set(line)


def test_a_row_that_fails_for_another_figure_than_its_time_says_so_first(base, tmp_path):
    def first_words(**changes):
        new = write_runs(tmp_path / "new", 3, 0, **changes)
        return streamlap("compare", base, new, status=1).splitlines()[1].split()[:3]

    fell = {"real_time": 0.97 * TIME}
    assert first_words(**fell, kernel_alone_us=330) == ["regression", "kernel", "+10.0%"]
    assert first_words(**fell, overlap=0.45) == ["regression", "overlap", "-0.50"]
    assert first_words(real_time=1.5 * TIME, kernel_alone_us=330)[1] == "+49.8%"
