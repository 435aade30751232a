"""A verdict as one page, with each figure's distribution."""

import base64
import io
from collections import defaultdict
from itertools import cycle, islice

import jinja2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from streamlap import style
from streamlap.fleet.check.figures import FIGURES, reading_of, title_of
from streamlap.fleet.check.judge import Group, Verdict
from streamlap.fleet.check.render import summary
from streamlap.text import plural

_BINS = 40
_KIND_COLOURS = (style.BLUE, style.GREEN, style.SKY, style.PURPLE, style.GREY, style.ORANGE)


def _draw(axes: Axes, verdict: Verdict, groups: list[Group], row: int) -> None:
    name, _, figure = verdict.fleet.rows.iloc[row]
    stacks: list[list[float]] = []
    named: list[float] = []
    for group in groups:
        times = group.times["log_time"][group.times.index.isin([row], level="row")]
        stacks.append([])
        for gpu, time in zip(times.index.get_level_values("gpu"), np.exp(times), strict=True):
            slow = gpu in verdict.outliers and figure in verdict.outliers[gpu].slowdowns
            (named if slow else stacks[-1]).append(reading_of(name, time)[0])
    values = np.concatenate([*stacks, named])
    axes.hist(
        [*stacks, named],
        bins=_BINS,
        range=(0.98 * values.min(), 1.02 * values.max()),
        stacked=True,
        histtype="stepfilled",
        color=[*islice(cycle(_KIND_COLOURS), len(stacks)), style.VERMILION],
    )
    # One GPU among thousands makes no bar that can be seen.
    axes.plot(named, [0] * len(named), "|", color=style.VERMILION, markersize=24)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(title=title_of(name, figure), xlabel=reading_of(name, 1)[1], ylabel="GPUs")


def _rows_shown(verdict: Verdict, groups: list[Group]) -> pd.DataFrame:
    """For each figure, the row that most GPUs have, and of those the longest."""
    times = pd.concat([group.times for group in groups])["log_time"]
    rows = times.groupby("row").agg(["size", "median"]).join(verdict.fleet.rows)
    rows = rows.sort_values(["size", "median"]).drop_duplicates("figure", keep="last")
    return rows.sort_values("figure", key=lambda names: names.map(list(FIGURES).index))


def _section(verdict: Verdict, model: str, groups: list[Group]) -> dict[str, object]:
    rows = _rows_shown(verdict, groups)
    svg = io.BytesIO()
    with style.house_style():
        picture, panels = style.panels(len(rows), across=3, height=2.2)
        for axes, row in zip(panels, rows.index, strict=True):
            _draw(axes, verdict, groups, row)
        picture.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return {
        "model": model or "Model unknown",
        "size": plural(sum(len(group.gpus) for group in groups), "GPU"),
        "rows": [
            (title_of(name, figure), name) for name, figure in rows[["name", "figure"]].values
        ],
        "svg": base64.b64encode(svg.getvalue()).decode(),
    }


def as_page(verdict: Verdict) -> str:
    by_model = defaultdict(list)
    for group in verdict.groups:
        by_model[group.model].append(group)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamlap", "fleet/check"), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        summary=summary(verdict),
        verdict=verdict,
        sections=[_section(verdict, model, groups) for model, groups in by_model.items()],
    )
