"""The figures by which GPUs are compared, and the benchmark rows that make up each."""

import re
from dataclasses import dataclass
from functools import lru_cache

from streamlap.fleet.folder import ALONE, REMOTE
from streamlap.text import duration

_MEBI = 2**20


@dataclass(frozen=True)
class Figure:
    """`noise` is its deviation between processes, assumed until peers show their own."""

    title: str
    noise: float


FIGURES = {
    "upload": Figure("upload", 0.03),
    "download": Figure("download", 0.03),
    "link": Figure("upload and download", 0.03),
    "duplex": Figure("both ways at once", 0.03),
    "remote": Figure("remote memory", 0.03),
    "together": Figure("all GPUs copying", 0.03),
    "pipeline": Figure("pipeline", 0.03),
    "device_memory": Figure("device memory", 0.01),
    "kernels": Figure("other kernels", 0.01),
    "ordinary_memory": Figure("ordinary memory", 0.15),
    "launch": Figure("launch and wait", 0.10),
    "host": Figure("ordinary memory and launches", 0.10),
}
# One fault slows both parts, and their mean is less noisy than either.
MEANS = {"link": ["upload", "download"], "host": ["ordinary_memory", "launch"]}

# The first match counts. Smaller sizes would measure latency, or the GPU's cache.
_ROWS = (
    (r"link/h2d/pinned/", 4 * _MEBI, "upload"),
    (r"link/d2h/pinned/", 4 * _MEBI, "download"),
    (r"link/duplex/pinned/", 4 * _MEBI, "duplex"),
    (r"link/\w+/(pageable|staged)/", 4 * _MEBI, "ordinary_memory"),
    (r"pipeline/.*/pinned/", 4 * _MEBI, "pipeline"),
    (r"kernel/vector_sum/", 16 * _MEBI, "device_memory"),
    (r"kernel/", _MEBI, "kernels"),
    (r"sync/wait/(?!blocking_event|host_function)\w+/length_us:0\b", 0, "launch"),
)


def _size(name: str) -> int:
    match = re.search(r"/size:(\d{1,20})\b", name)
    return int(match[1]) if match else 0


@lru_cache(maxsize=2**16)
def figure_of(name: str, placement: str = ALONE) -> str:
    """Empty for a row that is not judged."""
    for pattern, least_size, figure in _ROWS:
        if re.match(pattern, name):
            if _size(name) < least_size:
                return ""
            if placement == ALONE:
                return figure
            uses_link = figure in ("upload", "download", "duplex", "pipeline")
            return ("remote" if placement == REMOTE else "together") if uses_link else ""
    return ""


def title_of(name: str, figure: str) -> str:
    """A placement's figure has rows of several directions, so one of them says which it is."""
    own = figure_of(name)
    return FIGURES[own].title + ("" if own == figure else f" ({FIGURES[figure].title})")


def reading_of(name: str, microseconds: float) -> tuple[float, str]:
    """A row's time as people speak of it, and the unit."""
    if not name.startswith("link/"):
        return microseconds, "µs"
    directions = 2 if name.startswith("link/duplex/") else 1
    return directions * _size(name) / microseconds / 1e3, "GB/s"


def reading_text(name: str, microseconds: float) -> str:
    value, unit = reading_of(name, microseconds)
    return f"{value:.1f} {unit}" if unit == "GB/s" else duration(microseconds)
