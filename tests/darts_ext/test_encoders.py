import json

import numpy as np
import pandas as pd
import pytest
from darts.models import DLinearModel
from darts.utils.timeseries_generation import sine_timeseries
from hypothesis import given
from hypothesis import strategies as st

from darts_ext import FusionTransformerModel
from darts_ext.encoders import HolidayFeatures

SERIES = sine_timeseries(start=pd.Timestamp("2024-07-01"), length=100, freq="h")
TINY = {"n_epochs": 1, "pl_trainer_kwargs": {"enable_progress_bar": False, "max_steps": 1}}


def features(start, periods, freq="D", region="US", **options):
    return HolidayFeatures(region, **options)(pd.date_range(start, periods=periods, freq=freq)).T


def test_the_distance_is_signed_and_crosses_the_new_year():
    flag, days = features("2024-12-24", 10)
    assert days.tolist() == [1, 0, -1, -2, -3, 3, 2, 1, 0, -1]
    assert flag.nonzero()[0].tolist() == [1, 8]


@given(st.integers(0, 999), st.integers(1, 30))
def test_a_day_has_the_same_features_in_any_span(start, length):
    times, encode = pd.date_range("2022-01-01", periods=1030), HolidayFeatures("DE")
    part = slice(start, start + length)
    np.testing.assert_array_equal(encode(times[part]), encode(times)[part])


def test_subdivisions_and_own_dates_count():
    assert features("2024-01-06", 1, region="DE")[0].tolist() == [0]
    assert features("2024-01-06", 1, region="DE-BY")[0].tolist() == [1]
    assert features("2024-08-07", 2, special_days=["2024-08-08"])[1].tolist() == [1, 0]


def test_a_holiday_starts_at_local_midnight():
    assert features("2024-07-04 03:00", 2, "h", tz="America/New_York")[0].tolist() == [0, 1]


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_a_month_is_special_if_it_holds_a_holiday(freq):
    assert features("2024-02-01", 4, freq)[0].tolist() == [1, 0, 0, 1]


def test_an_unknown_region_and_an_integer_index_are_refused():
    with pytest.raises(ValueError, match="no holidays for 'Atlantis'"):
        HolidayFeatures("Atlantis")
    with pytest.raises(ValueError, match="integer index"):
        HolidayFeatures("US")(pd.RangeIndex(3))


def test_our_models_take_json_settings_and_name_the_columns(tmp_path):
    settings = json.loads(
        '{"holidays": {"future": ["US", {"region": "DE", "special_days": ["2024-07-02"]}]},'
        ' "cyclic": {"future": ["hour"]}}'
    )
    model = FusionTransformerModel(24, 6, add_encoders=settings, **TINY).fit(SERIES)
    assert model.schema.future[2:] == [*HolidayFeatures("US").names, *HolidayFeatures("DE").names]
    model.save(str(tmp_path / "model.pt"))
    assert FusionTransformerModel.load(str(tmp_path / "model.pt")).predict(6) == model.predict(6)


def test_a_stock_model_with_the_encoder_loads_safely(tmp_path):
    encoder = HolidayFeatures("US", special_days=[pd.Timestamp("2024-07-02")])
    model = DLinearModel(24, 6, add_encoders={"custom": {"future": [encoder]}}, **TINY).fit(SERIES)
    assert model.future_covariate_series.values()[:, 0].sum() == 48
    model.save(str(tmp_path / "model.pt"))
    assert DLinearModel.load(str(tmp_path / "model.pt")).predict(6) == model.predict(6)


def test_years_that_the_calendar_lacks_are_refused_or_warned_of():
    with pytest.raises(ValueError, match=r"'DE' has no holiday in 1970.*spans 1991"):
        features("1970-01-01", 100, region="DE")
    with pytest.warns(UserWarning, match="no holiday in 2 years, 1989 to 1990"):
        features("1989-01-01", 1000, region="DE")
    assert features("1970-01-01", 100, region="DE", special_days=["1970-03-30"])[0].sum() == 1
