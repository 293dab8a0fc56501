"""Each model in the suite: fit once, then forecast every window from all that precedes it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from darts import TimeSeries
from darts.dataprocessing.transformers import StaticCovariatesTransformer
from darts.models import Chronos2Model, LightGBMModel, TiDEModel
from darts.utils.likelihood_models import QuantileRegression
from scipy.stats import norm

from benchmarks.suite.tasks import QUANTILES, Task
from darts_ext import FusionTransformerModel, InterpretableTFTModel

CHRONOS_CONTEXT = 1024
TIDE_STEPS = 1500
LIGHTGBM_ROWS = 30_000
LIGHTGBM_MODELS = 30  # per quantile


def _run(model: Any, task: Task, **fit_options: Any) -> np.ndarray:
    _, series, future = task.before(task.backs[0])
    model.fit(series, future_covariates=future, verbose=False, **fit_options)
    found = task.blank()
    for window, back in enumerate(task.backs):
        kept, series, future = task.before(back)
        forecasts = model.predict(
            task.horizon,
            series,
            future_covariates=future,
            predict_likelihood_parameters=True,
            verbose=False,
        )
        found[window, kept] = [one.values().reshape(found.shape[2:]) for one in forecasts]
    return found


def ours(model_class: type, task: Task, seed: int, reach: int = 1, **options: Any) -> np.ndarray:
    """One of our models on the raw data, reading `reach` times the task's input length."""
    return _run(model_class(reach * task.input, task.horizon, random_state=seed, **options), task)


def chronos(task: Task, seed: int) -> np.ndarray:
    """Chronos-2 as published. It scales by itself, accepts gaps, and reads no static covariates."""

    def plain(many: list[TimeSeries] | None) -> Any:
        return many and [one.with_static_covariates(None).astype("float32") for one in many]

    model = Chronos2Model(
        (1, min(CHRONOS_CONTEXT, max(map(len, task.series)))),
        task.horizon,
        likelihood=QuantileRegression(QUANTILES),
    )
    cleaned = replace(task, series=plain(task.series), future=plain(task.future))
    # It needs one whole window to set itself up, and learns nothing from it.
    longest = max(range(len(task.series)), key=lambda index: len(task.series[index]))
    known = cleaned.future and cleaned.future[longest]
    model.fit(cleaned.series[longest], future_covariates=known, verbose=False)
    model.fit = lambda *_, **__: model
    return _run(model, cleaned)


def _on_clean_data(run: Callable[[Task, int], np.ndarray], task: Task, seed: int) -> np.ndarray:
    """Give a peer what it needs: standardised float32 data without gaps, and enough history."""
    back = task.backs[0]
    least = task.input + task.horizon + back

    def clean(one: TimeSeries) -> tuple[TimeSeries, np.ndarray]:
        frame = one.to_dataframe()
        mean, std = frame[:-back].mean().fillna(0.0), frame[:-back].std()
        std = std.where(std > 1e-9, 1.0)
        filled = ((frame - mean) / std).ffill().fillna(0.0).to_numpy(np.float32)
        own = one.astype("float32").with_values(filled)
        if len(own) < least:
            own = own.prepend_values(filled[:1].repeat(least - len(own), axis=0))
        return own, np.array([mean, std])

    series, moments = zip(*map(clean, task.series), strict=True)
    series = list(series)
    if series[0].has_static_covariates:
        series = StaticCovariatesTransformer().fit_transform(series)
    future = task.future and [clean(one)[0] for one in task.future]
    found = np.sort(run(replace(task, series=series, future=future), seed), axis=-1)
    mean, std = np.array(moments).swapaxes(0, 1)[:, :, None, :, None]
    return mean + std * found


def _calendar(task: Task) -> dict[str, Any]:
    freq = task.series[0].freq_str
    cycles = {"h": ["hour", "dayofweek"], "D": ["dayofweek", "dayofyear"], "YS-JAN": []}
    return {"cyclic": {"future": names}} if (names := cycles.get(freq, ["month"])) else {}


def tide(task: Task, seed: int) -> np.ndarray:
    """Darts' TiDE with instance norm and the calendar, for 1,500 batches or 30 passes."""
    model = TiDEModel(
        task.input,
        task.horizon,
        likelihood=QuantileRegression(QUANTILES),
        use_reversible_instance_norm=True,
        add_encoders=_calendar(task) or None,
        batch_size=64,
        n_epochs=30,
        random_state=seed,
        pl_trainer_kwargs={"max_steps": TIDE_STEPS, "gradient_clip_val": 1.0},
    )
    return _run(model, task)


def lightgbm(task: Task, seed: int) -> np.ndarray:
    """Darts' LightGBM with the calendar, and a model for each step unless that takes too many."""
    per_step = task.horizon * task.series[0].width <= LIGHTGBM_MODELS
    ahead = list(range(0 if per_step else task.horizon - 1, task.horizon))
    lags = {*range(1, min(task.input, 24) + 1), *range(task.season, task.input + 1, task.season)}
    calendar = _calendar(task)
    model = LightGBMModel(
        lags=sorted(-lag for lag in lags),
        lags_future_covariates=ahead if task.future or calendar else None,
        output_chunk_length=task.horizon,
        multi_models=per_step,
        add_encoders=calendar or None,
        likelihood="quantile",
        quantiles=QUANTILES,
        random_state=seed,
        n_jobs=1,
        verbose=-1,
    )
    return _run(model, task, max_samples_per_ts=max(LIGHTGBM_ROWS // len(task.series), 1))


def seasonal_naive(task: Task, seed: int) -> np.ndarray:
    """The last season again, with a normal interval that widens with each season ahead."""
    found, season, steps = task.blank(), task.season, np.arange(task.horizon)
    for window, back in enumerate(task.backs):
        for index, one in zip(*task.before(back)[:2], strict=True):
            frame = one.to_dataframe()
            last = frame.ffill().bfill().to_numpy()[-season:]
            error = np.sqrt(frame.diff(season).pow(2).mean().fillna(0.0).to_numpy())
            spread = np.sqrt(steps // season + 1)[:, None] * error
            point = last[steps % len(last)]
            found[window, index] = point[..., None] + spread[..., None] * norm.ppf(QUANTILES)
    return found


_fusion = partial(ours, FusionTransformerModel)
_lone = partial(_fusion, members=1)
ENTRANTS: dict[str, Callable[[Task, int], np.ndarray]] = {
    "Chronos-2": chronos,
    "fusion": _fusion,
    "TFT": partial(ours, InterpretableTFTModel),
    "Darts TiDE": partial(_on_clean_data, tide),
    "Darts LightGBM": partial(_on_clean_data, lightgbm),
    "seasonal naive": seasonal_naive,
    "four times the input": partial(_fusion, reach=4),
    "one member": _lone,
    "no calendar": partial(_lone, calendar=False),
    "no linear path": partial(_lone, linear_path=False),
    "no convolutions": partial(_lone, kernel_sizes=()),
    "no gate": partial(_lone, use_gate=False),
    "no channel attention": partial(_lone, use_channel_attention=False),
    "no frequency tokens": partial(_lone, num_frequencies=0),
}
# What each variant is compared with.
VARIANTS = {"four times the input": "fusion", "one member": "fusion"} | {
    name: "one member" for name in ENTRANTS if name.startswith("no ")
}
