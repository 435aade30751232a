"""This machine's GPUs and NUMA nodes."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from streamlap.fleet.folder import Failure, State
from streamlap.fleet.run.processes import started

DEVICE_FOLDER = Path("/dev")
NUMA_FOLDER = Path("/sys/devices/system/node")


@dataclass(frozen=True)
class Binding:
    """The CPUs of a NUMA node, and those of the farthest other one."""

    own: frozenset[int]
    remote: frozenset[int]


def list_gpus(log: Path, timeout: float) -> tuple[list[str], list[Failure]]:
    """As CUDA_VISIBLE_DEVICES takes them. A driver that has lost one GPU may list the others."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = list(dict.fromkeys(filter(None, map(str.strip, visible.split(",")))))
        return gpus, [] if gpus else [Failure(State.NO_GPU, "CUDA_VISIBLE_DEVICES is empty")]
    if not shutil.which("nvidia-smi"):
        # With no device file either, the benchmark is still tried: it says best what is wrong.
        count = max(1, len(list(DEVICE_FOLDER.glob("nvidia[0-9]*"))))
        return list(map(str, range(count))), []
    with started(["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], log) as child:
        status = child.wait(timeout)
    if status is None:
        return [], [Failure(State.HUNG, f"nvidia-smi did not answer in {timeout:g} s")]
    lines = [line.strip() for line in child.output()]
    gpus = [line for line in lines if line.isdigit()]
    complaints = [line for line in lines if not line.isdigit() and not line.startswith("WARNING")]
    if gpus and status == 0 and not complaints:
        return gpus, []
    complaint = complaints[0] if complaints else f"exit status {status}, {len(gpus)} listed"
    return gpus, [Failure(State.NO_GPU, f"nvidia-smi: {complaint}")]


def _numbers_in(ranges: Path) -> list[int]:
    """The kernel writes them as 0-3,8."""
    ends = [part.split("-") for part in ranges.read_text().strip().split(",") if part]
    return [number for pair in ends for number in range(int(pair[0]), int(pair[-1]) + 1)]


def numa_bindings(folder: Path = NUMA_FOLDER) -> dict[int, Binding]:
    """For each NUMA node on which this process may run. Empty unless there are several."""
    if not (folder / "online").exists():
        return {}
    online = _numbers_in(folder / "online")
    allowed = frozenset(os.sched_getaffinity(0))
    cpus = {
        node: usable
        for node in online
        if (usable := allowed.intersection(_numbers_in(folder / f"node{node}/cpulist")))
    }
    bindings = {}
    for node in cpus if len(cpus) > 1 else ():
        distances = map(int, (folder / f"node{node}/distance").read_text().split())
        distance_to = dict(zip(online, distances, strict=True))
        farthest = max(sorted(cpus.keys() - {node}), key=distance_to.__getitem__)
        bindings[node] = Binding(cpus[node], cpus[farthest])
    return bindings
