"""Which GPUs are named, which are suspects, and which could not be judged."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from streamlap.fleet.check import peers
from streamlap.fleet.check.causes import Case, Cause, Link, Reading, Standing
from streamlap.fleet.check.figures import FIGURES, reading_text, title_of
from streamlap.fleet.check.read import Fleet, Unmeasured, joined
from streamlap.fleet.folder import ALONE, NOT_RUN_TO_THE_END, State
from streamlap.text import plural

FEWEST_PEERS = 4  # the GPU itself included
# In standard errors. Over a dozen figures, chance then names fewer than 1 GPU in 1,000.
_TO_NAME = 3.75
# A GPU near either limit is worth measuring again too, as more runs lower the first.
_TO_SUSPECT, _SHARE_OF_THRESHOLD_TO_SUSPECT = 2.5, 0.75
# A host's noise is as large as a small fault, so one run can clear only a host that looks well.
_TO_SUSPECT_A_HOST = 1
# A GPU that is named by less than this goes on being measured, which clears most false alarms.
_FURTHER_TO_BE_SURE = 0.75
_SHARE_THAT_MAKES_A_FIGURE_DUE = 0.75
_MOST_LISTED = 10


@dataclass(frozen=True)
class Policy:
    """`threshold` is the least rise in time that names a GPU, as a fraction."""

    threshold: float
    baseline: Fleet | None = None


@dataclass(frozen=True)
class Gpu:
    """`gpu` is its index, or else its PCI address or UUID. What the files lack is empty."""

    host: str
    gpu: str
    model: str
    gpu_uuid: str
    pci_address: str


@dataclass(frozen=True)
class Outlier(Gpu):
    """`slowdowns` has the relative rise in time of each slow figure."""

    cause: Cause
    evidence: str
    slowdowns: dict[str, float]
    runs: int
    against: str


@dataclass(frozen=True)
class Group:
    """The GPUs of one model in one kind of host. `times` is by GPU and row."""

    model: str
    against: str
    gpus: "pd.Index[int]"
    hosts: int
    times: pd.DataFrame


@dataclass
class Verdict:
    """`outliers` and `unjudged` are by the GPU's number in `fleet`.

    `suspects` has each host's GPUs that are named or may be slow, and `in_doubt` those of them
    that more runs could yet name or clear.
    """

    fleet: Fleet
    groups: list[Group] = field(default_factory=list)
    outliers: dict[int, Outlier] = field(default_factory=dict)
    unjudged: dict[int, Gpu] = field(default_factory=dict)
    unmeasured: list[Unmeasured] = field(default_factory=list)
    suspects: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    in_doubt: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    notes: list[str] = field(default_factory=list)

    @property
    def judged(self) -> int:
        return sum(len(group.gpus) for group in self.groups)


def _identity(fleet: Fleet, number: int) -> tuple[str, str, str, str, str]:
    host, gpu, model, uuid, pci_address, *_ = fleet.gpus.iloc[number]
    return host, gpu, model, uuid, pci_address


def _listed(names: "pd.Series[str]") -> str:
    distinct = names.unique()
    return ", ".join(distinct[:_MOST_LISTED]) + (", ..." if len(distinct) > _MOST_LISTED else "")


def _with_limits(standings: pd.DataFrame, threshold: float) -> pd.DataFrame:
    least = math.log1p(threshold)
    to_name = (_TO_NAME * standings["error"]).clip(lower=least)

    def is_past(errors: float) -> "pd.Series[bool]":
        limit = (errors * standings["error"]).clip(lower=_SHARE_OF_THRESHOLD_TO_SUSPECT * least)
        return standings["slowdown"] > limit

    figures = standings.index.get_level_values("figure")
    of_the_host = figures == (peers.WHOLE_HOST if peers.WHOLE_HOST in figures else "host")
    return standings.assign(
        named=standings["slowdown"] > to_name,
        beyond_doubt=standings["slowdown"] > to_name + _FURTHER_TO_BE_SURE * standings["error"],
        suspect=is_past(_TO_SUSPECT),
        not_cleared=is_past(_TO_SUSPECT) | (of_the_host & is_past(_TO_SUSPECT_A_HOST)),
        slow_once=standings["slowest"] > 2 * to_name,
    )


def _outlier(fleet: Fleet, number: int, case: Case, against: str) -> Outlier:
    slow = {figure: case.standings[figure] for figure in case.slow_figures()}
    return Outlier(
        *_identity(fleet, number),
        case.cause(),
        case.evidence(),
        {figure: round(math.expm1(standing.slowdown), 4) for figure, standing in slow.items()},
        min((standing.runs for standing in slow.values()), default=1),
        against,
    )


def _cases(
    fleet: Fleet, standings: pd.DataFrame, times: pd.DataFrame, wanted: "pd.Index[int]"
) -> dict[int, Case]:
    links = (
        fleet.gpus.loc[times.index.unique("gpu"), ["link_generation", "link_width"]]
        .apply(pd.to_numeric, errors="coerce")
        .where(lambda numbers: numbers > 0)
    )
    usual_link = Link(*links.quantile(0.5, interpolation="higher"))
    found: dict[int, dict[str, Standing]] = defaultdict(dict)
    columns = ["gpu", "figure", "slowdown", "runs", "suspect", "named"]
    for gpu, figure, slowdown, runs, *limits in (
        standings.reset_index().query("gpu in @wanted")[columns].itertuples(index=False)
    ):
        found[gpu][figure] = Standing(slowdown, int(runs), *limits)
    readings = defaultdict(list)
    rows = fleet.rows.to_numpy().tolist()
    for gpu, row, *logarithms in (
        times.reset_index().query("gpu in @wanted").itertuples(index=False)
    ):
        readings[gpu].append(Reading(*rows[row], *logarithms))
    return {
        gpu: Case(
            found[gpu],
            readings[gpu],
            Link(*links.loc[gpu]),
            usual_link,
            fleet.gpus["narrowed"][gpu],
            fleet.gpus["hindrance"][gpu],
        )
        for gpu in wanted
    }


def _add_group(
    verdict: Verdict,
    fleet: Fleet,
    comparison: peers.Comparison,
    gpus: "pd.Index[int]",
    against: str,
    threshold: float,
) -> None:
    standings = _with_limits(comparison.standings, threshold)
    tests = ["beyond_doubt", "named", "not_cleared", "slow_once"]
    any_figure = standings[tests].groupby(level="gpu").any()
    any_figure = any_figure[any_figure.index.isin(gpus)]
    if any_figure.empty:
        return
    own = fleet.gpus.loc[any_figure.index]
    times = comparison.times[comparison.times.index.isin(own.index, level="gpu")]
    verdict.groups.append(
        Group(own["model"].iloc[0], against, own.index, own["host"].nunique(), times)
    )
    named = any_figure["named"] | (own["narrowed"] != "")
    for gpu, case in _cases(fleet, standings, comparison.times, own.index[named]).items():
        verdict.outliers[gpu] = _outlier(fleet, gpu, case, against)
    for host, label in own.loc[named | any_figure["not_cleared"], ["host", "gpu"]].to_numpy():
        verdict.suspects[host].add(label)
    in_doubt = any_figure["not_cleared"] & ~any_figure["beyond_doubt"] & (own["narrowed"] == "")
    for host, label in own.loc[in_doubt, ["host", "gpu"]].to_numpy():
        verdict.in_doubt[host].add(label)
    if len(mixed := own.loc[~named & any_figure["slow_once"] & (own["gpu"] == ""), "host"]):
        verdict.notes.append(
            "Runs that do not name their GPU are taken as one GPU a host, and judged by their "
            "median. If they were of several GPUs, put gpu0, gpu1 and so on in the files' names. "
            f"There are slow runs of: {_listed(mixed)}."
        )


def _judge_model(verdict: Verdict, model: str, gpus: "pd.Index[int]", policy: Policy) -> None:
    fleet, earlier = verdict.fleet, len(verdict.groups)

    def left() -> "pd.Index[int]":
        return gpus.difference([gpu for group in verdict.groups[earlier:] for gpu in group.gpus])

    for comparison in peers.compare(fleet, gpus, gpus, FEWEST_PEERS):
        _add_group(verdict, fleet, comparison, gpus, "peers", policy.threshold)
    if len(verdict.groups) > earlier + 1:
        verdict.notes.append(_kinds_in_words(fleet, verdict.groups[earlier:]))
    if (lacking := left()).empty:
        return
    note = (
        f"Too few peers for {plural(len(lacking), 'GPU')} ({model or 'model unknown'}): it takes "
        f"{FEWEST_PEERS} of a model with the same rows."
    )
    if policy.baseline:
        both = joined(fleet, policy.baseline)
        theirs = both.gpus.index[both.gpus["model"] == model].difference(fleet.gpus.index)
        for comparison in peers.compare(both, lacking, theirs, 1):
            _add_group(verdict, both, comparison, lacking, "baseline", policy.threshold)
        note += f" {len(lacking) - len(left()):,} judged against the baseline."
        note += "" if left().empty else " It lacks this model, or the rows of the rest."
    verdict.notes.append(note if policy.baseline else f"{note} Give a --baseline.")
    for gpu in left():
        _leave_unjudged(verdict, gpu)


def _leave_unjudged(verdict: Verdict, gpu: int) -> None:
    """A narrowed link needs no peers."""
    if narrowed := verdict.fleet.gpus["narrowed"][gpu]:
        unknown = Link(math.nan, math.nan)
        case = Case({}, [], unknown, unknown, narrowed, "")
        outlier = verdict.outliers[gpu] = _outlier(verdict.fleet, gpu, case, "itself")
        verdict.suspects[outlier.host].add(outlier.gpu)
    else:
        verdict.unjudged[gpu] = Gpu(*_identity(verdict.fleet, gpu))


def _kinds_in_words(fleet: Fleet, groups: list[Group]) -> str:
    """By the row in which they differ most for its noise, and rather by one measured alone."""
    usual = pd.concat([group.times["usual"].groupby("row").first() for group in groups], axis=1)
    noise = fleet.rows["figure"].map(lambda figure: FIGURES[figure].noise)
    noise = noise.where(fleet.rows["placement"] == ALONE, 2 * noise)
    row: Any = ((usual.max(axis=1) - usual.min(axis=1)) / noise).idxmax()
    name, _, figure = fleet.rows.loc[row]
    kinds = [
        f"{plural(group.hosts, 'host')} such as {fleet.gpus['host'][group.gpus[0]]} "
        + ("without it" if math.isnan(time) else f"at {reading_text(name, math.exp(time))}")
        for group, time in zip(groups, usual.loc[row], strict=True)
    ]
    return (
        f"{groups[0].model} is in {len(groups)} kinds of host, each judged apart. They differ most "
        f"in '{title_of(name, figure)}': {'; '.join(kinds)}."
    )


def _incomplete(fleet: Fleet) -> dict[int, str]:
    """The GPUs that lack a figure which most of their model have, or have none."""
    rows = fleet.rows[fleet.rows["placement"] == ALONE]
    reasons = {}
    has = pd.DataFrame(
        {
            FIGURES[str(figure)].title: fleet.gpus.index.isin(
                fleet.samples["gpu"][fleet.samples["row"].isin(own.index)]
            )
            for figure, own in rows.groupby("figure", sort=False)
        },
        fleet.gpus.index,
        dtype=bool,
    )
    shares = has.where(has.any(axis=1), axis=0).astype(float).groupby(fleet.gpus["model"])
    lacking = (shares.transform("mean") >= _SHARE_THAT_MAKES_A_FIGURE_DUE) & ~has
    for gpu in has.index[lacking.any(axis=1)]:
        reasons[gpu] = f"its runs lack: {', '.join(has.columns[lacking.loc[gpu]])}"
    for gpu in has.index[~has.any(axis=1)]:
        reasons[gpu] = "its runs have no link, pipeline, kernel or launch row that is judged"
    return reasons


def _withhold_unconfirmed(verdict: Verdict) -> None:
    """A node that `fleet run` has not finished with is unmeasured, and its suspects wait."""
    unfinished = {entry.host for entry in verdict.unmeasured if entry.state in NOT_RUN_TO_THE_END}
    waiting = [
        verdict.outliers.pop(gpu)
        for gpu, outlier in list(verdict.outliers.items())
        if outlier.host in unfinished and outlier.runs == 1
    ]
    if waiting:
        names = pd.Series([f"{outlier.host} GPU {outlier.gpu}" for outlier in waiting])
        verdict.notes.append(f"Suspected, but not yet measured again: {_listed(names)}.")


def judge(fleet: Fleet, policy: Policy) -> Verdict:
    verdict = Verdict(fleet, unmeasured=list(dict.fromkeys(fleet.unmeasured)))
    explained = {(entry.host, entry.gpu) for entry in fleet.unmeasured}
    for gpu, reason in _incomplete(fleet).items():
        host, label, *_ = _identity(fleet, gpu)
        if not explained & {(host, label), (host, "")}:
            verdict.unmeasured.append(Unmeasured(host, label, State.INCOMPLETE, reason))
    measured = fleet.gpus[fleet.gpus.index.isin(fleet.samples["gpu"])]
    for model, own in measured.groupby("model"):
        _judge_model(verdict, str(model), own.index, policy)
    verdict.outliers = dict(sorted(verdict.outliers.items()))
    _withhold_unconfirmed(verdict)
    return verdict
