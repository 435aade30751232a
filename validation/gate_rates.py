"""Measures how often `streamlap compare` is wrong, on recorded runs of one unchanged binary.

The rates predict those of new runs only if the constants in plots/streamlap/compare were chosen
without these.
"""

import argparse
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from streamlap.compare.comparison import Policy
from streamlap.compare.judge import compare
from streamlap.results.load import load
from streamlap.verdict import Result

DRAWS = 560  # all that eight runs give for three against three
# Base runs, new runs, and the slowdown to look for.
DESIGNS = ((1, 1, 0.10), (3, 3, 0.05), (5, 3, 0.05))
BY_WORK, BY_WAIT = ("real_time", "cpu_time"), ("real_time",)  # the times that a slowdown raises

Split = tuple[tuple[str, ...], tuple[str, ...]]


@dataclass
class Rates:
    results: Counter[Result] = field(default_factory=Counter)  # of the unchanged comparisons
    # A column for each comparison, and a row for each benchmark.
    caught: list["pd.Series[bool]"] = field(default_factory=list)
    doubled_passes: list["pd.Series[bool]"] = field(default_factory=list)


def splits(rows: pd.DataFrame, base_runs: int, new_runs: int, draws: int) -> list[Split]:
    """Up to `draws` different choices of runs for the two sides."""
    chance, runs = random.Random(0), sorted(rows["run"].unique())
    orders = (chance.sample(runs, base_runs + new_runs) for _ in range(20 * draws))
    choices = ((tuple(sorted(o[:base_runs])), tuple(sorted(o[base_runs:]))) for o in orders)
    return list(dict.fromkeys(choices))[:draws]


def measure(rows: pd.DataFrame, choices: list[Split], slowdown: float) -> Rates:
    """All rows are slowed at once, and each is counted by its own verdict, whatever the others'."""
    rates = Rates()
    for choice in choices:
        base, new = (rows[rows["run"].isin(runs)] for runs in choice)
        same, slower, *doubled = (
            compare(base, new.assign(**{time: new[time] * factor for time in times}), Policy())
            for factor, times in ((1, BY_WORK), (1 + slowdown, BY_WORK), (2, BY_WORK), (2, BY_WAIT))
        )
        rates.results[same.result] += 1
        measured = same.benchmarks.index[same.benchmarks["change"].notna()]
        rates.caught.append(slower.benchmarks.loc[measured, "verdict"] == "regression")
        by_work, by_wait = (
            each.benchmarks.loc[measured, ["fails", "undecided"]].any(axis=1) for each in doubled
        )
        rates.doubled_passes.append(~(by_work & by_wait))
    return rates


def print_rates(rows: pd.DataFrame, patterns: list[str], draws: int) -> None:
    for base_runs, new_runs, slowdown in DESIGNS:
        if base_runs + new_runs > rows["run"].nunique():
            continue
        choices = splits(rows, base_runs, new_runs, draws)
        rates = measure(rows, choices, slowdown)
        shares = (f"{rates.results[result] / len(choices):.1%} {result}" for result in Result)
        print(f"{base_runs} against {new_runs}, {len(choices)} unchanged: {', '.join(shares)}")
        passes = pd.concat(rates.doubled_passes, axis=1)
        print(f"  one row doubled: {passes.sum().sum()} of {passes.size} pass")
        for name, count in passes.sum(axis=1).loc[lambda counts: counts > 0].items():
            print(f"    {count}  {name}")
        caught = pd.concat(rates.caught, axis=1).mean(axis=1)
        for pattern in ["", *patterns]:
            own = caught[[bool(re.search(pattern, key)) for key in caught.index]]
            print(
                f"  {slowdown:.0%} slower: fails in {own.mean():.1%} of {len(own)} rows {pattern}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unchanged", type=Path, help="a folder of runs; six or more are best")
    parser.add_argument(
        "--rows", nargs="*", default=[], metavar="REGEX", help="also give these rows' rates"
    )
    parser.add_argument("--without", metavar="REGEX", help="leave these rows out")
    parser.add_argument("--draws", type=int, default=DRAWS)
    arguments = parser.parse_args()
    rows = load([arguments.unchanged])
    if arguments.without:
        rows = rows[~rows["name"].str.contains(arguments.without)]
    print_rates(rows, arguments.rows, arguments.draws)


if __name__ == "__main__":
    main()
