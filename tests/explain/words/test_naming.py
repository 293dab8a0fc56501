import numpy as np
import pytest

from darts_ext import FusionTransformerModel
from darts_ext.explain import ForecastExplainer

LABELS = {"state": {1: "idle", 2: "running", 3: "flat out"}}


@pytest.fixture(scope="module")
def explainer(noise, barely_fit):
    """A plant that idles, with a few busy hours, the last of them in the forecast period."""
    codes = np.ones((604, 1))
    codes[5:400:7], codes[9:400:11], codes[600:] = 2, 3, 3
    state = noise(["state"], 604).with_values(codes)
    usage = 0.1 * noise(["usage"], 600) + 5 * state[:600].values()[..., None]
    options = {"data": (usage, None, state), "categorical_covariates": ["state"], "steps": 30}
    return ForecastExplainer(barely_fit(FusionTransformerModel, 8, 4, **options))


def test_a_changing_category_is_written_by_its_labels(explainer):
    summary = explainer.report(labels=LABELS, health=False).forecasts[0]
    assert "for state (flat out in the forecast period, usually idle)" in summary.sentences[1]
    rules = explainer.rules(labels=LABELS, controllable="state")
    assert "idle" in repr(rules) and repr(rules) != repr(explainer.rules(controllable="state"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"labels": {"usage": {1: "a"}}}, r"categorical covariates are \['state'\]"),
        ({"labels": {"state": ["a", "b"]}}, "maps codes to text"),
        ({"units": {"use": "kWh"}}, r"`units` names \['use'\]"),
    ],
)
def test_words_for_what_the_model_does_not_have_are_refused(explainer, words, message):
    with pytest.raises(ValueError, match=message):
        explainer.rules(**words)
