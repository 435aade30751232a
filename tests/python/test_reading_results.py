import csv
import io
import json
import re
import shutil

import pytest
from support import FIXTURES, LATEST, ROW, as_json, streamlap, write_rows, write_runs

from streamlap.results.load import load

STOCK_CSV = """Running ./bench
Load Average: 1.00, 0.97
name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,\
error_occurred,error_message
"a",1,1000,1,ns,,,,,
"a",1,3000,1,ns,,,,,
"a_mean",2,9,1,ns,,,,,
"a_stddev",2,9,1,ns,,,,,
"a_max",2,9,1,ns,,,,,
"b_mean",2,5,1,ms,,,,,
"b_median",2,4,1,ms,,,,,
"b_stddev",2,1,1,ms,,,,,
"b_cv",2,2e8,1,ms,,,,,
"rolling_mean",1,2,1,s,,,,,
"c_BigO",,1,1,N,,,,,
"c_RMS",,0.1,0.1,,,,,,
"d",,,,,,,,true,"no"
"""


def times(path):
    rows = load([path])
    return rows.groupby("name", observed=True)["real_time"].median().dropna().to_dict()


def resaved(text, delimiter=",", cell=lambda value: value, order=1):
    output = io.StringIO()
    csv.writer(output, delimiter=delimiter).writerows(
        [cell(value) for value in row][::order] for row in csv.reader(io.StringIO(text))
    )
    return output.getvalue()


def decimal_comma(value):
    return value.replace(".", ",") if re.fullmatch(r"-?\d+\.\d+(e.\d+)?", value) else value


SPREADSHEET_TRIPS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "semicolons": lambda text: resaved(text, ";", decimal_comma),
    "tabs": lambda text: resaved(text, "\t"),
    "capitals": lambda text: resaved(
        text, cell=lambda value: value.upper() if value in ("true", "false") else value
    ),
    "reordered": lambda text: resaved(text, order=-1),
    "empty rows": lambda text: text.replace("\n", "\n,,,\n\n", 3),
    "title": lambda text: 'Nightly "run,,\n\n' + text,
    "no last newline": str.rstrip,
    "two files joined": lambda text: text + text,
}


@pytest.mark.parametrize("trip", SPREADSHEET_TRIPS)
def test_our_released_csv_survives_a_spreadsheet(tmp_path, trip):
    original = FIXTURES / "schema1.csv"
    (tmp_path / "saved.csv").write_text(SPREADSHEET_TRIPS[trip](original.read_text()), newline="")
    expected = times(original)
    assert len(expected) > 5
    assert times(tmp_path / "saved.csv") == pytest.approx(expected)


def test_stock_csv_with_preamble_aggregates_errors_and_complexity_fits(tmp_path):
    (tmp_path / "stock.csv").write_text(STOCK_CSV)
    assert times(tmp_path / "stock.csv") == {"a": 2, "b": 4000, "rolling_mean": 2e6}


def test_stock_json_with_bare_nan_and_a_time_of_zero(tmp_path):
    def entry(name, time, **more):
        return {"name": name, "real_time": time, "time_unit": "ms", **more}

    entries = [
        entry(
            "pipeline/sum/manual_time_median",
            10,
            run_type="aggregate",
            aggregate_name="median",
            efficiency=float("nan"),
        ),
        entry("skips", 0, skipped=True, skip_message="later"),
        entry("fails", 0, error_occurred=True, error_message="no"),
    ]
    (tmp_path / "new.json").write_text(json.dumps({"context": {}, "benchmarks": entries}))
    base = write_runs(tmp_path / "base", 3, others=[{"name": "skips"}, {"name": "fails"}])
    rows = as_json("compare", base, tmp_path / "new.json", status=1)["benchmarks"]
    assert [(row["verdict"], row["change"] is None) for row in rows] == [
        ("error", True),
        ("skipped", True),
        ("unchanged", False),
    ]


def test_the_binarys_csv_and_json_agree(program, tmp_path):
    for name in ("run.csv", "run.json"):
        program("fake-bench")(
            "--benchmark_filter=/(good|huge|first)/", f"--benchmark_out={tmp_path / name}", status=1
        )
    assert "1 error, 1 skipped, 3 unchanged" in streamlap(
        "compare", tmp_path / "run.csv", tmp_path / "run.json"
    )
    assert "=1+1" in set(load([tmp_path / "run.csv"], detailed=True)["label"])


def test_a_folder_may_hold_other_json(tmp_path):
    shutil.copy(LATEST / "run.csv", tmp_path)
    shutil.copy(FIXTURES / "profile1.json", tmp_path)
    assert load([tmp_path])["run"].nunique() == 1


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("run.csv", lambda text: "", "is empty"),
        ("run.csv", lambda text: text.splitlines()[0] + "\n", "no benchmark rows"),
        ("run.csv", lambda text: text[:-30], "cut off"),
        ("run.csv", lambda text: text[:-30] + "\n", "cut off"),
        ("run.csv", lambda text: text + '"unfinished', "cut off"),
        ("run.csv", lambda text: text.replace("H100,1", "H100,2"), "schema 2"),
        ("run.csv", lambda text: text.replace("10000.5", '"10,000"'), "row 2: real_time '10,000'"),
        ("run.csv", lambda text: text.replace(",us,", ",weeks,"), "time_unit 'weeks'"),
        ("run.csv", lambda text: text.replace("pipeline/sum", "other"), "no benchmark in common"),
        ("run.csv", lambda text: text + "Total" + "," * 13 + "2\n", "(Total) has no time_unit"),
        ("run.csv", lambda text: "a,b\n1,2\n", "no header"),
        ("run.csv", lambda text: text + "\udcff", "not UTF-8"),
        ("run.csv.partial", lambda text: text, "did not finish"),
        ("run.json", lambda text: '{"benchmarks": [{"name": ', "cut off"),
        ("run.json", lambda text: '{"benchmarks": []}', "no benchmark rows"),
        ("run.json", lambda text: '{"h2d_gbps": 50}', "holds no results"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, damage, cause):
    good = write_rows(tmp_path / "good.csv", [ROW])
    (tmp_path / name).write_text(damage(good.read_text()), errors="surrogateescape")
    output = streamlap("compare", good, tmp_path / name, status=2)
    assert name in output
    assert cause in output


def test_a_file_past_the_limit_or_absent_is_refused(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "limit of 1 GiB" in streamlap("compare", tmp_path / "huge.csv", tmp_path, status=2)
    assert "No such file" in streamlap("compare", tmp_path / "absent.csv", tmp_path, status=2)
