"""The verdicts of all rows, in the form that `compare` gives its own."""

from dataclasses import asdict

import pandas as pd

from streamlap.compare.context import differences, warning_differences
from streamlap.compare.judge import Comparison, Policy, worst_first
from streamlap.errors import InputError
from streamlap.text import plural
from streamlap.versus.samples import SIDES, Samples
from streamlap.versus.verdict import FEWEST_PAIRS, Verdict, judge


class Judge:
    """Judges the rows of `samples` that the policy selects, as the samples stand at each call."""

    def __init__(self, samples: Samples, policy: Policy) -> None:
        self._samples, self._policy = samples, policy
        self._listed = {side: set(samples.listed[side]) for side in SIDES}
        self.names = [
            name for name in samples.names if not policy.pattern or policy.pattern.search(name)
        ]
        self._common = len(self._listed["base"] & self._listed["new"] & set(self.names))
        if not self._common:
            raise InputError(
                "the two sides have no benchmark in common"
                + (" that matches --filter" if policy.pattern else "")
            )

    def verdict(self, name: str) -> Verdict:
        if pairs := self._samples.pairs.get(name):
            return judge(pairs, self._policy, self._common)
        if name not in self._listed["new"]:
            return Verdict("missing", fails=not self._policy.allow_missing, decided=False)
        if name not in self._listed["base"]:
            return Verdict("new", decided=False)
        return Verdict("inconclusive", "there was no time for it", self._policy.strict, False)

    def _warnings(self, side: str) -> set[str]:
        readings = (getattr(pair, side) for row in self._samples.pairs.values() for pair in row)
        return {warning for reading in readings if reading for warning in reading.warnings}

    def _notes(self, rows: pd.DataFrame, not_benchmarks: list[str]) -> list[str]:
        before, after = (
            {key: {value} for key, value in self._samples.context.get(side, {}).items()}
            for side in SIDES
        )
        notes = [
            f"The programs ran {self._samples.method}.",
            *differences(before, after),
            *warning_differences(*map(self._warnings, SIDES)),
        ]
        if not_benchmarks:
            notes.append(f"Listed, but not run by either side: {', '.join(not_benchmarks)}.")
        if few := ((rows["verdict"] == "inconclusive") & (rows["pairs"] < FEWEST_PAIRS)).sum():
            notes.append(
                f"{plural(few, 'row')} had fewer than {FEWEST_PAIRS} pairs, which can show little. "
                "Give more --time, or choose fewer rows with --filter."
            )
        return notes

    def comparison(self, interrupted: bool = False) -> Comparison:
        # A program may print lines of its own among the names.
        not_benchmarks = [
            name
            for name in self.names
            if (pairs := self._samples.pairs.get(name)) and not (pairs[0].base or pairs[0].new)
        ]
        names = [name for name in self.names if name not in not_benchmarks]
        if not names:
            raise InputError("neither program wrote results where --benchmark_out told it to")
        rows = pd.DataFrame([asdict(self.verdict(name)) for name in names], index=names)
        rows = rows.assign(name=names, judged_change=rows["change"])
        most_pairs = int(rows["pairs"].max())
        return Comparison(
            worst_first(rows),
            self._notes(rows, not_benchmarks),
            base_runs=most_pairs,
            new_runs=most_pairs,
            threshold=self._policy.threshold,
            compared=bool(rows["change"].notna().any()),
            interrupted=interrupted,
        )
