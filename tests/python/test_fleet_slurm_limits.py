"""`fleet run` on a real Slurm that has limits, accounting, a full queue or a stalled controller."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from fleet_cluster import occupy, queue, script_on, slurm, started_cluster
from fleet_support import states, wait_until

from streamlap.commands import fleet
from streamlap.fleet.run import jobs, reasons
from streamlap.fleet.run.reasons import Clears
from streamlap.fleet.run.request import requests_for
from streamlap.fleet.run.slurm import Node, Partition


@pytest.fixture(scope="module")
def cluster():
    with started_cluster(accounting=True) as folder:
        yield folder


@pytest.fixture
def script(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_SECONDS_TO_SETTLE", 1)
    with script_on(cluster, tmp_path, monkeypatch) as script:
        yield script


@contextmanager
def partitions(**settings):
    """Each holds n1."""
    for name, setting in settings.items():
        slurm("scontrol", "create", f"PartitionName={name}", "Nodes=n1", *setting.split())
    try:
        yield
    finally:
        for name in settings:
            slurm("scancel", f"--partition={name}")
            wait_until(lambda name=name: not slurm("squeue", "--noheader", f"--partition={name}"))
            slurm("scontrol", "delete", f"PartitionName={name}")


@contextmanager
def configured(cluster, line):
    config = cluster / "slurm.conf"
    usual = config.read_text()

    def load(text):
        config.write_text(text)
        slurm("scontrol", "reconfigure")

    load(f"{usual}{line}\n")
    try:
        yield lambda: load(usual)
    finally:
        load(usual)


@contextmanager
def limited(whom, *limits):
    def modify(settings):
        before = slurm("scontrol", "show", "assoc_mgr")
        slurm("sacctmgr", "--immediate", "modify", *whom.split(), "set", *settings)
        wait_until(lambda: slurm("scontrol", "show", "assoc_mgr") != before)

    modify(limits)
    try:
        yield
    finally:
        modify(re.sub(r"=\d+$", "=-1", each).replace("Flags=", "Flags-=") for each in limits)


def once_shown(monkeypatch, words, action):
    """Acts when `fleet run` first says those words."""
    say, actions = fleet._say, [action]

    def say_and_act(line):
        say(line)
        if words in line and actions:
            actions.pop()()

    monkeypatch.setattr(fleet, "_say", say_and_act)


def end_other_jobs():
    slurm("scancel", "--name=other")


def jobs_of_this_test(columns):
    lines = slurm("squeue", "--noheader", "--states=all", f"--format=%Z|{columns}").splitlines()
    own = [line.partition("|") for line in lines]
    return sorted(shown for folder, _, shown in own if Path(folder) == Path.cwd())


def run(script, *options, status):
    return script.run("out", "--nodes=n1", "--deadline=40s", *options, status=status)


def refusal(script, *options):
    (entry,) = run(script, *options, status=1)["unmeasured"]
    assert entry["state"] == "refused", entry
    assert queue() == []
    return entry["reason"]


@pytest.mark.parametrize(
    ("setting", "granted"),
    [
        ("MaxTime=1-0 MaxMemPerNode=10000", "8G 11:00"),
        ("MaxTime=4 MaxMemPerNode=3000", "3000M 4:00"),
        ("MaxMemPerCPU=1500", "3000M 11:00"),
    ],
)
def test_a_job_asks_for_what_it_needs_within_the_partitions_limits(script, setting, granted):
    with partitions(tight=setting):
        run(script, "--partition=tight", "--sbatch=--mem-bind=none", status=0)
        assert jobs_of_this_test("%m %l") == [granted]


@pytest.mark.parametrize("line", ["MaxMemPerNode=3000", "MaxMemPerCPU=1500"])
def test_the_clusters_memory_limit_counts_too(script, cluster, line):
    with configured(cluster, line):
        run(script, status=0)
    assert jobs_of_this_test("%m") == ["3000M"]


@pytest.mark.parametrize(
    ("setting", "option", "words"),
    [
        ("MaxTime=4", "--time=5", "PartitionTimeLimit"),
        ("MaxMemPerNode=3000", "--sbatch=--mem=4G", "MaxMemPerLimit"),
        ("AllowAccounts=others", "--account=root", "account not permitted"),
    ],
)
def test_a_job_that_can_never_start_is_given_up(script, setting, option, words):
    with partitions(tight=setting):
        reason = refusal(script, "--partition=tight", option)
    assert words in reason
    assert option.removeprefix("--sbatch=") in reason


def test_a_vague_reason_that_stays_is_given_up(script, monkeypatch):
    monkeypatch.setattr(jobs, "_SECONDS_FOR_REASONS", 2)
    with partitions(tight="MaxCPUsPerNode=1"):
        assert "PartitionConfig" in refusal(script, "--partition=tight", "--sbatch=--ntasks=2")


def test_a_partition_that_is_down_is_shown_and_waited_for(script, monkeypatch):
    up = "scontrol", "update", "PartitionName=paused", "State=UP"
    once_shown(monkeypatch, "1 waiting (1 for PartitionDown)", lambda: slurm(*up))
    with partitions(paused="State=DOWN"):
        run(script, "--partition=paused", status=0)


def test_a_node_is_tried_in_each_of_its_partitions(script):
    slurm("scontrol", "update", "PartitionName=gpu", "Nodes=n[2-4]")
    try:
        with partitions(brief="MaxTime=1", closed="AllowAccounts=others PriorityTier=2", open=""):
            run(script, status=0)
            assert jobs_of_this_test("%P %T") == ["closed CANCELLED", "open COMPLETED"]
    finally:
        slurm("scontrol", "update", "PartitionName=gpu", "Nodes=n[1-4]")


@pytest.mark.parametrize(
    ("whom", "limits", "words"),
    [
        ("qos normal", ["MaxWall=5"], "(QOSMaxWallDurationPerJobLimit)"),
        ("qos normal", ["MaxTRESPerUser=gres/gpu=1"], "(QOSMaxGRESPerUser)"),
        ("user root", ["MaxSubmitJobs=0"], "sbatch: AssocMaxSubmitJobLimit"),
    ],
)
def test_an_accounting_limit_that_no_job_fits_is_given_up(script, monkeypatch, whom, limits, words):
    monkeypatch.setattr(jobs, "_SECONDS_FOR_REASONS", 0.5)
    with limited(whom, *limits):
        assert words in refusal(script)


def test_a_lasting_refusal_is_not_taken_for_a_full_queue(script):
    """Though it says "job submit limit", and the user has a job that could end."""
    occupy("n2")
    with limited("qos normal", "MaxWall=5", "Flags=DenyOnLimit"):
        verdict = run(script, status=1)
    assert states(verdict) == {("n1", ""): "refused"}
    assert "sbatch: QOSMaxWallDurationPerJobLimit" in verdict["unmeasured"][0]["reason"]


@pytest.mark.parametrize(
    ("whom", "limit", "words"),
    [
        ("user root", "MaxSubmitJobs=1", "AssocMaxSubmitJobLimit"),
        ("qos normal", "MaxSubmitJobsPerUser=1", "QOSMaxSubmitJobPerUserLimit"),
        ("qos normal", "GrpSubmitJobs=1", "QOSGrpSubmitJobsLimit"),
        ("qos normal", "MaxJobsPerUser=1", "2 for QOSMaxJobsPerUserLimit"),
    ],
)
def test_a_limit_that_other_jobs_fill_is_shown_and_waited_for(
    script, monkeypatch, whom, limit, words
):
    occupy("n4")
    once_shown(monkeypatch, words, end_other_jobs)
    with limited(whom, limit):
        run(script, "--nodes=n[1-2]", status=0)
    assert words in script.progress


def test_sbatchs_own_retries_hold_up_neither_the_deadline_nor_the_run(script, cluster, monkeypatch):
    with configured(cluster, "MaxJobCount=1") as make_room:
        (entry,) = run(script, "--deadline=1s", status=1)["unmeasured"]
        assert (entry["state"], "temporarily unable" in entry["reason"]) == ("deadline", True)
        once_shown(monkeypatch, "temporarily unable", make_room)
        run(script, status=0)
    assert jobs_of_this_test("%T") == ["COMPLETED"]


def wrap_first_call(monkeypatch, cluster, client, commands):
    """`commands` know the client as $real."""
    wrapper = Path("bin", client).absolute()
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(f'#!/bin/sh\nrm "$0"\nreal={cluster / client}\n{commands}\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")


@pytest.mark.parametrize("client", ["sinfo", "squeue", "sbatch"])
def test_a_socket_timeout_costs_no_node_and_doubles_no_job(script, cluster, monkeypatch, client):
    """The controller stands still for one call, and then acts on it."""
    monkeypatch.setattr(jobs, "_SECONDS_TO_SETTLE", 30)
    controller = int((cluster / "slurmctld.pid").read_text())
    Path("slurm.conf").write_text(f"{(cluster / 'slurm.conf').read_text()}MessageTimeout=1\n")
    stalled = (
        f'kill -STOP {controller}; SLURM_CONF=$PWD/slurm.conf $real "$@" 2>said; status=$?\n'
        f"kill -CONT {controller}; cat said >&2; exit $status"
    )
    wrap_first_call(monkeypatch, cluster, client, stalled)
    run(script, status=0)
    assert "Socket timed out" in Path("said").read_text()
    assert (cluster / "calls").read_text().count("--exclusive") == 1
    assert jobs_of_this_test("%T") == ["COMPLETED"]


def test_a_job_that_arrives_after_its_replacement_is_cancelled(script, cluster, monkeypatch):
    delayed = (
        "cat >job; (until [ -e go ]; do sleep 0.1; done; "
        '$real "$@" <job; touch sent) >late 2>&1 &\n'
        "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
    )
    wrap_first_call(monkeypatch, cluster, "sbatch", delayed)

    def deliver():
        Path("go").touch()
        wait_until(Path("sent").exists)

    script.set("n1/0 hang")
    once_shown(monkeypatch, "1 running", deliver)
    try:
        assert states(run(script, "--timeout=3s", status=1)) == {("n1", "0"): "hung"}
    finally:
        deliver()
    assert jobs_of_this_test("%T") == ["CANCELLED", "COMPLETED"]


@pytest.mark.parametrize(
    ("mebibytes", "options", "asked"),
    [
        (1, [], ["--mem=0M"]),
        (2**20, [], ["--mem=32768M"]),
        (2**20, ["--mem-per-gpu=9G"], ["--mem-per-gpu=9G"]),
    ],
)
def test_the_memory_that_is_asked_for(mebibytes, options, asked):
    node = Node("n", ("p",), 8, 64, mebibytes, frozenset(), None)
    (request,) = requests_for(node, {"p": Partition("p")}, options)
    assert [option for option in request if option.startswith("--mem")] == asked


@pytest.mark.parametrize(
    ("reason", "clears"),
    [
        ("AssocMaxCpuPerNode", Clears.NEVER),
        ("QOSMinGRES", Clears.NEVER),
        ("Reservation survey was deleted", Clears.NEVER),
        ("QOSMaxNodePerUserLimit", Clears.WITH_OWN_JOBS),
        ("MaxGRESPerAccount", Clears.IN_TIME),
        ("AssocGrpGRES", Clears.IN_TIME),
        ("ReqNodeNotAvail, Reserved for maintenance", Clears.IN_TIME),
        ("InvalidAccount", Clears.IN_TIME),  # seen while the accounting database is away
    ],
)
def test_reasons_that_the_pretend_cluster_does_not_give(reason, clears):
    assert reasons.of_pending(reason) == clears
