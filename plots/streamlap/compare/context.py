"""Which commit each side stands for, and what else differs between the sides."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

import pandas as pd

from streamlap.results.rows import warnings_in
from streamlap.text import plural

_COLUMNS = ("gpu", "driver", "cuda", "host")
_WORDS = {
    "gpu": "GPU",
    "cuda": "CUDA toolkit",
    "num_cpus": "number of CPUs",
    "mhz_per_cpu": "CPUs' clock in MHz",
    "cpu_scaling_enabled": "use of CPU scaling",
    "library_build_type": "library's build type",
    "library_version": "library's version",
    "caches": "list of caches",
}
_MOST_VALUES = 4


def _latest_commits(rows: pd.DataFrame) -> list[str]:
    """The latest; then any that was still being run when that one began, and so may be."""
    runs = rows.drop_duplicates(["run", "commit"])
    if runs["commit"].nunique() == 1:
        return [runs["commit"].iloc[0]]
    started = pd.to_datetime(runs["started"].astype(str), utc=True, errors="coerce", format="mixed")
    spans = started.groupby(runs["commit"].to_numpy(), sort=False).agg(["min", "max"])
    spans = spans.sort_values("max", kind="stable", na_position="first").iloc[::-1]
    return list(spans.index[~(spans["max"] < spans["min"].iloc[0])])


def latest_of_each(
    base: pd.DataFrame, new: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Each side's rows of one commit, and notes. Where times leave a choice, the two differ."""
    choices = list(product(_latest_commits(base), _latest_commits(new)))
    commits = next((choice for choice in choices if choice[0] != choice[1]), choices[0])
    kept, notes = [], []
    for side, rows, commit in zip(("base", "new"), (base, new), commits, strict=True):
        chosen = rows["commit"] == commit
        if not chosen.all():
            # Another program's runs may lie beside ours, and name no commit.
            unrelated = ~rows["key"].isin(rows.loc[chosen, "key"].unique())
            chosen |= unrelated & ((rows["commit"] == "") | (commit == ""))
        kept.append(rows if chosen.all() else rows[chosen])
        if not chosen.all():
            others = rows[~chosen]
            notes.append(
                f"The {side} side holds several commits, and is judged by its latest, "
                f"{commit or 'which has no name'}. Left out: "
                f"{plural(others['run'].nunique(), 'run')} of "
                f"{_some(name or 'no commit' for name in others['commit'].unique())}."
            )
    return kept[0], kept[1], notes


def are_one_commit(base: pd.DataFrame, new: pd.DataFrame) -> bool:
    commit, *others = {*base["commit"].unique(), *new["commit"].unique()}
    return bool(commit) and not others and not commit.endswith("-dirty")


def _some(values: Iterable[str]) -> str:
    first = sorted(values)
    return ", ".join(first[:_MOST_VALUES]) + (" and more" if len(first) > _MOST_VALUES else "")


def differences(before: Mapping[str, set[str]], after: Mapping[str, set[str]]) -> Iterator[str]:
    """Each side gives the values that it has for each key. A side with no keys is unknown."""
    for key in dict.fromkeys([*before, *after]) if before and after else ():
        was, now = before.get(key, {"not given"}), after.get(key, {"not given"})
        if len(was | now) > 1:
            yield f"The {_WORDS.get(key, key)} differs: it was {_some(was)}, and is {_some(now)}."


def warning_differences(before: set[str], after: set[str]) -> Iterator[str]:
    for warning in sorted(before ^ after):
        yield f"Only the {'new' if warning in after else 'base'} runs warn: {warning}."


def _stock_context(rows: pd.DataFrame) -> dict[str, set[str]]:
    values = defaultdict(set)
    for context in filter(None, rows["context"].unique()):
        for key, value in json.loads(context).items():
            values[key].add(value)
    return values


def context_notes(base: pd.DataFrame, new: pd.DataFrame) -> Iterator[str]:
    for column in _COLUMNS:
        before, after = (set(side[column].unique()) - {""} for side in (base, new))
        if before and after:
            yield from differences({column: before}, {column: after})
    yield from differences(_stock_context(base), _stock_context(new))
    yield from warning_differences(warnings_in(base), warnings_in(new))
