"""What Google Benchmark adds to a benchmark's name."""

import re
from collections import Counter
from collections.abc import Iterable

_HOW_IT_RAN = re.compile(
    r"/(?:(?:manual|real|process)_time|(?:iterations|repeats|min_time|min_warmup_time):[\d.]+)(?=/|$)"
)
_STATISTICS = {"mean", "median", "stddev", "cv"}
_COMPLEXITY_FITS = {"BigO", "RMS"}


def split_aggregate(name: str, declared: str, all_names: set[str]) -> tuple[str, str]:
    """The benchmark's own name, and the statistic that the row holds, if any.

    CSV and old JSON declare nothing. There a suffix counts only if its companions are in the file
    too, since a benchmark may well be called `rolling_mean`.
    """
    stem, _, suffix = name.rpartition("_")
    if declared == "none":
        return name, ""
    if declared:
        return name.removesuffix(f"_{declared}"), declared
    summarised = f"{stem}_stddev" in all_names and f"{stem}_mean" in all_names
    is_statistic = summarised and (suffix in _STATISTICS or f"{name}_stddev" not in all_names)
    return (stem, suffix) if is_statistic or suffix in _COMPLEXITY_FITS else (name, "")


def matching_keys(names: Iterable[str]) -> dict[str, str]:
    """Names without suffixes such as `/manual_time`, where that keeps them apart."""
    short = {name: _HOW_IT_RAN.sub("", name) for name in names}
    uses = Counter(short.values())
    return {name: key if uses[key] == 1 else name for name, key in short.items()}
