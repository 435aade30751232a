"""Measures how often `streamlap compare` is wrong, on recorded runs of one unchanged binary.

A false-alarm rate counts only if the runs were recorded after the constants in
plots/streamlap/compare were last changed.
"""

import argparse
import random
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from streamlap.compare.judge import Policy, compare
from streamlap.results.load import load

DRAWS = 200
# Base runs, new runs, and the slowdown to look for.
DESIGNS = ((5, 3, 0.05), (1, 1, 0.10))


def draw(
    rows: pd.DataFrame, sizes: tuple[int, ...], chance: random.Random
) -> Iterator[pd.DataFrame]:
    """Sets of runs that have none in common."""
    runs = chance.sample(sorted(rows["run"].unique()), sum(sizes))
    for size in sizes:
        yield rows[rows["run"].isin(runs[:size])]
        runs = runs[size:]


def caught(base: pd.DataFrame, new: pd.DataFrame) -> "pd.Series[bool]":
    return compare(base, new, Policy()).benchmarks["verdict"] == "regression"


def print_rates(unchanged_runs: Path, changed_runs: Path | None, patterns: list[str]) -> None:
    unchanged = load([unchanged_runs])
    changed = load([changed_runs]) if changed_runs else None
    chance = random.Random(0)

    for base_runs, new_runs, slowdown in DESIGNS:
        alarms, simulated, real = [], [], []
        for _ in range(DRAWS):
            base, new = draw(unchanged, (base_runs, new_runs), chance)
            alarms.append(caught(base, new).any())
            simulated.append(caught(base, new.assign(real_time=new["real_time"] * (1 + slowdown))))
            if changed is not None:
                real.append(caught(base, *draw(changed, (new_runs,), chance)))
        print(
            f"{base_runs} against {new_runs}: {sum(alarms) / DRAWS:.1%} of unchanged "
            "comparisons fail"
        )
        for title, verdicts in (
            (f"times multiplied by {1 + slowdown}", simulated),
            ("the changed binary", real),
        ):
            for pattern in ["", *patterns] if verdicts else []:
                rates = pd.concat(verdicts, axis=1).mean(axis=1)
                rates = rates[[bool(re.search(pattern, key)) for key in rates.index]]
                print(f"  {title}: caught in {rates.mean():.1%} of {len(rates)} rows {pattern}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unchanged", type=Path, help="a folder of at least eight runs")
    parser.add_argument(
        "--changed", type=Path, help="a folder of at least three runs of a worse binary"
    )
    parser.add_argument(
        "--rows", nargs="*", default=[], metavar="REGEX", help="also give these rows' rates"
    )
    arguments = parser.parse_args()
    print_rates(arguments.unchanged, arguments.changed, arguments.rows)


if __name__ == "__main__":
    main()
