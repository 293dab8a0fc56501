import inspect
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from darts.models import NaiveSeasonal, TiDEModel
from distributed import Client, LocalCluster
from joblib import parallel_config

from darts_ext.explain import ForecastExplainer, methods


@pytest.fixture(scope="module")
def explainer(quantile_tide):
    return ForecastExplainer(quantile_tide)


@pytest.mark.parametrize("method", methods.names())
def test_the_model_and_the_random_state_are_left_as_they_were(quantile_tide, method):
    module = quantile_tide.model.train()

    def state():
        layers = [(layer.training, sorted(vars(layer))) for layer in module.modules()]
        weights = [(w.tolist(), w.requires_grad, w.grad is None) for w in module.parameters()]
        numpy_state = np.random.get_state()[1:3]  # noqa: NPY002
        generators = torch.get_rng_state().tolist(), str(numpy_state), random.getstate()
        return layers, weights, generators, module.rin.mean.tolist()

    before = state()
    first, second = (
        ForecastExplainer(quantile_tide).explain(method=method, by="variable") for _ in range(2)
    )
    assert state() == before
    assert first.data.identical(second.data)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_explaining_works_where_gradients_are_switched_off(explainer, mode):
    with mode():
        inside = explainer.explain()
    assert inside.data.identical(explainer.explain().data)


def test_many_series_and_origins_equal_one_at_a_time_in_order(quantile_tide, noise_data, noise):
    _, past, future = noise_data
    series = [noise(["load", "price"], seed=i, static={"size": [float(i)]}) for i in range(40)]
    explainer = ForecastExplainer(quantile_tide, series, [past] * 40, [future] * 40)
    origins = series[0].time_index[[250, 100]]
    together = explainer.explain(origins=origins, reduce="mean")
    assert together.data["series"].values.tolist() == np.repeat(range(40), 2).tolist()
    for index, origin in ((0, origins[0]), (37, origins[1])):
        alone = explainer.explain(series[index], past, future, origins=origin, reduce="mean")
        among = together.select(index, origin)
        np.testing.assert_allclose(alone.data["attribution"], among.data["attribution"], atol=1e-9)


def test_each_series_can_have_origins_of_its_own_or_none(explainer, noise_data):
    data = [[one] * 3 for one in noise_data]
    result = explainer.explain(*data, origins=[["2024-01-05"], [], ["2024-01-06", "2024-01-07"]])
    assert result.data["series"].values.tolist() == [0, 2, 2]
    assert result.data["origin"].dt.day.values.tolist() == [5, 6, 7]


def test_times_follow_the_origin_and_the_shift(formula_model, noise):
    series, future = noise(["load"], 100), noise(["heat"], 110, seed=1)
    data, hour = (series, None, future), pd.Timedelta(hours=1)
    model = formula_model(lambda x: x.future_covariates, 6, 2, output_chunk_shift=3, data=data)
    table = ForecastExplainer(model).explain().to_dataframe()
    assert set(table["origin"]) == {series.end_time() + hour}
    assert (table["time"] == table["origin"] + table["lag"].astype(int) * hour).all()
    drivers = table[table["attribution"] != 0]
    assert drivers["lag"].tolist() == [3, 4]
    assert drivers["time"].tolist() == model.predict(2).time_index.tolist()
    assert drivers["value"].tolist() == future.to_series()[drivers["time"]].tolist()
    with pytest.raises(ValueError, match="output_chunk_shift"):
        ForecastExplainer(model).explain(horizons=3)


@pytest.fixture
def dask_backend():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster, Client(cluster):
        yield


@pytest.mark.parametrize("backend", ["threading", "loky", "dask"])
def test_workers_give_the_same_result_as_one_process(backend, explainer, noise_data, request):
    if backend == "dask":
        request.getfixturevalue("dask_backend")
    origins = noise_data[0].time_index[100:105]
    with parallel_config(backend):
        shared = ForecastExplainer(explainer.model, n_jobs=2).explain(origins=origins)
    alone = explainer.explain(origins=origins)
    np.testing.assert_allclose(shared.data["attribution"], alone.data["attribution"], atol=1e-9)
    assert shared.data["origin"].equals(alone.data["origin"])


def test_only_a_fitted_global_model_is_accepted():
    with pytest.raises(ValueError, match="Call `fit`"):
        ForecastExplainer(TiDEModel(12, 3))
    with pytest.raises(TypeError, match="local model"):
        ForecastExplainer(NaiveSeasonal())


@pytest.mark.parametrize(
    "request_, message",
    [
        ({"horizons": 0}, "whole numbers from 1"),
        ({"horizons": [1.5]}, "Unknown horizon 1.5"),
        ({"horizons": 10**9}, "Use horizons up to"),
        ({"horizons": 100}, "`past_covariates`.*must cover"),
        ({"target_components": "lod"}, r"Choose among \['load', 'price'\]"),
        ({"origins": "2024-01-05 00:30"}, "use a time step of the series"),
        ({"origins": "2030-01-01"}, "up to 2024-01-13 12:00"),
        ({"origins": "2024-01-01 05:00"}, "too short"),
        ({"origins": 200}, "Use a timestamp"),
        ({"origins": []}, "at least one time"),
        ({"baseline": "normal"}, "must be one of.*'usual'"),
        ({"method": "lime"}, "Choose one of.*'occlusion'"),
        ({"by": "day"}, "Choose one of.*'patch'"),
        ({"output": 0.8}, r"Choose among \[0.1, 0.5, 0.9"),
        ({"reduce": "median"}, "None or one of"),
    ],
)
def test_a_bad_request_says_what_to_do(explainer, request_, message):
    with pytest.raises(ValueError, match=message):
        explainer.explain(**request_)


def with_gap(series):
    gappy = series.copy()
    gappy.all_values(copy=False)[-2, 1] = np.nan
    return gappy


@pytest.mark.parametrize(
    "position, spoil, message",
    [
        (0, lambda s: s[-10:], "too short.*needs 24"),
        (0, lambda s: s["load"], "got 1 components"),
        (0, lambda s: s[["price", "load"]], "reorder"),
        (0, lambda s: s.with_static_covariates(None), "static covariates"),
        (0, with_gap, "'price' is missing at 2024-01-13 10:00.*MissingValuesFiller"),
        (1, lambda s: [s, s], "one per target series"),
        (2, lambda s: s[:301], "must cover.*to 2024-01-13 15:00.*but covers"),
        (2, lambda s: s[["rain", "heat"]], "reorder"),
    ],
)
def test_bad_data_says_what_to_do(explainer, noise_data, position, spoil, message):
    data = list(noise_data)
    data[position] = spoil(data[position])
    with pytest.raises(ValueError, match=message):
        explainer.explain(*data)


def test_a_model_fitted_on_several_series_asks_for_its_data(barely_fit, noise):
    series, past = [noise(["load"])] * 2, [noise(["wind"])] * 2
    explainer = ForecastExplainer(barely_fit(TiDEModel, 12, 3, data=(series, past)))
    with pytest.raises(ValueError, match="Pass `foreground_series`"):
        explainer.explain()
    with pytest.raises(ValueError, match="`past_covariates`"):
        explainer.explain(series)
    with pytest.raises(TypeError, match="must be a TimeSeries"):
        explainer.explain(series[0].to_dataframe())


def test_a_result_too_large_to_hold_is_refused_before_any_forecast(formula_model, noise):
    calls, series = [], noise(["load"], 5000)
    model = formula_model(lambda x: calls.append(1) or x.past_target, 400, 400, data=[series])
    calls.clear()
    with pytest.raises(ValueError, match=r"GiB.*reduce='mean'"):
        ForecastExplainer(model).explain(origins=series.time_index[1000:])
    assert not calls


def test_threads_that_share_an_explainer_each_get_their_own_result(fusion, noise_data):
    explainer, times = ForecastExplainer(fusion), noise_data[0].time_index
    jobs = [
        {"origins": times[200 + i], "horizons": 1 + i % 4, "output": q}
        for i, q in enumerate([0.5, 0.9] * 4)
    ]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: explainer.explain(**job), jobs))
    for job, result in zip(jobs, results, strict=True):
        assert result.data.identical(explainer.explain(**job).data)


def test_past_covariates_from_after_an_origin_are_not_read(explainer, noise_data):
    with pytest.raises(ValueError, match=r"leaks the future. Use `horizons` up to 4"):
        explainer.explain(horizons=6, origins=noise_data[0].time_index[200])


@pytest.mark.parametrize(
    "verb, keyword, hint",
    [
        ("explain", "series", "`foreground_series`"),
        ("importance", "future_covariates", "`foreground_future_covariates`"),
        ("report", "horizon", "`horizons`"),
        ("explain", "n_step", "`n_steps`"),
        ("faithfulness", "background_series", "`ForecastExplainer` itself"),
    ],
)
def test_a_wrong_keyword_names_the_right_one(explainer, verb, keyword, hint):
    with pytest.raises(TypeError, match=hint):
        getattr(explainer, verb)(**{keyword: 1})


def test_every_verb_documents_each_argument_and_its_result():
    for name, verb in inspect.getmembers(ForecastExplainer, inspect.isfunction):
        if not name.startswith("_"):
            parameters, _ = inspect.getdoc(verb).split("Parameters")[1].split("Returns")
            listed = " ".join(line for line in parameters.splitlines() if line[:1] != " ")
            words = set(listed.replace(",", " ").replace("*", "").split())
            assert set(inspect.signature(verb).parameters) - words == {"self"}, name
