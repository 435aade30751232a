"""Files that release 0.1 wrote open whole. Its CSV, profile and timelines are in tests/fixtures."""

from pathlib import Path

import pytest
from fleet_support import named, states
from support import as_json

STORED = Path(__file__).parent / "stored"


def test_a_fleets_folder():
    verdict = as_json("fleet", "check", STORED / "fleet1", status=1)
    assert named(verdict) == {("n2", "1"): "slow_link"}
    assert states(verdict) == {("n3", "2"): "failed"}
    assert (verdict["judged"], verdict["outliers"][0]["runs"]) == (8, 3)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("turns", {"rival/kernel": 0.02, "rival/link": 0.02, "rival/steady": 0}),
        (
            "short_processes",
            {"twin/manual_time": 0, "twin/manual_time #2": 0.02, "faster/manual_time": -0.1},
        ),
    ],
)
def test_the_samples_of_versus(method, changes):
    file = STORED / f"samples1_{method}.jsonl"
    rows = as_json("versus", "--redo", file, "--threshold=1%", status=1)["benchmarks"]
    found = {row["name"]: row["change"] for row in rows if not row["name"].startswith("renamed")}
    assert found == pytest.approx(changes, abs=1e-4)
