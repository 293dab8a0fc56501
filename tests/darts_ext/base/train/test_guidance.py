import numpy as np
import pytest
import torch
from darts import TimeSeries
from darts.utils.likelihood_models import GaussianLikelihood
from scipy.signal import lfilter

from darts_ext import LongHorizonTransformerModel
from darts_ext.base.train.guidance import Guide
from darts_ext.base.train.plan import Plan

STEPS = {"n_epochs": 9, "batch_size": 32, "optimizer_kwargs": {"lr": 0.02}}


def noise(names, seed):
    values = np.random.default_rng(seed).normal(size=(400, len(names)))
    return TimeSeries.from_values(values, columns=names)


@pytest.fixture(scope="module")
def leak():
    """A target, covariates in which `hint` gives it away, and the same with a useless `hint`."""
    gone = noise(["driver", "hint"], 0)
    target = TimeSeries.from_values(gone.values()[:, :1] + noise(["y"], 1).values(), columns=["y"])
    return target, gone.with_values(np.c_[gone.values()[:, 0], target.values()]), gone


def forecasts(model, target, covariates=None):
    """Return the last step of each forecast over the final 100 steps."""
    return model.historical_forecasts(
        target, None, covariates, start=300, forecast_horizon=4, retrain=False
    ).values()


def reliance_and_error(model, leak):
    target, planted, gone = leak
    before, after = (forecasts(model, target, covariates) for covariates in (planted, gone))
    return np.abs(after - before).mean(), np.abs(after - target.values()[303:]).mean()


def fit(model, leak):
    return model.fit(leak[0][:300], future_covariates=leak[1])


@pytest.fixture(scope="module")
def unguided(tiny, leak):
    return fit(tiny(**STEPS), leak)


def test_guidance_removes_a_shortcut_and_lowers_the_later_error(tiny, model_class, unguided, leak):
    guided = fit(tiny(model_class, **STEPS, spurious=["hint"]), leak)
    reliance, error = reliance_and_error(guided, leak)
    plain_reliance, plain_error = reliance_and_error(unguided, leak)
    assert reliance < 0.1 * plain_reliance
    assert error < 0.8 * plain_error


@pytest.mark.parametrize(
    "options", [{"likelihood": GaussianLikelihood()}, {"loss_fn": torch.nn.MSELoss()}]
)
def test_other_losses_are_guided_too(options, tiny, leak):
    model = fit(tiny(**STEPS, **options, spurious="hint"), leak)
    assert reliance_and_error(model, leak)[0] < 0.15


def test_a_saved_model_stays_guided_and_can_unlearn_a_shortcut(tiny, unguided, leak, tmp_path):
    unguided.save(tmp_path / "plain.pt")
    model = tiny(**STEPS, spurious={"hint": range(-12, 4)})
    model.load_weights(tmp_path / "plain.pt")
    model.save(tmp_path / "guided.pt")
    model.save_safetensors(tmp_path / "folder")
    before, _ = reliance_and_error(model, leak)
    for path in ("guided.pt", "folder"):
        loaded = fit(LongHorizonTransformerModel.load(tmp_path / path), leak)
        assert reliance_and_error(loaded, leak)[0] < 0.1 * before


def test_the_penalty_itself_lowers_the_reliance(tiny, leak, monkeypatch):
    monkeypatch.setattr("darts_ext.base.guess.shrinkage.LEAST_SHARE", 1.0)  # It would lower it too.
    weak, strong = (
        reliance_and_error(fit(tiny(**STEPS, spurious="hint", spurious_weight=weight), leak), leak)
        for weight in (1e-6, 1.0)
    )
    assert strong[0] < 0.3 * weak[0]


def test_the_closed_form_start_keeps_off_marked_lags_only(tiny):
    shocks = np.random.default_rng(0).normal(size=2000)
    series = TimeSeries.from_values(lfilter([1], [1, -0.4, *[0] * 8, -0.5], shocks), columns=["y"])

    def effect_of_lags(**options):
        model = tiny(window=(12, 1), optimizer_kwargs={"lr": 0.0}, batch_size=1000, **options)
        bumped = [series + series.with_values(np.eye(2000)[:, [lag]]) for lag in (-10, -1)]
        plain, *moved = model.fit(series).predict(1, [series, *bumped])
        return [(one - plain).values().item() for one in moved]

    assert effect_of_lags() == pytest.approx([0.5, 0.4], abs=0.12)
    marked, other = effect_of_lags(spurious={"y": -10})
    assert abs(marked) < 0.08
    assert other > 0.3


@pytest.fixture(scope="module")
def marked(tiny, inputs, edited):
    """A model with a mark on each kind of input, its guide and a batch, with gaps."""
    other = inputs["series"].with_static_covariates(
        inputs["series"].static_covariates.assign(town="Bern")
    )
    data = {name: [one, one] for name, one in inputs.items()}
    data["series"] = [edited(inputs["series"], slice(20, 40), np.nan), other + 1000]
    marks = {"a": [-2], "flow": None, "wind": [-1, 3], "town": None}
    model = tiny(spurious=marks, output_chunk_shift=2, dropout=0.5).fit(**data)
    dataset = model.trainer.datamodule.train_dataset.whole()
    model.model.plan = model._plan(model.model, dataset)
    batch = dataset.__getitems__(slice(-40, None))
    return model.model, batch


def test_exactly_the_marked_inputs_are_swapped(marked):
    module, batch = marked
    swapped = module.plan.guide.swap(batch)

    def changed(field):
        return (getattr(swapped, field) != getattr(batch, field)).any(dim=0).nonzero().tolist()

    assert changed("past_target") == [[10, 0]]
    assert changed("past_covariates") == [[step, 0] for step in range(12)]
    assert changed("historic_future_covariates") == [[11, 1]]
    assert changed("future_covariates") == [[1, 1]]
    assert changed("static_covariates") == [[0, 1]]
    assert not changed("future_target")
    # The donors from the other series, 1000 lower, come at this one's level.
    assert (swapped.past_target - batch.past_target).nan_to_num().abs().max() < 5


def test_dropout_alone_is_not_penalised(marked):
    module, batch = marked
    penalties, plan = [], module.plan
    for guide in (Guide({}, batch, 1.0), plan.guide):
        module.plan = Plan(guide=guide)
        loss, total = module.train().losses(batch)
        penalties.append((total - loss).item())
    assert penalties[0] == 0 < penalties[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spurious": ["rain"]}, "'rain', but the inputs are"),
        ({"spurious": {"flow": 0}}, "lag 0.*between -12 and -1"),
        ({"spurious": {"heat": [1.5]}}, "whole numbers"),
        ({"spurious": {"heat": []}}, "whole numbers"),
        ({"spurious": ["a"]}, "all of the target"),
        ({"spurious": ["heat"], "spurious_weight": -1}, "above 0"),
    ],
)
def test_a_bad_mark_is_refused_by_name(options, message, tiny, inputs):
    with pytest.raises(ValueError, match=message):
        tiny(**options).fit(**inputs)
