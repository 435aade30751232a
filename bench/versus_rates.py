"""Measures how often `streamlap versus` is wrong: `record` one program against itself; `rates`.

`rates` runs the command's own rounds and verdicts on the recorded pairs, in random order and with
random sides, against a clock that each pair advances by what it cost. No comparison uses a pair
twice, so a row stays undecided if its pairs run out.
"""

import argparse
import math
import random
import re
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from streamlap.compare.judge import Policy
from streamlap.versus.comparison import Judge
from streamlap.versus.rounds import Standing, run_rounds
from streamlap.versus.samples import SIDES, Pair, Samples, read_samples
from streamlap.versus.session import run_versus
from streamlap.versus.verdict import Verdict

POLICY = Policy(threshold=0.01)
BUDGET_SECONDS = 180
PATIENCE_SECONDS = 45
DRAWS = 400
SLOWDOWNS = (0.015, 0.02, 0.1)
# A row is of the first kind that matches it.
_KINDS = {
    "on ordinary memory": "/(pageable|staged|registered)/",
    "kernel, link, sync and pinned": "^(kernel|link|sync)/|/(pinned|mapped)/",
    "other": "",
}
_RATE_WORTH_A_LINE = 0.9


def record(command: str, pattern: re.Pattern[str] | None, seconds: float, folder: Path) -> None:
    policy = replace(POLICY, pattern=pattern)
    _, signal = run_versus(
        (command, command), policy, seconds, PATIENCE_SECONDS, folder, stops_rows=False
    )
    if signal:
        raise KeyboardInterrupt


def _as_if(pair: Pair, first: str, slowdown: float) -> Pair:
    """Both sides are one program, so the pair is as true with their names swapped."""
    base, new = (pair.base, pair.new) if first == pair.first else (pair.new, pair.base)
    assert new
    turns = [time * (1 + slowdown) for time in new.turns_us]
    return replace(pair, first=first, base=base, new=replace(new, turns_us=turns))


def replay(
    recorded: Mapping[str, list[Pair]], slowdown: float, chance: random.Random
) -> dict[str, Verdict]:
    """One comparison. Every row must have as many pairs, of which the nth come from one round."""
    rounds = len(next(iter(recorded.values())))
    order = chance.sample(range(rounds), rounds)
    starts = [sum(row[at].starting_seconds for row in recorded.values()) for at in order]
    samples = Samples("", {side: list(recorded) for side in SIDES})
    judge = Judge(samples, POLICY)
    now = 0.0

    def measure(wanted: Iterator[str], first: str) -> Generator[Pair, None, None]:
        nonlocal now
        for drawn, name in enumerate(wanted):
            used = len(samples.pairs[name])
            pair = recorded[name][order[used]]
            pair = replace(pair, starting_seconds=0 if drawn else starts[used])
            now += pair.starting_seconds + pair.seconds
            yield _as_if(pair, first, slowdown)

    def standing_after(pair: Pair) -> Standing:
        samples.pairs[pair.name].append(pair)
        ran_out = len(samples.pairs[pair.name]) == rounds
        return Standing.DECIDED if ran_out else judge.verdict(pair.name).standing

    run_rounds(list(recorded), measure, standing_after, BUDGET_SECONDS, chance, lambda: now)
    return {name: judge.verdict(name) for name in recorded}


def print_catches(title: str, comparisons: list[dict[str, Verdict]]) -> None:
    print(f"{title}:")
    left = list(comparisons[0])
    for kind, pattern in _KINDS.items():
        names = [name for name in left if re.search(pattern, name)]
        left = [name for name in left if name not in names]
        if not names:
            continue
        verdicts = {name: [rows[name] for rows in comparisons] for name in names}
        rates = {n: fmean(v.verdict == "regression" for v in own) for n, own in verdicts.items()}
        changes = {n: median(v.change for v in own) for n, own in verdicts.items()}
        pairs = [verdict.pairs for own in verdicts.values() for verdict in own]
        print(
            f"  caught in {fmean(rates.values()):.1%} of {len(names)} rows {kind}, which measured "
            f"{min(changes.values()):+.1%} to {max(changes.values()):+.1%} "
            f"in {min(pairs)} to {max(pairs)} pairs"
        )
        for name in filter(lambda name: rates[name] < _RATE_WORTH_A_LINE, names):
            print(f"    {rates[name]:4.0%} at {changes[name]:+.1%}  {name}")


def print_rates(folder: Path, draws: int) -> None:
    samples = read_samples(folder)
    recorded = {name: row for name, row in samples.pairs.items() if not math.isnan(row[-1].change)}
    for name in sorted(set(samples.names) - recorded.keys()):
        print(f"Left out, as it was not measured: {name}")
    rounds = min(map(len, recorded.values()))
    recorded = {name: row[:rounds] for name, row in recorded.items()}
    cost = sum(pair.seconds + pair.starting_seconds for row in recorded.values() for pair in row)
    print(
        f"{rounds} independent pairs of each of {len(recorded)} rows, run {samples.method}, "
        f"{cost / rounds:.1f} s a round. {draws} resampled comparisons of {BUDGET_SECONDS} s, at a "
        f"threshold of {POLICY.threshold:.0%}."
    )
    chance = random.Random(0)
    comparisons = [replay(recorded, 0, chance) for _ in range(draws)]
    failed = fmean(any(verdict.fails for verdict in rows.values()) for rows in comparisons)
    settled = fmean(row.verdict == "unchanged" for rows in comparisons for row in rows.values())
    print(f"{failed:.1%} of unchanged comparisons fail. {settled:.0%} of rows end unchanged.")
    for slowdown in SLOWDOWNS:
        comparisons = [replay(recorded, slowdown, chance) for _ in range(math.ceil(draws / 10))]
        print_catches(f"Simulated, the new side's times raised by {slowdown:.1%}", comparisons)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    recording = actions.add_parser("record", help="measure every row in every round")
    recording.add_argument("command", metavar="COMMAND")
    recording.add_argument("-o", dest="folder", type=Path, required=True)
    recording.add_argument("--time", type=float, default=BUDGET_SECONDS, metavar="SECONDS")
    recording.add_argument("--filter", type=re.compile, metavar="REGEX")
    rates = actions.add_parser("rates", help="from a recording; needs no GPU")
    rates.add_argument("folder", type=Path)
    rates.add_argument("--draws", type=int, default=DRAWS)
    given = parser.parse_args()
    if given.action == "rates":
        print_rates(given.folder, given.draws)
    else:
        record(given.command, given.filter, given.time, given.folder)


if __name__ == "__main__":
    main()
