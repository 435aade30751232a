"""The verdicts of all rows, in the form that `compare` gives its own."""

from dataclasses import asdict, replace
from statistics import fmean

import pandas as pd

from streamlap.compare.comparison import NEWLY_SKIPPED, Comparison, Policy, worst_first
from streamlap.compare.context import differences, warning_differences
from streamlap.errors import InputError
from streamlap.results import threads
from streamlap.text import plural
from streamlap.versus.progress import advised_seconds
from streamlap.versus.samples import SIDES, Samples
from streamlap.versus.verdict import FEWEST_PAIRS, Verdict, judge

_NO_TIME = "there was no time for it"


class Judge:
    """Judges the rows of `samples` that the policy selects, as the samples stand at each call.

    The first regression has to pass at one row's share of the false alarms, the second at two, and
    so on: the step-down form of Benjamini and Hochberg's rule, which holds for likelihood ratios
    however the rows depend on each other. No more unchanged comparisons fail for it.
    """

    def __init__(self, samples: Samples, policy: Policy) -> None:
        self._samples, self._policy = samples, policy
        self._listed = {side: set(samples.listed[side]) for side in SIDES}
        self.names = [
            name for name in samples.names if not policy.pattern or policy.pattern.search(name)
        ]
        self._regressions: dict[str, Verdict] = {}  # as `verdict` last found them
        self._common = len(self._listed["base"] & self._listed["new"] & set(self.names))
        if not self._common:
            raise InputError(
                "the two sides have no benchmark in common"
                + (" that matches --filter" if policy.pattern else "")
            )

    def verdict(self, name: str) -> Verdict:
        """To steer the sampling, which must give a decided row no more pairs.

        It leans only on decided regressions, so one that it finds is among the final verdicts too.
        """
        self._regressions.pop(name, None)
        decided = sum(other.decided for other in self._regressions.values())
        verdict = self._with_shares(name, decided + 1)
        if verdict.verdict == "regression":
            # Processes with two speeds can mimic a change for a few pairs, but seldom for long.
            if not self._regressions and not self._regressed_at_half(name):
                verdict = replace(verdict, decided=False, looks_worse=True)
            self._regressions[name] = verdict
        return verdict

    def _regressed_at_half(self, name: str) -> bool:
        pairs = self._samples.pairs[name]
        return judge(pairs[: len(pairs) // 2], self._policy, self._common).verdict == "regression"

    def verdicts(self) -> dict[str, Verdict]:
        """The final ones, which depend on the samples alone."""
        shares = 1
        while True:
            verdicts = {name: self._with_shares(name, shares) for name in self.names}
            regressed = sum(verdict.verdict == "regression" for verdict in verdicts.values())
            if regressed < shares or regressed == self._common:
                return verdicts
            shares = regressed + 1

    def _with_shares(self, name: str, shares: int) -> Verdict:
        if pairs := self._samples.pairs.get(name):
            return judge(pairs, self._policy, self._common / shares)
        if name not in self._listed["new"]:
            return Verdict("missing", fails=not self._policy.allow_missing, decided=False)
        if name not in self._listed["base"]:
            return Verdict("new", _NO_TIME, decided=False, undecided=True)
        strict = self._policy.strict
        return Verdict("inconclusive", _NO_TIME, strict, decided=False, undecided=not strict)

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
        if (
            threads.to_multiply(self._samples.context)
            and max(map(threads.threads_of, self.names)) > 1
        ):
            notes.append(threads.NOTE)
        if not_benchmarks:
            notes.append(f"Listed, but not run by either side: {', '.join(not_benchmarks)}.")
        if few := ((rows["verdict"] == "inconclusive") & (rows["pairs"] < FEWEST_PAIRS)).sum():
            notes.append(
                f"{plural(few, 'row')} had fewer than {FEWEST_PAIRS} pairs, which can show little. "
                "Give more --time, or choose fewer rows with --filter."
            )
        return notes

    def _remedy(self, rows: pd.DataFrame) -> str:
        undecided = rows[rows["undecided"]]
        unmeasured = int((undecided["reason"] == _NO_TIME).sum())
        skipped = int((undecided["verdict"] == "skipped").sum())
        remedies = []
        if unmeasured:
            firsts = [row[0].seconds for row in self._samples.pairs.values() if row]
            seconds = advised_seconds(len(rows), fmean(firsts or [0]))
            remedies.append(
                f"There was no time for {plural(unmeasured, 'row')}: give "
                f"{f'--time {seconds}' if seconds else 'more --time'}, or choose fewer rows with "
                "--filter."
            )
        if in_doubt := len(undecided) - unmeasured - skipped:
            remedies.append(
                f"{plural(in_doubt, 'row')} may be far slower: select such rows with --filter, or "
                "give more --time."
            )
        if skipped:
            remedies.append(NEWLY_SKIPPED.format(rows=plural(skipped, "row")))
        return " ".join(remedies)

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
        verdicts = self.verdicts()
        rows = pd.DataFrame([asdict(verdicts[name]) for name in names], index=names)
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
            remedy=self._remedy(rows),
        )
