"""Times by commit, with what `compare` calls a regression, or would if a second run agreed."""

from itertools import pairwise

import pandas as pd
from matplotlib.figure import Figure

from streamlap import style, text
from streamlap.compare.comparison import Policy
from streamlap.compare.judge import compare
from streamlap.report.cases import eras

_MAX_PANELS = 8
_MAX_ERAS = 30


def _regressions(by_era: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    found = [pd.DataFrame({"era": [], "change": [], "reason": [], "unconfirmed": []})]
    for position, ((_, before), (_, after)) in enumerate(pairwise(by_era), start=1):
        if before["key"].isin(after["key"].unique()).any():
            verdicts = compare(before, after, Policy()).benchmarks
            marked = (verdicts["verdict"] == "regression") | verdicts["unconfirmed"]
            slower = verdicts.loc[marked, ["change", "reason", "unconfirmed"]]
            found.append(slower.assign(era=position))
    return pd.concat(found).sort_values("change", ascending=False)


def history(rows: pd.DataFrame, cases: pd.DataFrame) -> Figure | None:
    """The worst regressions come first, and the longest tuned pipelines fill the rest."""
    by_era = eras(rows)[-_MAX_ERAS:]
    if len(by_era) < 2:
        return None
    times = pd.DataFrame(
        [era.groupby("key", observed=True)["real_time"].median().to_dict() for _, era in by_era]
    )
    regressions = _regressions(by_era)
    usual = cases.assign(tuned=cases["schedule"] == "auto").sort_values(
        ["tuned", "real_time"], ascending=False
    )
    keys = [
        key
        for key in dict.fromkeys([*regressions.index, *usual.index])
        if key in times and times[key].count() > 1
    ][:_MAX_PANELS]
    if not keys:
        return None

    figure, panels = style.panels(len(keys), 2, 2.3)
    for axes, key in zip(panels, keys, strict=True):
        axes.plot(times[key].dropna())
        for era, reason in regressions.loc[regressions.index == key, ["era", "reason"]].to_numpy():
            axes.plot(era, times[key][era], marker="X", markersize=10, color=style.VERMILION)
            axes.annotate(
                reason.partition(";")[0],
                (era, times[key][era]),
                (0, 9),
                textcoords="offset points",
                ha="right" if 2 * era >= len(by_era) else "left",
            )
        axes.set_xticks(
            times.index,
            [text.printable(label)[:20] for label, _ in by_era],
            rotation=30,
            ha="right",
            fontsize=7,
        )
        axes.set_title(text.printable(key)[-85:], fontsize=7.5)
        axes.set(ylabel="time (µs)", ylim=(0, 1.3 * times[key].max()))
    unconfirmed = int(regressions["unconfirmed"].sum())
    title = f"{text.plural(len(regressions) - unconfirmed, 'regression')} in all"
    if unconfirmed:
        title += f", and {text.plural(unconfirmed, 'slowdown')} seen in a single run"
    figure.suptitle(title, x=0, ha="left")
    return figure
