"""`fleet run` without Slurm, and what a job does on its node."""

import os
import re
import shutil
import socket
from collections import Counter

import pytest
from fleet_support import Script, is_alive, named, states
from support import FIXTURES, as_json, streamlap

from streamlap.fleet.check.figures import FIGURES, MEANS, figure_of
from streamlap.fleet.run import benchmark, rounds, topology
from streamlap.fleet.run.topology import Binding, numa_bindings

HOST = socket.gethostname()


@pytest.fixture
def script(tmp_path, monkeypatch):
    """On a machine with four GPUs and one NUMA node, and no programs at all."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    monkeypatch.delenv("SLURMD_NODENAME", raising=False)
    monkeypatch.setattr(rounds, "numa_bindings", dict)
    monkeypatch.chdir(tmp_path)
    return Script(tmp_path / "script")


def test_each_gpu_is_measured_from_its_own_numa_node_from_another_and_with_all(script, monkeypatch):
    cpus = sorted(os.sched_getaffinity(0))
    first, last = frozenset(cpus[:1]), frozenset(cpus[-1:])
    bindings = {0: Binding(first, last), 1: Binding(last, first)}
    monkeypatch.setattr(rounds, "numa_bindings", lambda: bindings)
    script.set("local/1 remote", "local/2 switch")
    verdict = script.run("out", status=1)
    assert named(verdict) == {(HOST, "1"): "remote_memory", (HOST, "2"): "shared_switch"}
    ran_on = {call.file: call.cpus for call in script.calls()}
    for gpu, own, other in ((0, first, last), (1, last, first)):
        assert ran_on[f"gpu{gpu}.alone.1.csv"] == ran_on[f"gpu{gpu}.together4.1.csv"] == list(own)
        assert ran_on[f"gpu{gpu}.remote.1.csv"] == list(other)
    assert sorted(os.sched_getaffinity(0)) == cpus


def test_the_remote_numa_node_is_the_farthest_that_has_our_cpus(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 4, 8})
    nodes = {0: ("0-1,8", "10 12 32 80"), 1: ("2-3", "12 10 32 80"), 4: ("4-7", "32 32 10 80")}
    for node, (cpus, distances) in (nodes | {5: ("", "80 80 80 10")}).items():
        (tmp_path / f"node{node}").mkdir()
        (tmp_path / f"node{node}/cpulist").write_text(f"{cpus}\n")
        (tmp_path / f"node{node}/distance").write_text(f"{distances}\n")
    (tmp_path / "online").write_text("0-1,4-5\n")
    assert numa_bindings(tmp_path) == {
        0: Binding({0, 1, 8}, {4}),
        1: Binding({2}, {4}),
        4: Binding({4}, {0, 1, 8}),
    }
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    assert numa_bindings(tmp_path) == {}


def test_a_failing_gpu_stops_no_other_and_alone_is_measured_again(script):
    script.set("local/0 crash", "local/1 wrong", "local/2 silent")
    verdict = script.run("out", status=1)
    assert [entry["reason"] for entry in verdict["unmeasured"]] == [
        "the benchmark died (Killed)",
        "the benchmark exited 1: upload differs at 7",
        "the benchmark wrote no --benchmark_out",
    ]
    script.set()
    assert script.run("out", status=0)["judged"] == 4
    alone = [call.file for call in script.calls() if "alone" in call.file]
    assert alone == [f"gpu{gpu}.alone.1.csv" for gpu in range(3)]


def test_rows_skipped_for_want_of_host_memory_are_no_clean_result(script):
    script.set("local/* cramped")
    (entry,) = script.run("out", status=1)["unmeasured"]
    assert (entry["state"], "needs 2 GiB of host memory" in entry["reason"]) == ("failed", True)
    script.set()
    assert script.run("out", status=0)["judged"] == 4


def test_a_suspect_beside_a_failing_gpu_is_measured_again(script, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    script.run("baseline", status=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    script.set("local/0 crash", "local/1 slow")
    (outlier,) = script.run("out", "--baseline=baseline", status=1)["outliers"]
    assert (outlier["gpu"], outlier["runs"], outlier["against"]) == ("1", 3, "baseline")


def test_only_a_suspect_in_doubt_gets_further_rounds_and_they_end(script, monkeypatch):
    script.run("baseline", status=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    script.set("local/0 marginal", "local/1 slow")
    assert list(named(script.run("out", "--baseline=baseline", status=1))) == [(HOST, "1")]
    alone = Counter(call.file.split(".")[0] for call in script.calls() if "alone" in call.file)
    assert alone == {"gpu0": 11, "gpu1": 3, "gpu2": 1}
    script.set()
    script.run("out", "--baseline=baseline", status=1)
    assert script.calls() == []


def test_the_deadline_kills_the_benchmark(script):
    script.set("local/* hang")
    assert states(script.run("out", "--deadline=0.5s", status=1)) == {(HOST, ""): "deadline"}
    assert not any(is_alive(call.pid) for call in script.calls())


def test_a_dead_driver_exits_3(script):
    script.set("local/* no_driver")
    assert states(script.run("out", status=3)) == {(HOST, ""): "no_gpu"}


@pytest.mark.parametrize(
    ("listing", "status", "gpus", "words"),
    [
        ("echo 0; echo 1; echo WARNING: infoROM is corrupted", 0, ["0", "1"], None),
        ("echo 0; echo Unable to determine the handle; echo 2", 1, ["0", "2"], "Unable to"),
        ("echo Failed to initialize NVML; exit 18", 3, [], "Failed to initialize"),
        (f"{shutil.which('sleep')} 60", 1, [], "did not answer"),
        (None, 0, ["0", "1"], None),
    ],
)
def test_how_the_gpus_are_listed(script, tmp_path, monkeypatch, listing, status, gpus, words):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(topology, "DEVICE_FOLDER", tmp_path)
    for device in ("nvidia3", "nvidia5", "nvidiactl"):
        (tmp_path / device).touch()
    if listing:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{listing}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    timeout = "0.3s" if words == "did not answer" else "1m"
    verdict = script.run("out", "--timeout", timeout, status=status)
    assert [gpu["gpu"] for gpu in verdict["unjudged"]] == gpus
    assert [words in entry["reason"] for entry in verdict["unmeasured"]] == [True] * bool(words)


def test_the_commands_own_flags_are_kept(script, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    script.run("out", status=0, flags=["--benchmark_filter=kernel"])
    (call,) = script.calls()
    assert [flag for flag in call.flags if "filter" in flag] == ["--benchmark_filter=kernel"]


def test_a_command_that_does_not_exist_is_the_reason(script):
    output = streamlap("fleet", "run", "-o", "out", "--", "./absent", status=1)
    assert "./absent: No such file" in output
    assert states(as_json("fleet", "check", "out", status=1)) == {(HOST, ""): "failed"}


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--partition=gpu", "no Slurm"),
        ("--deadline=soon", "not a time"),
        ("--timeout=0", "not a time"),
        ("--baseline=absent", "No such file"),
        ("--output=script/calls/out", "Not a directory"),
    ],
)
def test_bad_options_measure_nothing(script, option, words):
    assert words in script.run("out", option, status=2)
    assert not script.calls()


def test_the_default_measurement_selects_recorded_rows_for_each_figure():
    rows = (FIXTURES / "fleet_gpu.csv").read_text().splitlines()
    names = [row.split(",")[0] for row in rows]

    def figures(flags, placement):
        chosen = filter(re.compile(flags[0].partition("=")[2]).search, names)
        return {figure_of(name, placement) for name in chosen}

    of_others = {"remote", "together", "kernels", *MEANS}
    assert figures(benchmark.ALONE_FLAGS, "alone") == FIGURES.keys() - of_others
    assert figures(benchmark.REMOTE_FLAGS, "remote") == {"remote"}
    assert figures(benchmark.together_flags(8), "together8") == {"together"}
