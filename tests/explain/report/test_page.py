import re
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

from darts_ext.explain.health import Finding, Health
from darts_ext.explain.report.page import PHONE_INCHES

# Elements that reach outside the card that holds them, or whose content is cut off.
OVERFLOWING = """[...document.querySelectorAll("article, article *")].filter(element => {
    const own = element.getBoundingClientRect();
    const card = element.closest("article").getBoundingClientRect();
    return own.width && (own.right > card.right + 1 || element.scrollWidth > own.width + 1);
}).map(element => element.outerHTML.slice(0, 80))"""


def headings(report):
    return re.findall(r"<h4>(.*?)</h4>", report.html)


def test_layers_come_in_the_order_of_their_readers(demo):
    *_, report = demo
    assert re.findall(r"<span>For the (.*?)</span>", report.html) == [
        "decision-maker",
        "engineer",
        "modeller",
    ]
    assert len(report.html.encode()) < 2e6


def test_sections_that_a_model_cannot_supply_are_left_out(demo, awkward, linear):
    optional = {"Attention weights", "Gate weights", "Selection weights"}
    assert optional & set(headings(demo[2])) == {"Attention weights", "Gate weights"}
    assert optional & set(headings(awkward)) == {"Attention weights", "Selection weights"}
    point = linear.report(health=False)
    assert not optional & set(headings(point)) and "Local rules" in headings(point)
    assert "% interval" not in point.html and "Health check" not in point.html


def test_a_leak_and_misleading_attention_are_said_aloud(demo):
    *_, report = demo
    summary = report.forecasts[0]
    details = replace(summary.details, agreements={"attention": -0.2})
    leak = Finding("leakage", "<x> leaks the target.", "It is a copy.", "Drop it.", 1.0, 0.5)
    page = replace(
        report, forecasts=[replace(summary, details=details)], health=Health([leak], [], {}, 9)
    ).html
    decision, rest = page.split('<section id="engineer">')
    assert "Do not rely on this model yet.</strong> &lt;x&gt; leaks" in decision
    assert "It is a copy." in rest and "Drop it." in rest
    assert "do not show what this forecast depends on" in rest
    assert "Do not rely" not in report.html


def test_the_strip_under_an_input_holds_its_attribution(linear):
    figure = linear.report(health=False).forecasts[0].plot_inputs(top=1)
    heat, strip = figure.axes[2:4]
    assert heat.get_title("left").strip() == "heat"
    assert strip.collections[0].get_array()[0].tolist() == pytest.approx([0] * 12 + [15] * 4)


@pytest.mark.parametrize("plot", ["plot", "plot_waterfall", "plot_inputs"])
def test_ticks_do_not_collide_on_a_phone(demo, awkward, plot):
    for report in (demo[2], awkward):
        figure = getattr(report.forecasts[0], plot)()
        figure.set_figwidth(PHONE_INCHES)
        figure.draw_without_rendering()
        for axes in figure.axes:
            boxes = [text.get_window_extent() for text in axes.get_xticklabels()]
            assert not any(left.overlaps(right) for left, right in pairwise(boxes))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs `chromium` on the PATH")
def test_page_fits_desktop_and_phone_offline_with_names_as_typed(
    demo, awkward, awkward_names, tmp_path
):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        for report in (demo[2], awkward):
            report.save(tmp_path / "report.html")
            for width in (1280, 360):
                page.set_viewport_size({"width": width, "height": 800})
                page.goto((tmp_path / "report.html").as_uri())
                page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
                assert page.evaluate("document.documentElement.scrollWidth") == width
                assert page.evaluate(OVERFLOWING) == []
                assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        text, title = page.inner_text("body"), page.title()
        injected = page.locator("script, b, i, img[src=x]").count()

    assert set(requests) == {(tmp_path / "report.html").as_uri()} and not complaints
    assert all(name in text for name in [*awkward_names, "<b>$</b>", "<i>0</i>"])
    assert title == awkward.title and not injected
