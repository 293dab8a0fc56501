"""Drawing a report as one HTML page, with its figures inside it."""

import base64
import io
import threading
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from tqdm.auto import tqdm

from darts_ext.evaluation.result import NAIVE
from darts_ext.explain.report.confidence import VERDICTS
from darts_ext.explain.report.sentences import REDUCED
from darts_ext.explain.words.wording import cycle, percent, significant
from darts_ext.support.plotting import save_svg

PHONE_INCHES = 4.6  # a phone shows 10-point text at this width at about 10 pixels
# Outlines need no font on the reader's machine, and a fixed salt makes the page repeatable.
_SVG: Any = {"svg.fonttype": "path", "svg.hashsalt": "darts-ext", "svg.image_inline": True}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(percent=percent, significant=significant)
_TEMPLATES.globals.update(cycle=cycle, NAIVE=NAIVE, PHONE_INCHES=PHONE_INCHES)
_TEMPLATES.globals.update(REDUCED=REDUCED, VERDICTS=VERDICTS)
_DRAWING = threading.Lock()  # Matplotlib's settings are global


def render(**report: Any) -> str:
    """Fill the templates with the attributes of a `Report`."""
    with tqdm(desc="Drawing", leave=False, unit=" figures", delay=2) as progress:

        def inline(figure: Figure, inches: float | None = None) -> str:
            progress.update()
            return _as_data_url(figure, inches)

        return _TEMPLATES.get_template("page.html.j2").render(report, inline=inline)


def _as_data_url(figure: Figure, inches: float | None) -> str:
    """Draw a figure as SVG, laid out again for another width if one is given."""
    if figure.get_suptitle():
        figure.suptitle("")  # the page's own heading says it, and wraps
    if inches:
        figure.set_figwidth(inches)
    image = io.BytesIO()
    with _DRAWING, matplotlib.rc_context(_SVG):
        save_svg(figure, image)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
