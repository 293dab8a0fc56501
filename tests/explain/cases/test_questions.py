import numpy as np
import pytest

from darts_ext.evaluation import backtest
from darts_ext.explain import Attribution, ForecastExplainer, Scenario


@pytest.fixture(scope="module")
def setting(formula_model, noise):
    """A model, the load, the weather, and a forecast of it that is 2 too hot and 1 too dry."""

    def formula(x):
        heat, rain = x.future_covariates.split(1, dim=-1)
        return 3 * heat - 5 * rain + x.past_target[:, -1:]

    load, weather = noise(["load"]), noise(["heat", "rain"], 320, seed=1)
    model = formula_model(formula, 12, 6, data=(load[:200], None, weather))
    return model, load, weather, weather.with_values(weather.values() + np.array([2, -1]))


@pytest.mark.parametrize("back, horizons, steps", [(2, None, 4), (2, [1, 6], 2), (8, None, 6)])
def test_a_revision_splits_the_change_at_the_same_times_exactly(setting, back, horizons, steps):
    model, load, weather, old = setting
    result = ForecastExplainer(model).explain_revision(
        load,
        horizons=horizons,
        origins=load.time_index[250],
        previous_origin=load.time_index[250 - back],
        previous=Scenario(future_covariates=old),
    )
    rows = result.data["horizon"].values - 1
    now = model.predict(6, load[:250], None, weather).values()[rows, 0]
    before = model.predict(back + rows[-1] + 1, load[: 250 - back], None, old).values()[
        back + rows, 0
    ]
    np.testing.assert_allclose(
        result.forecasts()[["forecast", "baseline_forecast"]], np.c_[now, before]
    )
    effects = result.by_variable()
    assert list(effects) == ["new observations", "heat", "rain"] and len(effects) == steps
    np.testing.assert_allclose(effects[["heat", "rain"]], np.tile([-6, -5], (steps, 1)))
    np.testing.assert_allclose(effects.sum(axis=1), now - before)


def test_a_miss_is_split_into_wrong_covariates_and_what_remains(setting, tmp_path):
    model, load, weather, wrong = setting
    request = {"origins": load.time_index[250], "actual": Scenario(future_covariates=weather)}
    result = ForecastExplainer(model).explain_miss(load, None, wrong, reduce="sum", **request)
    remains = (model.predict(6, load[:250], None, weather).values() - load.values()[250:256]).sum()
    expected = {"recent history": 0, "heat": 36, "rain": 30, "what remains": remains}
    assert result.by_variable().iloc[0].to_dict() == pytest.approx(expected)
    assert result.by_segment().sum(axis=None) == pytest.approx(66 + remains)
    assert result.forecasts()["baseline_forecast"].item() == pytest.approx(
        load.values()[250:256].sum()
    )
    assert result.to_dataframe()["attribution"].sum() == pytest.approx(66 + remains)
    result.save(tmp_path / "miss.npz")
    assert Attribution.load(tmp_path / "miss.npz").data.identical(result.data)


def test_a_miss_says_which_inputs_the_model_had_never_seen(setting):
    model, load, weather, _ = setting
    explainer, origin = ForecastExplainer(model), load.time_index[150]
    assert explainer.explain_miss(load, origins=origin).outside_range().empty
    result = explainer.explain_miss(load, origins=origin, actual=Scenario(set={"heat": 9}))
    [row] = result.outside_range().to_dict("records")
    assert (row["variable"], row["value"], row["high"]) == (
        "heat",
        9,
        weather.values()[:200, 0].max(),
    )
    assert "outside the range of the training data: ['heat']" in repr(result)


def test_the_worst_forecasts_errors_are_explained_given_the_actual_inputs(setting):
    model, load, weather, wrong = setting
    scores = backtest(model, load, future_covariates=wrong, stride=20)
    actual = Scenario(future_covariates=weather)
    effects = ForecastExplainer(model).explain_worst(scores, 2, actual=actual).by_variable()
    np.testing.assert_allclose(effects["heat"], [6] * 12)


def test_questions_that_have_no_answer_are_refused(setting):
    model, load, weather, _ = setting
    explainer, times = ForecastExplainer(model, load), load.time_index
    with pytest.raises(ValueError, match="its error is unknown"):
        explainer.explain_miss()
    with pytest.raises(TypeError, match="Wrap the data"):
        explainer.explain_miss(origins=times[250], actual=weather)
    with pytest.raises(ValueError, match="one origin with an earlier one"):
        explainer.explain_revision(origins=times[250], previous_origin=times[252])
    with pytest.raises(ValueError, match="one question"):
        explainer.report(what_if=Scenario(), actual=Scenario())


def test_the_reports_tell_a_revision_a_miss_and_a_what_if(setting):
    model, load, weather, wrong = setting
    request = {"origins": load.time_index[250], "health": False}
    explainer = ForecastExplainer(model, load, None, wrong)
    right = Scenario(future_covariates=weather)
    miss, revision, hotter = (
        explainer.report(**question, **request)
        for question in (
            {"actual": right},
            {"previous_origin": load.time_index[248], "previous": right},
            {"what_if": Scenario(add={"heat": 2})},
        )
    )
    for report in (miss, revision, hotter):
        [summary] = report.forecasts
        assert {one.name: one.effect for one in summary.named}["heat"] == pytest.approx(6)
        gaps = summary.curve.eval("forecast - baseline").dropna()
        np.testing.assert_allclose(summary.effects.sum(axis=1), gaps)
        assert summary.steps["baseline"].mean() == pytest.approx(summary.baseline_forecast)
        assert "usual" not in " ".join(summary.sentences)
    assert "above what happened" in miss.html and "it would still have been" in miss.html
    assert "same times, and was made from Thu 11 Jan 2024, 08:00" in revision.html
    assert "2.0 above" not in hotter.html and "heat +2" in hotter.html
