"""CSV as tools write it and as spreadsheets save it again."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamlap.errors import InputError

_MOST_PREAMBLE_LINES = 500
_LONGEST_LINE = 2**16
_ROWS_AT_ONCE = 100_000
_NO_VALUE = ("", "nan", "-nan", "+nan", "na", "n/a", "#n/a", "null")


def _repeats(header: Any, rows: pd.DataFrame) -> Any:
    """Which rows are the header. One cell cannot tell, as a row may be called `name`."""
    cells = rows.to_numpy()
    is_header: Any = np.zeros(len(cells), bool)
    # The first cell may carry the byte-order mark of a file that was appended.
    for row in np.flatnonzero(cells[:, min(1, len(header) - 1)] == header[:2][-1]).tolist():
        is_header[row] = cells[row, 0].strip('\ufeff"') == header[0]
        if is_header[row] and not ((cells[row] == header) | (cells[row] == ""))[1:].all():
            raise InputError(f"row {rows.index[row]} begins another file, with other columns")
    return is_header


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header_line: int
    names: list[str]

    def chunks(self, wanted: Callable[[str], bool], part: str = "") -> Iterator[pd.DataFrame]:
        """The wanted columns as text, indexed by row as a spreadsheet numbers them.

        If `part` is given, a column of that name counts, from 0, the files that were joined.
        """
        kept = {position: name for position, name in enumerate(self.names) if wanted(name)}
        if len(set(kept.values())) < len(kept):
            raise InputError("has two columns of the same name")
        headers = 0
        with self.path.open(encoding="utf-8-sig") as file:
            for _ in range(self.header_line - 1):
                file.readline()
            try:
                # The header is read as a row, since it is what sets the number of columns.
                for chunk in pd.read_csv(
                    file,
                    sep=self.delimiter,
                    header=None,
                    usecols=list(kept),
                    dtype=object,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    chunksize=_ROWS_AT_ONCE,
                    names=range(len(self.names)),
                    index_col=False,
                ):
                    chunk.index += self.header_line
                    rows = chunk.rename(columns=kept)
                    cells = rows.to_numpy()
                    if not headers:
                        header = cells[0]
                    is_header = _repeats(header, rows)
                    if part:
                        rows[part] = headers - 1 + is_header.cumsum()
                    headers += is_header.sum()
                    yield rows[cells.astype(bool).any(axis=1) & ~is_header]
            except pd.errors.ParserError as error:
                raise InputError(f"is cut off or damaged: {error}") from None
        self._require_whole_last_row()

    def numbers(self, cells: "pd.Series[str]") -> "pd.Series[float]":
        try:
            return cells.where(cells != "").astype(float)
        except ValueError:
            return self._respelt_numbers(cells)

    def _respelt_numbers(self, cells: "pd.Series[str]") -> "pd.Series[float]":
        words = cells.str.strip()
        words = words[~words.str.lower().isin(_NO_VALUE)]
        # Where commas part the cells, 1,234 could as well be a thousand.
        unclear = words.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}") & (self.delimiter == ",")
        mended = words.str.replace(",", ".")
        if (faulty := unclear | pd.to_numeric(mended, errors="coerce").isna()).any():
            row = faulty.index[faulty][0]
            raise InputError(
                f"row {row}: {cells.name} '{words[row]}' is not a plain number; save it "
                "without units or digit grouping"
            )
        # Before pandas 3.1, `to_numeric` can miss the last digit.
        return mended.astype(float).reindex(cells.index)

    def _require_whole_last_row(self) -> None:
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - _LONGEST_LINE))
            tail = file.read().decode(errors="replace")
        if tail.endswith(("\n", "\r")):
            return
        (cells,) = csv.reader([tail.splitlines()[-1]], delimiter=self.delimiter)
        if any(cell.strip() for cell in cells) and len(cells) < len(self.names):
            raise InputError(
                f"is cut off: its last row has {len(cells)} of {len(self.names)} cells"
            )


def find_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Looks past a title or a tool's preamble. Column names are compared in lower case."""
    with path.open(encoding="utf-8-sig") as file:
        lines = iter(lambda: file.readline(_LONGEST_LINE), "")
        for number, line in enumerate(islice(lines, _MOST_PREAMBLE_LINES), start=1):
            for delimiter in ",;\t":
                cells = next(
                    csv.reader(
                        io.StringIO(line.replace("\0", "")),
                        delimiter=delimiter,
                        skipinitialspace=True,
                    ),
                    [],
                )
                names = [cell.strip().lower() for cell in cells]
                if is_header(names):
                    return Table(path, delimiter, number, names)
    return None
