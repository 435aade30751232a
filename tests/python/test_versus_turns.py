"""`streamlap versus` on two programs of our harness, which take turns."""

import json
from itertools import groupby

import pytest
from support import as_json, streamlap
from test_versus import by_name, processes_of

from streamlap.versus.calibrations import agreed_profile
from streamlap.versus.samples import read_samples


@pytest.fixture
def ours(program, tmp_path):
    """Gives a command line. Only this test's processes have `tmp_path` in theirs."""
    link = tmp_path / "bench"
    link.symlink_to(program("fake-bench").path)
    return lambda faults="": f"env FAKE_FAULT={faults} {link}"


def test_a_regression_says_where_the_time_went(ours, tmp_path):
    flags = ("--filter", "rival/(kernel|link|overlap|plan|steady)", "--threshold=1%")
    slower = ours("kernel,link,overlap,plan")
    result = as_json("versus", ours(), slower, *flags, "-o", tmp_path / "kept", status=1)
    rows = by_name(result)
    assert {name: (row["verdict"], row["cause"]) for name, row in rows.items()} == {
        "rival/kernel": ("regression", "kernel"),
        "rival/link": ("regression", "link"),
        "rival/overlap": ("regression", "lost overlap"),
        "rival/plan": ("regression", "another plan"),
        "rival/steady": ("unchanged", ""),
    }
    assert rows["rival/link"]["change"] == pytest.approx(0.02)
    assert result["notes"] == ["The programs ran side by side, taking turns."]
    assert as_json("versus", "--redo", tmp_path / "kept", *flags, status=1) == result
    assert not processes_of(tmp_path)


def test_each_pair_is_two_fresh_processes_that_alternate(ours, tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_LOG", str(tmp_path / "log"))
    (row,) = as_json("versus", ours(), ours(), "--filter", "rival/steady")["benchmarks"]
    spells = [process for process, _ in groupby((tmp_path / "log").read_text().split())]
    assert len(set(spells)) == 2 * row["pairs"] >= 8
    while spells:
        pair = [process for process in spells if process in spells[:2]]
        assert spells[: len(pair)] == pair
        assert len(pair) >= 5  # A, B B, A A, B B, A
        spells = spells[len(pair) :]


def test_a_process_sets_each_problem_up_once_though_some_rows_are_suspected(
    ours, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAKE_LOG", str(tmp_path / "log"))
    flags = ("--filter=^shared/", "--threshold=1%", "-o", tmp_path)
    assert "4 regression, 2 unchanged" in streamlap(
        "versus", ours(), ours("link,kernel"), *flags, status=1
    )
    set_ups = [line for line in (tmp_path / "log").read_text().split() if ":" in line]
    assert len(set_ups) == len(set(set_ups)) >= 16
    pair = read_samples(tmp_path).pairs["shared/one/link"][0]
    assert list(pair.steps) == ["load", "open", "turns", "finish", "close"]


def test_no_long_iteration_is_thrown_away(ours, tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_LOG", str(tmp_path / "log"))
    streamlap("versus", ours("long"), ours("long"), "--filter", "rival/long", "-o", tmp_path)
    pairs = read_samples(tmp_path).pairs["rival/long"]
    turns = sum(len(pair.base.turns_us) + len(pair.new.turns_us) for pair in pairs)
    # Each process runs one more to be verified, and the first two another to find its length.
    assert len((tmp_path / "log").read_text().split()) == turns + 2 * len(pairs) + 2


def calibrations_of_each_pair(folder):
    pairs = read_samples(folder).pairs["rival/calibration"]
    return [[pair.base.label, pair.new.label].count("calibrated") for pair in pairs]


def test_only_the_first_pair_calibrates(ours, tmp_path):
    streamlap("versus", ours(), ours(), "--filter=rival/calibration", "-o", tmp_path)
    first, *later = calibrations_of_each_pair(tmp_path)
    assert (first, set(later)) == (2, {0})


def test_a_build_that_calibrates_wrongly_is_not_lent_the_right_profile(ours, tmp_path):
    flags = ("--filter=rival/calibration", "-o", tmp_path)
    (row,) = as_json("versus", ours(), ours("calibration"), *flags, status=1)["benchmarks"]
    assert row["change"] == pytest.approx(1, rel=1e-4)
    assert set(calibrations_of_each_pair(tmp_path)) == {2}


PROFILE = {"schema": 1, "gpu": "A", "h2d_gbps": 50, "d2h_gbps": 50, "copy_us": 1}


@pytest.mark.parametrize(
    ("other", "agrees"),
    [
        (PROFILE | {"h2d_gbps": 52, "copy_us": 2, "move_us": 1}, True),
        (PROFILE | {"d2h_gbps": 44}, False),
        (PROFILE | {"paced_total_gbps": 80}, False),
        (PROFILE | {"gpu": "B"}, False),
        (PROFILE | {"schema": 2}, False),
        (None, False),
    ],
)
def test_a_profile_is_shared_only_if_both_sides_found_it(other, agrees):
    assert agreed_profile([PROFILE, other]) == (PROFILE if agrees else None)
    assert agreed_profile([other, PROFILE]) == (other if agrees else None)
    assert agreed_profile([other]) is None


def test_a_side_that_cannot_set_up_leaves_the_other_its_time(ours, tmp_path):
    flags = ("--filter=rival/(memory|steady)", "-o", tmp_path)
    streamlap("versus", ours("memory"), ours(), *flags, status=1)
    (pair,) = read_samples(tmp_path).pairs["rival/memory"]
    assert (pair.base.turns_us, pair.new.turns_us) == ([], [1000, 1000])


def test_a_failing_side_costs_only_its_row(ours, tmp_path):
    flags = ("--filter", "rival/(memory|crash|hang|wrong|steady)", "--timeout=2")
    result = as_json("versus", ours(), ours("memory,crash,hang,wrong"), *flags, status=1)
    assert {name: (row["reason"], row["fails"]) for name, row in by_name(result).items()} == {
        "rival/memory": ("new: needs 1 PiB of device memory", True),
        "rival/crash": ("new: crashed with SIGSEGV (Segmentation fault): { no answer", True),
        "rival/hang": ("new: hung: no answer in 2 s (--timeout)", True),
        "rival/wrong": ("new: wrong result at index \ufffd", True),
        "rival/steady": ("", False),
    }
    assert not processes_of(tmp_path)


def test_no_gpu_exits_3(ours):
    assert "no usable GPU" in streamlap("versus", ours(), f"env FAKE_NO_GPU=1 {ours()}", status=3)


def test_a_case_on_request_is_not_missing_where_the_base_lists_it(ours, tmp_path):
    base = f"{ours()} --benchmark_filter=good/last|spare"
    streamlap("versus", base, ours(), "--time=1e-9", "-o", tmp_path, status=2)
    listed = json.loads((tmp_path / "samples.jsonl").read_text())["listed"]
    assert len(listed["base"]) == 2
    assert set(listed["base"]) < set(listed["new"])
    assert not any("rival" in name for name in listed["new"])


def test_against_a_build_that_cannot_take_turns(ours, tmp_path):
    released = tmp_path / "released"
    released.write_text(f'#!/bin/sh\ncase "$*" in *--help) exit;; esac\nexec {ours()} "$@"\n')
    released.chmod(0o755)
    base = f"{released} --benchmark_min_time=2x --benchmark_filter=rival/kernel"
    new = f"{ours('kernel')} --benchmark_min_time=2x"
    result = as_json("versus", base, new, "--filter=rival/kernel", "--threshold=1%", status=1)
    assert by_name(result)["rival/kernel"]["cause"] == "kernel"
    assert "short processes" in result["notes"][0]


def test_a_request_that_makes_no_sense_is_answered(program):
    load = {"do": "load", "name": "rival/steady"}
    turn = {"do": "turn", "us": 1, "cpu": -1, "discard": True}
    opened, close = [load, {"do": "open"}], {"do": "close", "verified": []}
    wrong = [close, load | {"name": "none"}, *opened, turn | {"us": "soon"}, turn, *opened, close]
    requests = "".join(json.dumps(request) + "\n" for request in wrong) + "no JSON\n"
    output = program("fake-bench")("--take-turns", input=requests).stdout
    greeting, *answers = map(json.loads, output.strip().splitlines())
    assert greeting["context"]["gpu"] == 'Fake, "GPU"'
    assert [at for at, answer in enumerate(answers) if "error" not in answer] == [2, 3, 6, 7]
    assert len(answers) == 10
