"""Slurm's client programs. Nothing here changes a node, or needs accounting."""

import hashlib
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamlap.errors import InputError
from streamlap.fleet.folder import Failure, State
from streamlap.fleet.run import reasons

_SECONDS_TO_ANSWER = 120
_TRIES = 3
# These would filter what the programs show and cancel, or hide a node's GPUs from its job.
_IGNORED_VARIABLES = ("SINFO_", "SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "CUDA_VISIBLE_DEVICES")
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,(]+)*?:(\d+)(?=[(,]|$)")
_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}


class SlurmError(InputError):
    """A client program failed. The text is its own."""


@dataclass(frozen=True)
class Node:
    name: str
    partitions: tuple[str, ...]
    gpus: int
    cpus: int
    mebibytes: int
    features: frozenset[str]
    obstacle: Failure | None  # why no job can start there


@dataclass(frozen=True)
class Partition:
    name: str
    is_up: bool = True
    tier: int = 1  # jobs of a higher one get a node first
    max_minutes: float = math.inf
    max_memory: float = math.inf  # in MiB
    memory_is_per_cpu: bool = False

    def max_mebibytes(self, node: Node) -> float:
        return self.max_memory * (node.cpus if self.memory_is_per_cpu else 1)


@dataclass(frozen=True)
class Job:
    id: str
    node: str
    state: str
    reason: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


def _complaint(program: str, stderr: bytes) -> SlurmError:
    lines = stderr.decode(errors="replace").replace(f"{program}: error: ", "").strip().splitlines()
    return SlurmError(f"{program}: {'; '.join(lines)}")


def _answer(client: "subprocess.Popen[bytes]", program: str) -> list[str]:
    """Does not sit out the client's own retries, during which no job would be watched."""
    give_up = time.monotonic() + _SECONDS_TO_ANSWER
    while time.monotonic() < give_up:
        try:
            stdout, stderr = client.communicate(timeout=0.1)
        except subprocess.TimeoutExpired as so_far:
            complaint = _complaint(program, so_far.stderr or b"")
            if reasons.RETRYING.search(str(complaint)):
                raise complaint from None
            continue
        if client.returncode != 0:
            raise _complaint(program, stderr)
        return stdout.decode(errors="replace").split("\n")[:-1]
    raise SlurmError(f"{program} did not answer in {_SECONDS_TO_ANSWER} s")


def _call_once(*command: str, script: bytes = b"") -> list[str]:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_IGNORED_VARIABLES)
    }
    try:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(script)
            stdin.seek(0)
            client = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                process_group=0,
            )
    except OSError as error:
        raise SlurmError(f"{command[0]}: {error.strerror}") from None
    with client:
        try:
            return _answer(client, command[0])
        finally:
            if client.poll() is None:  # the whole group, since a site may wrap it in a script
                os.killpg(client.pid, signal.SIGKILL)


def _call(*command: str) -> list[str]:
    """For a command that is safe to repeat."""
    for _ in range(_TRIES - 1):
        try:
            return _call_once(*command)
        except SlurmError as error:
            if reasons.TIMED_OUT not in str(error):
                raise
    return _call_once(*command)


def is_present() -> bool:
    """Installed clients that belong to no cluster do not count. A cluster that is down does."""
    if not shutil.which("sbatch"):
        return False
    try:
        _call("scontrol", "show", "hostnames", "any")
    except SlurmError as error:
        return "configuration source" not in str(error)
    return True


def _obstacle(state: str, reason: str) -> Failure | None:
    words = f"Slurm has it as {state}" + ("" if reason == "none" else f": {reason}")
    if state.startswith(("drain", "fail")):
        return Failure(State.DRAINED, words)
    if state.startswith(("down", "inval", "future")):
        return Failure(State.DOWN, words)
    return None


def nodes(partition: str | None = None) -> dict[str, Node]:
    """A node that is in the default partition is given that one alone."""
    found: dict[str, Node] = {}
    in_default = set()
    chosen = [f"--partition={partition}"] if partition else []
    columns = "--format=%N|%P|%T|%G|%c|%m|%f|%E"
    for line in _call("sinfo", "--Node", "--noheader", columns, *chosen):
        if line.count("|") < 7:  # the rest of a reason with a line break in it
            continue
        name, its_partition, state, resources, cpus, memory, features, reason = line.split("|", 7)
        node = found.get(name) or Node(
            name,
            partitions=(),
            gpus=sum(map(int, _GPUS.findall(resources))),
            cpus=int(cpus),
            mebibytes=int(memory),
            features=frozenset(features.split(",")),
            obstacle=_obstacle(state, reason),
        )
        if its_partition.endswith("*"):
            in_default.add(name)
            found[name] = replace(node, partitions=(its_partition.removesuffix("*"),))
        elif name not in in_default:
            found[name] = replace(node, partitions=(*node.partitions, its_partition))
    return found


def _minutes(limit: str) -> float:
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", limit)
    return (int(match[1] or 0) * 24 + int(match[2])) * 60 + int(match[3]) if match else math.inf


def partitions() -> dict[str, Partition]:
    """One that shows no limit on a node's memory has the cluster's."""
    config = "\n".join(_call("scontrol", "show", "config"))
    of_cluster = re.search(r"^MaxMemPer(Node|CPU) *= *(\d+)", config, re.MULTILINE)
    found = {}
    for line in _call("scontrol", "--all", "--oneliner", "show", "partition"):
        fields = dict(re.findall(r"(\w+)=(\S*)", line))
        if name := fields.get("PartitionName"):
            inherits = fields.get("MaxMemPerNode") == "UNLIMITED"
            memory = of_cluster if inherits else re.search(r"MaxMemPer(Node|CPU)=(\d+)", line)
            found[name] = Partition(
                name,
                is_up=fields["State"] == "UP",
                tier=int(fields["PriorityTier"]),
                max_minutes=_minutes(fields["MaxTime"]),
                max_memory=int(memory[2]) if memory else math.inf,
                memory_is_per_cpu=memory is not None and memory[1] == "CPU",
            )
    return found


def _satisfies(node: Node, constraint: str) -> bool:
    """Only plain lists are read here. With anything else, `sbatch` refuses the nodes that fail."""
    if re.fullmatch(r"[\w.:=&,-]+", constraint):
        return node.features.issuperset(re.split("[&,]", constraint))
    if re.fullmatch(r"[\w.:=|-]+", constraint):
        return not node.features.isdisjoint(constraint.split("|"))
    return True


def select_nodes(partition: str | None, names: str | None, constraint: str | None) -> list[Node]:
    """The named nodes, or else those with GPUs. Throws InputError if that leaves none."""
    known = nodes(partition)
    place = f"the partition '{partition}'" if partition else "this cluster"
    if names is None:
        # Some clusters keep GPUs in a partition without declaring them.
        selected = [node for node in known.values() if node.gpus]
        selected = selected or (list(known.values()) if partition else [])
    else:
        listed = dict.fromkeys(_call("scontrol", "--", "show", "hostnames", names) if names else [])
        if unknown := [name for name in listed if name not in known]:
            raise InputError(f"--nodes {names}: {place} has no node {', '.join(unknown[:10])}")
        if not listed:
            raise InputError(f"--nodes: '{names}' is not a list of nodes, such as gpu[01-16]")
        selected = [known[name] for name in listed]
    if not selected:
        raise InputError(f"{place} has no nodes with GPUs; see sinfo, or use --local")
    selected = [node for node in selected if _satisfies(node, constraint or "")]
    if not selected:
        raise InputError(f"--constraint: none of the nodes has '{constraint}'")
    return selected


def checked_option(option: str) -> str:
    """`sbatch` would take any other word for the script to run."""
    if not re.fullmatch(r"--\w[\w-]*(=.*)?", option, re.DOTALL):
        raise InputError(f"--sbatch: '{option}' is not a long option, such as --nice=100")
    return option


def own_jobs(*filters: str) -> dict[str, Job]:
    """This user's, by number. Slurm forgets a job some minutes after its end."""
    shown = "--all", "--noheader", "--states=all", "--format=%i|%n|%T|%r"
    lines = _call("squeue", *shown, f"--user={os.getuid()}", *filters)
    jobs = [Job(*line.split("|", 3)) for line in lines if line.count("|") >= 3]
    return {job.id: job for job in jobs}


class Queue:
    """This user's jobs for one folder.

    They are known by their name, which comes from the folder's path. So none is lost if `fleet run`
    dies between submitting a job and learning its number.
    """

    def __init__(self, root: Path) -> None:
        self.name = f"streamlap-{hashlib.sha256(bytes(root.resolve())).hexdigest()[:12]}"

    def submit(self, node: str, options: Sequence[str], command: Sequence[str], log: Path) -> str:
        """Returns the job's number. `options` are for `sbatch`."""
        # Slurm would expand a % in the path of its own output file.
        script = f"#!/bin/sh\nexec {shlex.join(command)} >{shlex.quote(str(log))} 2>&1\n"
        answer = _call_once(
            "sbatch",
            *options,
            f"--job-name={self.name}",
            f"--nodelist={node}",
            "--nodes=1",
            "--exclusive",
            "--no-requeue",
            "--output=/dev/null",
            "--parsable",
            script=os.fsencode(script),
        )
        if not answer:
            raise SlurmError("sbatch gave no job number")
        return answer[-1].partition(";")[0]

    def jobs(self) -> dict[str, Job]:
        return own_jobs(f"--name={self.name}")

    def cancel(self, job: str | None = None) -> None:
        """One job, or all."""
        chosen = [job] if job else [f"--name={self.name}", f"--user={os.getuid()}"]
        _call("scancel", "--quiet", *chosen)
