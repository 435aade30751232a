"""Slurm's client programs. Nothing here changes a node, or needs accounting."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamlap.errors import InputError
from streamlap.fleet.folder import Failure, State

_SECONDS_TO_ANSWER = 120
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
    features: frozenset[str]
    obstacle: Failure | None  # why no job can start there


@dataclass(frozen=True)
class Job:
    id: str
    node: str
    state: str
    reason: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


def _call(*command: str, script: bytes = b"") -> list[str]:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_IGNORED_VARIABLES)
    }
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, env=environment, timeout=_SECONDS_TO_ANSWER
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} did not answer in {_SECONDS_TO_ANSWER} s") from None
    except OSError as error:
        raise SlurmError(f"{command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        complaints = done.stderr.decode(errors="replace").replace(f"{command[0]}: error: ", "")
        raise SlurmError(f"{command[0]}: {'; '.join(complaints.strip().splitlines())}")
    return done.stdout.decode(errors="replace").split("\n")[:-1]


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
    for line in _call("sinfo", "--Node", "--noheader", "--format=%N|%P|%T|%G|%f|%E", *chosen):
        if line.count("|") < 5:  # the rest of a reason with a line break in it
            continue
        name, its_partition, state, resources, features, reason = line.split("|", 5)
        gpus = sum(map(int, _GPUS.findall(resources)))
        node = found.get(name) or Node(
            name, (), gpus, frozenset(features.split(",")), _obstacle(state, reason)
        )
        if its_partition.endswith("*"):
            in_default.add(name)
            found[name] = replace(node, partitions=(its_partition.removesuffix("*"),))
        elif name not in in_default:
            found[name] = replace(node, partitions=(*node.partitions, its_partition))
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


class Queue:
    """This user's jobs for one folder.

    They are known by their name, which comes from the folder's path. So none is lost if `fleet run`
    dies between submitting a job and learning its number.
    """

    def __init__(self, root: Path, options: Sequence[str]) -> None:
        """`options` are for `sbatch`."""
        self.name = f"streamlap-{hashlib.sha256(bytes(root.resolve())).hexdigest()[:12]}"
        self._own = f"--name={self.name}", f"--user={os.getuid()}"
        self._options = options

    def submit(self, node: Node, command: Sequence[str], log: Path) -> str:
        """Returns the job's number."""
        # Slurm would expand a % in the path of its own output file.
        script = f"#!/bin/sh\nexec {shlex.join(command)} >{shlex.quote(str(log))} 2>&1\n"
        asks_for_memory = any(option.startswith("--mem") for option in self._options)
        answer = _call(
            "sbatch",
            f"--partition={','.join(node.partitions)}",
            f"--time={5 + 3 * (node.gpus or 8)}",
            *([f"--gres=gpu:{node.gpus}"] if node.gpus else []),
            *([] if asks_for_memory else ["--mem=0"]),
            *self._options,
            f"--job-name={self.name}",
            f"--nodelist={node.name}",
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
        """By number. Slurm forgets a job some minutes after its end."""
        lines = _call(
            "squeue", "--all", "--noheader", "--states=all", "--format=%i|%n|%T|%r", *self._own
        )
        jobs = [Job(*line.split("|", 3)) for line in lines if line.count("|") >= 3]
        return {job.id: job for job in jobs}

    def cancel(self, job: str | None = None) -> None:
        """One job, or all."""
        _call("scancel", "--quiet", *([job] if job else self._own))
