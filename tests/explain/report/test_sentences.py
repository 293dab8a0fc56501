from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from darts_ext.explain import ForecastExplainer
from darts_ext.explain.report import sentences
from darts_ext.explain.report.confidence import Confidence
from darts_ext.explain.words.amounts import Amounts


def summary_of(explainer, *data, **options):
    return explainer.report(None, *data, health=False, **options).forecasts[0]


def test_sentences_give_the_true_effects_in_the_users_units(linear):
    summary = summary_of(linear, units={"load": "MW", "heat": "°C"})
    assert [text.replace("\N{NO-BREAK SPACE}", " ") for text in summary.sentences] == [
        "The model puts load at an average of 490 MW, which is 10 MW below its usual forecast, "
        "with no interval to say how sure it is.",
        "It raised the forecast by 60 MW for heat (3.0 °C in the forecast period, usually 0.0 °C).",
        "It also lowered it by 40 MW for strike (on in the forecast period, usually off), and "
        "lowered it by 30 MW for rain (2.0 in the forecast period, usually 0.0).",
    ]


def test_demo_sentences_name_the_planted_drivers(demo):
    data, _, report = demo
    summary = report.forecasts[0]
    assert summary.named[0].name in ("holiday", "working_day") and summary.named[0].effect < 0
    assert len(summary.sentences) == 3
    # A holiday is never a working day, so the data says only what the two do together.
    days = (
        data.effects[0].to_dataframe()[["holiday", "working_day"]].sum(axis=1).resample("D").mean()
    )
    planted = days[summary.origin] - days[pd.to_datetime(summary.baseline_origins)].mean()
    found = sum(one.effect for one in summary.drivers if one.name in ("holiday", "working_day"))
    assert found == pytest.approx(planted, rel=0.35)


def test_a_covariates_past_is_not_counted_as_its_effect_now(formula_model, noise):
    heat = noise(["heat"], 204)
    values = 0 * heat.values()
    values[-5:] = 2
    data = noise(["load"], 200), None, heat.with_values(values)
    model = formula_model(
        lambda x: 20 * x.future_covariates - 30 * x.historic_future_covariates[:, -1:],
        6,
        4,
        data=data,
    )
    assert summary_of(ForecastExplainer(model)).sentences[1:] == [
        "It lowered the forecast by 60 for recent history (heat was 2.0 over the last hour, "
        "usually 0.0).",
        "It also raised it by 40 for heat (2.0 in the forecast period, usually 0.0).",
    ]


def test_methods_that_disagree_in_part_make_the_wording_cautious(explainer_of):
    # Each factor alone undoes the whole product, so occlusion counts it twice.
    summary = summary_of(explainer_of(lambda heat, rain, strike: 10 * heat * rain))
    assert summary.confidence.explanation == "tentative"
    assert summary.sentences[1].startswith("It may have raised the forecast by about 30")
    assert summary.sentences[1].endswith("though two methods agree only in part.")


def test_an_unreliable_explanation_gives_no_conclusion(explainer_of):
    # Either input saturates the forecast, so taking one away shows nothing.
    explainer = explainer_of(lambda heat, rain, strike: 50 * torch.tanh(2 * heat + 3 * rain))
    report = explainer.report(health=False)
    summary = report.forecasts[0]
    assert summary.confidence.explanation == "unreliable" and not summary.named
    assert summary.sentences[1:] == [
        "No reason is given, because the explanation is unreliable: two methods disagree on what "
        "the model used."
    ]
    decision, rest = report.html.split('<section id="engineer">')
    assert " for heat" not in decision and "Draw no conclusion" in rest


def test_a_model_that_ignores_its_inputs_has_no_driver(explainer_of):
    summary = summary_of(explainer_of(lambda heat, rain, strike: 7 + 0 * heat))
    assert "the same as its usual forecast" in summary.sentences[0]
    assert summary.sentences[1:] == ["No input moved it noticeably from its usual forecast."]


@pytest.mark.parametrize(
    ("baseline", "words"),
    [("2024-01-05 08:00", "its forecast from Fri 5 Jan 2024, 08:00"), ("window_mean", "baseline")],
)
def test_only_real_windows_are_called_usual(linear, baseline, words):
    text = " ".join(summary_of(linear, baseline=baseline).sentences)
    assert words in text and "usual" not in text


def test_the_stretch_of_history_that_matters_is_named(formula_model, noise):
    load = noise(["load"], 200)
    values = 0 * load.values()
    values[-25:-19] = 5
    data = load.with_values(values), None, None
    model = formula_model(lambda x: x.past_target[:, -24:-20], 48, 4, data=data)
    text = summary_of(ForecastExplainer(model)).sentences[1]
    assert text.endswith(
        "for recent history (load was 5.0 at the same time yesterday, usually 0.0)."
    )


def test_an_effect_of_missing_values_is_not_put_down_to_the_known_ones(formula_model, noise):
    load = noise(["load"], 200)
    data = load, None, None
    model = formula_model(lambda x: x.past_target[:, -4:].nan_to_num(50), 24, 4, data=data)
    values = load.values()
    values[-4:] = np.nan
    summary = summary_of(ForecastExplainer(model), load.with_values(values))
    assert "(load was missing over the last 4 hours, usually known)" in summary.sentences[1]
    assert summary.missing == pytest.approx(4 / 24)


def test_the_stand_in_for_a_wholly_missing_window_is_not_quoted_as_a_value(formula_model, noise):
    load = noise(["load"], 200)
    model = formula_model(lambda x: x.past_target[:, :1].expand(-1, 4, -1), 24, 4, data=[load])
    values = load.values()
    values[-48:-24], values[-24:] = 50, np.nan
    summary = summary_of(ForecastExplainer(model), load.with_values(values))
    assert "(load was missing over the last day, usually known)" in summary.sentences[1]


def test_wording_grows_more_cautious_as_the_interval_widens():
    sure = Confidence("narrow", "confirmed", "", 1.0, 0.0)
    narrow, moderate, wide = (
        sentences.what(
            "load", 12, 10, None, Amounts(0), sentences.USUAL, replace(sure, interval=width)
        )
        for width in ("narrow", "moderate", "wide")
    )
    assert narrow == "The model expects load to be 12, which is 2 above its usual forecast."
    assert "roughly 12" in moderate
    assert wide.startswith("The forecast is uncertain: load might be around 12")
