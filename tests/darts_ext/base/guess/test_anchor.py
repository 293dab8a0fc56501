"""The linear path's closed form."""

import numpy as np
from darts import TimeSeries


def test_lags_that_most_training_windows_lack_get_no_weight(tiny):
    rng = np.random.default_rng(0)
    shapes = np.tile(rng.normal(size=(60, 4)), 12)
    values = 50 + 3 * shapes + rng.normal(size=shapes.shape)
    panel = [TimeSeries.from_values(one) for one in values]
    model = tiny(window=(48, 8), season_length=4).fit([one[:20] for one in panel])
    weights = model.model.forecaster.linear[0].start
    assert not weights[:-12].any()
    assert weights[-8].any()
    forecasts = model.predict(8, [one[:40] for one in panel])
    errors = np.array([one.values()[:, 0] for one in forecasts]) - values[:, 40:]
    assert abs(errors).mean() < 1.2  # The noise alone gives 0.8.


def test_under_two_seasons_of_data_still_teach_the_season(tiny):
    rng = np.random.default_rng(0)
    values = 50 + 5 * np.tile(rng.normal(size=(30, 12)), 2) + 0.3 * rng.normal(size=(30, 24))
    panel = [TimeSeries.from_values(one[:18]) for one in values]
    model = tiny(window=(24, 4), season_length=12).fit(panel)
    errors = np.array([one.values()[:, 0] for one in model.predict(4, panel)]) - values[:, 18:22]
    assert abs(errors).mean() < 1.5  # Without the season it is 4.
