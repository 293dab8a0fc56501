import asyncio
import json
import time
from unittest.mock import patch

import pandas as pd
import pytest

from darts_ext.explain import ForecastExplainer
from darts_ext.serving.explanations import Explanations, answer
from darts_ext.serving.requests import ExplainRequest


@pytest.fixture
def ask(saved, inputs, body):
    def ask(work=60, wait=60, **options):
        request = ExplainRequest(**body(**inputs | options))
        return answer((saved, 1, 20), request, work, time.time() + wait)

    return ask


def test_an_explanation_equals_the_explainers_own(ask, served, inputs):
    options = {"horizons": [1, 4], "target_components": "b", "method": "occlusion"}
    reply = ask(**options)
    result = ForecastExplainer(served).explain(*inputs.values(), **options)
    whole = result.by_variable_and_segment().T.groupby("variable").sum().T
    for key, expected in {"drivers": result.by_variable(), "attributions": whole}.items():
        table = pd.DataFrame(json.loads(reply.body)[key])
        sums = table.pivot_table("attribution", "horizon", "variable", "sum")
        assert sums[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizons": [1, 21]}, "limit is 20"),
        ({"method": "guess"}, "guess"),
        ({"target_components": "c"}, "'c'"),
        ({"baseline": "someday"}, "someday"),
        ({"output": "width"}, "width"),
        ({"reduce": "product"}, "product"),
    ],
)
def test_a_bad_question_is_named(options, message, ask):
    reply = ask(**options)
    assert reply.status_code == 422
    assert message in json.loads(reply.body)["detail"]


@pytest.mark.parametrize(("limit", "status"), [({"work": 0.05}, 422), ({"wait": 0.05}, 504)])
def test_endless_work_is_stopped_and_the_next_request_is_served(limit, status, ask):
    def endless(*_, **__):
        while True:
            pass

    with patch.object(ForecastExplainer, "explain", endless):
        assert ask(**limit).status_code == status
    assert ask(reduce="mean").status_code == 200


def test_a_warning_reaches_the_client(ask, empty_feed):
    assert "heat" in ask(**empty_feed, reduce="mean").headers["X-Warnings"]


def test_the_time_out_fires_while_a_request_waits_its_turn(saved, inputs, body):
    endpoint = Explanations((saved, 1, 20), work=60, timeout=0.01)

    async def ask_while_busy():
        async with endpoint.turn:
            return await endpoint.explain(ExplainRequest(**body(**inputs)))

    assert asyncio.run(ask_while_busy()).status_code == 504


def test_a_history_shorter_than_the_input_is_explained(ask, served, inputs):
    short = inputs | {"series": inputs["series"][-2:]}
    rows = json.loads(ask(horizons=1, **short).body)["forecasts"]
    assert [row["forecast"] for row in rows] == pytest.approx(
        served.predict(1, **short).values()[0]
    )
