"""Ways of doing one work, timed in turn by the host's clock."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch

ROUNDS = 3
RUNS = 3
# A slow way gets fewer runs in each turn.
ENOUGH_S = 0.06
# PyTorch's threads spin for some milliseconds after a copy, and would slow whoever comes next.
PAUSE_S = 0.03
# Of the peers whose names begin so, only the fastest is reported.
BY_HAND = "PyTorch by hand"

Way = Callable[[], Any]
Rows = Iterator[dict[str, Any]]


def _seconds(way: Way) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    way()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def median_times(ways: dict[str, Way], verify: Callable[[Way], bool]) -> dict[str, float]:
    """In µs. A turn's first run is not counted, unless it is long enough to warm itself up."""
    for name, way in ways.items():
        if not verify(way):
            raise RuntimeError(f"{name} gave a wrong result")
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _, (name, way) in itertools.product(range(ROUNDS), ways.items()):
        time.sleep(PAUSE_S)
        first = _seconds(way)
        turn = [first] if first >= ENOUGH_S else []
        while len(turn) < RUNS and sum(turn) < ENOUGH_S:
            turn.append(_seconds(way))
        times[name] += turn
    return {name: statistics.median(samples) * 1e6 for name, samples in times.items()}


def link_us(size: int) -> float:
    """The time that `size` bytes take from pinned memory, at the rate of a large upload."""
    return size * _link_us_per_byte()


@cache
def _link_us_per_byte() -> float:
    pinned = torch.ones(2**28, dtype=torch.uint8, pin_memory=True)
    return median_times({"": pinned.cuda}, lambda way: bool(way().all()))[""] / len(pinned)


def compared(
    work: str,
    described: str,
    size: int,
    peers: dict[str, Way],
    ours: dict[str, Way],
    verify: Callable[[Way], bool],
) -> Rows:
    """Efficiency is against the upload alone of `size` bytes from pinned memory.

    Ours are verified first, before a framework's cache can hold a peer's right result.
    """
    times = median_times(ours | peers, verify)
    by_hand = sorted((name for name in peers if name.startswith(BY_HAND)), key=times.__getitem__)
    for row, peer in itertools.product(ours, peers):
        if peer not in by_hand[1:]:
            yield {
                "work": work,
                "input": f"{described}, {row.partition('/')[2]}",
                "peer": peer,
                "peer_us": times[peer],
                "method": "host clock",
                "row": row,
                "row_us": times[row],
                "row_efficiency": link_us(size) / times[row],
                "times_faster": times[peer] / times[row],
            }
