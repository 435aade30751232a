"""Measures how often `streamlap versus` is wrong: `record` on a GPU, then `rates` anywhere.

`rates` runs the command's own rounds and verdicts on recorded pairs in random order, against a
clock that each pair advances by what it cost.
"""

import argparse
import math
import random
import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from streamlap.compare.judge import Policy
from streamlap.compare.render import as_table
from streamlap.versus.comparison import Judge
from streamlap.versus.rounds import run_rounds
from streamlap.versus.samples import SIDES, Pair, Samples, read_samples
from streamlap.versus.session import run_versus
from streamlap.versus.verdict import Verdict

POLICY = Policy(threshold=0.01)
BUDGET_SECONDS = 180
ROWS = "|".join(
    (
        r"^pipeline/vector_sum/plain/(serial|auto)/pinned/size:(262144|4194304)\b",
        r"^pipeline/vector_sum/plain/depth/pinned/size:\d+/streams:4/chunks:16$",
        r"^pipeline/vector_sum/plain/(serial/pageable|depth/staged)/size:4194304/",
        r"^kernel/vector_sum/plain/",
        r"^kernel/pixel_loss/fused(_backward)?/float/size:67108864/shape:64x16x256x256$",
        r"^kernel/box_filter/dynamic_runtime/size:1048576/shape:1024x1024/radius:(5|16)$",
        r"^link/\w+/(pinned|pageable)/size:16777216$",
        r"^timing/kernel/(host_wait|events|gated_events)/length_us:100$",
        r"^sync/wait/(device|stream|event|blocking_event|event_query)/length_us:0$",
        r"^concurrency/copy_and_kernel/(one_stream|two_streams)$",
    )
)
# A row is of the first kind that matches it.
KINDS = {
    "on ordinary memory": "/(pageable|staged|registered)/",
    "kernel, link, sync and pinned": "^(kernel|link|sync)/|/(pinned|mapped)/",
    "other": "",
}
SLOWDOWNS = (0.015, 0.02, 0.1)

# One pair of processes: what it measured of each row.
Recorded = dict[str, Pair]


def whole_rounds(samples: Samples) -> list[Recorded]:
    rows = {
        name: pairs for name, pairs in samples.pairs.items() if not math.isnan(pairs[-1].change)
    }
    return [dict(zip(rows, pairs, strict=True)) for pairs in zip(*rows.values(), strict=False)]


def swapped(pair: Pair) -> Pair:
    """Where both sides are one program, this is as true a recording."""
    other = next(side for side in SIDES if side != pair.first)
    return replace(pair, first=other, base=pair.new, new=pair.base)


def slowed(pair: Pair, slowdown: float) -> Pair:
    assert pair.new
    turns = [time * (1 + slowdown) for time in pair.new.turns_us]
    return replace(pair, new=replace(pair.new, turns_us=turns))


def order_of(recorded: Recorded) -> str:
    return next(iter(recorded.values())).first


def replay(rounds: list[dict[str, Recorded]], chance: random.Random) -> dict[str, Verdict]:
    """One comparison. Each of `rounds` is a pair of processes, by the orders it can stand for."""
    names = list(next(iter(rounds[0].values())))
    samples = Samples("", dict.fromkeys(SIDES, names))
    judge = Judge(samples, POLICY)
    unused: list[dict[str, Recorded]] = []
    now = 0.0

    def measure(wanted: Iterator[str], first: str) -> Generator[Pair, None, None]:
        nonlocal now
        if not any(first in orders for orders in unused):
            unused.extend(chance.sample(rounds, len(rounds)))
        position = next(index for index, orders in enumerate(unused) if first in orders)
        recorded = unused.pop(position)[first]
        now += sum(pair.starting_seconds for pair in recorded.values())
        for name in wanted:
            now += recorded[name].seconds
            yield recorded[name]

    def settles(pair: Pair) -> bool:
        samples.pairs[pair.name].append(pair)
        return judge.verdict(pair.name).decided

    run_rounds(names, measure, settles, BUDGET_SECONDS, chance, lambda: now)
    return {name: judge.verdict(name) for name in names}


def print_catches(title: str, comparisons: list[dict[str, Verdict]]) -> None:
    print(f"{title}:")
    left = list(comparisons[0])
    for kind, pattern in KINDS.items():
        names = [name for name in left if re.search(pattern, name)]
        left = [name for name in left if name not in names]
        if rates := {
            name: fmean(rows[name].verdict == "regression" for rows in comparisons)
            for name in names
        }:
            print(f"  caught in {fmean(rates.values()):.1%} of {len(names)} rows {kind}")
        for name in filter(lambda name: rates[name] < 0.9, names):
            change = median(rows[name].change for rows in comparisons)
            print(f"    {rates[name]:4.0%} at a measured {change:+.1%}  {name}")


def print_rates(unchanged: Path, changed: Path | None, draws: int) -> None:
    chance = random.Random(0)
    recorded = whole_rounds(read_samples(unchanged))
    cost = fmean(sum(p.seconds + p.starting_seconds for p in row.values()) for row in recorded)
    print(
        f"{len(recorded)} independent pairs of {len(recorded[0])} rows, {cost:.1f} s each; {draws} "
        f"resampled comparisons of {BUDGET_SECONDS} s at a threshold of {POLICY.threshold:.0%}."
    )
    for slowdown in (0, *SLOWDOWNS):
        rounds = [
            {
                order_of(row): {name: slowed(pair, slowdown) for name, pair in row.items()}
                for row in (row, {name: swapped(pair) for name, pair in row.items()})
            }
            for row in recorded
        ]
        comparisons = [replay(rounds, chance) for _ in range(draws)]
        if slowdown:
            print_catches(f"Simulated, the new side's times raised by {slowdown:.1%}", comparisons)
            continue
        verdicts = [verdict for rows in comparisons for verdict in rows.values()]
        failed = fmean(any(verdict.fails for verdict in rows.values()) for rows in comparisons)
        settled = fmean(verdict.verdict == "unchanged" for verdict in verdicts)
        reused = fmean(verdict.pairs > len(recorded) for verdict in verdicts)
        print(
            f"{failed:.1%} of unchanged comparisons fail. {settled:.0%} of rows end unchanged. "
            f"{reused:.0%} of rows used a recorded pair twice."
        )
    if changed:
        rounds = [{order_of(row): row} for row in whole_rounds(read_samples(changed))]
        comparisons = [replay(rounds, chance) for _ in range(draws)]
        print_catches(f"The changed program, from {len(rounds)} independent pairs", comparisons)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    record = actions.add_parser(
        "record", help="measure every row in every pair, until the time is up"
    )
    record.add_argument("commands", nargs=2, metavar="COMMAND", help="the base, then the new")
    record.add_argument("-o", dest="folder", type=Path, required=True)
    record.add_argument("--time", type=float, default=300, metavar="SECONDS")
    record.add_argument("--filter", type=re.compile, default=ROWS, metavar="REGEX")
    rates = actions.add_parser("rates", help="from recordings")
    rates.add_argument("unchanged", type=Path, help="a recording of one program against itself")
    rates.add_argument("--changed", type=Path, help="a recording against a slower program")
    rates.add_argument("--draws", type=int, default=400)
    given = parser.parse_args()
    if given.action == "rates":
        print_rates(given.unchanged, given.changed, given.draws)
    else:
        policy = replace(POLICY, pattern=given.filter)
        comparison, _ = run_versus(
            given.commands, policy, given.time, 60, given.folder, stops_rows=False
        )
        print(as_table(comparison))


if __name__ == "__main__":
    main()
