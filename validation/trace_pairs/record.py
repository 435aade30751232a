"""Records one set of pairs. Needs a GPU, `nsys`, PyTorch and torchvision."""

import argparse
import importlib
import multiprocessing
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import exports
from pairs import CUDA_PAIRS, SIDES, TORCH_PAIRS, CudaPair, TorchPair

REPEATS = 3


def _record_cuda(
    program: Path, runs: list[tuple[CudaPair, str]], destination: Path, **environment: str
) -> None:
    """One process, with a range for each run. Profilers start side by side; programs take turns."""
    warm_up = [pair.argument("warm-up", side) for pair, side in runs]
    timed = [
        pair.argument(f"{pair.name}.{side}.{repeat}", side)
        for repeat in range(REPEATS)
        for pair, side in runs
    ]
    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch) / "whole.sqlite"
        in_turn: list[str | Path] = ["flock", "--close", destination.parent, program]
        exports.profile([*in_turn, *warm_up, *timed], export, **environment)
        exports.cut_down(export, destination, "*.0", only_inside=False)


def _record_torch(pair: TorchPair, keep: Callable[[str], None], scratch: Path) -> None:
    from torch_training import Training

    training = Training(pair)
    for side in SIDES:
        training.record(side == "after", scratch / f"{pair.name}.{side}.json")
        keep(f"{pair.name}.{side}.json")


def _attempt(name: str, action: Callable[[], None]) -> bool:
    """One failure should not cost the other recordings."""
    start = time.monotonic()
    try:
        action()
    except Exception:
        traceback.print_exc()
        return False
    print(f"{name}: {time.monotonic() - start:.1f} s", flush=True)
    return True


def _record_all_torch(pairs: list[TorchPair], folder: Path) -> list[bool]:
    """Traces are cut down in other processes, as a thread would slow the loop that is timed."""
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool,
    ):
        scratch, cuts = Path(name), []

        def keep(file: str) -> None:
            cuts.append(pool.submit(exports.all_steps, scratch / file, folder / file))

        done = [
            _attempt(f"PyTorch, {pair.name}", partial(_record_torch, pair, keep, scratch))
            for pair in pairs
        ]
        for cut in cuts:
            cut.result()
    return done


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=list(CUDA_PAIRS))
    parser.add_argument("program", type=Path, help="the built planted-causes")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    folder = arguments.folder / arguments.set
    folder.mkdir(parents=True, exist_ok=True)

    runs = [(pair, side) for pair in CUDA_PAIRS[arguments.set] for side in SIDES]
    # The number of connections is read once for a process.
    shared = [run for run in runs if (run[0].cause, run[1]) == ("streams_in_turn", "before")]
    managed = [run for run in runs if run[0].cause == "page_faults"]
    usual = [run for run in runs if run not in shared + managed]
    cuda = partial(_record_cuda, arguments.program.resolve())
    processes = {
        "C++": partial(cuda, usual, folder / "usual.sqlite"),
        "C++, one connection": partial(
            cuda, shared, folder / "one-connection.sqlite", **exports.ONE_CONNECTION
        ),
        "C++, managed memory": partial(cuda, managed, folder / "managed.sqlite"),
    }
    with ThreadPoolExecutor() as pool:
        pool.submit(importlib.import_module, "torch_training")  # slow, and leaves the GPU alone
        done = list(pool.map(_attempt, processes, processes.values()))
    done += _record_all_torch(TORCH_PAIRS[arguments.set], folder)
    return 0 if all(done) else 1


if __name__ == "__main__":
    raise SystemExit(main())
