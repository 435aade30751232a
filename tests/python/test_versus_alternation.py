"""The order and the number of a pair's turns, on a simulated clock."""

import math
import random
from statistics import fmean, median, stdev

import pytest

from streamlap.versus.alternation import Pace, alternate
from streamlap.versus.samples import Pair, Reading, trimmed_mean_error

TURN_SECONDS = 0.002


def take_turns(chance, noise, overhead=0.2, threshold=0.02, turn_seconds=TURN_SECONDS, longest=1):
    """Gives the pair and the order. `noise` is a turn's logarithm, from its side and its place."""
    turns_us, order, pace = [[], []], [], Pace(threshold, longest)
    for side in alternate(turns_us, overhead, pace, chance, lambda: len(order) * turn_seconds):
        turns_us[side].append(math.exp(noise(side, len(order))))
        order.append(side)
    return Pair("row", "base", *map(Reading, turns_us)), order


def test_a_quiet_pair_is_short_and_cancels_a_drift():
    pair, order = take_turns(random.Random(1), lambda _, place: 0.0001 * place)
    assert len(order) == 16
    assert {tuple(order[at : at + 4]) for at in range(0, 16, 4)} == {(0, 1, 1, 0), (1, 0, 0, 1)}
    assert pair.change == pytest.approx(0, abs=1e-12)


def test_long_turns_are_few():
    _, order = take_turns(random.Random(1), lambda *_: 0, turn_seconds=0.03)
    assert len(order) == 4


def test_turns_go_on_as_long_as_they_beat_fresh_pairs():
    chance = random.Random(2)

    def seconds(deviation, **options):
        pairs = [
            take_turns(chance, lambda *_: chance.gauss(0, deviation), **options) for _ in range(20)
        ]
        return median(len(order) for _, order in pairs) * TURN_SECONDS

    usual = seconds(0.04)
    # The root of the variance that a second of turns leaves, times the overhead, over the bias.
    best = math.sqrt(2 * 0.04**2 * 2 * TURN_SECONDS * 0.2) / 0.01
    assert best <= usual <= 1.4 * best
    assert seconds(0.08) == pytest.approx(2 * usual, rel=0.25)
    assert seconds(0.04, overhead=0.8) == pytest.approx(2 * usual, rel=0.25)
    assert seconds(0.04, threshold=0.04) == pytest.approx(usual / 2, rel=0.25)
    assert seconds(0.04, threshold=0) == pytest.approx(2 * usual, rel=0.25)
    assert seconds(0.04, threshold=1e300) == 16 * TURN_SECONDS
    assert seconds(1) == seconds(1, longest=45) == pytest.approx(1, rel=0.02)
    assert seconds(1, longest=0.15) == pytest.approx(0.15, rel=0.06)


def test_a_disturbance_at_regular_times_falls_on_both_sides():
    # In one fixed order it would take every second turn of one side, for a change of 10%.
    chance = random.Random(3)
    pairs = [take_turns(chance, lambda _, at: 0.2 * (at % 4 == 1))[0] for _ in range(40)]
    assert median(abs(pair.change) for pair in pairs) < 0.02


def test_stopping_by_the_noise_leaves_a_change_unbiased():
    chance = random.Random(4)

    def spiky(side, _):
        return 0.02 * side + chance.gauss(0, 0.01) + chance.expovariate(5) * (chance.random() < 0.3)

    changes = [take_turns(chance, spiky)[0].change for _ in range(400)]
    assert fmean(changes) == pytest.approx(0.02, abs=0.002)


def test_a_pair_knows_its_own_noise():
    chance = random.Random(5)
    turns = [[chance.gauss(0, 1) * chance.choice((1, 1, 5)) for _ in range(40)] for _ in range(500)]
    changes = [
        Pair("", "", Reading([1] * 40), Reading([math.exp(t / 100) for t in own])).change
        for own in turns
    ]
    assert fmean(map(trimmed_mean_error, turns)) == pytest.approx(100 * stdev(changes), rel=0.1)
