"""What Google Benchmark adds to a benchmark's name."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

_HOW_IT_RAN = re.compile(
    r"/(?:(?:manual|real|process)_time|(?:iterations|repeats|min_time|min_warmup_time):[\d.]+)(?=/|$)"
)
_DEVICE = re.compile(r"(?<=/Device=)\d{1,9}\b")  # as nvbench names a state
_STATISTICS = {"mean", "median", "stddev", "cv"}
_COMPLEXITY_FITS = {"BigO", "RMS"}


def split_aggregate(name: str, declared: str, iterations: Mapping[str, float]) -> tuple[str, str]:
    """The benchmark's own name, and the statistic that the row holds, if any.

    CSV and old JSON declare nothing, and a benchmark may well be called `rolling_mean`. There a
    suffix counts only if its companions are among the file's names, which are the keys of
    `iterations`, and have its count. Old versions gave some statistics a count of 0.
    """
    stem, _, suffix = name.rpartition("_")
    if declared == "none":
        return name, ""
    if declared:
        return name.removesuffix(f"_{declared}"), declared
    fitted = all(f"{stem}_{fit}" in iterations for fit in _COMPLEXITY_FITS)
    if suffix in _COMPLEXITY_FITS and (fitted or not iterations[name] > 0):
        return stem, suffix
    companions = (name, f"{stem}_mean", f"{stem}_stddev")
    is_statistic = (
        all(companion in iterations for companion in companions)
        and len({iterations[other] for other in companions if iterations[other] > 0}) <= 1
        and (suffix in _STATISTICS or f"{name}_stddev" not in iterations)
    )
    return (stem, suffix) if is_statistic else (name, "")


def numbered(name: str, earlier: int) -> str:
    """For a benchmark that follows `earlier` others of its name."""
    return f"{name} #{earlier + 1}" if earlier else name


def short_name(name: str) -> str:
    return _HOW_IT_RAN.sub("", name)


def matching_keys(names: Iterable[str]) -> dict[str, str]:
    """Names without suffixes such as `/manual_time`, where that keeps them apart.

    A device's number gives way to its place in order, as another run may get other cards.
    """
    short = {name: short_name(name) for name in names}
    if on_devices := {name: key for name, key in short.items() if "/Device=" in key}:
        devices = {int(number) for key in on_devices.values() for number in _DEVICE.findall(key)}
        places = {device: str(place) for place, device in enumerate(sorted(devices))}
        for name, key in on_devices.items():
            short[name] = _DEVICE.sub(lambda match: places[int(match[0])], key)
    uses = Counter(short.values())
    return {name: key if uses[key] == 1 else name for name, key in short.items()}
