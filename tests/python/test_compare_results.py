"""When `compare` passes, fails and is undecided, on recorded runs too."""

import json

import pytest
from support import FIXTURES, RECORDED, ROW, as_json, streamlap, write_rows, write_runs
from test_false_passes import stock_csv, stock_json, verdicts

from gate_rates import measure, splits
from streamlap.compare.comparison import Policy
from streamlap.compare.judge import compare
from streamlap.results.load import load
from streamlap.verdict import Result

TIME, FLOOR = ROW["real_time"], ROW["link_floor_us"]
GATE = RECORDED / "gate"
LAUNCH_BOUND = {"limit": "launch", "link_floor_us": 50}
TIME_ONLY = {"link_floor_us": "", "kernel_alone_us": "", "overlap": ""}


@pytest.mark.parametrize(
    ("runs", "factor", "word", "status"),
    [
        (3, 1.1, "PASS", 0),
        (1, 1.2, "UNDECIDED", 4),
        (1, 1.3, "UNDECIDED", 4),
        (1, 3, "UNDECIDED", 4),
        (2, 3, "FAIL", 1),
        (3, 1.3, "FAIL", 1),
    ],
)
def test_a_noisy_row_that_reads_slower(tmp_path, runs, factor, word, status):
    sides = (
        write_runs(tmp_path / "base", runs, **LAUNCH_BOUND),
        write_runs(tmp_path / "new", runs, **LAUNCH_BOUND, real_time=factor * TIME),
    )
    result = as_json("compare", *sides, status=status)
    assert (result["result"], result["failed"]) == (word, status != 0)
    assert result["benchmarks"][0]["undecided"] == (status == 4)
    last_line = streamlap("compare", *sides, status=status).splitlines()[-1]
    assert last_line.startswith(f"{word}: ")
    assert ("give each side 3 or more runs" in last_line) == (status == 4)
    streamlap("compare", *sides, "--strict", status=1)
    streamlap("compare", *sides, "--threshold", "250%")


def test_one_new_run_that_would_fail_for_its_time_alone_is_undecided(tmp_path):
    base = write_runs(tmp_path / "base", 3)
    new = write_runs(tmp_path / "new", 1, real_time=1.2 * TIME)
    assert "a second would tell" in streamlap("compare", base, new, status=4)
    streamlap("compare", base, write_runs(tmp_path / "two", 2, real_time=1.2 * TIME), status=1)
    assert "lost overlap" in streamlap(
        "compare", base, write_runs(tmp_path / "serial", 1, real_time=2 * TIME, overlap=0), status=1
    )


def test_a_doubled_time_does_not_pass_because_its_floor_doubled_too(tmp_path):
    base = write_runs(tmp_path / "base", 3)
    new = write_runs(tmp_path / "new", 3, real_time=2 * TIME, link_floor_us=2 * FLOOR)
    assert "the machine, or the build?" in streamlap("compare", base, new, status=4)


def test_a_slow_link_under_the_base_does_not_hide_a_doubled_time(tmp_path):
    base = write_runs(tmp_path / "base", 3, real_time=2 * TIME, link_floor_us=2 * FLOOR)
    new = write_runs(tmp_path / "new", 3, real_time=2 * TIME)
    assert "the machine, or the build?" in streamlap("compare", base, new, status=4)


def compare_runs(folder, before, after, status, **cells):
    """Each side is a list of the cells that differ between its runs."""
    for side, runs in (("base", before), ("new", after)):
        for number, run in enumerate(runs):
            write_rows(folder / side / f"{number}.csv", [ROW | cells | run])
        write_rows(folder / side / "others.csv", [ROW | {"name": f"more/{n}"} for n in range(30)])
    streamlap("compare", folder / "base", folder / "new", status=status)


@pytest.mark.parametrize(
    ("slower_by", "status"), [(0.5 * FLOOR, 0), (FLOOR, 4)], ids=["the link's", "more"]
)
def test_time_that_a_slower_link_accounts_for_is_in_no_doubt(tmp_path, slower_by, status):
    slow = [
        {"real_time": TIME + k * slower_by, "link_floor_us": 1.5 * FLOOR} for k in (1, 0.8, 1.1)
    ]
    compare_runs(tmp_path, 3 * [{}], slow, status)


CALM = 3 * [(10, 1)]  # each run's time, and its core's slowdown


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        (CALM, [(11, 1), (30, 6), (25, 4)], 0),
        (CALM, [(11, 1), (30, 1), (25, 1)], 4),
        (CALM, [(13, 1.7), (15, 1.8), (12, 1.4)], 0),
        (CALM, [(14, 1), (14, 5), (14, 1.2)], 1),
        (CALM, 3 * [(14, 1.4)], 4),
        (CALM, [(20, 5), (40, 9), (25, 6)], 4),
        ([(14, 2), (21, 3), (41, 8)], 3 * [(20, 1)], 4),
        (3 * [(20, 6)], 3 * [(20, 1)], 4),
        (3 * [(10, "")], 3 * [(14, 1.4)], 1),
    ],
    ids=[
        "two slow moments",
        "two slow runs",
        "a shared core",
        "slower on a calm core too",
        "beyond noise",
        "doubled on slow cores",
        "doubled after slow moments",
        "doubled after a slow spell",
        "a base without the column",
    ],
)
def test_a_slow_core_neither_fails_a_row_nor_hides_it(tmp_path, before, after, status):
    sides = (
        [{"real_time": us, "core_slowdown": core} for us, core in runs] for runs in (before, after)
    )
    compare_runs(tmp_path, *sides, status, **TIME_ONLY, name="sync/wait")


@pytest.mark.parametrize(("core", "status"), [(1, 1), (1.4, 0)])
def test_overlap_that_slow_launches_lose_is_not_the_builds(tmp_path, core, status):
    before, after = {"overlap": 0.6, "core_slowdown": 1}, {"overlap": 0, "core_slowdown": core}
    compare_runs(tmp_path, 3 * [before], 3 * [after], status, **LAUNCH_BOUND)


@pytest.mark.parametrize("runs", [1, 2])
def test_few_base_runs_that_launches_limit_clear_nothing(tmp_path, runs):
    base = write_runs(tmp_path / "base", runs, **LAUNCH_BOUND, real_time=4 * TIME)
    new = write_runs(tmp_path / "new", 3, **LAUNCH_BOUND, real_time=2 * TIME)
    assert "could hide a doubled time" in streamlap("compare", base, new, status=4)


def test_a_tuner_may_give_up_overlap_that_gains_no_time(tmp_path):
    base = write_runs(tmp_path / "base", 3, schedule="auto")
    streamlap(
        "compare", base, write_runs(tmp_path / "new", 3, schedule="auto", overlap=0), "--strict"
    )


def test_one_slow_process_of_the_base_does_not_hide_a_doubled_wait(tmp_path):
    def side(folder, runs, us):
        return write_runs(tmp_path / folder, runs, **TIME_ONLY, name="sync/wait", real_time=us)

    base = side("base", 1, 65)
    assert "could hide a doubled time" in streamlap("compare", base, side("new", 1, 64), status=4)
    streamlap("compare", base, base)
    streamlap("compare", side("three", 3, 65), tmp_path / "new")


@pytest.mark.parametrize(
    ("name", "before", "after", "status"),
    [
        ("sync/wait", (33, 33, 34), (33, 61, 65), 0),
        ("sync/wait", (33, 60, 61), (65, 66, 66), 4),
        ("link/pageable", (337, 339, 344), (414, 495, 502), 4),
        ("link/pageable", (207, 247, 251), (210, 339, 344), 0),
        ("other", (33, 33, 34), (33, 61, 65), 4),
        ("sync/wait", (4, 4, 17), (8, 8, 8), 4),
    ],
)
def test_slow_processes_of_a_kind_that_has_them_are_discounted(
    tmp_path, name, before, after, status
):
    sides = ([{"real_time": us} for us in times] for times in (before, after))
    compare_runs(tmp_path, *sides, status, **TIME_ONLY, name=name)


def test_a_row_that_only_the_base_measured_is_undecided(tmp_path):
    base = write_runs(tmp_path / "base", 1, others=[{"name": "b"}])
    skipped = {"name": "b", "skipped": "needs 1 TiB", "real_time": ""}
    new = write_runs(tmp_path / "new", 1, others=[skipped])
    assert "or give --allow-missing" in streamlap("compare", base, new, status=4)
    streamlap("compare", base, new, "--allow-missing")
    streamlap("compare", new, new)


def test_a_kernel_fails_from_single_runs_among_any_number_of_rows(tmp_path):
    others = [(f"kernel/{number}", 9, 50) for number in range(20_000)]
    base, new = (stock_csv(tmp_path / f"{us}.csv", ("kernel/a", 9, us), *others) for us in (10, 11))
    assert "1 regression" in streamlap("compare", base, new, status=1)


@pytest.mark.parametrize(("name", "status"), [("a", 4), ("a/manual_time", 1)])
def test_single_runs_prove_less_of_a_time_that_the_cpu_takes(tmp_path, name, status):
    base, new = (stock_csv(tmp_path / f"{us}.csv", (name, 9, us)) for us in (10, 15))
    streamlap("compare", base, new, status=status)


QUIET, BUSY, ASLEEP = (10, 10), (20, 10), (100, 1)  # real and CPU time


@pytest.mark.parametrize(
    ("before", "after", "others", "verdict", "status"),
    [
        (QUIET, BUSY, (QUIET, (11, 10)), "inconclusive", 4),
        (QUIET, (40, 20), (QUIET, (11, 10)), "regression", 1),
        (BUSY, (20, 20), (QUIET, QUIET), "inconclusive", 4),
        (BUSY, BUSY, (BUSY, QUIET), "inconclusive", 4),
        (BUSY, QUIET, (BUSY, QUIET), "improvement", 0),
        (QUIET, BUSY, (QUIET, QUIET), "regression", 1),
        (ASLEEP, (200, 1), (ASLEEP, (110, 1)), "regression", 1),
        (ASLEEP, (100, 2), (ASLEEP, ASLEEP), "unchanged", 0),
    ],
    ids=["blamed", "slower", "hidden", "hidden wait", "freed", "wait", "longer sleep", "sleep"],
)
def test_busy_cores_neither_fail_a_row_nor_hide_it(
    tmp_path, before, after, others, verdict, status
):
    for side, *times in zip(("base", "new"), (before, after), others, strict=True):
        (tmp_path / side).mkdir()
        entries = [
            {"name": name, "real_time": real, "cpu_time": cpu}
            for name, (real, cpu) in zip("abcdefgh", [times[0]] + 7 * [times[1]], strict=True)
        ]
        for run in range(3):
            stock_json(tmp_path / side / f"{run}.json", *entries)
    assert verdicts(tmp_path / "base", tmp_path / "new", status=status)["a"] == verdict


def test_json_has_a_rows_kind_in_its_name(tmp_path):
    for us in (10, 15):
        entry = {"name": "link/h2d/pageable/manual_time", "real_time": us, "time_unit": "ms"}
        (tmp_path / f"{us}.json").write_text(json.dumps({"benchmarks": [entry]}))
    streamlap("compare", tmp_path / "10.json", tmp_path / "15.json", status=4)


def test_two_recorded_single_runs_of_one_commit_do_not_fail():
    files = sorted((GATE / "single").iterdir())
    for sides in (files, files[::-1]):
        assert "or give --allow-missing" in streamlap("compare", *sides, status=4)


@pytest.mark.parametrize(
    ("before", "after", "status"), [("a", "a", 4), ("a", "b", 1), ("a-dirty", "a-dirty", 1)]
)
def test_a_missing_row_fails_unless_the_commit_is_the_same(tmp_path, before, after, status):
    base = write_runs(tmp_path / "base", 1, others=[{"name": "b", "commit": before}], commit=before)
    streamlap("compare", base, write_runs(tmp_path / "new", 1, commit=after), status=status)


def test_recorded_single_runs_never_pass_a_doubled_row_and_fail_a_slower_kernel():
    rows = load([GATE / "held_out"])
    rates = measure(rows, splits(rows, 1, 1, 20), 0.1)
    assert not any(passes.any() for passes in rates.doubled_passes)
    assert rates.results[Result.FAIL] == 0
    assert all(caught.filter(regex="^kernel/").sum() == 7 for caught in rates.caught)


@pytest.mark.parametrize("recording", ["suite_a", "suite_b", "suite_c", "suite_d"])
def test_single_runs_of_the_whole_suite_fail_for_a_slower_kernel_and_not_for_the_host(recording):
    rows = load([GATE / recording])
    if recording == "suite_a":  # recorded with an inherited route, and with cudaMalloc in the time
        rows = rows[~rows["name"].str.contains("full_gpu|pixel_loss/thrust")]
    rates = measure(rows, splits(rows, 1, 1, 30), 0.1)
    assert rates.results[Result.FAIL] == 0
    assert not any(passes.any() for passes in rates.doubled_passes)
    assert all(caught.filter(regex="^kernel/").all() for caught in rates.caught)


def test_three_runs_in_one_slow_spell_do_not_fail():
    rows = load([GATE / "suite_b"])
    assert measure(rows, splits(rows, 3, 3, 20), 0.05).results[Result.FAIL] == 0


@pytest.mark.parametrize(("recording", "undecided"), [("suite_d", 5), ("host_rows_b", 3)])
def test_three_runs_that_say_how_slow_their_cores_were_pass_no_doubled_row(recording, undecided):
    rows = load([GATE / recording])
    rates = measure(rows, splits(rows, 3, 3, 20), 0.05)
    assert rates.results[Result.FAIL] == 0
    assert rates.results[Result.UNDECIDED] <= undecided
    assert not any(passes.any() for passes in rates.doubled_passes)


def test_recorded_runs_on_busy_cores_do_not_fail():
    rows = load([RECORDED.parent / "cpu" / "busy_cores"])
    rates = measure(rows, splits(rows, 3, 3, 20), 0.05)
    assert rates.results[Result.FAIL] == 0
    assert not any(passes.any() for passes in rates.doubled_passes)


def test_rates_on_recorded_stock_runs():
    rows = load([FIXTURES / "noise"])
    rates = measure(rows, splits(rows, 5, 3, 20), 0.05)
    assert rates.results == {Result.PASS: 20}
    assert sum(caught.mean() for caught in rates.caught) / 20 >= 0.8


def test_single_stock_runs_with_a_floor_pass_unchanged_and_not_a_quarter_slower():
    rows = load([FIXTURES / "noise"])
    for choice in splits(rows, 1, 1, 20):
        base, new = (rows[rows["run"].isin(runs)] for runs in choice)
        assert compare(base, new, Policy()).result is Result.PASS
        slower = compare(base, new.assign(real_time=1.25 * new["real_time"]), Policy())
        assert slower.benchmarks["undecided"].all()
