"""Files and folders of runs."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from streamlap.errors import GIB, InputError, reading, require_size
from streamlap.json_files import starts_like_json
from streamlap.results.formats import NotResultsError, join, read_csv, read_json
from streamlap.results.rows import normalise

LARGEST_FILE = GIB
_SUFFIXES = {".csv", ".json", ".partial"}


def _files_in(folder: Path) -> list[Path]:
    """Its own files or, if it has none, those of the run folders in it."""
    for pattern in ("*", "*/*"):
        found = [
            path
            for path in folder.glob(pattern)
            if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
        ]
        if found:
            return sorted(found)
    return []


def _read(path: Path, detailed: bool) -> pd.DataFrame:
    if path.suffix == ".partial":
        raise InputError("is the partial file of a run that did not finish")
    require_size(path.stat().st_size, LARGEST_FILE)
    read = read_json if starts_like_json(path) else read_csv
    rows = normalise(read(path, detailed), detailed)
    # A run is a process. Stock files do not name theirs, so there it is the file.
    rows["run"] = rows["run_id"].cat.rename_categories({"": str(path.resolve())})
    return rows


def load(paths: Iterable[Path], detailed: bool = False) -> pd.DataFrame:
    """One row a repetition. A run that is given twice counts once."""
    frames: list[pd.DataFrame] = []
    seen: set[str] = set()
    for given in paths:
        found = 0
        for path in _files_in(given) if given.is_dir() else [given]:
            with reading(path):
                try:
                    rows = _read(path, detailed)
                except NotResultsError:
                    if path is given:
                        raise
                    continue
            found += 1
            frames.append(rows[~rows["run"].isin(seen)])
            seen.update(rows["run"].unique())
        if not found:
            raise InputError(f"{given}: has no .csv or .json results")
    return frames[0] if len(frames) == 1 else join(frames)
