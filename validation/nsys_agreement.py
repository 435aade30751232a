"""Measures how far the CSV's busy times are from Nsight Systems'. Needs a GPU and `nsys`."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from streamlap.trace.analysis import analyse
from streamlap.trace.read import read_profile

ROUNDS = 5
FLOOR = "link_floor_us"
FIGURES = ["h2d_busy_us", "kernel_busy_us", "d2h_busy_us", "copy_compute_us", "overlap"]
CASES = "--benchmark_filter=(plain|work2560)/depth/pinned/size:67108864/streams:4/chunks:(16|32)$"
NSYS = ["nsys", "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none"]


def own_rows(command: list[str], folder: Path) -> pd.DataFrame:
    rows = folder / "run.csv"
    subprocess.run([*command, f"--benchmark_out={rows}"], check=True, capture_output=True)
    return pd.read_csv(rows, index_col="name")


def one_round(command: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each side has its own process's link floor too, which shows how far the link itself moved."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain = own_rows(command, folder)
        profiled = own_rows([*NSYS, "-o", str(folder / "profile"), *command], folder)
        cases = analyse(read_profile(folder / "profile.nsys-rep"), by_range=True)
    traced = pd.DataFrame([case.figures for case in cases], index=[case.range for case in cases])
    return plain[[*FIGURES, FLOOR]], traced[FIGURES].join(profiled[FLOOR])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    command = [str(parser.parse_args().build / "streamlap-bench"), CASES, "--benchmark_min_time=5x"]
    rounds = [one_round(command) for _ in range(ROUNDS)]
    ours, theirs = (pd.concat(side).groupby(level=0).median() for side in zip(*rounds, strict=True))
    table = (
        pd.concat({"csv": ours, "nsys": theirs, "difference %": 100 * (ours / theirs - 1)})
        .swaplevel()
        .sort_index()
    )
    print(f"Medians of {ROUNDS} alternating runs\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
