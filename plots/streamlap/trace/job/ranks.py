"""Reads a job's profiles one at a time, and keeps only what is needed of each rank."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from streamlap.errors import InputError, reading
from streamlap.trace.activity import Activity, windows_of
from streamlap.trace.foreign import NoProfileError
from streamlap.trace.intervals import Intervals, Times
from streamlap.trace.profile import NONE, Member, Profile
from streamlap.trace.read import load
from streamlap.trace.selection import select

MOST_RANKS = 4096
_SUFFIXES = (".json", ".gz", ".sqlite", ".sqlite3", ".db", ".nsys-rep", ".qdrep", ".csv")
_RANK_IN_NAME = re.compile(r"(?<![a-z])rank[-_=. ]?(\d{1,6})(?!\d)", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,18}")
_SPARSEST = 4  # numbers that lie further apart than so many times their count are no ranks
_SHOWN = 3


@dataclass(frozen=True)
class Series:
    """One rank's collectives of one kernel and process group, in the order of their ends."""

    group: str  # empty if the profile does not say
    kernel: str
    ends: Times
    lengths: Times


@dataclass(frozen=True)
class Rank:
    number: int
    path: Path
    device: int
    member: Member
    start: int
    figures: dict[str, float | None]
    series: list[Series]
    notes: list[str]


def in_ranges(numbers: Iterable[int]) -> str:
    """Such as "rank 2" or "ranks 0-3, 6"."""
    ordered = np.array(sorted(numbers))
    runs = Intervals.covering(ordered, ordered + 1)
    words = (
        f"{first}-{end - 1}" if end - first > 1 else f"{first}"
        for first, end in zip(runs.starts, runs.ends, strict=True)
    )
    return f"rank{'s' * (len(ordered) > 1)} {', '.join(words)}"


def _in_order(path: Path) -> list[str]:
    return [_NUMBER.sub(lambda number: number[0].zfill(18), part) for part in path.parts]


def _profiles_in(folder: Path) -> list[Path]:
    """Its own, or failing those its subfolders'. An export stands for its report."""
    with reading(folder):
        for paths in (folder.iterdir(), folder.glob("*/*")):
            found = {
                path
                for path in paths
                if path.suffix.lower() in _SUFFIXES
                and not path.name.startswith(".")
                and path.is_file()
            }
            found -= {
                path.with_suffix(twin)
                for path in found
                for suffix, twin in ((".sqlite", ".nsys-rep"), (".sqlite", ".qdrep"))
                if path.suffix == suffix
            }
            found -= {path.with_name(f"{path.name}.gz") for path in found}
            if found:
                return sorted(found, key=_in_order)
        raise InputError(f"holds no profile: no file ends in {', '.join(_SUFFIXES)}")


def activities(profile: Profile, pattern: re.Pattern[str] | None) -> dict[int, Activity]:
    """For each device."""
    (selection,), _ = select(profile, pattern, by_range=False)
    others = profile.operations.drop(selection.operations.index)
    return {
        int(rows["device"].iloc[0]): Activity(
            rows,
            others[others["device"] == device],
            windows_of(*(rows[each].to_numpy() for each in ("start", "end", "window"))),
        )
        for device, rows in selection.operations.groupby("device")
    }


def _series(operations: pd.DataFrame, groups: tuple[str, ...]) -> list[Series]:
    """Where the profile names no group, a stream stands for one, unless a graph chose it."""
    in_graph = operations["call"].duplicated(keep=False) & (operations["call"] != NONE)
    stream = operations["queue"].mask(in_graph | (operations["group"] != NONE), NONE)
    collectives = operations.assign(stream=stream)[operations["collective"]].sort_values("end")
    return [
        Series(
            "" if (group := int(rows["group"].iloc[0])) == NONE else groups[group],
            rows["name"].iloc[0],
            rows["end"].to_numpy(copy=True),
            (rows["end"] - rows["start"]).to_numpy(),
        )
        for _, rows in collectives.groupby(["group", "name", "stream"], observed=True)
    ]


def ranks_in(profile: Profile, path: Path, pattern: re.Pattern[str] | None) -> list[Rank]:
    """Each device that runs collectives is one, unless the profile says that it is one rank."""
    devices = activities(profile, pattern)
    chosen = [number for number, each in devices.items() if each.operations["collective"].any()]
    if profile.member.rank is not None or not chosen:
        chosen = [max(chosen or devices, key=lambda number: devices[number].busy.total)]
    return [
        Rank(
            number,
            path,
            number,
            profile.member,
            int(devices[number].windows.starts[0]),
            devices[number].figures(1) | {"compute_us": devices[number].compute.total / 1e3},
            _series(devices[number].operations, profile.member.groups),
            profile.notes,
        )
        for number in chosen
    ]


def _numbers_in_names(paths: list[Path]) -> list[int] | None:
    """After the word "rank", or else the first small number in which all names differ."""
    names = [f"{path.parent.name}/{path.name}" for path in paths]
    in_one_folder = len({path.parent for path in paths}) == 1
    worded = [
        _RANK_IN_NAME.findall(name)
        for name in ([path.name for path in paths] if in_one_folder else names)
    ]
    if all(worded):
        return [int(found[-1]) for found in worded]
    for column in zip(*(map(int, _NUMBER.findall(name)) for name in names), strict=False):
        if len(set(column)) == len(paths) > 1 and max(column) < _SPARSEST * len(paths):
            return list(column)
    return None


def _numbered(ranks: list[Rank]) -> tuple[list[Rank], list[str]]:
    paths = [rank.path for rank in ranks]
    stated = [rank.member.rank for rank in ranks]
    named = _numbers_in_names(paths) if len(set(paths)) == len(paths) else None
    if None in stated and not named:
        if any(number is not None for number in stated):
            raise InputError(
                f"{paths[stated.index(None)]} does not say which rank it is, though others do, so "
                "it may be of a different job; leave it out, or put rankN in all names"
            )
        note = "The profiles do not say their ranks, so they are numbered by file name and device."
        return [replace(rank, number=place) for place, rank in enumerate(ranks)], [note]
    numbers = [
        (named or [])[place] if number is None else number for place, number in enumerate(stated)
    ]
    numbered = [replace(rank, number=number) for rank, number in zip(ranks, numbers, strict=True)]
    return sorted(numbered, key=lambda rank: rank.number), []


def _require_one_job(ranks: list[Rank]) -> None:
    sizes = {rank.member.world_size: rank.path for rank in ranks if rank.member.world_size}
    if len(sizes) > 1:
        some = [f"{path} is of {size:,} ranks" for size, path in sizes.items()][:_SHOWN]
        raise InputError(f"these are ranks of different jobs: {', and '.join(some)}")
    files = defaultdict(list)
    for rank in ranks:
        files[rank.number].append(str(rank.path))
    for number, paths in files.items():
        if len(paths) > 1:
            raise InputError(
                f"rank {number} appears {len(paths)} times, as in {' and '.join(paths[:2])}. They "
                "are of different jobs, or of different steps of one; give one profile a rank"
            )


def read_ranks(
    given: Sequence[Path], pattern: re.Pattern[str] | None, collectives: Sequence[re.Pattern[str]]
) -> tuple[list[Rank], list[str]]:
    """Also returns notes. Of a folder's files, those that are no profiles are passed over."""
    paths = [path for each in given for path in (_profiles_in(each) if each.is_dir() else [each])]
    paths = list({path.resolve(): path for path in paths}.values())
    if len(paths) > MOST_RANKS:
        raise InputError(f"{len(paths):,} profiles are more than the limit of {MOST_RANKS:,}")
    ranks, passed_over = [], []
    for path in paths:
        with reading(path):
            try:
                ranks += ranks_in(load(path, collectives), path, pattern)
            except NoProfileError as error:
                if path in given:
                    raise
                passed_over.append(f"{path}: {error}")
    if not ranks:
        raise InputError(passed_over[0])
    notes = [f"Passed over {each}" + "." * (each[-1] not in '."') for each in passed_over[:_SHOWN]]
    if len(passed_over) > _SHOWN:
        notes.append(f"Passed over {len(passed_over) - _SHOWN:,} more such files.")
    ranks, numbering = _numbered(ranks)
    _require_one_job(ranks)
    return ranks, notes + numbering
