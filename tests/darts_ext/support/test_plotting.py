import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from darts_ext.support.plotting import centred, label, new_figure, time_axis


def drawn_text(figure):
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    texts = ElementTree.fromstring(image.getvalue()).findall(".//{*}text")
    return [text.text.strip("\N{ZERO WIDTH SPACE}") for text in texts]


@pytest.mark.parametrize("name", ["$ per $^{unit", r"a\$b$", "_hidden", "<b>x</b> & y", "温度"])
def test_a_legend_shows_a_name_as_typed(name):
    figure, axes = new_figure()
    axes.plot([1, 2], label=label(name))
    axes.legend()
    assert name in drawn_text(figure)


def test_a_long_name_wraps_and_a_huge_one_keeps_its_ends():
    assert label("x" * 90).replace("\n", "") == "x" * 90
    assert max(map(len, label("温" * 40).splitlines())) == 16
    for lines in (1, 4):
        huge = label("start" + "x" * 5000 + "end", lines=lines)
        assert huge.startswith("start") and huge.endswith("end")
        assert len(huge.splitlines()) == lines


def test_a_figure_displays_in_a_notebook_and_leaves_no_global_state():
    figures, fonts = pyplot.get_fignums(), matplotlib.rcParams["font.family"]
    figure, _ = new_figure(2)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert (pyplot.get_fignums(), matplotlib.rcParams["font.family"]) == (figures, fonts)


@pytest.mark.parametrize(
    ("times", "tick"),
    [
        (pd.date_range("2024-01-01 06:00", periods=5, freq="h", tz="Asia/Tokyo"), "08:00"),
        (pd.RangeIndex(1_000_000, 1_000_004), "1000002"),
    ],
)
def test_the_time_axis_shows_local_times_and_whole_steps(times, tick):
    figure, axes = new_figure()
    axes.plot(times, np.arange(len(times)))
    time_axis(axes, times)
    assert tick in drawn_text(figure)


@pytest.mark.parametrize("values", [[-1.0, 4.0, np.nan], [0.0, 0.0]])
def test_zero_is_the_middle_colour(values):
    assert centred(values)(0.0) == 0.5
