from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.utils.data import SequentialTorchInferenceDataset, SequentialTorchTrainingDataset
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_ext.adapters.data.folds import Folds
from darts_ext.adapters.data.inference_set import InferenceWindows
from darts_ext.adapters.data.training_set import TrainingWindows, collate, training_origins
from darts_ext.adapters.data.windows import Windows, WindowShape

shapes = st.builds(WindowShape, st.integers(1, 8), st.integers(1, 5), st.integers(0, 2))


def noise(start, length, width=1, dated=True, static=None):
    values = np.random.default_rng([start, length, width]).random((length, width))
    steps = pd.RangeIndex(start, start + length)
    times = pd.date_range("2024-01-01", periods=start + length)[start:] if dated else steps
    return TimeSeries(times, values, static_covariates=static)


def panel(dated):
    static = [pd.DataFrame({"size": [size]}) for size in (1.0, 2.0)]
    series = [noise(5, 30, 2, dated, static[0]), noise(9, 30, 2, dated, static[1])]
    return series, [noise(2, 60, 3, dated)] * 2, [noise(0, 60, 1, dated), noise(3, 60, 1, dated)]


def lengths(shape):
    names = ("input_chunk_length", "output_chunk_length", "output_chunk_shift")
    return dict(zip(names, (shape.input, shape.output, shape.shift), strict=True))


def assert_same(ours, theirs):
    for name in {field.name for field in fields(theirs)} - {"series_schema"}:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)


def training(series, shape, weights=None, **covariates):
    shape, origins = replace(shape, least=1), training_origins(series, shape, 1, None)
    windows = Windows(series, **covariates, origins=origins, shape=shape, training=True)
    return TrainingWindows(windows, weights, 1)


@settings(max_examples=25)
@given(shapes, st.integers(1, 4), st.none() | st.integers(1, 5), st.booleans())
def test_whole_training_windows_equal_darts_own(shape, stride, limit, dated):
    data, weights = panel(dated), [noise(1, 50, 2, dated)] * 2
    theirs = SequentialTorchTrainingDataset(
        *data, **lengths(shape), stride=stride, max_samples_per_ts=limit, sample_weight=weights
    )
    origins = training_origins(data[0], shape, stride, limit)
    windows = Windows(*data, origins=origins, shape=replace(shape, least=1), training=True)
    ours = TrainingWindows(windows, weights, 1).whole()
    assert len(ours) == len(theirs)
    latest_first = np.arange(len(ours)).reshape(2, -1)[:, ::-1].ravel().tolist()
    assert_same(ours.__getitems__(latest_first), collate([theirs[i] for i in range(len(ours))]))
    assert_same(ours[latest_first[0]], theirs[0])


@settings(max_examples=25)
@given(shapes, st.integers(1, 12), st.booleans())
def test_inference_batches_equal_darts_own(shape, n, dated):
    n = min(n, shape.output) if shape.shift else n
    data, bounds = panel(dated), np.array([[10, 30], [8, 18]])
    theirs = SequentialTorchInferenceDataset(*data, **lengths(shape), n=n, stride=5, bounds=bounds)
    origins = [np.arange(first, last + 1, 5) for first, last in bounds]
    ours = InferenceWindows(Windows(*data, origins=origins, shape=shape, n=n))
    assert_same(ours.__getitems__(slice(None)), collate([theirs[i] for i in range(len(theirs))]))


def test_a_forecast_series_holds_nothing_of_its_input_but_the_labels():
    series = noise(0, 30, 2, static=pd.DataFrame({"size": [1.0]}))
    following = series.end_time() + series.freq
    assert series.start_time() < following
    dataset = InferenceWindows(Windows([series], origins=[[30]], shape=WindowShape(4, 2)))
    (forecast,) = dataset.forecast_series(np.ones((1, 2, 2, 3)), None)
    built = TimeSeries(
        forecast.time_index, np.ones((2, 2, 3)), static_covariates=series.static_covariates
    )
    assert forecast == built
    assert (forecast.start_time(), forecast.end_time()) == (following, following + series.freq)


def test_shared_covariates_are_held_once():
    series = [noise(0, 30, static=None) + index for index in range(5)]
    dataset = training(series, WindowShape(4, 2), future_covariates=[noise(0, 40)] * 5)
    assert len(dataset.windows.future.values) == 3 + 30 + 1


def test_the_target_as_its_own_past_covariate_must_still_cover_the_span():
    series = [noise(0, 30)]
    with pytest.raises(ValueError, match="must cover"):
        Windows(series, series, origins=[[30]], shape=WindowShape(4, 2), n=5)


def test_windows_without_input_target_or_weight_are_left_out():
    values, weights = np.arange(20.0), np.ones(20)
    values[5:9], weights[14:17] = np.nan, 0
    series, weights = ([TimeSeries.from_values(x)] for x in (values, weights))
    dataset = training(series, WindowShape(3, 2), weights)
    assert dataset.windows.origin[dataset.rows].tolist() == [
        1,
        2,
        3,
        4,
        10,
        11,
        12,
        13,
        16,
        17,
        18,
        19,
    ]


@given(st.integers(30, 900), st.integers(1, 20), st.integers(1, 4))
def test_each_step_is_held_out_by_at_most_one_member_and_scored_only_by_it(steps, horizon, members):
    series = [TimeSeries.from_values(np.arange(float(steps)))]
    dataset = training(series, WindowShape(5, horizon))
    parts = dataset.holding_out(Folds.of(steps - 1, steps, horizon, members))
    train, held = (part.__getitems__(slice(None)) for part in parts)
    owner = train.holders[:, 0, 0].numpy()  # of steps 1 and on
    assert set(owner) == {0, *(1 << np.arange(members))}
    assert owner[-1] == 0
    for batch in (train, held):
        scored = (batch.holders != 0) & ~batch.future_target.isnan()
        assert (
            owner[batch.future_target[scored].long() - 1] == batch.holders[scored].numpy()
        ).all()
    assert ((held.holders == held.holders[:, :1]) | (held.holders == 0)).all()


def test_nothing_before_a_series_or_after_it_is_read():
    dataset = training([noise(5, 10)], WindowShape(4, 3), future_covariates=[noise(0, 30)])
    first, last = dataset[0], dataset[len(dataset) - 1]
    assert np.isnan(first.historic_future_covariates).ravel().tolist() == [True] * 3 + [False]
    assert np.isnan(last.future_covariates).ravel().tolist() == [False, True, True]


def test_thinning_reaches_every_phase_and_keeps_the_error_scale():
    dataset = training([noise(0, 4805, dated=False)], WindowShape(4, 2))
    thin = dataset.thinned(200)
    assert len(thin) == 200
    assert len(set(thin.rows % 24)) == 24
    assert thin.scales.equal(dataset.scales)


def test_a_smooth_series_does_not_outweigh_the_others_in_the_loss():
    rough = np.random.default_rng(0).normal(size=(600, 2))
    smooth = np.sin(np.arange(600) / 4)
    values = np.column_stack([rough * [1, 1000], smooth, np.full(600, 0.1)])
    dataset = training([TimeSeries.from_values(values)], WindowShape(4, 2))
    error, loss = dataset.scales[0].numpy()
    np.testing.assert_array_equal(loss[[0, 1, 3]], error[[0, 1, 3]])
    assert 2 < loss[2] / error[2] <= 4
    alone = training([TimeSeries.from_values(smooth)], WindowShape(4, 2))
    np.testing.assert_allclose(*alone.scales[0])


def test_bad_sample_weights_are_refused():
    series = [noise(0, 30)]
    for weights, message in [
        (series[0] - 5, "negative at 2024"),
        (series[0] * 0, "weight above 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            training(series, WindowShape(4, 2), [weights])
