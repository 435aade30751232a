"""From one GPU's slow figures to their likely cause, with the evidence in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from streamlap.fleet.check.figures import FIGURES, MEANS, reading_text, title_of
from streamlap.fleet.check.peers import WHOLE_HOST
from streamlap.fleet.folder import ALONE, REMOTE


class Cause(StrEnum):
    NARROW_LINK = "narrow_link"
    SLOW_LINK = "slow_link"
    WEAK_DUPLEX = "weak_duplex"
    REMOTE_MEMORY = "remote_memory"
    SHARED_SWITCH = "shared_switch"
    SLOW_DEVICE_MEMORY = "slow_device_memory"
    SLOW_KERNELS = "slow_kernels"
    SLOW_HOST = "slow_host"
    SLOW_PIPELINE = "slow_pipeline"


# What slows one of these slows those after it too, so the first that is slow enough is the cause.
_CHAIN = {
    "link": Cause.SLOW_LINK,
    "upload": Cause.SLOW_LINK,
    "download": Cause.SLOW_LINK,
    "duplex": Cause.WEAK_DUPLEX,
    "remote": Cause.REMOTE_MEMORY,
    "together": Cause.SHARED_SWITCH,
    "device_memory": Cause.SLOW_DEVICE_MEMORY,
    "kernels": Cause.SLOW_KERNELS,
    WHOLE_HOST: Cause.SLOW_HOST,
    "host": Cause.SLOW_HOST,
    "ordinary_memory": Cause.SLOW_HOST,
    "launch": Cause.SLOW_HOST,
    "pipeline": Cause.SLOW_PIPELINE,
}
_SHARE_THAT_EXPLAINS = 0.6
_MOST_FIGURES_IN_WORDS = 3


@dataclass(frozen=True)
class Standing:
    """One GPU in one figure. `slowdown` is a logarithm."""

    slowdown: float
    runs: int
    suspect: bool
    named: bool


@dataclass(frozen=True)
class Reading:
    """One GPU in one row, and its peers. Both are logarithms of µs."""

    name: str
    placement: str
    figure: str
    log_time: float
    usual: float


@dataclass(frozen=True)
class Link:
    """As the driver gives it; NaN where the file does not say."""

    generation: float
    width: float


@dataclass(frozen=True)
class Case:
    """All that is known of one GPU."""

    standings: Mapping[str, Standing]
    readings: list[Reading]
    link: Link
    usual_link: Link
    narrowed: str
    hindrance: str

    def cause(self) -> Cause:
        """Some figure must be named, or the link narrowed."""
        if self.narrowed:
            return Cause.NARROW_LINK
        worst = max(standing.slowdown for standing in self.standings.values() if standing.named)
        figure = next(
            figure
            for figure in _CHAIN
            if (standing := self.standings.get(figure))
            and standing.suspect
            and standing.slowdown >= _SHARE_THAT_EXPLAINS * worst
        )
        if _CHAIN[figure] != Cause.SLOW_LINK:
            return _CHAIN[figure]
        if self.link.width < self.usual_link.width:
            return Cause.NARROW_LINK
        return Cause.REMOTE_MEMORY if self._own_memory_is_far(figure) else Cause.SLOW_LINK

    def _own_memory_is_far(self, figure: str) -> bool:
        """Its link is well when used from the other NUMA node, which is no slower than its own."""
        remote = self.standings.get("remote")
        alone = {each.name: each.log_time for each in self.readings if each.placement == ALONE}
        penalties = [
            each.log_time - alone[each.name]
            for each in self.readings
            if each.placement == REMOTE and each.name in alone
        ]
        return bool(
            remote
            and penalties
            and remote.slowdown < self.standings[figure].slowdown / 2
            and sum(penalties) / len(penalties) < FIGURES["remote"].noise
        )

    def slow_figures(self) -> list[str]:
        """Those that are named, with a mean's slow parts in place of the mean."""
        named = {name for name, standing in self.standings.items() if standing.named}
        if WHOLE_HOST in named:
            named.add("host")
        for mean in named & MEANS.keys():
            slowdowns = {part: self.standings[part].slowdown for part in MEANS[mean]}
            worst = max(slowdowns.values())
            named.update(part for part in slowdowns if slowdowns[part] >= min(worst, worst / 2))
        return [name for name in FIGURES if name in named - MEANS.keys()]

    def evidence(self) -> str:
        parts = [f"the {self.narrowed}"] if self.narrowed else []
        if self.link.width < self.usual_link.width:
            parts.append(f"link x{self.link.width:g}, peers x{self.usual_link.width:g}")
        if self.link.generation < self.usual_link.generation:
            parts.append(f"PCIe {self.link.generation:g}, peers {self.usual_link.generation:g}")
        if (host := self.standings.get(WHOLE_HOST)) and host.named:
            parts.append(
                f"{FIGURES['host'].title} take {math.expm1(host.slowdown):.0%} longer over all "
                "the host's GPUs"
            )
        parts += map(self._words, self.slow_figures()[:_MOST_FIGURES_IN_WORDS])
        return "; ".join(filter(None, [*parts, self.hindrance]))

    def _words(self, figure: str) -> str:
        """By the figure's most typical row."""
        slowdown = self.standings[figure].slowdown
        row = min(
            (each for each in self.readings if each.figure == figure),
            key=lambda each: (round(abs(each.log_time - each.usual - slowdown), 2), -each.usual),
        )
        own, usual = (reading_text(row.name, math.exp(time)) for time in (row.log_time, row.usual))
        return f"{title_of(row.name, figure)} {own}, peers {usual}"
