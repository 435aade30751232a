"""Takes an array that is larger than any worker's memory through one Dask worker for each GPU.

    python examples/dask_blocks.py --gpus 8 --gib 256

It needs `dask[array,distributed]` and PyTorch.
"""

import argparse
import logging
import os
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, Nanny, Scheduler, SpecCluster

COLUMNS, CENTRES = 256, 64


def worker_for_each_gpu(gpus: int, memory_limit: int) -> SpecCluster:
    """Each is a spawned process that sees one GPU, as in dask-cuda's `LocalCUDACluster`."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = visible.split(",") if visible else [str(gpu) for gpu in range(gpus)]
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # With two threads, one reads a block while the other has its block on the GPU.
    options = {"host": "127.0.0.1", "nthreads": 2, "memory_limit": memory_limit}
    workers = {
        device: {"cls": Nanny, "options": {**options, "env": {"CUDA_VISIBLE_DEVICES": device}}}
        for device in devices[:gpus]
    }
    return SpecCluster(
        workers, scheduler={"cls": Scheduler, "options": local}, silence_logs=logging.WARNING
    )


def similarity(x: Any, centres: Any) -> Any:
    """Runs on the GPU."""
    return x @ centres


def score(pipeline: Callable[..., Any], table: da.Array, centres: np.ndarray[Any, Any]) -> da.Array:
    """Dask pickles the pipeline for its workers. With `meta`, it needs no GPU in this process."""
    return table.map_blocks(
        pipeline,
        centres=centres,
        chunks=(table.chunks[0], (centres.shape[1],)),
        meta=np.empty((0, 0), table.dtype),
    )


def main() -> None:
    import torch

    import streamlap_cuda as sl

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=torch.cuda.device_count())
    parser.add_argument("--gib", type=float, default=16, help="the array's size")
    parser.add_argument("--worker-gib", type=float, default=8, help="each worker's host memory")
    arguments = parser.parse_args()

    random = da.random.default_rng(0)
    rows = int(arguments.gib * 2**30) // (4 * COLUMNS)
    table = random.random((rows, COLUMNS), np.float32, chunks=(1 << 17, COLUMNS))
    centres = np.random.default_rng(1).random((COLUMNS, CENTRES), np.float32)
    scores = score(sl.pipeline(similarity, like=torch), table, centres)
    memory_limit = int(arguments.worker_gib * 2**30)
    with worker_for_each_gpu(arguments.gpus, memory_limit) as cluster, Client(cluster):
        found, mean = da.compute(scores.mean(0, dtype=float), table.mean(0, dtype=float))
    np.testing.assert_allclose(found, mean @ centres, rtol=1e-4)
    print(f"{rows:,} rows on {arguments.gpus} GPUs: the best centre is {found.argmax()}")


if __name__ == "__main__":
    main()
