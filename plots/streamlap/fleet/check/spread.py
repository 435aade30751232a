"""How far each of many peers lies from the rest. All values are logarithms of times."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_DEVIATIONS_IN_A_MAD = 1.4826
_CLIP = 3
# How many peers' worth of belief the assumed noise carries.
_ASSUMED_WEIGHT = 8
_FEWEST_REPEATED = 8


def centre_and_spread(values: NDArray[Any], assumed: float) -> tuple[float, float]:
    """The median and deviation of the values that are not outliers.

    A tenth of bad values would widen even the median absolute deviation by an eighth, so that
    only starts the search.
    """
    centre = float(np.median(values))
    spread = _DEVIATIONS_IN_A_MAD * float(np.median(abs(values - centre)))
    kept = values
    for _ in range(4):
        variance = (len(kept) * spread**2 + _ASSUMED_WEIGHT * assumed**2) / (
            len(kept) + _ASSUMED_WEIGHT
        )
        blended = variance**0.5
        kept = values[abs(values - centre) <= _CLIP * max(blended, spread)]
        centre, spread = float(np.median(kept)), float(kept.std())
    return centre, blended


def typical(runs: "pd.Series[float]") -> "pd.Series[float]":
    """The median of each unit's runs. Of two middle ones the faster counts, as noise only slows."""
    return runs.groupby(level=0).quantile(0.5, interpolation="lower")


def _share_left(runs: "pd.Series[int] | int") -> Any:
    """Of one run's variance, in the median of this many."""
    return np.minimum(1, 1.4 / np.asarray(runs))


def _noise_between_runs(runs: "pd.Series[float]", assumed: float) -> float:
    """From each unit's runs in pairs, from the last: a suspect's first was picked for being slow.

    Its last pair alone would show too little, since it was measured until its runs agreed.
    """
    units = runs.groupby(level=0)
    ends_a_pair = units.cumcount(ascending=False).to_numpy() % 2 == 0
    steps = units.diff()[ends_a_pair].dropna().to_numpy()
    if len(steps) < _FEWEST_REPEATED:
        return 0
    return centre_and_spread(steps / 2**0.5, assumed)[1]


def standing(runs: "pd.Series[float]", peers: "pd.Index[int]", assumed: float) -> pd.DataFrame:
    """For each unit: its `slowdown` against `peers`, the standard `error` of that, and its `runs`.

    `runs` is indexed by unit, in the order in which they ran, and holds at least one peer. More
    runs average out the noise between runs, but not the lasting differences between peers.
    """
    counts = runs.groupby(level=0).size()
    theirs = runs[runs.index.isin(peers)]
    usual_count = int(counts[counts.index.isin(peers)].median())
    # Without the extra runs of suspects, which would trim the slow tail and so make new suspects.
    values = typical(theirs[theirs.groupby(level=0).cumcount() < usual_count]).to_numpy()
    centre, spread = centre_and_spread(values, assumed)
    noise = min(
        _noise_between_runs(runs, assumed) ** 2, spread**2 / float(_share_left(usual_count))
    )
    variance = spread**2 * (1 + 1 / len(values)) + noise * (
        _share_left(counts) - _share_left(usual_count)
    )
    # The spread is itself an estimate. This is how Student's t widens the tail that names a GPU.
    error = np.sqrt(variance) * (1 + 4 / (len(values) + _ASSUMED_WEIGHT))
    return pd.DataFrame({"slowdown": typical(runs) - centre, "error": error, "runs": counts})
