"""What the command does with one profile, with two to compare, and with a job's."""

import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from streamlap.errors import reading
from streamlap.trace import render
from streamlap.trace.against import Outcome, outcome
from streamlap.trace.analysis import DeviceAnalysis, analyse, analyse_with_notes
from streamlap.trace.job import render as render_job
from streamlap.trace.job.analysis import Job, job_of
from streamlap.trace.job.ranks import ranks_in, read_ranks
from streamlap.trace.profile import Profile
from streamlap.trace.read import read_profile
from streamlap.trace.steps import Side, sides_of


@dataclass(frozen=True)
class Options:
    pattern: re.Pattern[str] | None
    by_range: bool
    collectives: list[re.Pattern[str]]
    picture: Path | None


@dataclass(frozen=True)
class Report:
    analyses: list[DeviceAnalysis]
    notes: list[str]
    job: Job | None = None
    # The rank that `analyses` are of, if they are of just one.
    rank: int | None = None

    def as_text(self) -> str:
        lines = list(render_job.section(self.job)) if self.job else []
        lines += [f"Rank {self.rank} by itself"] * (self.rank is not None)
        return "\n".join([*lines, render.as_text(self.analyses, self.notes)])

    def as_json(self) -> str:
        job = render_job.as_records(self.job) | {"analysed_rank": self.rank} if self.job else {}
        return json.dumps(job | render.as_records(self.analyses, self.notes), indent=2)


def _plotted(analyses: list[DeviceAnalysis], picture: Path | None) -> list[str]:
    """Returns notes."""
    if picture is None:
        return []
    from streamlap.trace.plot import plot  # slow to import

    return plot(analyses, picture)


def _examined(path: Path, options: Options) -> tuple[Profile, Report]:
    profile = read_profile(path, options.collectives)
    with reading(path):
        analyses, notes = analyse_with_notes(profile, options.pattern, options.by_range)
    return profile, Report(analyses, notes + _plotted(analyses, options.picture))


def of_profile(path: Path, options: Options) -> Report:
    """Its devices are a job's ranks, if several run collectives."""
    profile, report = _examined(path, options)
    if options.by_range or len(report.analyses) < 2:
        return report
    if len(ranks := ranks_in(profile, path, options.pattern)) < 2:
        return report
    ranks = [replace(rank, number=place, notes=[]) for place, rank in enumerate(ranks)]
    job = job_of(ranks, lambda _: profile, options.pattern)
    notes = ["Ranks are numbered in the order of their devices.", *job.notes]
    return Report(report.analyses, report.notes + notes, job)


def of_job(paths: list[Path], options: Options) -> Report:
    """Only the straggler is replayed, or else the first rank."""
    ranks, notes = read_ranks(paths, options.pattern, options.collectives)
    read = lru_cache(maxsize=1)(lambda path: read_profile(path, options.collectives))
    job = job_of(ranks, read, options.pattern)
    rank = job.straggler.rank if job.straggler else ranks[0]
    profile = read(rank.path)
    with reading(rank.path):
        analyses = [
            each for each in analyse(profile, options.pattern) if each.device == rank.device
        ]
    notes = job.notes + notes + _plotted(analyses, options.picture)
    return Report(analyses, notes, job, rank.number)


def compare(new: Path, base: Path, threshold: float, options: Options) -> tuple[Outcome, list[str]]:
    """Also returns notes. Two profiles at the limits would not fit in memory together."""

    def sides(path: Path, picture: Path | None) -> tuple[list[Side], list[str]]:
        profile, report = _examined(path, replace(options, picture=picture))
        return sides_of(profile, report.analyses), report.notes

    (after, notes), (before, base_notes) = sides(new, options.picture), sides(base, None)
    notes += [f"Base: {note}" for note in base_notes if note not in notes]
    return outcome(before, after, threshold), notes
