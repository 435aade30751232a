"""Sets each GPU of one model against its peers: those in hosts of its own kind."""

from dataclasses import dataclass

import pandas as pd

from streamlap.fleet.check.figures import FIGURES, MEANS
from streamlap.fleet.check.kinds import host_kinds
from streamlap.fleet.check.read import Fleet
from streamlap.fleet.check.spread import centre_and_spread, standing, typical

WHOLE_HOST = "whole_host"
# A board's design decides these: which slots share a switch, and which socket is far.
_OF_THE_SLOT = ("remote", "together")
# A false alarm for a host names all its GPUs at once.
_CAUTION_FOR_A_HOST = 1.15
_FEWEST_IN_A_SLOT, _FEWEST_WHOLE_HOSTS = 4, 8


@dataclass(frozen=True)
class Comparison:
    """One kind of host.

    `standings` has `spread.standing`'s columns and the `slowest` run's slowdown, by GPU and figure.
    `times` has `log_time` and the peers' `usual` one, by GPU and row.
    """

    standings: pd.DataFrame
    times: pd.DataFrame


def _against_usual(samples: pd.DataFrame, peers: "pd.Index[int]", fewest: int) -> pd.DataFrame:
    """Adds each row's `usual` time, and leaves out the rows that too few peers have."""
    theirs = samples[samples["gpu"].isin(peers)].groupby(["row", "gpu"])["log_time"].median()
    rows = theirs.groupby(level=0).agg(["median", "size"])
    usual = samples["row"].map(rows["median"][rows["size"] >= fewest])
    return samples.assign(usual=usual).dropna()


def _weighted_mean(parts: pd.DataFrame) -> "pd.Series[float]":
    """Each part counts by how steady it is, which leaves the mean the least noise."""
    # Later runs are mostly of suspects.
    first_runs = parts.groupby(level=0).first()
    weights = [
        centre_and_spread(values.dropna().to_numpy(), FIGURES[str(part)].noise)[1] ** -2
        for part, values in first_runs.items()
    ]
    return (parts * weights).sum(axis=1, skipna=False) / sum(weights)


def _figures_by_run(samples: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Indexed by GPU, with a line a run and a column a figure."""
    codes, names = pd.factorize(rows["figure"])
    figures = (
        samples.assign(
            figure=codes[samples["row"].to_numpy()], excess=samples["log_time"] - samples["usual"]
        )
        .groupby(["gpu", "run", "figure"])["excess"]
        .median()
        .unstack()
        .rename(columns=dict(enumerate(names)))
        .droplevel("run")
    )
    for mean, parts in MEANS.items():
        if set(parts) <= set(figures.columns):
            figures[mean] = _weighted_mean(figures[parts])
    return figures[[figure for figure in FIGURES if figure in figures]]


def _without_slot_offsets(
    runs: "pd.Series[float]", slots: "pd.Series[str]", noise: float
) -> "pd.Series[float]":
    found = typical(runs).groupby(slots).agg(["median", "size"])
    offsets = found["median"][
        (found["size"] >= _FEWEST_IN_A_SLOT) & (found["median"].abs() > 2 * noise)
    ]
    return runs - slots.map(offsets).fillna(0).loc[runs.index].to_numpy()


def _whole_hosts(
    runs: "pd.Series[float]", hosts: "pd.Series[str]", peers: "pd.Index[int]"
) -> pd.DataFrame | None:
    """A slow host slows all its GPUs, whose mean shows what the noise of one would hide."""
    numbers = pd.Series(pd.factorize(hosts)[0], hosts.index).loc[runs.index.unique()]
    gpus = numbers.value_counts()
    rounds = (
        runs.groupby(
            [numbers.loc[runs.index].to_numpy(), runs.groupby(level=0).cumcount().to_numpy()]
        )
        .agg(["median", "size"])
        .droplevel(1)
    )
    whole = (rounds["size"].to_numpy() == gpus.loc[rounds.index].to_numpy()) & (rounds["size"] > 1)
    pooled = rounds["median"][whole]
    their_hosts = pooled.index.unique().intersection(numbers[numbers.index.isin(peers)].tolist())
    if len(their_hosts) < _FEWEST_WHOLE_HOSTS:
        return None
    found = standing(pooled, their_hosts, FIGURES["host"].noise / 2)
    found["error"] *= _CAUTION_FOR_A_HOST
    return found.reindex(numbers).set_axis(numbers.index).dropna()


def _compare_kind(
    fleet: Fleet, samples: pd.DataFrame, peers: "pd.Index[int]", fewest: int
) -> Comparison | None:
    samples = _against_usual(samples, peers, fewest)
    if samples.empty:
        return None
    standings = {}
    for figure, column in _figures_by_run(samples, fleet.rows).items():
        runs, noise = column.dropna(), FIGURES[str(figure)].noise
        if not runs.index.isin(peers).any():
            continue
        if figure in _OF_THE_SLOT:
            runs = _without_slot_offsets(runs, fleet.gpus["gpu"], noise)
        found = standing(runs, peers, noise)
        slowest = found["slowdown"] + runs.groupby(level=0).max() - typical(runs)
        standings[figure] = found.assign(slowest=slowest)
        if (
            figure == "host"
            and (hosts := _whole_hosts(runs, fleet.gpus["host"], peers)) is not None
        ):
            standings[WHOLE_HOST] = hosts.assign(slowest=hosts["slowdown"])
    times = samples.groupby(["gpu", "row"])[["log_time", "usual"]].median()
    return Comparison(pd.concat(standings, names=["figure", "gpu"]).swaplevel().sort_index(), times)


def compare(
    fleet: Fleet, gpus: "pd.Index[int]", peers: "pd.Index[int]", fewest: int
) -> list[Comparison]:
    """One for each kind of host among `peers`. A row counts if `fewest` of them have it."""
    samples = fleet.samples[fleet.samples["gpu"].isin(gpus.union(peers))]
    shared = _against_usual(samples, peers, fewest)
    if shared.empty:
        return []
    figures = _figures_by_run(shared, fleet.rows).groupby(level=0).median()
    hosts = fleet.gpus["host"].loc[figures.index]
    their_hosts = hosts[hosts.index.isin(peers)]
    kinds = hosts.map(
        host_kinds(
            figures.groupby(hosts).median(),
            pd.Index(their_hosts.unique()),
            their_hosts.value_counts().median(),
        )
    )
    of_sample = samples["gpu"].map(kinds)
    found = (
        _compare_kind(fleet, samples[of_sample == kind], peers, min(fewest, 3))
        for kind in sorted(kinds.unique())
    )
    return [comparison for comparison in found if comparison]
