import numpy as np
import pytest
from darts import TimeSeries
from darts.models import DLinearModel
from darts.utils.timeseries_generation import linear_timeseries
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.evaluation import backtest, chronological_split

MODEL = DLinearModel(12, 4, output_chunk_shift=2)


@given(st.integers(150, 400), st.none() | st.integers(0, 20))
def test_the_periods_are_a_gap_apart(length, gap):
    split = chronological_split(TimeSeries.from_values(np.zeros(length)), MODEL, gap=gap)
    gap = 12 + 2 + 4 if gap is None else gap
    first_target = split.validation.start_time() + 12
    assert first_target - split.train.end_time() - 1 == gap
    assert split.test_start - split.validation.end_time() - 1 == gap
    assert length - split.test_start == round(0.2 * length)


def test_series_of_different_lengths_are_cut_at_the_same_times():
    long = linear_timeseries(length=200, freq="MS")
    split = chronological_split([long, long[60:]], MODEL, validation=0, test=12)
    assert split.validation is None
    assert split.test_start == long.time_index[-12]
    assert [one.end_time() for one in split.train] == [long.time_index[-31]] * 2


def test_a_series_with_too_little_left_is_named():
    long = linear_timeseries(length=200)
    with pytest.raises(ValueError, match=r"Series 1 has 0 steps in the training period.*gap"):
        chronological_split([long, long[150:]], MODEL)


def test_a_young_series_is_split_and_backtested_with_a_model_that_takes_short_histories(tiny, wave):
    panel, model = [wave(), wave()[74:]], tiny()
    split = chronological_split(panel, model, validation=0, gap=0)
    assert [len(one) for one in split.train] == [80, 6]
    result = backtest(model.fit(split.train), [*panel, wave()[90:]], name="m")
    assert result.truth.index.to_frame()["series"].value_counts().to_dict() == {0: 17, 1: 17, 2: 6}
    assert result.models["m"].point[17] == pytest.approx(model.predict(4, split.train[1]).values())
