"""Copies by direction and kind of memory, and the rates to expect of them."""

import re
from dataclasses import dataclass

import pandas as pd

from streamlap.trace.intervals import Intervals
from streamlap.trace.profile import Card, Kind, Memory

LARGE_COPY_BYTES = 2**18  # smaller ones do not fill PCIe
# GB/s, or bytes a nanosecond, from pinned memory over 16 lanes of PCIe 5, 4 and 3.
PCIE_5, PCIE_4, PCIE_3 = 48.0, 24.0, 12.0
_CARDS = {
    PCIE_5: r"G?H[128]0?0|G?B[123]00|RTX 50[7-9]0|RTX PRO|MI3\d\dX",
    PCIE_4: r"A[1348]0?0G?|L4|L[24]0S?|RTX (30[6-9]0|40[7-9]0|50[56]0|A[456]\d00)|MI2\d0X?",
    PCIE_3: r"[VP]100|T4|P40?|K80|GTX|TITAN|RTX (20[6-8]0|3050|4060)",
}


def usual_rate(card: Card) -> float | None:
    """A laptop's GPU has as many lanes as its maker chose."""
    rates = (rate for rate, names in _CARDS.items() if re.search(rf"\b({names})\b", card.name))
    return None if "Laptop" in card.name else next(rates, None)


def size_in_words(size: float) -> str:
    for unit, factor in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= factor:
            return f"{size / factor:.4g} {unit}"
    return f"{size:.0f} B"


def rate_in_words(rate: float) -> str:
    return f"{rate:.0f} GB/s" if rate >= 100 else f"{rate:.3g} GB/s"


@dataclass(frozen=True)
class Copies:
    """Those of one direction and kind of memory."""

    direction: str
    memory: str
    count: float
    bytes: float | None
    busy_us: float
    gb_per_s: float | None
    usual_gb_per_s: float | None


def _direction(kind: Kind, memory: Memory) -> str:
    if kind == Kind.OTHER:
        return "peer" if memory == Memory.PEER else "d2d"
    return "migration" if kind == Kind.FAULT else kind.name.lower()


def copies_of(operations: pd.DataFrame, card: Card, iterations: int) -> list[Copies]:
    """A rate is over the time in which copies of a known size ran, as they may share PCIe."""
    found = []
    copies = operations[operations["memory"] != Memory.NO_COPY]
    for _, rows in copies.groupby(["kind", "memory"]):
        kind, memory = Kind(rows["kind"].iloc[0]), Memory(rows["memory"].iloc[0])
        size = float(rows["bytes"].to_numpy().sum(dtype=float))
        large = rows["bytes"].max() >= LARGE_COPY_BYTES
        sized_ns = Intervals.of(rows[rows["bytes"] > 0]).total
        found.append(
            Copies(
                _direction(kind, memory),
                "device" if kind == Kind.OTHER else memory.name.lower(),
                len(rows) / iterations,
                size / iterations or None,
                Intervals.of(rows).total / 1e3 / iterations,
                size / sized_ns if sized_ns else None,
                usual_rate(card) if kind in (Kind.H2D, Kind.D2H) and large else None,
            )
        )
    return found
