"""What lossless narrowing gains on the arrays of an .npz file, each repeated to 256 MiB."""

import argparse
import csv
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

import streamlap_cuda as sl
from feeding import SIZE, gives
from ways import link_us, median_times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arrays", type=Path)
    samples = dict(np.load(parser.parse_args().arrays))
    # They cannot be narrowed, so they show the speed of staging alone.
    samples["Random bytes"] = np.frombuffer(np.random.default_rng(0).bytes(2**22), np.uint8)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["data", "gpu", "efficiency"])
    for name, sample in samples.items():
        host = np.resize(sample, SIZE // sample.itemsize)
        verify = gives([torch.from_numpy(host).cuda()])
        time = median_times({name: partial(sl.upload, host, like=torch)}, verify)[name]
        table.writerow([name, torch.cuda.get_device_name(), f"{link_us(SIZE) / time:.3f}"])


if __name__ == "__main__":
    main()
