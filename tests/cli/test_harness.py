"""The harness's flags, files and exit statuses, on scripted cases that need no GPU."""

import csv
import json
import resource
import signal

import pytest

FIRST_COLUMNS = (
    "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,"
    "error_occurred,error_message,"
)
GOOD = "--benchmark_filter=/good/"


@pytest.fixture
def fake(program):
    return program("fake-bench")


def variants_in(path):
    with path.open(newline="") as file:
        return [row["variant"] for row in csv.DictReader(file)]


def test_rows_have_full_precision_and_empty_cells_for_what_was_not_measured(fake):
    sparse, rich, _ = fake.rows("/good/", "--benchmark_time_unit=ms", "--commit=abc")
    assert sparse["name"] == "pipeline/good/sparse/depth/pinned/size:4096/streams:2/chunks:4"
    assert float(sparse["real_time"]) == pytest.approx(12345.678901234, abs=1e-8)
    assert (sparse["time_unit"], sparse["iterations"], sparse["verified"]) == ("us", "2", "true")
    assert (sparse["overlap"], rich["overlap"]) == ("", "0.25")
    assert (rich["gpu"], rich["commit"], rich["limit"]) == ('Fake, "GPU"', "abc", "h2d")
    assert rich["warnings"] == "nothing here is real"
    assert rich["label"] == "'=1+1"


def test_columns_are_the_same_whatever_ran(fake):
    outputs = [
        fake("--benchmark_format=csv", f"--benchmark_filter={pattern}", status=status).stdout
        for pattern, status in [("/good/", 0), ("/first/", 1), ("/huge/", 0)]
    ]
    headers = {output.splitlines()[0] for output in outputs}
    assert len(headers) == 1
    assert headers.pop().startswith(FIRST_COLUMNS)


def test_a_failure_is_a_row_and_later_cases_run(fake):
    rows = fake.rows("/(first|late|huge)/|/last/", "--benchmark_repetitions=4", status=1)
    outcomes = [(row["workload"], row["error_occurred"]) for row in rows]
    assert outcomes == (
        [("first", "true")] * 4
        + [("late", "false")] * 2
        + [("late", "true")] * 2
        + [("huge", "false")] * 4
        + [("good", "false")] * 4
    )
    assert rows[0]["error_message"] == 'wrong result at index 7,\n"quoted"'
    assert (rows[0]["real_time"], rows[0]["verified"]) == ("", "")
    assert rows[8]["skipped"] == "needs 1 PiB"
    assert [row["repetition"] for row in rows[12:]] == ["0", "1", "2", "3"]


def test_a_lost_context_is_named_in_the_cases_after_it(fake):
    _, after = fake.rows("/context/|/last/", status=1)
    assert "context was lost in pipeline/fatal/context" in after["error_message"]


def test_interleaving_and_aggregates_keep_their_meaning(fake):
    repeated = ["--benchmark_repetitions=3"]
    assert len(fake.rows("/good/", *repeated, "--benchmark_enable_random_interleaving")) == 9
    rows = fake.rows("/rich/", *repeated, "--benchmark_report_aggregates_only")
    assert [row["name"].rpartition("_")[2] for row in rows] == ["mean", "median", "stddev"]
    assert float(rows[0]["real_time"]) == pytest.approx(12345.678901234)


def test_json_is_google_benchmarks_own(fake, tmp_path):
    fake(GOOD, f"--benchmark_out={tmp_path / 'run.json'}", "--benchmark_context=team=io")
    document = json.loads((tmp_path / "run.json").read_text())
    assert (document["context"]["team"], document["context"]["gpu"]) == ("io", 'Fake, "GPU"')
    assert [entry["efficiency"] for entry in document["benchmarks"]] == [0.5] * 3
    assert {"name", "real_time", "cpu_time", "time_unit"} <= document["benchmarks"][0].keys()


def test_filters_take_a_name_from_the_csv_or_its_negation(fake):
    def listed(pattern):
        return fake("--benchmark_list_tests", f"--benchmark_filter={pattern}").stdout.split()

    everything = listed("")
    assert listed("all") == everything
    assert (
        listed(f"^{everything[1]}$") == listed(f"^{everything[1]}/manual_time$") == [everything[1]]
    )
    assert sorted(listed("/good/") + listed("-/good/")) == sorted(everything)


def test_a_case_outside_the_default_run_is_there_for_the_asking(fake):
    for flag in ("", "all", ".", "-/good/"):
        assert "unlisted" not in fake("--benchmark_list_tests", f"--benchmark_filter={flag}").stdout
    assert "unlisted" in fake("--benchmark_list_tests", "--sweep=full").stdout
    assert [row["variant"] for row in fake.rows("/spare/")] == ["unlisted"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--shape=3x4x5", "neither NxCxHxW nor HxW"),
        ("--shape=4x0", "--shape"),
        ("--shape=4x4x", "--shape"),
        ("--shape=1Gix1Gix1Gix1Gi", "too large"),
        ("--radius=-1", "--radius"),
        ("--pinned-memory=0", "--pinned-memory"),
        ("--nonsense", "--nonsense"),
        ("--benchmark_nonsense=1", "--benchmark_nonsense"),
        ("--streams=0", "--streams"),
        ("--streams=33", "limit of 32"),
        ("--sizes=12parsecs", "unknown unit"),
        ("--device=-1", "--device"),
        ("--sweep=some", "--sweep"),
        ("--benchmark_filter=(", "not a regular expression"),
        ("--benchmark_filter=absent", "matches no case"),
        ("--benchmark_min_time=soon", "neither seconds"),
        ("--benchmark_repetitions=0", "--benchmark_repetitions"),
        ("--benchmark_format=xml", "--benchmark_format"),
        ("--benchmark_out=/no/such/folder/run.csv", "No such file"),
        ("--benchmark_out=/", "Is a directory"),
        ("--timeline=/dev/null/x", "cannot write"),
        ("--calibrate=/no/such/folder/profile.json", "No such file"),
    ],
)
def test_bad_input_is_refused_before_the_gpu_is_touched(fake, tmp_path, flag, cause):
    earlier = tmp_path / "run.csv"
    earlier.write_text("earlier")
    result = fake(f"--benchmark_out={earlier}", flag, env={"FAKE_NO_GPU": "1"}, status=2)
    assert cause in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_no_gpu_exits_3_and_writes_nothing(fake, tmp_path):
    result = fake(f"--benchmark_out={tmp_path / 'run.csv'}", env={"FAKE_NO_GPU": "1"}, status=3)
    assert "no usable GPU" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("ending", "number"), [("interrupt", signal.SIGINT), ("crash", signal.SIGKILL)]
)
def test_only_a_finished_run_replaces_the_file(fake, tmp_path, ending, number):
    out = tmp_path / "run.csv"
    out.write_text("earlier")
    fake(f"--benchmark_filter=/good/|/{ending}/", f"--benchmark_out={out}", status=-number)
    assert out.read_text() == "earlier"
    assert variants_in(tmp_path / "run.csv.partial") == ["sparse", "rich"]

    fake(GOOD, f"--benchmark_out={out}")
    assert variants_in(out) == ["sparse", "rich", "last"]
    assert list(tmp_path.iterdir()) == [out]


def test_a_full_disk_leaves_whole_rows(fake, tmp_path):
    out = tmp_path / "run.csv"
    fake(GOOD, f"--benchmark_out={out}")
    earlier = out.read_bytes()
    room = len(earlier) - 40
    result = fake(
        GOOD,
        f"--benchmark_out={out}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        status=1,
    )
    assert "File too large" in result.stderr
    assert out.read_bytes() == earlier
    assert variants_in(tmp_path / "run.csv.partial") == ["sparse", "rich"]


def test_a_race_is_a_case_that_is_right_only_when_serialised(fake):
    lines = fake("--check-races", status=1).stdout.splitlines()
    verdicts = {line.split("/")[2]: line.split()[0] for line in lines if "pipeline/" in line}
    assert verdicts == {"sound": "ok", "racy": "RACE", "broken": "FAILED"}
    assert "1 ok" in fake("--check-races", "sound", env={"CUDA_LAUNCH_BLOCKING": "1"}).stdout
