import html
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from darts_ext.explain import ForecastExplainer
from darts_ext.explain.report import build


def test_the_report_shows_the_forecast_and_interval_that_predict_returns(demo):
    data, model, report = demo
    history = data.load[0].drop_after(pd.Timestamp("2024-07-04"))
    expected = model.predict(
        24, history, future_covariates=data.covariates[0], predict_likelihood_parameters=True
    )
    steps = report.forecasts[0].steps
    np.testing.assert_allclose(steps[["lower", "forecast", "upper"]], expected.values(), rtol=1e-5)
    np.testing.assert_array_equal(steps["actual"], data.load[0][steps.index].univariate_values())
    assert report.forecasts[0].interval == 0.8


def test_json_holds_the_same_findings_as_the_page(demo, tmp_path):
    *_, report = demo
    report.save(tmp_path / "findings.json")
    found = json.loads((tmp_path / "findings.json").read_text("utf-8"), parse_constant=pytest.fail)
    (forecast,) = found["forecasts"]
    assert found["format_version"] == 2 and forecast["origin"] == "2024-07-04T00:00:00"
    texts = forecast["sentences"] + [rule["text"] for rule in forecast["details"]["rules"]["rules"]]
    assert all(text in html.unescape(report.html) for text in texts)
    total = forecast["baseline_forecast"] + sum(one["effect"] for one in forecast["drivers"])
    assert total == pytest.approx(forecast["forecast"], abs=3)
    assert {"segments", "faithfulness", "consistency", "gates"} <= forecast["details"].keys()
    assert "leakage" in found["health"]["passed"]
    assert found["backtest"][1]["model"] == "seasonal naive"


def test_several_forecasts_are_ranked_and_only_the_first_examined(linear):
    origins = ["2024-01-08 00:00", "2024-01-09 06:00", "2024-01-09 08:00"]
    report = linear.report(origins=origins, details=2, health=False)
    assert [one.origin for one in report.forecasts] == list(pd.to_datetime(origins[::-1]))
    assert [one.details is not None for one in report.forecasts] == [True, True, False]
    alone = linear.report(origins=origins[1], health=False)
    assert alone.forecasts[0].sentences == report.forecasts[1].sentences


def test_each_component_gets_its_own_summary(quantile_tide):
    state = torch.get_rng_state()
    explainer = ForecastExplainer(quantile_tide)
    report = explainer.report(horizons=[2, 4], units={"price": "€"}, health=False)
    assert torch.equal(state, torch.get_rng_state())
    median = quantile_tide.predict(4, predict_likelihood_parameters=True)
    for summary, unit in zip(report.forecasts, ["", "€"], strict=True):
        expected = median[f"{summary.component}_q0.500"].univariate_values()[[1, 3]].mean()
        assert summary.forecast == pytest.approx(expected, abs=1e-5)
        assert summary.amounts.unit == unit
        assert set(summary.details.consensus.table["component"]) == {summary.component}


def test_series_are_named_by_their_static_text(noise):
    panel = [noise(["y"], 5, static={"shop": [shop], "size": [2.0]}) for shop in ("A", "B")]
    assert build.name_series(panel, None) == ["A", "B"]
    assert build.name_series([panel[0], noise(["y"], 5)], None) == ["series 0: A", "series 1"]


def test_a_failed_write_leaves_the_earlier_report_whole(demo, tmp_path, monkeypatch):
    *_, report = demo
    path = tmp_path / "report.html"
    report.save(path)

    def disk_full(self, text, **_):
        self.write_bytes(text[:100].encode())
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", disk_full)
    with pytest.raises(OSError, match="No space"):
        replace(report, title="Another").save(path)
    assert path.read_text("utf-8") == report.html
    assert list(tmp_path.iterdir()) == [path]


def test_a_notebook_gets_the_page_in_a_frame(demo):
    *_, report = demo
    assert html.unescape(report._repr_html_().split('"')[3]) == report.html


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": {"lode": "MW"}}, r"`units` names \['lode'\], but the variables are"),
        ({"series_names": ["a", "b"]}, "2 `series_names` for 1 series"),
        ({"method": "occlusion"}, "must be one of"),
        ({"details": 0}, "`details` must be from 1"),
        ({"controllable": "wind"}, "`controllable` names"),
    ],
)
def test_bad_options_are_refused_and_write_nothing(linear, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        linear.report(tmp_path / "report.html", **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_folder_is_refused_before_the_work(linear, tmp_path):
    with pytest.raises(FileNotFoundError, match="create the folder"):
        linear.report(tmp_path / "absent" / "report.html", origins="not a time")


def test_too_many_forecasts_are_refused(linear, monkeypatch):
    monkeypatch.setattr(build, "MOST_FORECASTS", 10)
    with pytest.raises(ValueError, match="the limit is 10"):
        linear.report(origins="backtest")
