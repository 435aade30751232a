"""One look for every figure. The colours are Okabe and Ito's, for colour-blind readers."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.image import AxesImage
from matplotlib.ticker import LogLocator, NullLocator

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#666666",
)
WIDTH_INCHES = 10


@contextmanager
def house_style() -> Iterator[None]:
    """Figures must be both drawn and saved inside it."""
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context(
            {
                "text.parse_math": False,  # a name with $ in it stays text
                "svg.fonttype": "none",
                "svg.hashsalt": "streamlap",
                "font.size": 9,
                "axes.titlesize": 10,
                "axes.titlelocation": "left",
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.prop_cycle": cycler(
                    color=[BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY], marker=list("os^Dv<")
                ),
                "lines.markersize": 4,
                "legend.frameon": False,
                "savefig.dpi": 150,
            }
        ),
    ):
        # In SVG, text stays text, and the reader's fonts draw the scripts that Matplotlib's lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        # Labels that leave no room are then cut off at the figure's edge.
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


def font_has(words: str) -> bool:
    """Whether a format other than SVG can show them."""
    font = get_font(findfont(FontProperties()))
    return all(font.get_char_index(ord(letter)) for letter in words)


def logarithmic(axes: Axes, which: str) -> None:
    """With plain numbers: Matplotlib's own labels are the maths text that is turned off here."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(NullLocator())


def heat_map(
    axes: Axes,
    grid: pd.DataFrame,
    scale: tuple[float, float],
    light_above: float,
    words: Callable[[Any, Any, float], str],
    origin: Literal["upper", "lower"] = "upper",
) -> AxesImage:
    """Writes `words(row label, column label, value)` in each cell that has a value."""
    image = axes.imshow(
        grid, cmap="cividis", vmin=scale[0], vmax=scale[1], aspect="auto", origin=origin
    )
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        if not np.isnan(value):
            label = words(grid.index[row], grid.columns[column], value)
            colour = "black" if value > light_above else "white"
            axes.text(column, row, label, ha="center", va="center", color=colour)
    return image


def legend_for_all(figure: Figure) -> None:
    """One above the panels, with each label once."""
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(handles=list(lines.values()), loc="outside upper right", ncols=5)


def panels(count: int, across: int, height: float) -> tuple[Figure, list[Axes]]:
    """`height` is one row's, in inches."""
    across = min(across, count)
    down = -(-count // across)
    figure = Figure(figsize=(WIDTH_INCHES, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]
