"""The step from a change to a verdict, and from verdicts to a result."""

import json
import math

import numpy as np
import pytest

from streamlap.verdict import Change, Result

# The time's ratio, the margin, the threshold, and what holds.
CASES = [
    (1.02, 0.001, 0.03, set()),
    (1.1, 0.01, 0.03, {"looks_worse", "regressed"}),
    (1.1, 0.2, 0.03, {"looks_worse"}),
    (1.25, 0.3, 0.03, {"looks_worse", "in_doubt"}),
    (2, 0.3, 0.03, {"looks_worse", "regressed"}),
    (2, math.inf, 0.03, {"looks_worse", "in_doubt"}),
    (2, math.nan, 0.03, {"looks_worse", "in_doubt"}),
    (1.4, math.inf, 0.5, set()),
    (0.5, 0.1, 0.03, {"improved"}),
    (0.5, math.inf, 0.03, set()),
    (math.nan, 0.1, 0.03, set()),
]


@pytest.mark.parametrize("finding", ["looks_worse", "regressed", "in_doubt", "improved"])
def test_one_row_and_many_rows_get_the_same_verdicts(finding):
    rows = [(math.log(ratio), margin, math.log1p(limit)) for ratio, margin, limit, _ in CASES]
    expected = [finding in case[-1] for case in CASES]
    assert [getattr(Change(*row), finding) for row in rows] == expected
    assert getattr(Change(*np.transpose(rows)), finding).tolist() == expected


@pytest.mark.parametrize(
    ("failed", "undecided", "word", "status"),
    [
        (False, False, "PASS", 0),
        (True, False, "FAIL", 1),
        (True, True, "FAIL", 1),
        (False, True, "UNDECIDED", 4),
    ],
)
def test_results(failed, undecided, word, status):
    result = Result.of(failed=failed, undecided=undecided)
    assert (f"{result}", json.dumps(result), result.status) == (word, f'"{word}"', status)
