"""Sorts the hosts of one GPU model into kinds, by their figures alone."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamlap.fleet.check.figures import FIGURES
from streamlap.fleet.check.spread import centre_and_spread

# Fewer hosts than this that are slow alike are faulty, and no kind.
_LEAST_SHARE, _FEWEST_HOSTS = 0.15, 3
# Cards of one model should agree in these, so they alone never make a kind.
_OF_THE_CARD = ["device_memory", "kernels"]
_GRID_POINTS = 256
# Two peaks of the density are two kinds if it falls this far between them, and they are this far
# apart.
_SHALLOWEST_VALLEY = 0.8
_LEAST_GAP, _LEAST_GAP_IN_NOISE = 0.08, 3
# A fault can slow a host by any amount, so being far slower than a kind says little against it:
# just enough for a host that is slower than all kinds to join the nearest.
_FARTHEST_SLOWNESS = 4


def _peaks(ordered: NDArray[Any], width: float, noise: float) -> list[float]:
    """Of the values' density, in rising order."""
    span = np.quantile(ordered, [_LEAST_SHARE / 4, 1 - _LEAST_SHARE / 4])
    grid = np.linspace(span[0] - width, span[1] + width, _GRID_POINTS)
    density = np.exp(-0.5 * ((grid[:, None] - ordered) / width) ** 2).sum(axis=1)
    rising = np.diff(density, prepend=0, append=0) > 0
    peaks: list[int] = []
    for peak in sorted(np.flatnonzero(rising[:-1] & ~rising[1:]), key=lambda at: -density[at]):
        if all(
            abs(grid[peak] - grid[higher]) >= max(_LEAST_GAP, _LEAST_GAP_IN_NOISE * noise)
            and density[min(peak, higher) : max(peak, higher)].min()
            <= _SHALLOWEST_VALLEY * density[peak]
            for higher in peaks
        ):
            peaks.append(int(peak))
    return sorted(grid[peaks])


def _split(values: "pd.Series[float]", noise: float, fewest: int) -> list["pd.Series[float]"]:
    """The values around each peak that has at least `fewest`."""
    if len(values) < 2 * fewest:
        return []
    ordered = np.sort(values.to_numpy())
    # The tightest quarter shows the spread within one kind, which the whole does not.
    quarter = max(2, len(ordered) // 4)
    width = max(noise / 2, float((ordered[quarter:] - ordered[:-quarter]).min()))
    distances = abs(values.to_numpy()[:, None] - _peaks(ordered, width, noise))
    is_near = distances.min(axis=1) <= 3 * max(width, noise)
    nearest = np.where(is_near, distances.argmin(axis=1), -1)
    around = [values[nearest == peak] for peak in range(distances.shape[1])]
    return [part for part in around if len(part) >= fewest]


def _cores(hosts: pd.DataFrame, noise: dict[str, float], fewest: int) -> Iterator["pd.Index[str]"]:
    """The hosts that plainly belong to each kind. The clearest split is made first."""
    widest, best = 0.0, []
    for figure in hosts.columns.drop(_OF_THE_CARD, errors="ignore"):
        parts = _split(hosts[figure].dropna(), noise[figure], fewest)
        gap = max((high.median() - low.median() for low, high in pairwise(parts)), default=0)
        if gap / noise[figure] > widest:
            widest, best = gap / noise[figure], parts
    if not best:
        yield hosts.index
    for part in best:
        yield from _cores(hosts.loc[part.index], noise, fewest)


def _costs(values: "pd.Series[float]", cores: list["pd.Index[str]"], noise: float) -> NDArray[Any]:
    """How badly each host fits each kind in one figure. No fault makes a host faster."""
    members = [values.loc[core].dropna().to_numpy() for core in cores]
    if all(map(len, members)):
        centres, spreads = np.transpose([centre_and_spread(own, noise) for own in members])
        spread = max(noise, *spreads)
        if np.ptp(centres) >= 2 * spread:
            distances = np.nan_to_num((values.to_numpy()[:, None] - centres) / spread)
            capped = np.minimum(distances, _FARTHEST_SLOWNESS)
            return np.asarray(capped**2 + np.log1p(distances - capped))
    return np.zeros((len(values), len(cores)))


def host_kinds(hosts: pd.DataFrame, peers: "pd.Index[str]", gpus_a_host: float) -> "pd.Series[int]":
    """Each host's kind. `hosts` has a column a figure, and only `peers` can make up a kind."""
    noise = {figure: FIGURES[figure].noise / gpus_a_host**0.5 for figure in hosts.columns}
    fewest = max(_FEWEST_HOSTS, int(_LEAST_SHARE * len(peers)) + 1)
    cores = list(_cores(hosts.loc[peers], noise, fewest))
    if len(cores) == 1:
        return pd.Series(0, hosts.index)
    costs = np.sum([_costs(hosts[figure], cores, noise[figure]) for figure in noise], axis=0)
    return pd.Series(costs.argmin(axis=1), hosts.index)
