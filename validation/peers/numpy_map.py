"""Sums neighbouring rows of a large memory map on the GPU, and reports the host memory taken."""

import argparse
import re
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import torch

import streamlap_cuda as sl

COLUMNS = 1024
# The file is sparse, with data in every so many rows, so that making it takes no time.
MARKED_EVERY = 4099


def mebibytes(*kinds: str) -> float:
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return sum(int(status[kind]) for kind in kinds) / 1024


def beside_files() -> float:
    return mebibytes("RssAnon", "RssShmem", "VmPTE")


def row_sums(rows: torch.Tensor) -> torch.Tensor:
    """Of each row and the one before."""
    sums = rows.sum(1, dtype=torch.int32)
    sums[1:] += sums[:-1].clone()
    return sums


def measure(path: Path, rows: int) -> None:
    wanted, sums = np.zeros(rows, np.int32), np.full(rows, -1, np.int32)
    wanted[::MARKED_EVERY] = np.arange(1, rows + 1, MARKED_EVERY)
    with path.open("wb") as file:
        file.truncate(rows * COLUMNS * wanted.itemsize)
        for row in range(0, rows, MARKED_EVERY):
            file.seek(row * COLUMNS * wanted.itemsize)
            file.write(wanted[row].tobytes())
    wanted[1:] += wanted[:-1].copy()
    # PyTorch's own start is not the pipeline's.
    row_sums(torch.ones(MARKED_EVERY, COLUMNS, dtype=torch.int32, device="cuda")).cpu()

    before, files_before = beside_files(), mebibytes("RssFile")
    samples, done = [before], threading.Event()

    def watch() -> None:
        while not done.wait(0.002):
            samples.append(beside_files())

    threading.Thread(target=watch, daemon=True).start()
    mapped = np.memmap(path, np.int32, "r", shape=(rows, COLUMNS))
    pipeline, seconds = sl.pipeline(row_sums, like=torch, halo=1), []
    for _ in range(2):
        start = time.perf_counter()
        pipeline(mapped, out=sums)
        seconds.append(time.perf_counter() - start)
        if not np.array_equal(sums, wanted):
            raise RuntimeError("the sums are wrong")
        sums.fill(-1)
    done.set()
    gigabytes = mapped.nbytes / 1e9
    del mapped
    # What is left is the code that was loaded, and memory that is mapped from the driver.
    extra = max(samples) - before + mebibytes("RssFile") - files_before
    print(
        f"{extra:.0f} MiB of host memory beside the page cache; {gigabytes / seconds[0]:.1f} GB/s "
        f"at first, and {gigabytes / seconds[1]:.1f} GB/s once the pages are mapped"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, default=16, help="the file's size")
    size = parser.parse_args().gib << 30
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder) / "rows", size // (4 * COLUMNS))
