"""Divides each collective's time into waiting and transfer, and finds whom the others wait for.

The rank that arrives last waits for nobody, so the shortest of a collective's lengths is its
transfer, and what a rank has beyond that is its wait. Neither needs a clock in common.
"""

from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from streamlap import text
from streamlap.trace.job.matching import Match, matches, without_pipelines
from streamlap.trace.job.ranks import Rank, in_ranges

Figures = npt.NDArray[np.float64]  # in ns, for each rank

_FEWEST_THAT_TELL = 3  # fewer collectives line up by chance
_LEAST_OF_THE_SPAN = 0.02
_STANDS_OUT, _SIGNIFICANT, _CLEAR_LEAD = 3, 4, 1.1
_NOTABLE = 0.1


@dataclass(frozen=True)
class Waits:
    # NaN for a rank whose collectives were found on no other.
    wait: Figures
    transfer: Figures
    unmatched: Figures
    # How much later than the others a rank arrived, in all. Early arrivals count against that.
    lateness: Figures
    # Places in the job's list, the latest first.
    late: list[int]
    straggler: int | None
    # The collectives that lateness was taken from.
    judged: list[Match]
    one_job: bool
    notes: list[str]


def _lateness(match: Match) -> Figures:
    count = len(match.ranks)
    return np.asarray((match.lengths.mean(axis=0) - match.lengths) * count / (count - 1))


def _sets(ranks: list[Rank], found: list[Match]) -> list[int]:
    """For each rank, a number that it shares with those to which collectives link it."""
    longest = [max((len(each.ends) for each in rank.series), default=0) for rank in ranks]
    links = [
        (match.ranks[0], other)
        for match in found
        if match.ends.shape[1] >= min(_FEWEST_THAT_TELL, min(longest[each] for each in match.ranks))
        for other in match.ranks
    ]
    first, second = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), (first, second)), shape=(len(ranks), len(ranks)))
    return list(connected_components(graph, directed=False)[1])


def _strangers(ranks: list[Rank], sets: list[int], has_stages: bool) -> list[str]:
    """A note, unless the ranks are all linked, or their groups or stages explain why not."""
    members: dict[int, list[Rank]] = {}
    for rank, number in zip(ranks, sets, strict=True):
        if rank.series:
            members.setdefault(number, []).append(rank)
    groups = [{each.group for rank in own for each in rank.series} for own in members.values()]
    named = [group for own in groups for group in own if group]
    explained = has_stages or not any("" in own for own in groups)
    if len(members) < 2 or (explained and len(named) == len(set(named))):
        return []
    words = [in_ranges(rank.number for rank in own) for own in members.values()]
    listed = "; ".join(words[:4]) + f"; and {len(words) - 4:,} more" * (len(words) > 4)
    return [
        f"The collectives of these sets of ranks do not line up with each other's: {listed}. They "
        "are of different jobs, of different steps or of unconnected groups, so no straggler is "
        "named."
    ]


def _without_first(ranks: list[Rank], found: list[Match]) -> list[Match]:
    """Profilers start at different times, and a rank's first collective waits for the last."""
    firsts = [min((int(each.ends[0]) for each in rank.series), default=0) for rank in ranks]
    counts = [sum(len(each.ends) for each in rank.series) for rank in ranks]
    judged = []
    for match in found:
        is_first = any(
            match.ends[row, 0] == firsts[place] and counts[place] >= _FEWEST_THAT_TELL
            for row, place in enumerate(match.ranks)
        )
        judged.append(
            replace(match, ends=match.ends[:, is_first:], lengths=match.lengths[:, is_first:])
        )
    return [match for match in judged if match.ends.size]


def _total(count: int, found: list[Match], values: list[Figures]) -> Figures:
    totals = np.zeros(count)
    for match, each in zip(found, values, strict=True):
        totals[match.ranks] += np.broadcast_to(each, match.ends.shape).sum(axis=1)
    return totals


def _waited(count: int, found: list[Match]) -> Figures:
    return _total(count, found, [each.lengths - each.lengths.min(axis=0) for each in found])


def _late_ranks(count: int, judged: list[Match], span: float) -> tuple[Figures, list[int]]:
    """Late by a share of the span, and either steadily or far more than the usual rank."""
    each = [_lateness(match) for match in judged]
    net, gross, squares, samples = (
        _total(count, judged, [measure(values) for values in each])
        for measure in (np.asarray, lambda x: x.clip(min=0), np.square, np.ones_like)
    )
    scatter = np.sqrt((squares - net**2 / samples.clip(min=1)).clip(min=0))
    late = [
        place
        for place in np.argsort(-net, kind="stable").tolist()
        if net[place] > _LEAST_OF_THE_SPAN * span
        and (
            net[place] >= _SIGNIFICANT * scatter[place]
            or gross[place] >= _STANDS_OUT * np.median(np.delete(gross, place))
        )
    ]
    return net, [place for place in late if 2 * net[place] >= net[late[0]]]


def _totals(ranks: list[Rank]) -> Figures:
    return np.array([sum(float(each.lengths.sum()) for each in rank.series) for rank in ranks])


def waits_of(ranks: list[Rank]) -> Waits:
    total, ranks = _totals(ranks), without_pipelines(ranks)
    has_stages = bool((total > _totals(ranks)).any())
    count, found = len(ranks), matches(ranks)
    sets = _sets(ranks, found)
    found = [match for match in found if len({sets[place] for place in match.ranks}) == 1]
    judged = _without_first(ranks, found)
    wait = _waited(count, found)
    transfer = _total(count, found, [match.lengths.min(axis=0) for match in found])
    unmatched, at_first = total - wait - transfer, wait - _waited(count, judged)

    spans = np.array([rank.figures["span_us"] or 0 for rank in ranks]) * 1e3 - at_first
    lateness, late = _late_ranks(count, judged, float(np.median(spans)))
    notes = _strangers(ranks, sets, has_stages)
    one_job = not notes
    late = late if one_job else []
    leads = len(late) == 1 or (late and lateness[late[0]] >= _CLEAR_LEAD * lateness[late[1]])
    if 2 * at_first.sum() > wait.sum() and at_first.max() > _NOTABLE * spans.max():
        notes.append(
            f"Most of the waiting, up to {text.duration(at_first.max() / 1e3)}, is in the first "
            f"collective, to which rank {ranks[int(at_first.argmin())].number} came last. "
            "Profilers start at different times, so that one does not count towards a straggler."
        )
    if count > 1 and unmatched.sum() > _NOTABLE * total.sum():
        notes.append(
            f"{unmatched.sum() / total.sum():.0%} of the time in collectives is unmatched: in "
            "collectives that not all of their ranks recorded, or that do not end together, and in "
            "the sends and receives between a pipeline's stages."
        )
    unknown = np.where((unmatched == total) & (total > 0), np.nan, 0)
    straggler = late[0] if leads else None
    return Waits(
        wait + unknown,
        transfer + unknown,
        unmatched,
        lateness + unknown,
        late,
        straggler,
        judged,
        one_job,
        notes,
    )


def closest_comparison(waits: Waits, place: int) -> tuple[Match, int]:
    """The collectives to which this rank came latest, and the row of a usual rank among them."""
    match = max(
        (each for each in waits.judged if place in each.ranks),
        key=lambda each: float(_lateness(each)[each.ranks.index(place)].sum()),
    )
    by_wait = [row for row in np.argsort(match.lengths.sum(axis=1)) if match.ranks[row] != place]
    return match, int(by_wait[len(by_wait) // 2])
