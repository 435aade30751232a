"""Measures how far the CSV's busy times are from Nsight Systems'. Needs a GPU and `nsys`."""

import argparse
import io
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from streamlap.trace.analysis import analyse
from streamlap.trace.read import read_profile

ROUNDS = 5
FIGURES = ["h2d_busy_us", "kernel_busy_us", "d2h_busy_us", "copy_compute_us", "overlap"]
CASES = "--benchmark_filter=(plain|work2560)/depth/pinned/size:67108864/streams:4/chunks:(16|32)$"
NSYS = ["nsys", "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none"]


def from_csv(command: list[str]) -> pd.DataFrame:
    output = subprocess.check_output([*command, "--benchmark_format=csv"], text=True)
    return pd.read_csv(io.StringIO(output), index_col="name")[FIGURES]


def from_nsys(command: list[str]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "profile.nsys-rep"
        subprocess.run([*NSYS, "-o", str(report), *command], check=True, capture_output=True)
        cases = analyse(read_profile(report), by_range=True)
    return pd.DataFrame([case.figures for case in cases], index=[case.range for case in cases])[
        FIGURES
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    command = [str(parser.parse_args().build / "streamlap-bench"), CASES, "--benchmark_min_time=5x"]
    rounds = [(from_csv(command), from_nsys(command)) for _ in range(ROUNDS)]
    ours, theirs = (pd.concat(side).groupby(level=0).median() for side in zip(*rounds, strict=True))
    table = (
        pd.concat({"csv": ours, "nsys": theirs, "difference %": 100 * (ours / theirs - 1)})
        .swaplevel()
        .sort_index()
    )
    print(f"Medians of {ROUNDS} alternating runs\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
