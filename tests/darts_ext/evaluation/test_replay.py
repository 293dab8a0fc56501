import numpy as np
import pytest
from darts.models import LinearRegressionModel

from darts_ext.datasets import simulate_load
from darts_ext.evaluation import backtest

DATA = simulate_load(days=10, regions=3)
PANEL = [DATA.load[0], DATA.load[1][:225], DATA.load[2][207:]]


class Refitting(LinearRegressionModel):
    def update(self, series, past_covariates=None, future_covariates=None):
        return self.fit(series, past_covariates, future_covariates)


def fitted(stop):
    histories = [one[: DATA.load[0].time_index[stop - 1]] for one in PANEL[: 2 + (stop > 207)]]
    past = DATA.covariates[: len(histories)]
    return Refitting(2, 1, output_chunk_length=3, use_static_covariates=False).fit(histories, past)


def test_each_forecast_comes_from_a_model_that_knew_only_what_preceded_its_update():
    model = fitted(190)
    settings = {"start": PANEL[0].time_index[200], "stride": 2, "show_warnings": False}
    result = backtest(model, PANEL, DATA.covariates, update_every=8, name="m", **settings)
    times = result.truth.index.get_level_values("origin")
    updates = PANEL[0].time_index.get_indexer(times.unique().sort_values()[::8])
    assert len(updates) == 3
    for (owner, origin), point in zip(result.truth.index, result.models["m"].point, strict=True):
        latest = updates[updates <= PANEL[0].time_index.get_loc(origin)].max()
        expected = fitted(latest).predict(
            3, PANEL[owner].drop_after(origin), DATA.covariates[owner]
        )
        np.testing.assert_allclose(point, expected.values())
    np.testing.assert_array_equal(model.model.coef_, fitted(190).model.coef_)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LinearRegressionModel(2), {"update_every": 7}, "Pass `retrain=7`"),
        (Refitting(2), {"update_every": 0}, "counts origins"),
        (Refitting(2), {"update_every": 7, "retrain": True}, "does not combine"),
    ],
)
def test_a_routine_that_cannot_be_replayed_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        backtest(model.fit(PANEL[0][:200]), PANEL[0], **options)


def test_our_models_routine_is_replayed_as_by_hand(tiny, wave):
    panel = [wave(length=160, seed=seed, noise=np.repeat([[0.1], [1]], 80, 0)) for seed in (0, 1)]
    model = tiny().fit([one[:80] for one in panel])
    result = backtest(model, panel, stride=20, update_every=2, sums=True, name="m")
    stale = model.predict(4, panel[1][:140], predict_likelihood_parameters=True).values()
    model.update([one[:120] for one in panel])
    fresh = model.predict(4, panel[1][:140], predict_likelihood_parameters=True).values()
    np.testing.assert_allclose(result.models["m"].bounds[:, -1, :, 0], fresh.T[::2], rtol=1e-5)
    assert not np.allclose(fresh, stale)
    assert result.sums().loc[("m", "sum of total"), "count"] == 4


def test_a_single_series_with_step_numbers_is_replayed(wave):
    series = wave(freq=3)
    result = backtest(Refitting(2).fit(series[:80]), series, stride=5, update_every=2, name="m")
    expected = Refitting(2).fit(series[:90]).predict(1, series[:95])
    np.testing.assert_allclose(result.models["m"].point[-1], expected.values())
