import json
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from darts_ext.serving.forecasts import ForecastAPI
from darts_ext.serving.replies import reply
from darts_ext.serving.requests import ForecastRequest


def started(path):
    api = ForecastAPI((path, 1, 20))
    api.setup("cpu")
    return api


@pytest.fixture(scope="module")
def api(saved):
    return started(saved)


def answer(api, *bodies):
    replies = api.answer([ForecastRequest(**one) for one in bodies])
    return [(reply.status_code, json.loads(reply.body)) for reply in replies]


def test_a_batch_takes_one_predict_per_kind_of_request(api, served, inputs, body, assert_forecast):
    options = [{"n": 4}, {"n": 9}, {"n": 4, "predict_likelihood_parameters": True}] * 2
    calls = [
        inputs | own | {"series": inputs["series"][: 50 + index]}
        for index, own in enumerate(options)
    ]
    with patch.object(api.model, "predict", wraps=api.model.predict) as predict:
        replies = answer(api, *(body(**call) for call in calls))
    assert predict.call_count == 3
    for call, (_, content) in zip(calls, replies, strict=True):
        assert_forecast(content, served.predict(**call))


def test_gaps_unseen_labels_and_spare_columns_are_read_as_predict_does(
    api, served, inputs, edited, body, assert_forecast
):
    static = pd.DataFrame({"size": [np.nan], "town": ["東京"]})
    series = edited(inputs["series"], slice(-3, None), np.nan).with_static_covariates(static)
    everything = inputs["future_covariates"][["wind", "heat"]].stack(inputs["past_covariates"])
    request = body(series, everything, everything, static_covariates={"town": "東京", "size": None})
    [(_, content)] = answer(api, request)
    assert_forecast(content, served.predict(4, **inputs | {"series": series}))


@pytest.mark.parametrize("freq", [3, "MS", "B"])
def test_any_kind_of_index_is_continued(freq, tiny, wave, tmp_path, body, assert_forecast):
    model = tiny().fit(wave(freq=freq))
    model.save_safetensors(tmp_path)
    [(_, content)] = answer(started(tmp_path), body(wave(freq=freq)))
    assert_forecast(content, model.predict(4))


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_short_history_gets_the_training_frequency_and_the_calendar(
    length, tiny, wave, tmp_path, body, assert_forecast
):
    series, heat = wave(freq="B", length=300), wave(["heat"], 310, freq="B")
    model = tiny().fit(series, future_covariates=heat)
    model.save(tmp_path / "model.pt")
    history, known = series[-length:], heat[300 - length : 304]
    [(_, content)] = answer(started(tmp_path / "model.pt"), body(history, None, known))
    assert_forecast(content, model.predict(4, history, None, known))


def last_row(field, row):
    return lambda request: request[field]["data"].__setitem__(-1, row)


def times(change):
    return lambda request: request["series"].update(index=change(request["series"]["index"]))


def rows(field, keep):
    def cut(request):
        request[field] |= {key: request[field][key][keep] for key in ("index", "data")}

    return cut


FAULTS = {
    "needs `future_covariates`": lambda request: request.pop("future_covariates"),
    "lacks ['town']": lambda request: request["static_covariates"].pop("town"),
    "'size'": lambda request: request["static_covariates"].update(size="large"),
    "unlike ['b']": lambda request: request["series"].update(columns=["a", "c"]),
    "limit is 20": lambda request: request.update(n=21),
    "output_chunk_length": lambda request: request.update(n=5, predict_likelihood_parameters=True),
    "rows of 2 values": last_row("series", [1.0]),
    "'b' must hold numbers": last_row("series", [1.0, "high"]),
    "'a' must hold numbers": last_row("series", [[1.0], 1.0]),
    "infinite": last_row("series", [1.0, float("inf")]),
    "ISO 8601": times(lambda index: ["noon", *index[1:]]),
    "time zone": times(lambda index: [f"{time}Z" for time in index]),
    "equal steps": times(lambda index: ["2020-01-01T00:00:00.000", *index[1:]]),
    "must rise": times(lambda index: index[::-1]),
    "same kind of times": times(lambda index: list(range(len(index)))),
    "has frequency '2h'": lambda request: [
        rows(field, slice(None, None, 2))(request)
        for field in ("series", "past_covariates", "future_covariates")
    ],
    "`past_covariates`": rows("past_covariates", slice(50)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_request_is_named_and_spares_its_batch(
    message, api, served, inputs, body, assert_forecast
):
    bad = body(**inputs)
    FAULTS[message](bad)
    first, (status, content), last = answer(api, body(**inputs), bad, body(**inputs))
    assert status == 422
    assert message in content["detail"]
    for _, forecast in (first, last):
        assert_forecast(forecast, served.predict(4))


def test_a_fault_of_the_server_is_logged_and_not_blamed_on_the_client(api, inputs, body, caplog):
    with patch.object(api.model, "predict", side_effect=RuntimeError("private")):
        assert answer(api, body(**inputs)) == [(500, {"detail": "Internal server error"})]
    assert "private" in caplog.text


def test_a_warning_reaches_only_the_client_that_caused_it(api, inputs, empty_feed, body):
    requests = [ForecastRequest(**body(**one)) for one in (inputs, empty_feed, inputs, empty_feed)]
    replies = api.answer(requests)
    assert [reply.status_code for reply in replies] == [200] * 4
    notes = [json.loads(reply.headers.get("X-Warnings", "[]")) for reply in replies]
    assert notes[0] == notes[2] == []
    assert notes[1] == notes[3]
    assert "heat" in notes[1][0]


def test_warnings_in_any_script_fit_in_a_header():
    header = reply({}, notes=[f"{n} {'東京' * 999}" for n in range(3)]).headers["X-Warnings"]
    assert len(header) <= 3000
    assert [note[:4] for note in json.loads(header)] == ["0 東京", "1 東京", "2 東京"]


def test_a_number_is_read_as_the_label_that_spells_it(tiny, wave, tmp_path, body, assert_forecast):
    labels = ["1", "02", "3", "3.0", "True"]
    shops = [wave(static={"shop": [label]}) for label in labels]
    model = tiny().fit(shops)
    model.save(tmp_path / "model.pt")
    values = [1, 1.0, 2, 3, 3.0, True]
    requests = (body(shops[0], static_covariates={"shop": value}) for value in values)
    replies = answer(started(tmp_path / "model.pt"), *requests)
    for (_, content), shop in zip(replies, [0, 0, 1, 2, 3, 4], strict=True):
        assert_forecast(content, model.predict(4, shops[shop]))


def test_a_forecast_that_is_not_finite_is_refused(api, inputs, body):
    with patch.object(api.model, "predict", return_value=[inputs["series"] * np.inf]):
        [(status, content)] = answer(api, body(**inputs))
    assert (status, "not finite" in content["detail"]) == (422, True)
