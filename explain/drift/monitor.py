"""The drift monitor."""

import numpy as np
import pandas as pd
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.typing import TimeSeriesLike
from darts.utils.utils import n_steps_between

from darts_ext.adapters.backtesting import seen_until
from darts_ext.adapters.fitted.model_data import ModelData, is_own, season_of, window_shape
from darts_ext.explain.cases.origins import times_at, usable_positions
from darts_ext.explain.cases.request import Request
from darts_ext.explain.drift.alarms import Drift
from darts_ext.explain.drift.signals import flattery, read_errors, read_signals
from darts_ext.explain.drift.thresholds import Reference
from darts_ext.explain.explainer import ForecastExplainer

_CHECKS_PER_INPUT = 8


class DriftMonitor:
    """Compare how a model treats new data with how it treated a reference period.

    It watches the forecast error wherever the truth is in the data. It also watches signals that
    need no truth: attribution shares and, where the model has them, gate weights, frequency
    components and selection weights. The two kinds share the false-alarm rate.

    Each kind's threshold is a conformal quantile of the reference's scores, each tenth of which is
    scored against the rest. Their autocorrelation gives the number *n* of independent stretches,
    and no rate under 1 / (*n* + 1) is promised for that kind.

    Parameters
    ----------
    model
        A fitted global model, or a `ForecastExplainer` for its transformers.
    reference_series, reference_past_covariates, reference_future_covariates
        A period of normal operation; by default the training data, if the model kept it. Each
        series gets a reference of its own. Errors on training data are too small: this package's
        models correct them by their calibrated interval, and for others they are not watched.
    false_alarm_rate
        The share of checks that may be in alarm while nothing changes. By default 1%, or the
        lowest that the reference is long enough to vouch for.
    stride
        The steps between checks. By default about an eighth of the input, dividing the season.
    window
        The steps over which the signals are averaged. By default a season, which cancels the time
        of day; without a season, half the input.

    Attributes
    ----------
    references
        Each series' usual signals, threshold and false-alarm rate.
    """

    def __init__(
        self,
        model: GlobalForecastingModel | ForecastExplainer,
        reference_series: TimeSeriesLike | None = None,
        reference_past_covariates: TimeSeriesLike | None = None,
        reference_future_covariates: TimeSeriesLike | None = None,
        *,
        false_alarm_rate: float | None = None,
        stride: int | None = None,
        window: int | None = None,
    ) -> None:
        if false_alarm_rate is not None and not 0 < false_alarm_rate < 1:
            raise ValueError(
                f"`false_alarm_rate` is a share, such as 0.01, not {false_alarm_rate}."
            )
        if any(n is not None and (not isinstance(n, int) or n < 1) for n in (stride, window)):
            raise ValueError(f"`stride` and `window` count steps, from 1; got {stride}, {window}.")
        self.explainer = model if isinstance(model, ForecastExplainer) else ForecastExplainer(model)
        data, _ = self.explainer.sources.data(
            (reference_series, reference_past_covariates, reference_future_covariates)
        )
        network, self._freq = self.explainer.model, data.series[0].freq
        season = season_of(network, data)
        self._shape = window_shape(network)
        self.stride = stride or _default_stride(self._shape.input, season)
        window = window or (season if season > 1 else self._shape.input // 2)
        self._averaged = max(1, round(window / self.stride))
        self.window = self._averaged * self.stride
        # New data is checked at the same times of the season as the reference was.
        self._anchors = [one.start_time() for one in data.series]
        self.references = [
            self._calibrate(index, signals, false_alarm_rate)
            for index, signals in enumerate(self._signals(data, is_reference=True))
        ]

    def check(
        self,
        series: TimeSeriesLike,
        past_covariates: TimeSeriesLike | None = None,
        future_covariates: TimeSeriesLike | None = None,
    ) -> Drift:
        """Check every `stride` steps of some data. A check sees nothing from its origin on.

        Parameters
        ----------
        series, past_covariates, future_covariates
            As for `predict`, with the series in the order of the reference. The first check comes
            an input length and a `window` after the start, and the error joins one check later.

        Returns
        -------
        Drift
        """
        data, _ = self.explainer.sources.data((series, past_covariates, future_covariates))
        if len(data.series) != len(self.references) or data.series[0].freq != self._freq:
            raise ValueError(
                f"The reference has {len(self.references)} series of frequency {self._freq}, but "
                f"this data has {len(data.series)} of frequency {data.series[0].freq}. Pass the "
                "same series, in the same order."
            )
        signals = self._signals(data)
        deviations = map(Reference.deviations, self.references, signals, strict=True)
        return Drift(
            pd.concat(dict(enumerate(signals)), names=["series"]),
            pd.concat(dict(enumerate(deviations)), names=["series"]),
            [reference.threshold for reference in self.references],
        )

    def _calibrate(self, index: int, signals: pd.DataFrame, rate: float | None) -> Reference:
        try:
            return Reference.of(signals, rate, self._averaged)
        except ValueError as error:
            raise ValueError(f"Series {index}: {error}") from None

    def _signals(self, data: ModelData, is_reference: bool = False) -> list[pd.DataFrame]:
        """Return each series' signals, averaged over every window that has no check missing."""
        grids, origins = [], []
        for one, anchor, usable in zip(
            data.series, self._anchors, usable_positions(self.explainer.model, data), strict=True
        ):
            offset = n_steps_between(one.start_time(), anchor, self._freq)
            grids.append(grid := usable[(usable + offset) % self.stride == 0])
            origins.append(times_at(one, grid))
        whole = [self._whole_windows(index, grid) for index, grid in enumerate(grids)]
        # The default baseline, the window's own mean, depends on nothing outside the window.
        given = data.series, data.past, data.future
        request = Request(self.explainer.sources, given, origins=origins)
        steps = min(self.stride, self._shape.output)
        behaviour, errors = read_signals(request), read_errors(request, steps)
        if is_reference:
            errors = errors.mul(self._allowance(request, behaviour.index), axis=0)
        # An error counts from the first check at which all of its truth is known.
        delay = -(-(self._shape.shift + steps) // self.stride) * self.stride
        tables = []
        for index, (grid, rows) in enumerate(zip(grids, whole, strict=True)):
            own = request.series == index
            known = errors[own].set_axis(grid + delay).reindex(grid)
            table = behaviour[own].droplevel("series")
            table = pd.concat([table, known.set_axis(table.index)], axis=1)
            means = table.rolling(self._averaged).mean().clip(lower=0)  # rounding can dip below
            tables.append(means.iloc[rows])
        return tables

    def _allowance(self, request: Request, rows: pd.Index) -> np.ndarray:
        """Return the factor from each error of the reference to one on new data, or NaN."""
        model, origins = self.explainer.model, rows.get_level_values("origin")
        seen = seen_until(model, request.foreground.series[0])
        if seen is None or not (learnt := origins <= seen).any():
            return np.ones(len(rows))
        if not (is_own(model) and request.function.interval):
            return np.full(len(rows), np.nan)
        return np.where(learnt, flattery(request.narrowed(np.flatnonzero(learnt))), 1.0)

    def _whole_windows(self, index: int, grid: np.ndarray) -> np.ndarray:
        reach = pd.Series(grid).diff(self._averaged - 1)
        if not len(whole := np.flatnonzero(reach == self.window - self.stride)):
            steps = self._shape.input + self.window
            raise ValueError(
                f"Series {index} allows no check, which takes {steps} steps in a row with their "
                "covariates. Pass more data, or use a shorter `window`."
            )
        return whole


def _default_stride(input_length: int, season: int) -> int:
    longest = max(1, input_length // _CHECKS_PER_INPUT)
    return max(step for step in range(1, longest + 1) if season == 1 or season % step == 0)
