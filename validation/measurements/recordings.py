"""The recordings in results/, and a table's cells: one figure, or its range over the hosts."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from streamlap import text
from streamlap.report.cases import summarise_cases
from streamlap.results.load import load

Form = Callable[[float], str]
Table = list[list[str]]


def share(value: float) -> str:
    return f"{value:.2f}"


def three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}" if abs(value) >= 100 else f"{value:#.3g}"


def span(values: Iterable[float], form: Form = share) -> str:
    known = sorted(value for value in values if pd.notna(value))
    ends = list(dict.fromkeys(map(form, known[:1] + known[-1:])))
    # A dash would be hard to tell from a sign.
    joined = (" to " if any(end[0] in "+-" for end in ends) else "–").join(ends)
    return re.sub(r"( \w+|%)(–\S+\1)$", r"\2", joined)  # a shared unit stands once


def table(head: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> Table:
    """Without the rows and the columns in which nothing was measured."""
    body = [row for row in rows if any(row[labels:])]
    used = [at for at in range(len(head)) if at < labels or any(row[at] for row in body)]
    return [[row[at] for at in used] for row in (head, *body)]


def on(gpus: Iterable[str]) -> str:
    """Such as "(H100, H200)", for a table's first heading."""
    models = dict.fromkeys(gpu.removeprefix("NVIDIA ").split()[0] for gpu in gpus)
    return f"({', '.join(models)})"


@dataclass(frozen=True)
class Runs:
    """The measured rows of one file on each host, by its folder's name."""

    by_host: dict[str, pd.DataFrame]

    @classmethod
    def read(cls, results: Path, name: str) -> "Runs":
        by_host = {}
        for path in sorted(results.glob(f"*/{name}")):
            rows = pd.read_csv(path, dtype=dict.fromkeys(("driver", "cuda", "commit"), str))
            by_host[path.relative_to(results).parts[0]] = rows[rows["real_time"].notna()]
        return cls(by_host)

    @property
    def where(self) -> str:
        return on(rows["gpu"].iloc[0] for rows in self.by_host.values())

    def matching(self, pattern: str) -> list[pd.DataFrame]:
        return [rows[rows["name"].str.contains(pattern)] for rows in self.by_host.values()]

    def cell(self, pattern: str, column: str = "real_time", form: Form = share) -> str:
        found = (rows[column] for rows in self.matching(pattern) if column in rows)
        return span((value for values in found for value in values), form)

    def time(self, pattern: str) -> str:
        return self.cell(pattern, form=lambda time: text.duration(float(f"{time:.3g}")))

    def speed(self, pattern: str, against: str) -> str:
        """How many times as fast as the other row of the same host."""
        pairs = zip(self.matching(pattern), self.matching(against), strict=True)
        return span(other["real_time"].min() / own["real_time"].min() for own, other in pairs)


@dataclass(frozen=True)
class Recordings:
    runs: Runs
    sweeps: Runs
    processes: Runs
    peers: list[dict[str, Any]]
    narrowing: list[pd.DataFrame]

    @classmethod
    def read(cls, results: Path) -> "Recordings":
        return cls(
            Runs.read(results, "run.csv"),
            Runs.read(results, "checks/kernel_sweep.csv"),
            Runs.read(results, "checks/processes.csv"),
            [json.loads(path.read_text()) for path in sorted(results.glob("*/peers.json"))],
            [pd.read_csv(path) for path in sorted(results.glob("*/checks/narrowing.csv"))],
        )


def cases_of(path: Path) -> pd.DataFrame:
    return summarise_cases(load([path], detailed=True))
