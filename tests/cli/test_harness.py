"""The harness's flags, files and exit statuses, on scripted cases that need no GPU."""

import csv
import json
import re
import resource
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

GOOD = "--benchmark_filter=/good/"


@pytest.fixture
def fake(program):
    return program("fake-bench")


def variants_in(path):
    with path.open(newline="") as file:
        return [row["variant"] for row in csv.DictReader(file)]


def entries_of(fake, pattern, *flags, **options):
    output = fake("--benchmark_format=json", f"--benchmark_filter={pattern}", *flags, **options)
    return json.loads(output.stdout)["benchmarks"]


def test_rows_have_full_precision_and_empty_cells_for_what_was_not_measured(fake):
    sparse, rich, _ = fake.rows("/good/", "--benchmark_time_unit=ms", "--commit=abc")
    assert sparse["name"] == "pipeline/good/sparse/depth/pinned/size:4096/streams:2/chunks:4"
    assert float(sparse["real_time"]) == pytest.approx(12345.678901234, abs=1e-8)
    assert (sparse["time_unit"], sparse["iterations"], sparse["verified"]) == ("us", "2", "true")
    assert (sparse["overlap"], rich["overlap"]) == ("", "0.25")
    assert (rich["gpu"], rich["commit"], rich["limit"]) == ('Fake, "GPU"', "abc", "h2d")
    assert rich["warnings"] == "nothing here is real"
    assert rich["label"] == "'=1+1"


def test_columns_are_the_same_whatever_ran_and_begin_as_released(fake, root):
    outputs = [
        fake("--benchmark_format=csv", f"--benchmark_filter={pattern}", status=status).stdout
        for pattern, status in [("/good/", 0), ("/first/", 1), ("/huge/", 0)]
    ]
    headers = {output.splitlines()[0] for output in outputs}
    assert len(headers) == 1
    released = (root / "tests/fixtures/schema1.csv").read_text().splitlines()[0]
    assert headers.pop().startswith(f"{released},")


def test_cpu_cores_counts_every_thread_but_only_in_timed_iterations(fake):
    asleep, at_work = (
        float(row["cpu_cores"]) * float(row["real_time"]) for row in fake.rows("^cores/")
    )
    assert asleep < 10_000 < at_work


def test_every_repetition_says_how_slow_its_core_was(fake):
    rows = fake.rows("/good/", "--benchmark_repetitions=2")
    assert rows
    assert all(float(row["core_slowdown"]) > 0.999 for row in rows)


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
        ("--benchmark_min_warmup_time=-1", "is negative"),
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


@pytest.mark.parametrize("min_time", ["0.01", "0.0123456789", "0.0124", "0.05s", "1"])
def test_every_repetition_is_verified_and_no_trial_round(fake, min_time):
    flags = (f"--benchmark_min_time={min_time}", "--benchmark_repetitions=2")
    rows = fake.rows("counts/calls", *flags)
    assert [row["verified"] for row in rows] == ["true", "true"]
    # Each verification counts itself in this column.
    assert int(rows[0]["limit"]) == (min_time == "0.0124")


def test_a_full_disk_leaves_whole_rows(fake, tmp_path):
    out = tmp_path / "run.csv"
    fake(GOOD, f"--benchmark_out={out}")
    earlier = out.read_bytes()
    room = len(earlier) - 150  # half a row, since figures vary in length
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


def test_each_repetition_has_its_own_figures_and_aggregates_agree_with_the_json(fake):
    repeated = ["--benchmark_repetitions=4", "--benchmark_min_time=0.05"]
    rows = fake.rows("/counts/", *repeated)
    entries = entries_of(fake, "/counts/", *repeated)
    assert [float(row["registers"]) for row in rows] == [each["registers"] for each in entries[:4]]
    assert [2 ** int(row["limit"]) for row in rows] == [each["registers"] for each in entries[:4]]
    assert entries[0]["iterations"] > 1  # an earlier call found the number of iterations

    rows = fake.rows("/counts/", *repeated, "--benchmark_report_aggregates_only")
    assert [float(row["registers"]) for row in rows] == pytest.approx(
        [each["registers"] for each in entries[4:7]]
    )


@pytest.mark.parametrize("flag", ["report", "display"])
def test_aggregates_do_not_hide_a_failed_repetition(fake, flag):
    flags = ["--benchmark_repetitions=4", f"--benchmark_{flag}_aggregates_only"]
    failed = [row for row in fake.rows("/late/", *flags, status=1) if row["error_message"]]
    assert [(row["repetition"], row["error_message"]) for row in failed] == [
        ("2", "failed late"),
        ("3", "failed late"),
    ]
    flags.append("--benchmark_min_time=2x")
    entries = entries_of(fake, "/late/", *flags, status=1)
    assert [entry["repetition_index"] for entry in entries if "error_message" in entry] == [2, 3]
    console = fake("--benchmark_filter=/late/", *flags, status=1).stdout
    assert "FAILED: failed late" in console
    assert "Best case" not in console


def test_the_warm_up_goes_by_the_wall_clock(fake):
    (cold,) = fake.rows("instant")
    (by_flag,) = fake.rows("instant", "--benchmark_min_warmup_time=0.02")
    (by_variable,) = fake.rows("instant", env={"BENCHMARK_MIN_WARMUP_TIME": "0.02"})
    conclusions = [(row["registers"], row["iterations"]) for row in (cold, by_flag, by_variable)]
    assert conclusions == [("1", "3"), ("2", "3"), ("2", "3")]


def test_cases_of_one_name_both_run_under_names_of_their_own(fake):
    first, second = fake.rows("/twin/")
    assert (first["label"], second["label"]) == ("first", "second")
    assert "/instance:2/" in second["name"]
    assert [row["label"] for row in fake.rows(second["name"])] == ["second"]
    assert "two cases have one name" in fake("--benchmark_filter=/twin/").stderr


@pytest.mark.parametrize("min_time", [[], ["--benchmark_min_time=2x"]])
def test_any_name_that_was_written_is_a_filter_for_its_case(fake, min_time):
    def listed(pattern):
        return fake("--benchmark_list_tests", f"--benchmark_filter={pattern}").stdout.split()

    flags = ["--benchmark_repetitions=2", "--benchmark_report_aggregates_only", *min_time]
    for pattern in ("instant", "own_time", "/odd/"):
        (name,) = listed(pattern)
        entry = entries_of(fake, pattern, *flags)[0]
        spellings = [entry["name"], entry["run_name"], fake.rows(pattern, *flags)[0]["name"]]
        if pattern != "/odd/":
            spellings.append(f"^(absent|{re.escape(entry['name'])})$")
        assert [listed(spelling) for spelling in spellings] == [[name]] * len(spellings)


@pytest.mark.parametrize(
    "setting", ["REPETITIONS=0", "REPETITIONS=-1", "MIN_WARMUP_TIME=nan", "MIN_TIME=0x", "FORMAT=x"]
)
def test_a_variable_is_checked_like_its_flag(fake, setting):
    name, value = setting.split("=")
    result = fake(GOOD, env={f"BENCHMARK_{name}": value}, status=2)
    assert not result.stdout


@pytest.mark.parametrize("flag", [GOOD, "--benchmark_list_tests", "--help", "--check-races=sound"])
def test_output_to_a_full_device_fails(fake, flag):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([fake.path, flag], stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1
    assert b"No space left" in result.stderr


@pytest.mark.parametrize("flag", ["--benchmark_out", "--calibrate"])
def test_a_file_on_a_full_device_fails(fake, flag):
    assert "No space left" in fake(GOOD, f"{flag}=/dev/full", status=1).stderr


@contextmanager
def stuck_in_a_set_up(fake, out):
    command = [fake.path, "--benchmark_filter=/good/|stuck", f"--benchmark_out={out}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert b"setting up\n" in iter(process.stderr.readline, b"")
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_does_not_wait_for_a_set_up(fake, tmp_path, number):
    with stuck_in_a_set_up(fake, tmp_path / "run.json") as process:
        process.send_signal(number)
        assert process.wait(timeout=60) == -number
        assert b"run.json.partial" in process.stderr.read()
    assert len(json.loads((tmp_path / "run.json.partial").read_text())["benchmarks"]) == 3


def test_a_second_run_is_kept_from_a_file_that_is_being_written(fake, tmp_path):
    out, link = tmp_path / "run.csv", tmp_path / "link.csv"
    out.write_text("earlier")
    link.symlink_to(out)
    with stuck_in_a_set_up(fake, out):
        for path in (out, link):
            assert "another run" in fake(GOOD, f"--benchmark_out={path}", status=2).stderr
    assert variants_in(tmp_path / "run.csv.partial") == ["sparse", "rich", "last"]
    fake("--benchmark_filter=/rich/", f"--benchmark_out={link}")
    assert variants_in(out) == ["rich"]


def test_the_manual_explains_every_column(fake, root):
    page = (root / "docs/results.md").read_text()
    assert [column for column in fake.rows("/rich/")[0] if f"`{column}`" not in page] == []
