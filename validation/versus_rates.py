"""Measures how often `streamlap versus` is wrong: `record` one program against itself; `rates`.

`rates` runs the command's own rounds and verdicts on the recorded pairs, in random order and with
random sides, against a clock that each pair advances by what it cost. No verdict uses a pair
twice: a row whose pairs run out is judged on those, and reuses them only to go on costing time.

`suite` replays all rows of a result file with the default options: the recorded row that is most
like each stands in for it. `costs` says where a recording's time went.

`larger` is a check without resampling. It compares two commands that differ in `--sizes` and
`--lengths`, one of each, so that the second really does more work in rows of the same names.

    versus_rates.py record build/release/streamlap-bench --every 11 --time 280 -o mine
    versus_rates.py rates results/h100/versus/rates
    versus_rates.py suite RUN.csv results/h100/versus/rates
"""

import argparse
import math
import operator
import random
import re
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean, median

import pandas as pd

from streamlap.compare.comparison import Policy
from streamlap.results.load import load
from streamlap.verdict import Result
from streamlap.versus.comparison import Judge
from streamlap.versus.programs import find_programs
from streamlap.versus.rounds import Standing, run_rounds
from streamlap.versus.samples import SIDES, Pair, Samples, read_samples
from streamlap.versus.session import run_versus
from streamlap.versus.verdict import Verdict

POLICY = Policy(threshold=0.01)
BUDGET_SECONDS = 180
PATIENCE_SECONDS = 45
DRAWS = 400
SLOWDOWNS = (0.015, 0.02, 0.1)
_RATE_WORTH_A_LINE = 0.9
# Of a slowdown. A row that could show this much of it will show the whole in nearly any draw.
_SHARP_ENOUGH = 0.75
# Past that, a row is sampled only if there is time for this many pairs.
_PAIRS_IN_SPARE_TIME = 40


@dataclass(frozen=True)
class Kind:
    title: str
    pattern: str
    slowdown: float  # that its rows should show


KINDS = (
    Kind("on ordinary memory", "^(pipeline|frames|link)/.*/(pageable|staged|registered)/", 0.1),
    Kind("kernel, link, sync and pinned", "^(kernel|link|sync|pipeline|frames)/", 0.02),
    Kind("other", "", 0.1),
)


def kind_of(name: str) -> Kind:
    return next(kind for kind in KINDS if re.search(kind.pattern, name))


def spread_of_rows(command: str, stride: int, start: int) -> re.Pattern[str]:
    """Matches every so many rows of each family, so that nobody chooses them."""
    programs = find_programs((command, command), PATIENCE_SECONDS, None, str)
    families = defaultdict(list)
    for name in programs["new"].rows:
        families[name.partition("/")[0]].append(name)
    names = [name for family in families.values() for name in family[start::stride]]
    return re.compile("|".join(f"^{re.escape(name)}$" for name in names))


def _standing_in_a_recording(name: str, verdict: Verdict) -> Standing:
    """Rows go first until they have the pairs that a slowdown would need, decided or not."""
    if math.isnan(verdict.change):
        return Standing(decided=True)
    slowdown = kind_of(name).slowdown
    if not verdict.detectable_change <= _SHARP_ENOUGH * slowdown:
        return Standing(suspected=True, pairs_to_go=verdict.pairs_to_show(slowdown))
    is_sharp = verdict.detectable_change <= 1.001 * POLICY.threshold
    return Standing(is_sharp and verdict.decided, pairs_to_go=_PAIRS_IN_SPARE_TIME)


def _as_if(pair: Pair, first: str, slowdown: float) -> Pair:
    """Both sides are one program, so the pair is as true with their names swapped."""
    base, new = (pair.base, pair.new) if first == pair.first else (pair.new, pair.base)
    if new and slowdown:
        new = replace(new, turns_us=[time * (1 + slowdown) for time in new.turns_us])
    return replace(pair, first=first, base=base, new=new)


def replay(
    recorded: Mapping[str, list[Pair]],
    slowdowns: Mapping[str, float],
    chance: random.Random,
    policy: Policy = POLICY,
    seconds: float = BUDGET_SECONDS,
) -> dict[str, Verdict]:
    """One comparison, in which the rows that `slowdowns` names are slower by so much."""
    unused = {name: chance.sample(row, len(row)) for name, row in recorded.items()}
    starts = [p.starting_seconds for row in recorded.values() for p in row if p.starting_seconds]
    start = fmean(starts or [0])
    samples = Samples("", {side: list(recorded) for side in SIDES})
    judge = Judge(samples, policy)
    now = 0.0

    def measure(wanted: Iterator[str], first: str) -> Generator[Pair, None, None]:
        nonlocal now
        for drawn, name in enumerate(wanted):
            pair = unused[name].pop() if unused[name] else chance.choice(recorded[name])
            pair = replace(pair, name=name, starting_seconds=0 if drawn else start)
            now += pair.starting_seconds + pair.seconds
            yield _as_if(pair, first, slowdowns.get(name, 0))

    def standing_after(pair: Pair) -> Standing:
        samples.pairs[pair.name].append(pair)
        return judge.verdict(pair.name).standing

    run_rounds(list(recorded), measure, standing_after, seconds, chance, lambda: now)
    for name, row in recorded.items():
        del samples.pairs[name][len(row) :]
    return judge.verdicts()


def print_catches(title: str, comparisons: list[dict[str, Verdict]]) -> None:
    print(f"{title}:")
    for kind in KINDS:
        names = [name for name in comparisons[0] if kind_of(name) == kind]
        if not names:
            continue
        verdicts = {name: [rows[name] for rows in comparisons] for name in names}
        rates = {n: fmean(v.verdict == "regression" for v in own) for n, own in verdicts.items()}
        pairs = {n: median(v.pairs for v in own) for n, own in verdicts.items()}
        print(
            f"  caught in {fmean(rates.values()):.1%} of {len(names)} rows {kind.title}, "
            f"which took {min(pairs.values()):.0f} to {max(pairs.values()):.0f} pairs"
        )
        for name in filter(lambda name: rates[name] < _RATE_WORTH_A_LINE, names):
            print(f"    {rates[name]:4.0%} from {pairs[name]:3.0f} pairs  {name}")


def measured(samples: Samples) -> dict[str, list[Pair]]:
    return {name: row for name, row in samples.pairs.items() if not math.isnan(row[-1].change)}


def result_of(verdicts: Mapping[str, Verdict]) -> Result:
    rows = verdicts.values()
    return Result.of(failed=any(r.fails for r in rows), undecided=any(r.undecided for r in rows))


def _tally(comparisons: list[dict[str, Verdict]]) -> str:
    results = Counter(map(result_of, comparisons))
    return ", ".join(f"{results[result]} {result}" for result in Result)


def as_suite(run: Path, folders: list[Path]) -> dict[str, list[Pair]]:
    """For each row of `run`, the pairs of the recorded row that is most like it."""
    recorded = [row for folder in folders for row in measured(read_samples(folder)).values()]

    def traits(name: str) -> tuple[object, ...]:
        return name.partition("/")[0], "/auto/" in name, kind_of(name)

    def distance(name: str, us: float, row: list[Pair]) -> tuple[object, ...]:
        assert row[0].base
        unlike = map(operator.ne, traits(name), traits(row[0].name))
        return name != row[0].name, *unlike, abs(math.log(us / row[0].base.time_us))

    times = load([run]).dropna(subset="real_time")[["name", "real_time"]].to_numpy()
    return {name: min(recorded, key=partial(distance, name, us)) for name, us in times}


def print_suite(suite: dict[str, list[Pair]], draws: int) -> None:
    chance = random.Random(0)
    print(f"{len(suite)} rows, for {BUDGET_SECONDS} s:")
    comparisons = [replay(suite, {}, chance, Policy()) for _ in range(draws)]
    reached = sum(all(row.pairs for row in rows.values()) for rows in comparisons)
    print(f"  unchanged: {_tally(comparisons)}; {reached} measured every row")
    doubled = chance.choices(list(suite), k=draws)
    comparisons = [replay(suite, {name: 1}, chance, Policy()) for name in doubled]
    print(f"  one row doubled: {_tally(comparisons)}")
    for name, rows in zip(doubled, comparisons, strict=True):
        if result_of(rows) is Result.PASS:
            print(f"    passed after {rows[name].pairs} pairs: {name}")


def print_costs(folder: Path) -> None:
    """Seconds in all, by the first two parts of the names. A row that tunes stands alone."""
    pairs = [pair for row in read_samples(folder).pairs.values() for pair in row]
    costs = pd.DataFrame(
        {"pairs": 1, "all": pair.seconds, "start": pair.starting_seconds} | pair.steps
        for pair in pairs
    )
    costs["all"] += costs["start"]
    kinds = [p.name if "/auto/" in p.name else "/".join(p.name.split("/")[:2]) for p in pairs]
    table = costs.groupby(pd.Index(kinds)).sum().sort_values("all", ascending=False)
    table.loc["total"] = table.sum()
    print(table.round(1).to_string())


def print_rates(folder: Path, draws: int) -> None:
    samples = read_samples(folder)
    recorded = measured(samples)
    for name in sorted(set(samples.names) - recorded.keys()):
        print(f"Left out, as it was not measured: {name}")
    print(f"{len(recorded)} rows, run {samples.method}:")
    for kind in KINDS:
        if counts := [len(row) for name, row in recorded.items() if kind_of(name) == kind]:
            print(
                f"  {len(counts)} {kind.title}: {sum(counts)} pairs, "
                f"{min(counts)} to {max(counts)} independent ones a row"
            )
    print(f"Comparisons of {BUDGET_SECONDS} s, at a threshold of {POLICY.threshold:.0%}.")
    chance = random.Random(0)
    comparisons = [replay(recorded, {}, chance) for _ in range(draws)]
    settled = fmean(row.verdict == "unchanged" for rows in comparisons for row in rows.values())
    print(f"Unchanged: {_tally(comparisons)}. {settled:.0%} of rows end unchanged.")
    for slowdown in SLOWDOWNS:
        slowdowns = dict.fromkeys(recorded, slowdown)
        comparisons = [replay(recorded, slowdowns, chance) for _ in range(math.ceil(draws / 10))]
        title = f"{len(comparisons)} with the new side's times raised by {slowdown:.1%}"
        print_catches(title, comparisons)
    # A lone regression needs more evidence than one of many, but may get more of the time.
    comparisons = [
        {name: replay(recorded, {name: kind_of(name).slowdown}, chance)[name] for name in recorded}
        for _ in range(math.ceil(draws / 50))
    ]
    sizes = ", ".join(f"{kind.slowdown:.0%} {kind.title}" for kind in KINDS)
    print_catches(f"{len(comparisons)} a row, with that row alone raised ({sizes})", comparisons)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    recording = actions.add_parser("record", help="measure one program against itself")
    recording.add_argument("command", metavar="COMMAND")
    recording.add_argument("--every", type=int, metavar="N", help="every Nth row of each family")
    recording.add_argument("--skip", type=int, default=0, help="rows before the first of --every")
    larger = actions.add_parser("larger", help="then see `streamlap versus --redo`")
    larger.add_argument("commands", nargs=2, metavar="COMMAND")
    for action in (recording, larger):
        action.add_argument("-o", dest="folder", type=Path, required=True)
        action.add_argument("--time", type=float, default=BUDGET_SECONDS, metavar="SECONDS")
        action.add_argument("--filter", type=re.compile, metavar="REGEX")
    rates = actions.add_parser("rates", help="from a recording; needs no GPU")
    rates.add_argument("folder", type=Path)
    suite = actions.add_parser("suite", help="the same for a whole suite")
    suite.add_argument("run", type=Path, help="a result file, for its rows")
    suite.add_argument("folders", nargs="+", type=Path)
    for action in (rates, suite):
        action.add_argument("--draws", type=int, default=DRAWS)
    costs = actions.add_parser("costs", help="where a recording's time went")
    costs.add_argument("folder", type=Path)
    return parser


def main() -> None:
    parser = _parser()
    given = parser.parse_args()
    if given.action == "rates":
        return print_rates(given.folder, given.draws)
    if given.action == "suite":
        return print_suite(as_suite(given.run, given.folders), given.draws)
    if given.action == "costs":
        return print_costs(given.folder)
    run = partial(run_versus, seconds=given.time, patience=PATIENCE_SECONDS, folder=given.folder)
    policy = replace(POLICY, pattern=given.filter)
    if given.action == "larger":
        without_sizes = partial(re.sub, r"(size|length_us):\d+", r"\1:N")
        _, signal = run(tuple(given.commands), policy, common_name=without_sizes)
    else:
        if given.every and given.filter:
            parser.error("give --every or --filter, not both")
        if given.every:
            policy = replace(POLICY, pattern=spread_of_rows(given.command, given.every, given.skip))
        _, signal = run((given.command,) * 2, policy, standing_of=_standing_in_a_recording)
    if signal:
        raise KeyboardInterrupt
    return None


if __name__ == "__main__":
    main()
