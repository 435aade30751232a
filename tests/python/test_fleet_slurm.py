"""`fleet run` on a real Slurm, with pretend nodes and a scripted benchmark."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from fleet_cluster import occupy, queue, script_on, slurm, started_cluster
from fleet_support import is_alive, named, states, wait_until
from support import as_json, streamlap

PLOTS = Path(__file__).parents[2] / "plots"


@pytest.fixture(scope="module")
def cluster():
    with started_cluster(accounting=False) as folder:
        yield folder


@pytest.fixture
def script(cluster, tmp_path, monkeypatch):
    with script_on(cluster, tmp_path, monkeypatch) as script:
        yield script


@contextmanager
def in_background(script, *options):
    command = [sys.executable, "-m", "streamlap", "fleet", "run", "-o", "out", *options]
    environment = os.environ | {"PYTHONPATH": str(PLOTS)}
    with subprocess.Popen([*command, "--", *script.command], env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_lasting_fault_is_named_and_a_passing_one_is_not(script, cluster, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    monkeypatch.setenv("SQUEUE_STATES", "suspended")
    script.set("n2/1 slow", "n3/0 slow_once")
    root = Path("a b'\"$(touch pwned)`touch pwned`;%j\\\n#SBATCH --hold")
    odd_flag = "--commit=$HOME; touch pwned 'é'"
    verdict = script.run(root, "--time=7", "--sbatch=--comment=x y", status=1, flags=[odd_flag])

    assert named(verdict) == {("n2", "1"): "slow_link"}
    assert (verdict["outliers"][0]["runs"], verdict["judged"], verdict["unmeasured"]) == (3, 8, [])
    again = {(call.node, call.file) for call in script.calls() if "alone.3" in call.file}
    assert again == {("n2", "gpu1.alone.3.csv"), ("n3", "gpu0.alone.3.csv")}
    assert all(odd_flag in call.flags for call in script.calls())
    assert not list(Path().rglob("pwned"))
    assert "update" not in (cluster / "calls").read_text()
    jobs = slurm("squeue", "--noheader", "-t", "all", "-o", "%k|%n|%l|%h|%b").splitlines()
    assert sorted(job.replace("/", ":") for job in jobs if job.startswith("x y")) == [
        f"x y|n{node}|7:00|NO|gres:gpu:2" for node in (1, 2, 2, 3, 3, 4)
    ]

    streamlap("fleet", "check", root, "--node-list", "bad", status=1)
    nodes = Path("bad").read_text().strip()
    slurm("scontrol", "update", f"NodeName={nodes}", "State=DRAIN", "Reason=slow")
    assert slurm("sinfo", "--noheader", "-p", "gpu", "-t", "drain", "-o", "%N") == "n2\n"


def test_each_failure_gets_its_state_and_a_second_run_resumes(script):
    slurm("scontrol", "update", "NodeName=n4", "State=DRAIN", "Reason=bad fan | ticket 7")
    script.set("n1/* no_driver", "n2/1 kill_job", "n3/1 hang")
    verdict = script.run("out", "--timeout=4s", status=1)
    assert states(verdict) == {
        ("n1", ""): "no_gpu",
        ("n2", ""): "failed",
        ("n3", "1"): "hung",
        ("n4", ""): "drained",
    }
    reasons = [entry["reason"] for entry in verdict["unmeasured"]]
    causes = ["no NVIDIA driver", "ended as FAILED", "in 4 s", "bad fan | ticket 7"]
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True)), reasons
    assert not any(is_alive(call.pid) for call in script.calls())
    assert slurm("sinfo", "--noheader", "-n", "n4", "-p", "gpu", "-o", "%T") == "drained\n"

    slurm("scontrol", "update", "NodeName=n4", "State=RESUME")
    wait_until(
        lambda: slurm("sinfo", "--noheader", "-n", "n4", "-p", "gpu", "-o", "%T") == "idle\n"
    )
    script.set()
    assert script.run("out", "--max-jobs=3", status=0)["judged"] == 8
    repeated = {call.node for call in script.calls() if call.file == "gpu0.alone.1.csv"}
    assert repeated == {"n1", "n4"}
    script.set()
    assert script.run("out", status=0)["judged"] == 8
    assert not script.calls()


def test_the_deadline_ends_waiting_and_running_jobs(script):
    occupy("n1")
    script.set("n2/* hang")
    verdict = script.run("out", "--nodes=n[1-3]", "--max-jobs=2", "--deadline=3s", status=1)
    assert states(verdict) == {(node, ""): "deadline" for node in ("n1", "n2", "n3")}
    assert "pending" in verdict["unmeasured"][0]["reason"]
    assert "before its job was queued" in verdict["unmeasured"][2]["reason"]
    assert queue() == ["other RUNNING"]


def test_ctrl_c_cancels_only_its_own_jobs(script):
    occupy("n1")
    occupy("n3")
    script.set("n2/* hang")
    with in_background(script, "--nodes=n[1-3]") as process:
        wait_until(lambda: script.calls() and len(queue()) == 5)
        assert "another fleet run" in script.run("out", status=2)
        slurm("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=while pending")
        wait_until(lambda: len(queue()) == 4)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert queue() == ["other RUNNING"] * 2
    assert not is_alive(script.calls()[0].pid)
    assert states(as_json("fleet", "check", "out", status=1)) == {
        ("n1", ""): "cancelled",
        ("n2", ""): "cancelled",
        ("n3", ""): "drained",
    }


def test_the_jobs_of_a_killed_run_are_taken_over(script, cluster):
    occupy("n1")
    with in_background(script, "--nodes=n1"):
        wait_until(lambda: len(queue()) == 2)
    assert states(as_json("fleet", "check", "out", status=1)) == {("n1", ""): "queued"}
    verdict = script.run("out", "--nodes=n1", "--deadline=1s", status=1)
    assert states(verdict) == {("n1", ""): "deadline"}
    assert (cluster / "calls").read_text().count("--exclusive") == 1
    assert queue() == ["other RUNNING"]


def test_a_partition_and_a_constraint_choose_the_nodes(script):
    verdict = script.run("out", "--partition=short", "--constraint=old", status=0)
    assert {gpu["host"] for gpu in verdict["unjudged"]} == {"n3"}


def test_a_refused_job_gives_slurms_reason(script):
    (entry,) = script.run("out", "--nodes=n1", "--time=soon", status=1)["unmeasured"]
    assert (entry["state"], "Invalid --time" in entry["reason"]) == ("refused", True)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--nodes=n[4-5]", "has no node n5"),
        ("--nodes=", "not a list of nodes"),
        ("--nodes=n[1", "n[1"),
        ("--nodes=--help", "has no node --help"),
        ("--partition=none", "'none' has no nodes"),
        ("--constraint=new&old", "none of the nodes"),
        ("--sbatch=job.sh", "not a long option"),
    ],
)
def test_a_bad_choice_is_refused_before_any_job(script, cluster, option, words):
    assert words in script.run("out", option, status=2)
    assert "sbatch" not in (cluster / "calls").read_text()


def test_clients_that_belong_to_no_cluster_count_as_no_slurm(script, monkeypatch):
    if Path("/etc/slurm/slurm.conf").exists():
        pytest.skip("this machine belongs to a cluster")
    monkeypatch.delenv("SLURM_CONF")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    script.run("out", status=0)
    assert {call.node for call in script.calls()} == {"local"}
