"""What every plot shares: the figure, the colours, literal labels and the time axis."""

import io
import textwrap
import unicodedata
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#7F7F7F")
LOWERS, RAISES = PALETTE[:2]
FORECAST, ACTUAL, MUTED = PALETTE[0], "#222222", "#999999"
DIVERGING = "RdBu_r"  # blue lowers, red raises
SEQUENTIAL = "Blues"

# Matplotlib's own font lacks these scripts; it borrows their glyphs from any that is installed.
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "PingFang SC"),
    *("Hiragino Sans GB", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"),
    *("Noto Sans Devanagari", "Noto Sans Bengali", "Noto Sans Thai", "Nirmala UI"),
)


@cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]


def _set_fonts(figure: Figure) -> None:
    """Set them on each text, because the alternative, rcParams, is global."""
    for text in figure.findobj(Text):
        text.set_fontfamily(_fonts())
        text.set_usetex(False)


class _Figure(Figure):
    """A figure that pyplot does not hold, so nothing has to close it."""

    def draw(self, renderer: RendererBase) -> None:
        _set_fonts(self)
        super().draw(renderer)

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot  # picks a window toolkit, so only on request

        pyplot.figure(self)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (9, 3.5), **subplots: Any
) -> tuple[Figure, Any]:
    """Make a figure that needs no screen, and displays in a notebook.

    Parameters
    ----------
    rows, columns
        The grid of axes.
    size
        Width and height in inches.
    **subplots
        Passed to `Figure.subplots`, such as ``sharex``, ``squeeze`` or ``height_ratios``.

    Returns
    -------
    tuple
        The figure and its axes, as from `matplotlib.pyplot.subplots`.
    """
    figure = _Figure(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns, **subplots)
    for panel in figure.axes:
        panel.set_prop_cycle(color=PALETTE)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_svg(figure: Figure, file: io.BytesIO) -> None:
    """Write a figure from `new_figure`, cropped. `savefig` alone would draw it twice."""
    engine = figure.get_layout_engine()
    assert engine is not None
    FigureCanvasSVG(figure)
    figure.set_dpi(72)  # as in SVG, so that the text is measured once
    _set_fonts(figure)
    engine.execute(figure)
    box = figure.get_tightbbox().padded(0.1)
    figure.set_layout_engine(None)
    figure.savefig(file, format="svg", dpi=150, bbox_inches=box, metadata={"Date": None})
    figure.set_layout_engine(engine)


def label(name: object, width: int = 32, lines: int = 4) -> str:
    """Prepare a user's name so that a title, tick or legend shows it as typed.

    Parameters
    ----------
    name
        Any text. Dollar signs start no formula, and a leading underscore hides no legend entry.
    width
        The length of a line, in Latin letters.
    lines
        A name that needs more lines loses its middle, since names tend to differ at their ends.

    Returns
    -------
    str
        Text for Matplotlib.
    """
    text = str(name)
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    letters = max(1, width * len(text) // max(1, len(text) + wide))
    wrapped = textwrap.wrap(text, letters)
    if len(wrapped) > lines:
        wrapped = [*wrapped[: lines - 1], "…" + text[-letters:]]
        if lines == 1:
            wrapped = [f"{text[: letters // 2]}…{text[-letters // 2 :]}"]
    text = "\n".join(wrapped).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def centred(values: ArrayLike) -> CenteredNorm:
    """Return the colour scale that puts zero in the middle of `DIVERGING`.

    Parameters
    ----------
    values
        The signed values to be drawn; NaN is ignored.
    """
    return CenteredNorm(halfrange=float(np.nanmax(np.abs(values), initial=0.0)) or 1.0)


def time_axis(axes: Axes, times: pd.Index) -> None:
    """Give the x axis ticks that do not collide.

    Parameters
    ----------
    axes
        Axes on which something is drawn against time.
    times
        Any of those times: timestamps, shown in their own zone, or integer steps.
    """
    if isinstance(times, pd.DatetimeIndex):
        locator = dates.AutoDateLocator(tz=times.tz, minticks=3, maxticks=8)
        axes.xaxis.set_major_locator(locator)
        formatter = dates.ConciseDateFormatter(locator, tz=times.tz)
        # A bare "02" could be a day or an hour.
        formatter.formats[2] = formatter.zero_formats[2] = formatter.zero_formats[3] = "%d %b"
        formatter.offset_formats[2:4] = "%Y", "%Y"
        axes.xaxis.set_major_formatter(formatter)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True))
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.0f}"))
    axes.margins(x=0.01)
