"""How often `streamlap fleet` is wrong on a SIMULATED fleet, and what `fleet check` costs there.

Times and noise come from recorded runs of one GPU. The faults, the second kind of host, the lasting
differences between hosts, and the cost of remote memory and of copying together are made up.
"""

import argparse
import csv
import io
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from streamlap.fleet.check.causes import Cause
from streamlap.fleet.check.figures import figure_of
from streamlap.fleet.check.judge import Policy, Verdict, judge
from streamlap.fleet.check.read import read_fleet
from streamlap.fleet.folder import ALONE, REMOTE, TOGETHER, State, node_folder, record_of, run_name
from streamlap.fleet.run.benchmark import ALONE_FLAGS, REPETITIONS_TOGETHER
from streamlap.fleet.run.rounds import measure_fleet

RECORDED = Path(__file__).parents[1] / "results" / "h100" / "gate" / "unchanged"
POLICY = Policy(threshold=0.10)
SIZES = (0.15, 0.20, 0.30, 0.50)  # the rise in time
_LINK = {"upload", "download", "duplex", "pipeline", "remote", "together"}
# Each fault's right cause, and the figures that it slows.
FAULTS = {
    "narrow link": (Cause.NARROW_LINK, _LINK),
    "slow link": (Cause.SLOW_LINK, _LINK),
    "slow upload only": (Cause.SLOW_LINK, {"upload"}),
    "weak duplex": (Cause.WEAK_DUPLEX, {"duplex", "together"}),
    "remote memory": (Cause.REMOTE_MEMORY, {"remote"}),
    "shared switch": (Cause.SHARED_SWITCH, {"together"}),
    "slow device memory": (Cause.SLOW_DEVICE_MEMORY, {"device_memory"}),
    "slow host": (Cause.SLOW_HOST, {"ordinary_memory", "launch"}),
}
_COST_OF_PLACEMENT = {"remote": 1.25, "together": 1.3}


@dataclass(frozen=True)
class Design:
    gpus: int = 10_000
    gpus_a_host: int = 8
    bad_share: float = 0.1
    second_kind_share: float = 0.3
    second_kind_duplex: float = 90 / 59
    lasting_differences: float = 0.01
    seed: int = 0


class SimulatedFleet:
    """A launcher for `measure_fleet`, which writes the files that real nodes would."""

    def __init__(self, root: Path, design: Design) -> None:
        self._root, self._design = root, design
        self._chance = np.random.default_rng(design.seed)
        self.hosts = [f"sim{host:05}" for host in range(design.gpus // design.gpus_a_host)]
        self._labels = [str(gpu) for gpu in range(design.gpus_a_host)]
        runs = pd.concat(
            pd.read_csv(path, na_filter=False) for path in sorted(RECORDED.glob("*.csv"))
        )
        runs = runs[runs["name"].map(re.compile(ALONE_FLAGS[0].partition("=")[2]).match).notna()]
        times = runs.pivot(index="run_id", columns="name", values="real_time").apply(np.log)
        self._names = list(times.columns)
        self._usual = times.mean().to_numpy()
        # Mixing the runs' residuals with normal weights keeps their covariance, and adds tails.
        self._residuals = (times - times.mean()).to_numpy() / (len(times) - 1) ** 0.5
        self._rows = {row["name"]: row for row in runs.to_dict("records")}
        self._second_kind = {
            host: self._chance.random() < design.second_kind_share for host in self.hosts
        }
        self._lasting = {
            host: self._chance.normal(0, design.lasting_differences) for host in self.hosts
        }
        self.planted = self._plant()

    def _plant(self) -> dict[tuple[str, str], tuple[str, float]]:
        """About as many GPUs for each fault. Some faults strike two GPUs or all of a host."""
        planted: dict[tuple[str, str], tuple[str, float]] = {}
        per_host = self._design.gpus_a_host
        faults = [fault for fault in FAULTS if fault != "shared switch" or per_host > 1]
        for fault in reversed(faults):
            reach = {"slow host": per_host, "shared switch": 2}.get(fault, 1)
            wanted = round(self._design.bad_share * self._design.gpus / len(faults) / reach)
            while wanted:
                host = self.hosts[self._chance.integers(len(self.hosts))]
                first = reach * int(self._chance.integers(per_host // reach))
                struck = [(host, gpu) for gpu in self._labels[first : first + reach]]
                if planted.keys().isdisjoint(struck):
                    wanted -= 1
                    planted |= dict.fromkeys(struck, (fault, SIZES[wanted % len(SIZES)]))
        return planted

    def measure(self, names: Sequence[str], deadline: float) -> None:
        for host in names:
            folder, record = node_folder(self._root, host), record_of(self._root, host)
            record.save(folder, State.MEASURED)
            together = [f"{TOGETHER}{len(self._labels)}"] if len(self._labels) > 1 else []
            for number, due in enumerate(record.gpus_of_each_run(self._labels), 1):
                for gpu in self._labels:
                    alone = [ALONE, REMOTE] if gpu in due else []
                    for placement in alone + together:
                        if not (path := folder / run_name(gpu, placement, number)).exists():
                            path.write_text(self._run(host, gpu, placement, number))

    def _run(self, host: str, gpu: str, placement: str, number: int) -> str:
        fault, size = self.planted.get((host, gpu), ("", 0))
        noise = self._chance.normal(size=len(self._residuals)) @ self._residuals
        kept = {ALONE: "", REMOTE: r"link/\w+/pinned"}.get(placement, "link/duplex/pinned")
        lines = []
        for name, usual in zip(self._names, np.exp(self._usual + noise), strict=True):
            if not re.match(kept, name):
                continue
            figure = figure_of(name, placement)
            factor = _COST_OF_PLACEMENT.get(figure, 1)
            factor *= 1 + (figure != "device_memory") * self._lasting[host]
            if self._second_kind[host] and "duplex" in name:
                factor *= self._design.second_kind_duplex
            if fault and figure in FAULTS[fault][1]:
                factor *= 1 + size
            run = {
                "real_time": usual * factor,
                "run_id": f"simulated-{host}-{gpu}-{placement}-{number}",
                "host": host,
                "gpu": "Simulated GPU",
                "gpu_uuid": f"GPU-{host}-{gpu}",
                "link_width": 8 if fault == "narrow link" else 16,
            }
            line = self._rows[name] | run
            lines += [line] * (1 if placement in (ALONE, REMOTE) else REPETITIONS_TOGETHER)
        text = io.StringIO()
        csv.writer(text).writerows([lines[0].keys(), *(line.values() for line in lines)])
        return text.getvalue()

    def outcomes(self, verdict: Verdict) -> tuple[pd.DataFrame, int]:
        """Whether each planted fault was `named` with the `right_cause`; healthy GPUs named."""
        causes = {(each.host, each.gpu): each.cause for each in verdict.outliers.values()}
        found = pd.DataFrame(
            [
                (fault, size, gpu in causes, causes.get(gpu) == FAULTS[fault][0])
                for gpu, (fault, size) in self.planted.items()
            ],
            columns=["fault", "size", "named", "right_cause"],
        )
        return found, len(causes.keys() - self.planted.keys())

    def survey(self) -> Verdict:
        """What `fleet run` does, suspects included."""
        return measure_fleet(self._root, self.hosts, self, POLICY, 86400, lambda _: None)


def _print_rates(title: str, fleet: SimulatedFleet, verdict: Verdict) -> None:
    found, wrongly = fleet.outcomes(verdict)
    healthy = verdict.judged - len(found)
    print(f"\nSIMULATED, {title}: {wrongly} of {healthy:,} healthy GPUs named")
    if len(found):
        named = found[found["named"]]
        print(
            f"{len(named) / len(found):.1%} of {len(found):,} faulty GPUs named, "
            f"{named['right_cause'].mean():.1%} of those with the right cause. By rise in time:"
        )
        table = found.pivot_table("named", "fault", "size", margins=True)
        print(table.to_string(float_format="{:.1%}".format))


def _print_cost(root: Path) -> None:
    # The child would otherwise be charged with this process's peak memory.
    script = (
        "import atexit, sys; from streamlap.cli import app; "
        "atexit.register(lambda: sys.stderr.writelines("
        "line for line in open('/proc/self/status') if line.startswith('VmHWM'))); app()"
    )
    began, before = time.monotonic(), os.times()
    done = subprocess.run(
        [sys.executable, "-c", script, "fleet", "check", root], capture_output=True, text=True
    )
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    print(
        f"\nfleet check on {sum(1 for _ in root.rglob('*.csv')):,} files: "
        f"{time.monotonic() - began:.1f} s, {seconds:.1f} s of CPU, "
        f"{int(done.stderr.split()[-2]) / 1024:.0f} MiB\n{done.stdout.splitlines()[-1]}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in vars(Design()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    design = Design(**vars(parser.parse_args()))
    print(f"SIMULATED: {design}")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        fleet = SimulatedFleet(root, design)
        fleet.measure(fleet.hosts, 0)
        _print_rates("one run a GPU", fleet, judge(read_fleet(root), POLICY))
        _print_rates("suspects measured again", fleet, fleet.survey())
        again = sum(bool(record_of(root, host).suspects) for host in fleet.hosts)
        runs = sum(1 for _ in root.rglob(f"*.{ALONE}.*.csv")) / design.gpus
        print(f"{again:,} of {len(fleet.hosts):,} hosts were measured again: {runs:.2f} runs a GPU")
        _print_cost(root)


if __name__ == "__main__":
    main()
