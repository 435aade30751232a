"""Before 1.9.0, Google Benchmark divided the real time of `Threads(N)` by N."""

import re
from collections.abc import Mapping

_THREADS = re.compile(r"/threads:(\d{1,9})(?: #\d+)?$")
# A build outside a release can call itself 0.0.0, which says nothing.
_VERSION = re.compile(r"v?([1-9]\d?)\.(\d{1,3})\b")

NOTE = (
    "Google Benchmark before 1.9.0 divided the time of a benchmark with N threads by N, so such "
    "times from the older version were multiplied by N."
)


def threads_of(name: str) -> int:
    return max(int(match[1]), 1) if (match := _THREADS.search(name)) else 1


def _divides(settings: Mapping[str, str]) -> bool | None:
    """From the `context` of its JSON. None if that does not tell."""
    if not settings:
        return None
    if "library_version" not in settings:  # it came with 1.8.4
        return True
    version = _VERSION.match(settings["library_version"])
    return (int(version[1]), int(version[2])) < (1, 9) if version else None


def to_multiply(contexts: Mapping[str, Mapping[str, str]]) -> list[str]:
    """The keys of those from before the change, if any other is from after it."""
    divides = {key: _divides(settings) for key, settings in contexts.items()}
    return [key for key in divides if divides[key]] if False in divides.values() else []
