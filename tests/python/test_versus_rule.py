"""The error rates of `versus`, on seeded simulations of its rounds, and its account of a change."""

import math
import random
from itertools import product
from statistics import fmean

import pytest

from streamlap.compare.comparison import Policy
from streamlap.compare.render import as_table
from streamlap.verdict import Result
from streamlap.versus.comparison import Judge
from streamlap.versus.estimate import estimate
from streamlap.versus.rounds import balanced_orders, run_rounds
from streamlap.versus.samples import SIDES, Pair, Reading, Samples
from streamlap.versus.verdict import judge

POLICY = Policy(threshold=0.01)


def simulate(chance, change, rows, rounds, bias=0.005, first_bias=0.15, outliers=0.03, only=""):
    """A comparison on a machine that drifts, where the process that starts first is slower.

    Each process has a bias of its own, and some are outliers. So are some of its turns. The change
    is in the rows whose names end with `only`.
    """
    names = [f"row{number}" for number in range(rows)]
    samples = Samples("", dict.fromkeys(SIDES, names))
    verdicts = Judge(samples, POLICY)
    now, drift = 0, 0.0

    def measure(wanted, first):
        nonlocal now, drift
        for name in wanted:
            levels = {
                side: chance.gauss(0, bias)
                + first_bias * (side == first)
                + math.log1p(change) * (side == "new" and name.endswith(only))
                + (chance.uniform(0.1, 0.6) if chance.random() < outliers else 0)
                for side in SIDES
            }
            turns = {side: [] for side in SIDES}
            for turn in range(6):
                for side in SIDES[:: (-1) ** turn]:
                    drift += 0.002 * chance.random() - 0.0009
                    turns[side].append(math.exp(levels[side] + drift + (chance.random() < 0.01)))
            now += 1
            yield Pair(name, first, Reading(turns["base"]), Reading(turns["new"]), 1)

    def standing_after(pair):
        samples.pairs[pair.name].append(pair)
        return verdicts.verdict(pair.name).standing

    run_rounds(names, measure, standing_after, rows * rounds + 0.5, chance, lambda: now)
    return list(verdicts.verdicts().values())


def share(verdict, chance, comparisons, *arguments, **options):
    return fmean(
        row.verdict == verdict
        for _ in range(comparisons)
        for row in simulate(chance, *arguments, **options)
    )


def test_unchanged_comparisons_seldom_fail():
    # So much noise keeps every row undecided, and so at risk, for all of its looks.
    chance = random.Random(1)
    comparisons = [simulate(chance, 0, rows=3, rounds=16, bias=0.05) for _ in range(150)]
    assert fmean(any(row.fails for row in rows) for rows in comparisons) <= 0.02


@pytest.mark.parametrize(("change", "bias"), [(0.02, 0.005), (0.1, 0.025)])
def test_a_slowdown_is_caught(change, bias):
    assert share("regression", random.Random(2), 4, change, rows=30, rounds=20, bias=bias) >= 0.9


def test_suspects_get_the_time_where_it_cannot_decide_all_rows():
    comparisons = [
        simulate(random.Random(seed), 0.05, rows=60, rounds=4, first_bias=0, only="9")
        for seed in range(25)
    ]
    # Shared evenly, the time would give each row 4 pairs, from which none can regress.
    assert fmean(row.verdict == "regression" for rows in comparisons for row in rows[9::10]) >= 0.8


def test_rows_too_noisy_to_decide_leave_their_time_to_others():
    names = [f"{kind}{number}" for kind in ("wild", "steady") for number in range(10)]
    samples = Samples("", dict.fromkeys(SIDES, names))
    verdicts, chance, now = Judge(samples, POLICY), random.Random(7), 0

    def measure(wanted, first):
        nonlocal now
        for name in wanted:
            noise, seconds = (0.1, 1) if "wild" in name else (0.015, 0.1)
            now += seconds
            new = Reading([1.02 * math.exp(chance.gauss(0, noise))])
            yield Pair(name, first, Reading([1]), new, seconds)

    def standing_after(pair):
        samples.pairs[pair.name].append(pair)
        return verdicts.verdict(pair.name).standing

    # Shared evenly, the time would give each row 13 pairs, and the steady ones need about 25.
    run_rounds(names, measure, standing_after, 150, chance, lambda: now)
    assert sum(verdicts.verdict(name).verdict == "regression" for name in names[10:]) >= 9


def test_few_of_the_regressions_are_false_where_half_of_the_rows_are_slower():
    chance, even = random.Random(8), tuple("02468")
    comparisons = [simulate(chance, 0.1, 20, rounds=16, bias=0.04, only=even) for _ in range(20)]
    true, false = (
        sum(row.fails for rows in comparisons for row in rows[start::2]) for start in (0, 1)
    )
    assert true >= 150
    assert false <= 0.02 * true


def samples_of(changes):
    """`changes` has a list for each row, whose pairs take the two orders in turn."""
    samples = Samples("", {side: list(changes) for side in SIDES})
    for name, row in changes.items():
        for number, change in enumerate(row):
            samples.pairs[name].append(
                Pair(name, SIDES[number % 2], Reading([1]), Reading([1 + change]))
            )
    return samples


def test_a_regression_needs_less_evidence_beside_others_but_the_first_needs_all():
    def regressed(clear, doubtful):
        rows = [[0.05] * 12] * clear + [[0.009, 0.009, 0.031, 0.031] * 3] * doubtful
        rows += [[0] * 12] * (30 - len(rows))
        samples = samples_of({f"row{number}": row for number, row in enumerate(rows)})
        return sum(row.fails for row in Judge(samples, POLICY).verdicts().values())

    assert regressed(clear=0, doubtful=30) == 0
    assert regressed(clear=20, doubtful=5) == 25


def test_a_regression_that_ended_its_sampling_stands_at_the_end():
    chance = random.Random(10)
    for _ in range(60):
        samples = Samples("", {side: list("abcd") for side in SIDES})
        verdicts, last = Judge(samples, POLICY), {}
        for first, name in product(SIDES * 12, samples.names):
            if name not in last or not last[name].decided:
                new = Reading([chance.gauss(1.05, 0.05)])
                samples.pairs[name].append(Pair(name, first, Reading([1]), new))
                last[name] = verdicts.verdict(name)
        final = verdicts.verdicts()
        assert all(final[name].fails for name, row in last.items() if row.fails and row.decided)


def test_a_lone_regression_is_sampled_until_it_has_held_for_half_of_its_pairs():
    def standings(*counts):
        changes = {f"row{number}": [0.05] * count for number, count in enumerate(counts)}
        verdicts = Judge(samples_of(changes | {"other": [0] * 8}), POLICY)
        rows = [verdicts.verdict(name) for name in changes]
        assert all(row.fails for row in rows)
        return [(row.standing.decided, row.standing.suspected) for row in rows]

    assert standings(6) == [(False, True)]
    assert standings(12) == [(True, True)]
    assert standings(6, 6) == [(False, True), (True, True)]


def test_processes_with_two_speeds_seldom_fail_a_comparison():
    def fails(chance):
        samples = Samples("", {side: ["row"] for side in SIDES})
        verdicts = Judge(samples, POLICY)
        for first, _ in zip(balanced_orders(chance), range(40), strict=False):
            times = (chance.choice((1, 1.25)) * chance.gauss(1, 0.005) for _ in SIDES)
            samples.pairs["row"].append(Pair("row", first, *(Reading([us]) for us in times)))
            if verdicts.verdict("row").decided:
                break
        return verdicts.verdicts()["row"].fails

    chance = random.Random(9)
    assert fmean(fails(chance) for _ in range(300)) <= 0.02


def test_unchanged_rules_out_the_threshold():
    assert share("unchanged", random.Random(3), 3, 0.01, rows=30, rounds=16) <= 0.025
    assert share("unchanged", random.Random(3), 1, 0, rows=30, rounds=16, bias=0.002) >= 0.9


def test_the_interval_holds_at_every_look_where_a_plain_one_would_not():
    chance = random.Random(4)
    ever_above = plainly_above = 0
    for _ in range(200):
        orders = [], []
        looks = []
        for pair in range(30):
            orders[pair % 2].append(chance.gauss(0.1 * (-1) ** pair, 0.01))
            looks.append(estimate(*orders, 0.05))
        ever_above += any(look.size > look.margin(0.05) for look in looks)
        plainly_above += any(look.size > 1.645 * look.error for look in looks)
    assert ever_above / 200 <= 0.05 < plainly_above / 200


def test_orders_are_balanced_and_not_fixed():
    orders = balanced_orders(random.Random(5))
    assert {(next(orders), next(orders)) for _ in range(20)} == {SIDES, SIDES[::-1]}


PIPELINE = {
    "kernel_alone_us": 300,
    "h2d_busy_us": 900,
    "kernel_busy_us": 300,
    "d2h_busy_us": 400,
    "overlap": 0.9,
    "streams": 3,
    "chunks": 8,
}


def pairs_of(base, new, count=12, name="pipeline/sum"):
    return [Pair(name, SIDES[number % 2], base, new) for number in range(count)]


@pytest.mark.parametrize(
    ("time", "figures", "cause", "words"),
    [
        (1100, {"kernel_alone_us": 390}, "kernel", "kernel_alone_us +90 µs"),
        (1100, {"h2d_busy_us": 990}, "link", "h2d_busy_us +90 µs"),
        (1100, {"overlap": 0.5}, "lost overlap", "-0.40"),
        (1040, {"overlap": 0.85}, "lost overlap", "-0.05"),
        (1100, {"chunks": 2}, "another plan", "2 chunks in place of 3 streams, 8 chunks"),
        (1100, {}, "host", "do not explain it"),
        (1000, {"kernel_alone_us": 330}, "kernel", "kernel_alone_us +10.0%"),
        (1000, {"overlap": 0.5}, "lost overlap", "lost overlap: -0.40"),
    ],
)
def test_a_regression_says_where_the_time_went(time, figures, cause, words):
    row = judge(
        pairs_of(Reading([1000], PIPELINE), Reading([time], PIPELINE | figures)), POLICY, 30
    )
    assert (row.verdict, row.cause, row.fails) == ("regression", cause, True)
    assert words in row.reason


def test_a_tuner_may_give_up_overlap_that_gains_no_time():
    readings = Reading([1000], PIPELINE), Reading([1000], PIPELINE | {"overlap": 0})
    row = judge(pairs_of(*readings, name="pipeline/sum/auto/pinned"), POLICY, 30)
    assert row.verdict == "unchanged"


def test_a_figure_that_only_drifts_is_not_blamed():
    base = Reading([1000], PIPELINE)
    wavering = [Reading([1100], PIPELINE | {"h2d_busy_us": busy}) for busy in (990, 990, 800)]
    pairs = [pair for new in wavering for pair in pairs_of(base, new, 4)]
    assert judge(pairs, POLICY, 30).cause == "host"


FINE, BROKEN = Reading([1000]), Reading(error="wrong")
SLOW_KERNEL = Reading([1000], PIPELINE | {"kernel_alone_us": 600})
NO_ROOM, NO_CUPTI = Reading(skipped="needs 9 GiB of device memory"), Reading(skipped="no CUPTI")


@pytest.mark.parametrize(
    ("pairs", "verdict", "result"),
    [
        (pairs_of(FINE, BROKEN, 1), "error", "FAIL"),
        (pairs_of(BROKEN, FINE, 1), "error", "PASS"),
        (pairs_of(BROKEN, BROKEN, 1), "error", "PASS"),
        (pairs_of(FINE, FINE, 2) + pairs_of(BROKEN, FINE, 1), "error", "FAIL"),
        (pairs_of(NO_ROOM, FINE, 1), "error", "FAIL"),
        (pairs_of(FINE, NO_ROOM, 1), "error", "FAIL"),
        (pairs_of(NO_ROOM, NO_ROOM, 1), "skipped", "PASS"),
        (pairs_of(FINE, NO_CUPTI, 1), "skipped", "UNDECIDED"),
        (pairs_of(NO_CUPTI, FINE, 1), "new", "PASS"),
        (pairs_of(FINE, Reading([1050]), 3), "inconclusive", "PASS"),
        (pairs_of(FINE, Reading([2000]), 3), "inconclusive", "UNDECIDED"),
        (pairs_of(Reading([1000], PIPELINE), SLOW_KERNEL, 3), "inconclusive", "UNDECIDED"),
    ],
)
def test_rows_that_could_not_be_judged(pairs, verdict, result):
    row = judge(pairs, POLICY, 30)
    assert (row.verdict, Result.of(failed=row.fails, undecided=row.undecided)) == (verdict, result)


def test_a_row_that_fails_for_its_kernel_while_its_time_fell_says_so_first():
    samples = Samples("", {side: ["pipeline/sum"] for side in SIDES})
    samples.pairs["pipeline/sum"] = pairs_of(Reading([1033], PIPELINE), SLOW_KERNEL)
    line = as_table(Judge(samples, POLICY).comparison()).splitlines()[1]
    assert line.split()[:4] == ["regression", "kernel", "+100.0%", "1.033"]


def test_min_change_raises_the_threshold_of_a_short_row():
    pairs = pairs_of(Reading([0.0004]), Reading([0.00055]))
    assert judge(pairs, POLICY, 1).verdict == "regression"
    assert judge(pairs, Policy(min_change_us=0.001), 1).verdict == "unchanged"
