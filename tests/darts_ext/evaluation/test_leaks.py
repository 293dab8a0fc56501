import pytest
from darts.models import ConformalNaiveModel, LinearRegressionModel, NaiveEnsembleModel

from darts_ext.datasets import simulate_load
from darts_ext.evaluation import backtest

PANEL = simulate_load(days=10, regions=2).load
LOAD = PANEL[0]


def fitted():
    return LinearRegressionModel(4).fit(LOAD[:200])


def only_at(*counters):
    def retrain(counter, pred_time, train_series, past_covariates, future_covariates):
        return counter in counters

    return retrain


@pytest.mark.parametrize("retrain", [0, only_at(), only_at(1)])
def test_a_retrain_that_declines_does_not_lift_the_check(retrain):
    with pytest.raises(ValueError, match="would flatter it"):
        backtest(fitted(), LOAD, start=150, stride=30, retrain=retrain)
    backtest(fitted(), LOAD, start=150, stride=30, retrain=retrain, allow_in_sample=True)
    assert len(backtest(fitted(), LOAD, stride=30, retrain=retrain).truth.index) == 2


@pytest.mark.parametrize("retrain", [2, only_at(0, 2)])
def test_a_model_that_is_fitted_anew_may_start_anywhere(retrain):
    result = backtest(fitted(), PANEL, start=150, stride=30, retrain=retrain, name="m")
    expected = LinearRegressionModel(4).fit(PANEL[1][:150]).predict(1, PANEL[1][:180])
    assert result.models["m"].point[4] == pytest.approx(expected.values())


def test_a_series_does_not_inherit_the_model_from_the_end_of_the_one_before():
    with pytest.raises(ValueError, match="return True where `counter` is 0"):
        backtest(fitted(), PANEL, start=200, stride=10, retrain=only_at(3))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ConformalNaiveModel(model, quantiles=[0.1, 0.5, 0.9]),
        lambda model: NaiveEnsembleModel([model], train_forecasting_models=False).fit(LOAD[:100]),
    ],
    ids=["conformal", "ensemble"],
)
@pytest.mark.parametrize("retrain", [False, True])
def test_a_pretrained_model_inside_another_keeps_its_training_period(wrap, retrain):
    with pytest.raises(ValueError, match="would flatter it"):
        backtest(wrap(fitted()), LOAD, start=150, stride=30, retrain=retrain)
