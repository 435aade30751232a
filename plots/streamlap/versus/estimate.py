"""The change that a row's pairs show, in an interval that holds however often it is looked at.

A pair gives one difference, new less base. It is taken to be the true change, plus a bias whose
sign is the order of starting, plus normal noise of unknown size. The interval inverts the t test's
likelihood ratio, mixed over a normal prior on the effect. Where nothing changed, that ratio is a
martingale, so the chance that it ever reaches 1 / risk is at most the risk.

The ratio is also mixed over which pairs are outliers. Each term of the mixture bounds it from
below, so the term that gives the narrowest interval may be used, at the price of its prior weight.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# Of the prior on the change, in pairs. It puts the narrowest intervals at 6 to 20 pairs.
_PRIOR_PRECISION = 0.05
# A beta prior on the share of outliers, with a mean of 5%.
_OUTLIER_PRIOR = (0.25, 4.75)
_MOST_OUTLIERS = 0.2
# A coarse clock can give equal readings, which do not show that there is no noise.
_LEAST_NOISE = 0.0005
_FEWEST_OF_AN_ORDER = 2


@dataclass(frozen=True)
class Estimate:
    """In the unit of the differences."""

    size: float
    outliers: int = 0
    error: float = math.inf
    degrees: int = 1
    information: float = 1.0  # in pairs
    log_weight: float = 0.0

    def margin(self, risk: float) -> float:
        """`risk` is that of the true change ever lying above the interval; the same for below."""
        shrinkage = _PRIOR_PRECISION / (_PRIOR_PRECISION + self.information)
        # A one-sided ratio is at least twice the two-sided one, less 1.
        log_needed = math.log((1 / risk + 1) / 2) - self.log_weight - math.log(shrinkage) / 2
        needed = math.exp(2 * log_needed / (self.degrees + 1))
        if needed * shrinkage >= 1:
            return math.inf
        return self.error * math.sqrt(self.degrees * (needed - 1) / (1 - needed * shrinkage))


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _candidates(orders: Sequence[Sequence[float]]) -> Iterator[Estimate]:
    """With no pair set aside, then the farthest from its order's median, and so on."""
    counts = [len(order) for order in orders]
    medians = [(order[(len(order) - 1) // 2] + order[len(order) // 2]) / 2 for order in orders]
    offsets = [[value - medians[side] for value in orders[side]] for side in (0, 1)]
    sums = [sum(order) for order in offsets]
    squares = sum(value * value for order in offsets for value in order)
    farthest = sorted((abs(value), value, side) for side in (0, 1) for value in offsets[side])
    pairs = len(farthest)
    a, b = _OUTLIER_PRIOR
    for outliers in range(int(pairs * _MOST_OUTLIERS) + 1):
        degrees = pairs - outliers - 2
        residual = squares - sums[0] ** 2 / counts[0] - sums[1] ** 2 / counts[1]
        information = 4 / (1 / counts[0] + 1 / counts[1])
        yield Estimate(
            size=(sum(medians) + sums[0] / counts[0] + sums[1] / counts[1]) / 2,
            outliers=outliers,
            error=math.sqrt(max(residual / degrees, _LEAST_NOISE**2) / information),
            degrees=degrees,
            information=information,
            log_weight=_log_beta(a + outliers, b + pairs - outliers) - _log_beta(a, b),
        )
        _, value, side = farthest.pop()
        counts[side] -= 1
        sums[side] -= value
        squares -= value * value
        if counts[side] < _FEWEST_OF_AN_ORDER:
            return


def estimate(base_first: Sequence[float], new_first: Sequence[float], risk: float) -> Estimate:
    """From the differences of each order. It is the one with the least margin at `risk`."""
    orders = [sorted(order) for order in (base_first, new_first) if order]
    if min(len(base_first), len(new_first)) < _FEWEST_OF_AN_ORDER:
        means = [sum(order) / len(order) for order in orders]
        return Estimate(sum(means) / len(means) if means else math.nan)
    return min(_candidates(orders), key=lambda candidate: candidate.margin(risk))
