"""Which rows get the time of `versus`, on a simulated clock and on recorded pairs."""

import math
import random
import time
from collections import Counter

import pytest
from support import FIXTURES, RECORDED, as_json

from streamlap.compare.comparison import Policy
from streamlap.verdict import Result
from streamlap.versus.comparison import Judge
from streamlap.versus.progress import Progress
from streamlap.versus.rounds import run_rounds
from streamlap.versus.samples import SIDES, Pair, Reading, Samples
from versus_rates import as_suite, replay, result_of


def compare(costs, ratio, seconds, seed=0):
    """`ratio` is given a row's number and its pair's. Also gives each round's rows."""
    names = [str(number) for number in range(len(costs))]
    samples = Samples("", dict.fromkeys(SIDES, names))
    judge, chance, rounds, now = Judge(samples, Policy()), random.Random(seed), [], 0

    def measure(wanted, first):
        nonlocal now
        rounds.append([])
        for name in wanted:
            rounds[-1].append(row := int(name))
            now += costs[row]
            us = ratio(row, len(samples.pairs[name])) * math.exp(chance.gauss(0, 0.005))
            yield Pair(name, first, Reading([1]), Reading([us]), costs[row])

    def standing_after(pair):
        samples.pairs[pair.name].append(pair)
        return judge.verdict(pair.name).standing

    run_rounds(names, measure, standing_after, seconds, chance, lambda: now)
    assert now <= seconds + max(costs)
    return judge.comparison(), rounds


def test_every_row_comes_once_before_any_twice_and_rounds_keep_the_programs_order():
    comparison, rounds = compare([0.2] * 400, lambda row, _: {3: 1.1, 390: 10}.get(row, 1), 180)
    assert rounds[0] == list(range(400))
    assert all(rows == sorted(rows) for rows in rounds)
    assert list(comparison.benchmarks.query("fails").index) == ["390", "3"]


@pytest.mark.parametrize("seed", range(30))
def test_a_doubled_row_never_passes(seed):
    chance = random.Random(seed)
    costs = [chance.lognormvariate(-2, 1.5) for _ in range(chance.choice((1, 5, 40, 150)))]
    slow, seconds = chance.randrange(len(costs)), sum(costs) * chance.uniform(0.3, 3)
    comparison, _ = compare(costs, lambda row, _: 1 + (row == slow), seconds, seed)
    assert comparison.result is not Result.PASS


def test_rows_that_were_never_measured_are_undecided():
    comparison, _ = compare([0.5] * 100, lambda *_: 1, 30.1)
    assert comparison.result is Result.UNDECIDED
    assert "no time for 39 rows: give --time 80" in comparison.remedy


@pytest.mark.parametrize(
    ("costs", "warned_at"), [([1, 1, 1, 1], 3), ([9, 0.2, 0.2, 0.2], None), ([0.2] * 4, None)]
)
def test_too_little_time_for_all_rows_is_said_at_the_start(capsys, costs, warned_at):
    progress, warnings = Progress(400, 180, time.monotonic()), []
    for number, seconds in enumerate(costs, start=1):
        progress.count(Pair(str(number), "base", None, None, seconds), decided=False)
        warnings += [number] * capsys.readouterr().err.count("cannot measure all 400 rows once")
    assert warnings == ([warned_at] if warned_at else [])


def test_a_costly_row_gets_the_pair_that_clears_it():
    comparison, _ = compare([5] + [0.1] * 100, lambda *at: 1.4 if at == (0, 0) else 1, 25)
    assert comparison.result is Result.PASS


def test_a_change_that_doubles_all_rows_is_proven_in_some():
    assert compare([0.5] * 100, lambda *_: 2, 70)[0].result is Result.FAIL


def test_rows_too_costly_to_decide_leave_their_time_to_others():
    comparison, _ = compare([3] * 4 + [0.3] * 16, lambda *_: 1, 45)
    assert (comparison.benchmarks["verdict"] == "unchanged").sum() >= 16


def test_rows_of_every_family_from_recorded_pairs():
    suite = as_suite(RECORDED / "gate/held_out/run1.csv", [RECORDED / "versus" / "rates"])
    chance = random.Random(0)
    results = Counter(result_of(replay(suite, {}, chance, Policy(), 60)) for _ in range(10))
    assert results[Result.PASS] >= 8
    for name in chance.sample(list(suite), 10):
        assert result_of(replay(suite, {name: 1}, chance, Policy(), 60)) is not Result.PASS


@pytest.mark.parametrize(("folder", "rows"), [("larger_by_2", 12), ("larger_by_10", 6)])
def test_recorded_extra_work_fails_every_row(folder, rows):
    result = as_json("versus", "--redo", FIXTURES / "versus" / folder, "--threshold=1%", status=1)
    assert [row["verdict"] for row in result["benchmarks"]] == ["regression"] * rows
