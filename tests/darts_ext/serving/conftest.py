import json

import pandas as pd
import pytest


def _table(series):
    frame = series.to_dataframe()
    return json.loads(frame.to_json(orient="split", date_format="iso", double_precision=15))


def _body(series, past_covariates=None, future_covariates=None, **options):
    given = {"past_covariates": past_covariates, "future_covariates": future_covariates}
    body = {name: _table(one) for name, one in given.items() if one is not None}
    if series.has_static_covariates:
        body["static_covariates"] = series.static_covariates.iloc[0].to_dict()
    return {"series": _table(series), **body, **options}


def _assert_forecast(content, expected):
    frame = pd.DataFrame(**content)
    assert list(frame.columns) == list(expected.components)
    assert list(frame.index.astype(expected.time_index.dtype)) == list(expected.time_index)
    assert frame.to_numpy() == pytest.approx(expected.values(), rel=1e-5)


@pytest.fixture(scope="session")
def body():
    """Write the arguments of `predict` as a request."""
    return _body


@pytest.fixture(scope="session")
def assert_forecast():
    """Check that a reply holds the names, times and values of a forecast."""
    return _assert_forecast


@pytest.fixture(scope="session")
def served(tiny, inputs):
    encoders = {"cyclic": {"future": ["hour"]}}
    return tiny(add_encoders=encoders).fit(**inputs)


@pytest.fixture(scope="session")
def saved(served, tmp_path_factory):
    path = tmp_path_factory.mktemp("serving") / "model.pt"
    served.save(path)
    return path


@pytest.fixture(scope="session")
def empty_feed(inputs, edited):
    """The inputs, with no future covariates in the forecast period."""
    future = edited(inputs["future_covariates"], slice(100, None), float("nan"))
    return inputs | {"future_covariates": future}
