"""`streamlap versus` on a stock CPU benchmark."""

import os
import random
import re
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import ROW, as_json, streamlap, write_rows

import versus_rates
from streamlap.versus import short_processes
from streamlap.versus.samples import Pair, Reading


@pytest.fixture
def stock(program, tmp_path):
    """Gives the command line of a mode. Only this test's processes have `tmp_path` in theirs."""
    link = tmp_path / "cpu bench"
    link.symlink_to(program("cpu-bench").path)
    return lambda mode="": f"env CPU_BENCH={mode} '{link}' --benchmark_min_time=0.005"


def by_name(result):
    return {row["name"].replace("/manual_time", ""): row for row in result["benchmarks"]}


def processes_of(folder):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [file.read_bytes()] if os.fsencode(folder) in file.read_bytes() else []
    return found


def test_verdicts_and_their_redoing(stock, tmp_path):
    kept = tmp_path / "kept"
    flags = ("--filter", "sum|steady|twin|faster|renamed|Version", "--threshold", "1%")
    result = as_json("versus", stock(), stock("slow"), *flags, "-o", kept, status=1)
    rows = by_name(result)
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "sum": "regression",
        "steady<a(b)*[2]>": "unchanged",
        "twin": "unchanged",
        "twin #2": "regression",
        "faster": "improvement",
        "renamed/before": "missing",
        "renamed/after": "new",
    }
    twin = rows["twin #2"]
    assert 0 < twin["change_low"] < twin["change"] == pytest.approx(0.02)
    assert (twin["base_us"], twin["new_us"]) == pytest.approx((10_000, 10_200))
    assert as_json("versus", "--redo", kept, *flags, status=1) == result
    assert " to +2." in streamlap("versus", "--redo", kept, "--filter", "twin")
    assert "exists already" in streamlap("versus", stock(), stock(), "-o", kept, status=2)

    file = kept / "samples.jsonl"
    file.write_text(file.read_text().replace("faster", r"half a pair \ud83d"))
    assert "half a pair" in streamlap("versus", "--redo", kept, "--filter", "half")
    for text, cause in [
        (file.read_text()[:-9], "cut off"),
        (file.read_text().replace('"schema": 1', '"schema": 2'), "upgrade streamlap"),
        ("[]", "does not hold the samples"),
    ]:
        file.write_text(text)
        assert cause in streamlap("versus", "--redo", kept, status=2)


@pytest.mark.parametrize("seconds_a_row", [1e9, 1e-9], ids=["alone", "in one process"])
def test_a_failure_is_charged_to_its_row(stock, monkeypatch, seconds_a_row):
    monkeypatch.setattr(short_processes, "_SECONDS_A_ROW", seconds_a_row)
    rows = by_name(as_json("versus", stock(), stock("faulty"), "--filter", "fa", status=1))
    assert {name: row["reason"] or row["verdict"] for name, row in rows.items()} == {
        "faster": "unchanged",
        "fault/crash": "new: crashed with SIGSEGV (Segmentation fault)",
        "fault/exit": "new: exited with status 0",
        "fault/error": "new: wrong",
        "fault/none": "unchanged",
    }


def test_the_min_time_that_is_added_draws_no_warning(program, tmp_path):
    command = f"""sh -c 'exec "$0" "$@" 2>>{tmp_path}/errors' {program("cpu-bench").path}"""
    streamlap("versus", command, command, "--filter", "faster")
    errors = (tmp_path / "errors").read_text()
    assert "Running" in errors
    assert "min_time" not in errors


def test_many_rows_get_shorter_processes(program, tmp_path):
    command = (
        f"""sh -c 'echo "$@" >>{tmp_path}/flags; exec "$0" "$@"' {program("cpu-bench").path}"""
    )
    streamlap("versus", command, command, "--filter", "faster")
    streamlap("versus", command, command, "--filter", "work", "--time", "3", status=None)
    times = re.findall(r"min_time=([\d.]+)", (tmp_path / "flags").read_text())
    assert set(times) == {"0.050", "0.010"}


def test_a_hang_is_an_error_and_leaves_no_process(stock, tmp_path):
    flags = ("--filter", "hang", "--timeout", "2")
    assert "new: hung" in streamlap("versus", stock(), stock("faulty"), *flags, status=1)
    assert not processes_of(tmp_path)


def test_ctrl_c_keeps_the_samples_and_leaves_no_process(stock, tmp_path):
    def interrupt_the_hang():
        while sum(b"hang" in command for command in processes_of(tmp_path)) < 2:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_the_hang, daemon=True).start()
    flags = ("--filter", "faster|hang", "-o", tmp_path / "kept")
    assert "INTERRUPTED" in streamlap("versus", stock(), stock("faulty"), *flags, status=130)
    assert not processes_of(tmp_path)
    assert by_name(as_json("versus", "--redo", tmp_path / "kept", status=4))["faster"]["pairs"] == 1


def test_a_row_is_inconclusive_when_the_time_is_spent(stock, tmp_path):
    # No number of pairs rules out a change of nothing.
    flags = ("--filter", "faster", "--threshold", "0")
    result = as_json("versus", stock(), stock(), *flags, "--time", "1", "-o", tmp_path, status=None)
    assert by_name(result)["faster"]["verdict"] == "inconclusive"
    assert as_json("versus", "--redo", tmp_path, *flags, "--strict", status=1)["failed"]
    assert "nothing was compared" in streamlap("versus", stock(), stock(), "--time=1e-9", status=2)


@pytest.mark.parametrize(
    ("new", "status", "cause"),
    [
        ("./absent", 2, "cannot run ./absent: No such file"),
        ("'open", 2, "is not a command line"),
        ("true", 2, "lists no benchmarks"),
        ("sh -c 'echo no such library >&2; exit 127'", 2, "status 127: no such library"),
        ("sh -c 'echo other'", 2, "no benchmark in common"),
        ("sh -c 'kill -KILL $$'", 1, "new: was killed by SIGKILL, perhaps for lack of memory"),
    ],
)
def test_a_side_that_cannot_be_used(stock, new, status, cause):
    assert cause in streamlap("versus", stock(), new, "--filter", "faster|other", status=status)


def test_the_rates_script_replays_a_recording(stock, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["versus_rates", *map(str, arguments)])
        versus_rates.main()
        return capsys.readouterr().out

    run("record", stock(), "--filter", "faster", "--time", "1.5", "-o", tmp_path)
    rates = run("rates", tmp_path, "--draws", "3")
    assert "Unchanged: 3 PASS, 0 FAIL, 0 UNDECIDED. 100% of rows end unchanged" in rates
    assert rates.count("caught in 100.0% of 1 rows") == 4
    assert "faster/manual_time" in run("costs", tmp_path)
    suite = write_rows(tmp_path / "run.csv", [ROW | {"name": name} for name in "ab"])
    assert "doubled: 0 PASS, 3 FAIL" in run("suite", suite, tmp_path, "--draws", "3")


def test_a_replay_counts_no_pair_twice():
    # Too few for a verdict, however large the slowdown.
    pairs = [Pair("row", "base", Reading([100.0]), Reading([us]), 1.0) for us in (99.9, 100, 100.1)]
    row = versus_rates.replay({"row": pairs}, {"row": 0.1}, random.Random(0))["row"]
    assert (row.verdict, row.pairs) == ("inconclusive", 3)
