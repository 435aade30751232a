"""Files and folders of runs."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from streamlap.errors import GIB, InputError, reading, require_size
from streamlap.json_files import starts_like_json
from streamlap.results.formats import NotResultsError, join, read_csv, read_json
from streamlap.results.rows import normalise
from streamlap.text import printable

LARGEST_FILE = GIB
_SUFFIXES = {".csv", ".tsv", ".json", ".partial"}
_MOST_NAMED_ALIKE = 3


def _beneath(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Every file, at any depth. A hidden folder is given in place of its files."""
    visited.add(folder.resolve())
    with reading(folder):
        paths = sorted(folder.iterdir())
    for path in paths:
        if path.name.startswith(".") or not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from _beneath(path, visited)


def _may_hold_results(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def _listed(paths: list[Path], folder: Path) -> str:
    alike = defaultdict(list)
    for path in sorted(path.relative_to(folder) for path in paths):
        alike[path.with_name(f"*{path.suffix}")].append(str(path))
    return ", ".join(
        ", ".join(names) if len(names) <= _MOST_NAMED_ALIKE else f"{pattern} ({len(names)} files)"
        for pattern, names in alike.items()
    )


def _read(path: Path, detailed: bool) -> pd.DataFrame:
    if path.suffix == ".partial":
        raise InputError("is the partial file of a run that did not finish")
    require_size(path.stat().st_size, LARGEST_FILE)
    read = read_json if starts_like_json(path) else read_csv
    rows = normalise(read(path, detailed), detailed)
    # A run is a process. Stock files do not name theirs, so there it is the file, or each part of
    # files that were joined.
    part = rows.pop("part").where(rows["run_id"] == "", 0)
    file = str(path.resolve()).encode(errors="backslashreplace").decode()  # pandas hashes UTF-8
    rows["run"] = rows["run_id"].cat.rename_categories({"": file})
    if part.any():
        rows["run"] = (rows["run"].astype(str) + part.map(":{}".format)).astype("category")
    return rows


@dataclass
class _Runs:
    detailed: bool
    frames: list[pd.DataFrame] = field(default_factory=list)
    by_run: dict[str, list[pd.DataFrame]] = field(default_factory=dict)

    def add(self, rows: pd.DataFrame) -> bool:
        """False if some of the rows were there already, from a copy of their run."""
        repeated = pd.Series(False, rows.index)
        for run in rows["run"].unique():
            for earlier in self.by_run.setdefault(run, []):
                known = earlier.loc[earlier["run"] == run, "key"].unique()
                repeated |= (rows["run"] == run) & rows["key"].isin(known)
            self.by_run[run].append(rows)
        self.frames.append(rows[~repeated])
        return not repeated.any()

    def add_file(self, path: Path) -> None:
        with reading(path):
            self.add(_read(path, self.detailed))

    def add_folder(self, folder: Path, files: list[Path]) -> list[str]:
        """Reads those of `files` that hold results, and gives notes on the others."""
        others = [path for path in files if not _may_hold_results(path)]
        copies = []
        for path in filter(_may_hold_results, files):
            with reading(path):
                try:
                    if not self.add(_read(path, self.detailed)):
                        copies.append(path)
                except NotResultsError:
                    others.append(path)
        if len(others) == len(files):
            raise InputError(f"{folder}: has no .csv or .json results")
        return [
            f"In {folder}, {what}: {_listed(paths, folder)}."
            for what, paths in (
                ("these were not read as results", others),
                ("these repeat a run, which counts once", copies),
            )
            if paths
        ]

    def rows(self) -> pd.DataFrame:
        return self.frames[0] if len(self.frames) == 1 else join(self.frames)


def load_all(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """As `load`, with a folder's runs at any depth, and notes that name every file left out."""
    runs = _Runs(detailed=False)
    if not path.is_dir():
        runs.add_file(path)
        return runs.rows(), []
    notes = runs.add_folder(path, list(_beneath(path, set())))
    return runs.rows(), notes


def load(paths: Iterable[Path], detailed: bool = False) -> pd.DataFrame:
    """One row a repetition. A run that is given twice counts once.

    A folder gives its own files or, if it has none, those of the run folders in it. CSV files that
    lie deeper are named in a warning.
    """
    runs = _Runs(detailed)
    for given in paths:
        if not given.is_dir():
            runs.add_file(given)
            continue
        files = list(filter(_may_hold_results, _beneath(given, set())))
        nearest = [path for path in files if path.parent == given] or [
            path for path in files if path.parent.parent == given
        ]
        runs.add_folder(given, nearest)
        if deeper := [path for path in set(files) - set(nearest) if path.suffix.lower() == ".csv"]:
            note = f"In {given}, these are read only if given too: {_listed(deeper, given)}."
            logging.getLogger(__name__).warning(printable(note))
    return runs.rows()
