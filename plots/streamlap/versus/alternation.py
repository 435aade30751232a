"""In which order the sides of a pair take their turns, and for how long."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from streamlap.versus.samples import log_ratios, trimmed_mean_error

# Fewer turns than these say too little of their noise, unless they are long.
_FEWEST_TURNS, _SHORTEST_SECONDS = 8, 0.1
_LONGEST_SECONDS = 1.0
_LEAST_BIAS = 0.005
# Working out the noise leaves the GPU idle, so it waits for this many times the turns.
_GROWTH_BETWEEN_LOOKS = 1.25


@dataclass(frozen=True)
class Pace:
    threshold: float
    longest_seconds: float  # of a pair's timed iterations, so that all rows get their share


def _more_turns_pay(ratios: list[float], seconds: float, overhead: float, threshold: float) -> bool:
    """Turns average out their own noise, but only a new pair the bias of its processes.

    For a given time, a row's error is least when these two variances stand as the times of the
    turns and of the overhead do. The bias is taken to be half the threshold.
    """
    bias = max(threshold / 2, _LEAST_BIAS)
    return len(ratios) > 1 and (trimmed_mean_error(ratios) / bias) ** 2 * overhead > seconds


def alternate(
    turns_us: list[list[float]],
    overhead_seconds: float,
    pace: Pace,
    chance: random.Random,
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[int]:
    """Yields the side whose turn it is. The caller adds the time, if any, to its `turns_us`.

    `overhead_seconds` is what a pair costs beside its turns.
    """
    begun, next_look = clock(), 0.0
    longest = min(max(pace.longest_seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS)
    for turns in count(2, 2):
        # A B B A cancels a steady drift. In one fixed order, a disturbance that comes at regular
        # times could keep falling on the same side.
        order = chance.sample(range(len(turns_us)), len(turns_us))
        yield from (*order, *reversed(order))
        seconds = clock() - begun
        if list(map(len, turns_us)) != [turns, turns] or seconds > longest:
            return
        if turns >= next_look and (turns >= _FEWEST_TURNS or seconds > _SHORTEST_SECONDS):
            if not _more_turns_pay(
                log_ratios(*turns_us), seconds, overhead_seconds, pace.threshold
            ):
                return
            next_look = turns * _GROWTH_BETWEEN_LOOKS
