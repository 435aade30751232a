"""Collectives that the user names, and those that are too long to stand for the rest."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from streamlap import text
from streamlap.trace.kernels import shortened
from streamlap.trace.profile import Kind, Profile, name_matches

_MOST_OUTLIERS = 3
_OUTLIER = 10  # times the longest of the others
_ALIKE = 1.5
_SHORTEST_NS = 10**6


def _with_named(profile: Profile, patterns: list[re.Pattern[str]]) -> Profile:
    operations, notes = profile.operations, list(profile.notes)
    for pattern in patterns:
        named = name_matches(operations, pattern) & (operations["kind"] == Kind.KERNEL)
        operations = operations.assign(collective=operations["collective"] | named)
        if not named.any():
            notes.append(f"No kernel matches --collective '{pattern.pattern}'.")
    return replace(profile, operations=operations, notes=notes)


def _outliers(collectives: pd.DataFrame) -> pd.DataFrame:
    """The few that are most of the time, unless their sizes explain it or they recur alike."""
    lengths = (collectives["end"] - collectives["start"]).sort_values(ascending=False)
    longest, sizes = lengths.to_numpy(), collectives["bytes"].loc[lengths.index].to_numpy()
    for count in range(min(_MOST_OUTLIERS, (len(longest) + 1) // 3), 0, -1):
        few, rest = longest[:count], longest[count:]
        larger = max(sizes[:count].min() / max(sizes[count], 1), 1)
        stands_out = few[-1] >= max(_OUTLIER * larger * rest[0], _SHORTEST_NS)
        if stands_out and few.sum() > rest.sum() and (count == 1 or few[0] > _ALIKE * few[-1]):
            return collectives.loc[lengths.index[:count]]
    return collectives.iloc[:0]


def _note(device: object, outliers: pd.DataFrame, collectives: pd.DataFrame) -> str:
    few, total = ((rows["end"] - rows["start"]).sum() for rows in (outliers, collectives))
    which = "one collective is" if len(outliers) == 1 else f"{len(outliers)} collectives are"
    return (
        f"On device {device}, {which} {'nearly all' if few > 0.8 * total else 'most'} of the time "
        f"in its {len(collectives):,} collectives: {text.duration(few / 1e3)} in "
        f"{', '.join(shortened(outliers['name'].unique()))}. That is probably a wait for another "
        "rank, as when profilers start at different times, so neither the limit nor any advice "
        "rests on it. All ranks' profiles together would say which rank was late."
    )


def with_collectives_marked(profile: Profile, patterns: list[re.Pattern[str]]) -> Profile:
    profile = _with_named(profile, patterns)
    operations = profile.operations
    outlier = np.zeros(len(operations), bool)
    for _, collectives in operations[operations["collective"]].groupby("device"):
        outlier[_outliers(collectives).index] = True
    return replace(profile, operations=operations.assign(outlier=outlier))


def outlier_notes(profile: Profile) -> list[str]:
    by_device = profile.operations[profile.operations["collective"]].groupby("device")
    return [
        _note(device, rows[rows["outlier"]], rows)
        for device, rows in by_device
        if rows["outlier"].any()
    ]
