"""A verdict for each benchmark."""

import re
from typing import Any

import numpy as np
import pandas as pd

from streamlap.compare.alike import like_with_like
from streamlap.compare.changes import RUNS_TO_SHOW_SPREAD, Changes, measure_changes
from streamlap.compare.comparison import (
    LOST_OVERLAP,
    NEWLY_SKIPPED,
    Comparison,
    Policy,
    worst_first,
)
from streamlap.compare.context import are_one_commit, context_notes, latest_of_each
from streamlap.compare.noise import Difference
from streamlap.compare.side import Side, summarise
from streamlap.errors import InputError
from streamlap.results.namesakes import align
from streamlap.results.rows import FAILED, SKIPPED
from streamlap.text import plural
from streamlap.verdict import Change

_DRIFT = "the machine changed"


def _selected(sides: list[pd.DataFrame], pattern: re.Pattern[str] | None) -> list[pd.DataFrame]:
    """By the new side's name for a benchmark, as that is the one shown."""
    if pattern is None:
        return sides
    firsts = (side.drop_duplicates("key")[["key", "name"]].to_numpy() for side in sides)
    names = {key: name for side in firsts for key, name in side}
    keys = [key for key, name in names.items() if pattern.search(name)]
    return [side[side["key"].isin(keys)] for side in sides]


class _Findings:
    """A verdict for each benchmark that both sides measured. Later ones override earlier ones."""

    def __init__(self, index: "pd.Index[int]") -> None:
        blank = {"verdict": "unchanged", "reason": "", "figure": ""}
        self.rows = pd.DataFrame(blank, index=index, dtype=object)

    def mark(
        self,
        where: "pd.Series[bool]",
        verdict: str,
        reason: str,
        *values: Any,
        figure: str = "",
    ) -> None:
        cells = list(zip(*(value[where] for value in values), strict=True))
        self.rows.loc[where, "verdict"] = verdict
        for column, form in (("reason", reason), ("figure", figure)):
            self.rows.loc[where, column] = [form.format(*row) for row in cells]


def _measured_verdicts(changes: Changes, policy: Policy) -> pd.DataFrame:
    figures = (changes.time, changes.kernel, changes.overlap)
    tests = sum(int(figure.size.count()) for figure in figures)
    threshold, limit = np.log1p(policy.threshold), policy.least_change(changes.base_us)
    time = Change(changes.time.size, changes.time.margin(tests), limit)
    kernel_limit = policy.least_change(changes.base_kernel_us)
    kernel = Change(changes.kernel.size, changes.kernel.margin(tests), kernel_limit)
    loss = Change(-changes.overlap.size, changes.overlap.margin(tests), LOST_OVERLAP)
    least = Change(changes.least, time.margin, limit)
    # The machine may account for a change that is beyond noise, but does not clear it.
    proven = time.size.clip(upper=changes.raw_time).where(time.regressed)
    most = Change(changes.most.clip(lower=proven), np.inf, limit)
    may_be_doubled = changes.few_base_runs & (limit < np.log(2))
    faster = Change(time.size.clip(lower=changes.raw_time), time.margin, limit).improved
    drifted = changes.link_bound & (changes.floor.abs() > threshold)
    drifted &= changes.floor * changes.raw_time > 0

    time_change, kernel_change, floor_change = map(
        np.expm1, (time.size, kernel.size, changes.floor)
    )
    against_floor = changes.link_bound.map({True: " against the link floor", False: ""})
    findings = _Findings(changes.time.size.index)
    mark = findings.mark

    def mark_as_noise(where: "pd.Series[bool]", of: Difference, figure: str, size: Any) -> None:
        reason = f"{figure} could be noise; about {{1:.0f}} runs a side would tell"
        mark(where, "inconclusive", reason, size, of.runs_to_resolve(tests), figure=figure)

    mark(drifted, "unchanged", _DRIFT + ": the link floor moved {:+.1%} too", floor_change)
    too_small = (time.size.abs() > threshold) & (time.size.abs() <= limit)
    mark(too_small, "unchanged", "{:+.1%} is under --min-change", time_change)
    mark(faster, "improvement", "time {:+.1%}{}", time_change, against_floor)
    mark_as_noise(loss.looks_worse, changes.overlap, "overlap {0:+.2f}", -loss.size)
    mark_as_noise(kernel.looks_worse, changes.kernel, "kernel {0:+.1%}", kernel_change)
    mark_as_noise(least.looks_worse, changes.time, "time {0:+.1%}", time_change)
    words = "time {:+.1%}, but so few base runs could hide a doubled time"
    mark(may_be_doubled & ~most.in_doubt, "inconclusive", words, time_change)
    disputed = time.regressed & (changes.raw_time > limit)
    disputed |= most.in_doubt & ~least.looks_worse
    span = np.expm1(least.size), np.expm1(most.size.clip(lower=time.size))
    words = "it reads {:+.1%} to {:+.1%}: the machine, or the build?"
    mark(disputed, "inconclusive", words, *span)
    mark(least.regressed, "regression", "time {:+.1%}{}", time_change, against_floor)
    unconfirmed = least.regressed & changes.one_new_run
    words = "time {:+.1%}{} in one run; a second would tell it from a busy moment"
    mark(unconfirmed, "inconclusive", words, time_change, against_floor)
    mark(
        loss.regressed, "regression", "lost overlap: {:+.2f}", -loss.size, figure="overlap {:+.2f}"
    )
    mark(
        kernel.regressed,
        "regression",
        "kernel_alone_us {:+.1%}",
        kernel_change,
        figure="kernel {:+.1%}",
    )

    rows = findings.rows
    # Where the time itself is worse, it speaks for the row.
    figure = rows["figure"].mask(changes.raw_time > limit, "")
    return rows.assign(
        figure=figure,
        unconfirmed=unconfirmed & (rows["verdict"] == "inconclusive"),
        undecided=most.in_doubt | may_be_doubled | unconfirmed | kernel.in_doubt,
        judged_change=time_change,
        detectable_change=np.expm1(time.margin.clip(lower=limit)),
    )


def _verdicts(base: Side, new: Side, policy: Policy, one_commit: bool) -> pd.DataFrame:
    changes = measure_changes(base, new)
    result = _measured_verdicts(changes, policy)
    before, after = base.benchmarks["status"], new.benchmarks["status"]
    message, skip_reason = (
        new.benchmarks[column].astype(object).fillna("") for column in ("error_message", "skipped")
    )
    for where, verdict, reason in (
        (before.isna(), "new", ""),
        (before.notna() & changes.raw_time.isna(), "new", "the base did not measure it"),
        (
            (after == SKIPPED) & changes.raw_time.isna(),
            "skipped",
            (skip_reason + message).replace("", "it has no time"),
        ),
        (after == FAILED, "error", message.replace("", "not verified")),
        (after.isna(), "missing", ""),
    ):
        result["verdict"] = result["verdict"].mask(where, verdict)
        result["reason"] = result["reason"].mask(where, reason)
        result["figure"] = result["figure"].mask(where, "")

    verdict_of = result["verdict"]
    newly_skipped = (verdict_of == "skipped") & base.typical("time").notna()
    doubtful = (verdict_of == "inconclusive") | newly_skipped
    newly_fails = (verdict_of == "error") & (base.typical("time").notna() | (before != FAILED))
    missing = (verdict_of == "missing") & (not policy.allow_missing)
    fails = (
        (verdict_of == "regression")
        | newly_fails
        | (doubtful & policy.strict)
        # A commit has all of its own benchmarks, so there the new runs only left some out.
        | (missing & (policy.strict or not one_commit))
    )
    undecided = result["undecided"] | missing | (newly_skipped & (not policy.allow_missing))
    return result.assign(
        name=new.benchmarks["name"].astype(object).fillna(base.benchmarks["name"].astype(object)),
        change=changes.raw_time.apply(np.expm1),
        base_us=changes.base_us,
        new_us=new.typical("time").apply(np.exp),
        fails=fails,
        undecided=undecided & ~fails,
    )


def _remedy(rows: pd.DataFrame, runs: int) -> str:
    """`runs` are those of the side that has fewer."""
    verdicts = rows.loc[rows["undecided"], "verdict"]
    skipped = int(verdicts.isin(["skipped", "missing"]).sum())
    remedies = []
    if in_doubt := len(verdicts) - skipped:
        more = f"{RUNS_TO_SHOW_SPREAD} or more" if runs < RUNS_TO_SHOW_SPREAD else "more"
        remedies.append(
            f"{plural(in_doubt, 'row')} may be far slower: give each side {more} runs, or use "
            "`streamlap versus`."
        )
    if skipped:
        remedies.append(NEWLY_SKIPPED.format(rows=plural(skipped, "row")))
    return " ".join(remedies)


def compare(base: pd.DataFrame, new: pd.DataFrame, policy: Policy) -> Comparison:
    """`base` and `new` are as `results.load` gives them. The result is indexed by matching key."""
    base, new, notes = latest_of_each(base, new)
    (base, new), conversions = like_with_like(_selected(align(base, new), policy.pattern))
    base_keys, new_keys = (
        pd.Index(np.asarray(side["key"].unique()), dtype=object) for side in (base, new)
    )
    keys = base_keys.append(new_keys).unique()
    if len(keys) == len(base_keys) + len(new_keys):
        raise InputError(
            "have no benchmark in common" + (" that matches --filter" if policy.pattern else "")
        )

    sides = summarise(base, keys), summarise(new, keys)
    result = _verdicts(*sides, policy, are_one_commit(base, new)).set_axis(keys)
    notes += [*conversions, *context_notes(base, new)]
    if drifted := int(result["reason"].str.startswith(_DRIFT).sum()):
        notes.append(
            f"The machine changed: in {drifted} of the rows, time and link floor moved together."
        )
    base_runs, new_runs = base["run"].nunique(), new["run"].nunique()
    if base_runs == new_runs == 1 and result["detectable_change"].notna().any():
        notes.append(
            "One run a side cannot show the noise between processes, so a typical row must slow by "
            f"{result['detectable_change'].median():.0%} to stand out. More runs (five against "
            "three) resolve smaller changes."
        )
    return Comparison(
        worst_first(result),
        notes,
        base_runs,
        new_runs,
        policy.threshold,
        compared=bool(result["change"].notna().any()),
        remedy=_remedy(result, min(base_runs, new_runs)),
    )
