"""Inputs on which a gate could pass though something got slower, or fail for another cause."""

import json
import shutil

import pytest
from support import RECORDED, ROW, as_json, streamlap, write_rows, write_runs

from streamlap.results.load import load

TIME = ROW["real_time"]
HEADER = "name,iterations,real_time,time_unit\n"


def stock_csv(path, *rows):
    path.write_text(HEADER + "".join(f"{name},{count},{time},us\n" for name, count, time in rows))
    return path


def stock_json(path, *entries, **context):
    benchmarks = [{"name": "a", "time_unit": "us"} | entry for entry in entries]
    path.write_text(json.dumps({"context": context, "benchmarks": benchmarks}))
    return path


def verdicts(*arguments, status):
    rows = as_json("compare", *arguments, status=status)["benchmarks"]
    return {row["name"]: row["verdict"] for row in rows}


SECOND_IS_SLOWER = {"a": "unchanged", "a #2": "regression"}


@pytest.mark.parametrize(
    "numbering",
    [
        lambda index, side: {"family_index": index + 5 * side},
        lambda index, side: {"family_index": 0, "per_family_instance_index": index},
        lambda index, side: {"repetition_index": 0},
        lambda index, side: {},
    ],
)
def test_two_benchmarks_of_one_name_in_json(tmp_path, numbering):
    sides = [
        stock_json(
            tmp_path / f"{side}.json",
            *({"real_time": time} | numbering(index, side) for index, time in enumerate(times)),
        )
        for side, times in enumerate([(10, 1000), (10, 3000)])
    ]
    assert verdicts(*sides, status=1) == SECOND_IS_SLOWER


def repeated(time):
    return [("a", 9, time)] * 2 + [("a_mean", 2, time), ("a_stddev", 2, 0)]


@pytest.mark.parametrize(
    "rows",
    [
        lambda time: [("a", 9, 10), ("a", 9, time)],
        lambda time: [("a", 900, 10), ("b", 9, 1), ("a", 901, time / 2)],
        lambda time: repeated(10) + repeated(time),
        lambda time: repeated(10)[2:] + repeated(time)[2:],
    ],
)
def test_two_benchmarks_of_one_name_in_csv(tmp_path, rows):
    base, new = (stock_csv(tmp_path / f"{time}.csv", *rows(time)) for time in (12, 30))
    assert verdicts(base, new, "--filter", "a", status=1) == SECOND_IS_SLOWER


def test_repetitions_and_joined_runs_stay_one_benchmark(tmp_path):
    file = stock_csv(tmp_path / "run.csv", ("a", 9, 10), ("a", 9, 11))
    file.write_text(f"{file.read_text()}\ufeff{HEADER}a,8,12,us\n")
    result = as_json("compare", file, file)
    assert (len(result["benchmarks"]), result["base_runs"]) == (1, 2)


@pytest.mark.parametrize("name", ["name", "signal_RMS", "a_fast", "s_stddev", "s_mean"])
def test_a_name_that_looks_like_a_header_or_a_statistic(tmp_path, name):
    others = [row for row in [("s_mean", 70, 1), ("s_stddev", 80, 1)] if row[0] != name]
    base, new = (
        stock_csv(tmp_path / f"{time}.csv", (name, 100, time), *repeated(5), *others)
        for time in (100, 300)
    )
    assert verdicts(base, new, status=1)[name] == "regression"


def test_joined_files_with_other_columns_are_refused(tmp_path):
    file = tmp_path / "run.csv"
    file.write_text(f"{HEADER[:-1]},overlap\na,1,1,us,1\n{HEADER[:-1]},size\na,1,1,us,64\n")
    assert "row 3 begins another file" in streamlap("compare", file, file, status=2)


@pytest.mark.parametrize("time", ["nan", "0", ""])
def test_nothing_compared_is_no_pass(tmp_path, time):
    base = stock_csv(tmp_path / "base.csv", ("a", 1, 100))
    new = stock_csv(tmp_path / "new.csv", ("a", 1, time))
    assert "UNDECIDED: nothing was compared" in streamlap("compare", base, new, status=2)
    assert as_json("compare", new, base, status=2)["failed"]


def test_every_difference_of_context_is_noted(tmp_path):
    before = {"host_name": "a", "num_cpus": 64, "cpu_scaling_enabled": False, "name": "x"}
    after = {"host_name": "b", "num_cpus": 4, "cpu_scaling_enabled": True, "name": "x", "os": "z"}
    base = stock_json(tmp_path / "base.json", {"real_time": 1}, date="1", load_avg=[1], **before)
    new = stock_json(tmp_path / "new.json", {"real_time": 1}, date="2", load_avg=[2], **after)
    assert as_json("compare", base, new)["notes"][:-1] == [
        "The host differs: it was a, and is b.",
        "The number of CPUs differs: it was 64, and is 4.",
        "The use of CPU scaling differs: it was false, and is true.",
        "The os differs: it was not given, and is z.",
    ]


@pytest.mark.parametrize(
    ("least", "status"), [("1ns", 0), ("0.001 µs", 0), ("0.1ns", 1), ("1", 2), ("1e999s", 2)]
)
def test_min_change(tmp_path, least, status):
    base, new = (stock_csv(tmp_path / f"{time}.csv", ("a", 1, time)) for time in (4e-4, 5.5e-4))
    streamlap("compare", base, new, "--min-change", least, "--strict", status=status)


@pytest.mark.parametrize(
    ("entry", "status", "words"),
    [
        (r'"name": "a\ud83d", "real_time": 1', 0, r"a\ud83d"),
        (r'"name": "D:\work", "real_time": 1', 2, "unescaped backslash at line 2"),
        (r'"name": "C:\users", "real_time": 1', 2, "unescaped backslash at line 2"),
        ('"name": "a", "real_time": 1e308', 2, "impossible time"),
        ('"name": "a", "real_time": 1e-320', 2, "impossible time"),
        ('"name": "a", "real_time": Infinity', 2, "impossible time"),
        ('"name": "a", "real_time": ' + "9" * 400, 2, "too large"),
        ('"name": "a", "real_time": ' + "9" * 5000, 2, "cannot be read"),
        ('"name": "a", "real_time": 1, "overlap": 1e308, "link_floor_us": 1e-320', 0, "PASS"),
    ],
    ids=lambda value: str(value)[:40],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odd_json(tmp_path, entry, status, words):
    file = tmp_path / "run.json"
    file.write_text(f'{{"benchmarks":\n[{{{entry}, "time_unit": "s"}}]}}')
    assert words in streamlap("compare", file, file, status=status)
    streamlap("compare", file, file, "--format", "json", status=status)


def test_a_folder_whose_name_is_not_utf_8(tmp_path):
    base = shutil.copytree(write_runs(tmp_path / "base", 2), tmp_path / "m\udce4rz")
    assert as_json("compare", base, base)["base_runs"] == 2


def test_no_count_of_iterations_hides_a_regression(tmp_path):
    base = write_runs(tmp_path / "base", 1, iterations=0)
    streamlap("compare", base, write_runs(tmp_path / "new", 2, real_time=3 * TIME), status=1)


@pytest.mark.parametrize("strays", ["123", "678"])
def test_runs_of_the_base_do_not_hide_a_recorded_regression(tmp_path, strays):
    unchanged = RECORDED / "gate" / "unchanged"
    mixed = shutil.copytree(RECORDED / "gate" / "changed", tmp_path / "new")
    alone = verdicts(unchanged, mixed, status=1)
    for number in strays:
        shutil.copy(unchanged / f"run{number}.csv", mixed / f"stray{number}.csv")
    assert verdicts(unchanged, mixed, status=1) == alone


@pytest.mark.parametrize(("slow_day", "status"), [("01", 0), ("03", 1)])
def test_a_side_is_judged_by_its_latest_commit(tmp_path, slow_day, status):
    base = write_runs(tmp_path / "base", 3, commit="a")
    new = tmp_path / "new"
    write_runs(new / "x", 3, commit="slow", started=f"2026-01-{slow_day}", real_time=2 * TIME)
    write_runs(new / "y", 3, commit="fast", started="2026-01-02")
    latest = "slow" if status else "fast"
    assert f"by its latest, {latest}." in streamlap("compare", base, new, status=status)


def test_another_programs_runs_are_compared_though_they_name_no_commit(tmp_path):
    for side, time in (("base", 1), ("new", 3)):
        folder = write_runs(tmp_path / side, 1, commit=side, started="2026-01-02")
        stock_csv(folder / "other.csv", ("a", 1, time))
    assert verdicts(tmp_path / "base", tmp_path / "new", status=1)["a"] == "regression"


def test_each_file_of_a_folder_is_read_or_named(tmp_path, caplog):
    base, new = write_runs(tmp_path / "base", 5), write_runs(tmp_path / "new", 1, run_id="one")
    write_runs(new / "monday", 2)
    write_runs(new / "deep" / "tuesday", 2)
    write_runs(new / ".trash", 1)
    write_rows(new / "rest.csv", [ROW | {"run_id": "one", "name": "more"}])
    for name in ("run0.csv.bak", "twin.csv"):
        shutil.copy(new / "run0.csv", new / name)
    (new / "profile.json").write_text("{}")
    result = as_json("compare", base, new)
    assert (result["new_runs"], len(result["benchmarks"])) == (5, 2)
    assert result["notes"] == [
        f"In {new}, these were not read as results: .trash, profile.json, run0.csv.bak.",
        f"In {new}, these repeat a run, which counts once: twin.csv.",
    ]
    load([new])
    assert "monday/run0.csv" in caplog.text
