"""A real Slurm with pretend nodes."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from fleet_support import Script, wait_until

CLIENTS = ("sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue")
NEEDED = (*CLIENTS, "slurmctld", "slurmd", "munged", "mungekey", "ip", "unshare", "nsenter")


@contextmanager
def started_cluster(*, accounting):
    """A folder whose client programs enter the cluster's network, and log their calls."""
    needed = (*NEEDED, "slurmdbd", "mariadbd", "mariadb-install-db") if accounting else NEEDED
    if missing := [program for program in needed if not shutil.which(program)]:
        pytest.skip(f"needs Slurm, and there is no {', '.join(missing)}")
    if os.getuid() != 0 or subprocess.run(["unshare", "--net", "true"]).returncode != 0:
        pytest.skip("needs root, to give Slurm a network of its own")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        start = ["unshare", "--net", Path(__file__).with_name("pretend_slurm.sh"), folder]
        start += ["accounting"] * accounting
        with subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            if holder.stdout.readline() != b"ready\n":
                logs = [log.read_text()[-500:] for log in folder.glob("*.log")]
                # Other versions may need what a container lacks, such as control groups.
                known = logs and slurm("slurmd", "-V").startswith("slurm-wlm 22.05")
                (pytest.fail if known else pytest.skip)(f"Slurm does not start: {logs}")
            for client in CLIENTS:
                (folder / client).write_text(
                    f'#!/bin/sh\necho {client} "$@" >>{folder}/calls\n'
                    f'exec nsenter --net=/proc/{holder.pid}/ns/net {shutil.which(client)} "$@"\n'
                )
                (folder / client).chmod(0o755)
            yield folder


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def queue():
    return slurm("squeue", "--noheader", "--format=%j %T").splitlines()


@contextmanager
def script_on(cluster, tmp_path, monkeypatch):
    """Leaves the queue empty, and no node drained."""
    monkeypatch.setenv("PATH", f"{cluster}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_CONF", str(cluster / "slurm.conf"))
    monkeypatch.chdir(tmp_path)
    (cluster / "calls").write_text("")
    yield Script(tmp_path / "script")
    monkeypatch.setenv("SLURM_CONF", str(cluster / "slurm.conf"))
    slurm("scancel", "--user=root")
    wait_until(lambda: not queue())
    for node in set(slurm("sinfo", "--Node", "--noheader", "-t", "drain", "-o", "%N").split()):
        slurm("scontrol", "update", f"NodeName={node}", "State=RESUME")


def occupy(node):
    slurm("sbatch", "-J", "other", "-w", node, "-o", "/dev/null", "--wrap", "sleep 600")
    wait_until(lambda: "other RUNNING" in queue())
