"""The one object that users need to explain a model. It documents, and hands the work on."""

import copy
import os
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.typing import TimeSeriesLike

from darts_ext.adapters.fitted.model_data import check_fitted
from darts_ext.evaluation import Backtest
from darts_ext.explain.attribution.importance import Importance, importance
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.attribution.what_if import WhatIf, what_if
from darts_ext.explain.cases.planned import Cases
from darts_ext.explain.cases.request import Request, of_backtest, split_options
from darts_ext.explain.cases.selection import Origins, Time, listed
from darts_ext.explain.cases.sources import Sources
from darts_ext.explain.health.checkup import run_checks
from darts_ext.explain.health.evidence import Evidence
from darts_ext.explain.health.verdict import Health
from darts_ext.explain.inside.attention import Attention, attention, has_attention
from darts_ext.explain.inside.workings import ModelInternals, internals
from darts_ext.explain.report import Report
from darts_ext.explain.report.build import default_title, summarise_all
from darts_ext.explain.rules.local_rules import LocalRules, local_rules
from darts_ext.explain.trust.consensus import Consensus, consensus
from darts_ext.explain.trust.faithfulness import Faithfulness, faithfulness
from darts_ext.explain.trust.stability import Stability
from darts_ext.explain.words.naming import Labels, Naming, Units
from darts_ext.support.files import atomic_write

# For what reads no baseline: this one needs no earlier history.
_NO_BASELINE: dict[str, Any] = {"baseline": "window_mean"}


class ForecastExplainer:
    """Say why a fitted Darts torch model forecasts what it does.

    The model, its mode and the global random state are left as they were.

    Parameters
    ----------
    model
        One of this package's models, or any of Darts' own torch models.
    background_series, background_past_covariates, background_future_covariates
        Where baselines come from. By default the training data, if the model kept it, and else
        the history of the series being explained.
    data_transformers
        Fitted transformers that stand in front of the model, under the keys ``"series"``,
        ``"past_covariates"`` and ``"future_covariates"``. All data is then passed, and all results
        come back, in the original units.
    random_state
        Seeds the choice of baseline windows and any sampling.
    n_jobs
        Workers that share the origins and series, on joblib's current backend.

    Examples
    --------
    >>> from darts.models import TiDEModel
    >>> from darts.utils.timeseries_generation import sine_timeseries
    >>> model = TiDEModel(24, 6, n_epochs=1).fit(sine_timeseries(length=200), verbose=False)
    >>> ForecastExplainer(model).explain().by_variable().shape
    (6, 1)
    """

    def __init__(
        self,
        model: TorchForecastingModel,
        background_series: TimeSeriesLike | None = None,
        background_past_covariates: TimeSeriesLike | None = None,
        background_future_covariates: TimeSeriesLike | None = None,
        *,
        data_transformers: dict[str, Any] | None = None,
        random_state: int = 0,
        n_jobs: int = 1,
    ) -> None:
        check_fitted(model)
        if not isinstance(random_state, int | np.integer) or random_state < 0:
            raise ValueError(f"`random_state` must be an integer from 0, not {random_state!r}.")
        background = background_series, background_past_covariates, background_future_covariates
        self.sources = Sources(model, background, data_transformers)
        self.random_state, self.n_jobs = random_state, n_jobs

    @property
    def model(self) -> TorchForecastingModel:
        """The model that is explained."""
        return self.sources.model

    def explain(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        method: str = "integrated_gradients",
        baseline: Time = "usual",
        output: float | str = 0.5,
        by: str | None = None,
        reduce: str | None = None,
        **options: Any,
    ) -> Attribution:
        """Attribute forecasts to the inputs that they were made from.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            The data to forecast from, as for `predict`. By default the background.
        horizons
            Forecast steps, from 1. By default each step of the output chunk. The forecast is that
            of ``predict(max(horizons))``.
        target_components
            By default all.
        origins
            The first time after an input window; several of them; or a list for each series. By
            default the one that `predict` uses. ``"backtest"`` spreads about 50 over the last
            quarter of the data.
        method
            ``"integrated_gradients"``, ``"occlusion"`` or ``"shapley"``.
        baseline
            What to compare with: ``"usual"``, ``"usual_weekday"``, ``"any_time"``,
            ``"window_mean"``, ``"training_mean"``, or another origin.
        output
            A quantile, a likelihood parameter's name, or ``"interval_width"``. 0.5 is the point
            forecast of any model.
        by
            ``"step"``, ``"patch"`` or ``"variable"``: the inputs that are treated as one. A
            group's value is split over its members.
        reduce
            ``"mean"`` explains the average over the horizons, at the cost of one.
        **options
            The method's own, such as `patch_length`, `fill`, `n_samples` or `tolerance`.
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = {"origins": origins, "baseline": baseline, "output": output, "reduce": reduce}
        cases = self.cases(*data, horizons, target_components, **request)
        return Attribution.from_cases(cases, method, by=by, **options)

    def importance(self, *data: Any, **request: Any) -> Importance:
        """Average the size of the attributions over a backtest, by variable, lag and horizon.

        Memory does not grow with the number of origins.

        Parameters
        ----------
        *data, **request
            As in `explain`, with ``origins="backtest"`` by default. A `Backtest` in place of the
            data stands for all its forecasts.
        """
        if data and isinstance(data[0], Backtest):
            data, request = data[1:], of_backtest(data[0]) | request
        request, options = split_options({"origins": "backtest"} | request)
        return importance(self.cases(*data, **request), **options)

    def what_if(
        self,
        variable: str,
        *data: Any,
        values: Sequence[Any] | None = None,
        mode: str = "set",
        lags: Sequence[int] | None = None,
        **request: Any,
    ) -> WhatIf:
        """Forecast again with one covariate changed, and everything else as it is.

        Parameters
        ----------
        variable
            A past, future or static covariate.
        *data, **request
            The data, `horizons`, `target_components`, `origins` and `output`, as in `explain`.
        values
            By default a grid over the range that the data holds, or each category.
        mode
            ``"set"`` the covariate to each value, or ``"add"`` each value to it.
        lags
            Where to change it. By default a future covariate from the origin on, and any other
            throughout.
        """
        cases = self.cases(*data, **(_NO_BASELINE | request))
        return what_if(cases, variable, values, mode, lags)

    def stability(
        self, models: Sequence[TorchForecastingModel], *data: Any, **request: Any
    ) -> Stability:
        """Explain the same forecasts for this model and others, and judge whether they agree.

        Parameters
        ----------
        models
            Models like this one, trained from other seeds.
        *data, **request
            As in `explain`.
        """
        results = []
        for model in [self.model, *(other for other in listed(models) if other is not self.model)]:
            check_fitted(model)
            twin = copy.copy(self)
            twin.sources = replace(self.sources, model=model)
            results.append(twin.explain(*data, **request))
        return Stability(results)

    def attention(self, *data: Any, **request: Any) -> Attention:
        """Read where the network looks. It works for this package's models and Darts' `TFTModel`.

        Parameters
        ----------
        *data, **request
            The data, `horizons`, `target_components` and `origins`, as in `explain`.
        """
        return attention(self.cases(*data, **(_NO_BASELINE | request)))

    def internals(self, *data: Any, **request: Any) -> ModelInternals:
        """Read the gates, frequencies, selection weights and linear share, where there are any.

        Parameters
        ----------
        *data, **request
            As in `attention`.
        """
        return internals(self.cases(*data, **(_NO_BASELINE | request)))

    def faithfulness(
        self,
        *data: Any,
        against: str = "forecast",
        methods: str | Sequence[str] | None = None,
        attributions: Attribution | Sequence[Attribution] = (),
        fillings: Sequence[str] = ("baseline", "mean"),
        up_to: float = 0.3,
        steps: int = 6,
        **request: Any,
    ) -> Faithfulness:
        """Remove the inputs that each method ranks highest, and measure what that does (AOPC).

        Parameters
        ----------
        *data, **request
            The data, outputs, `origins`, `baseline` and `reduce`, as in `explain`.
        against
            Measure the change in the ``"forecast"``, or the rise in its absolute ``"error"``.
            The second leaves out origins whose outcome is unknown.
        methods
            By default integrated gradients and occlusion, or none if `attributions` are given.
        attributions
            Results of `explain` for the same forecasts, to score without computing them again.
        fillings
            What replaces an input: its ``"baseline"`` value, its variable's ``"mean"`` in the
            window, or an ``"interpolation"`` across its patch.
        up_to, steps
            The largest share of the inputs to remove, and in how many steps.
        """
        cases = self.cases(*data, **request)
        return faithfulness(cases, attributions, methods, against, fillings, up_to, steps)

    def consensus(self, *data: Any, **request: Any) -> Consensus:
        """Name the segments that lead by integrated gradients, by occlusion, or by both.

        Parameters
        ----------
        *data, **request
            The data, outputs, `origins` and `baseline`, as in `explain`. Horizons are averaged.
        """
        cases = self.cases(*data, **({"reduce": "mean"} | request))
        gradients = Attribution.from_cases(cases)
        occlusion = Attribution.from_cases(cases, "occlusion")
        return consensus(gradients, occlusion, attention(cases) if has_attention(cases) else None)

    def rules(
        self,
        *data: Any,
        controllable: str | Collection[str] = (),
        n_samples: int = 600,
        units: Units = None,
        labels: Labels = None,
        **request: Any,
    ) -> LocalRules:
        """Describe the model near one forecast in at most three sentences.

        Parameters
        ----------
        *data, **request
            As in `explain`, for one series and origin. The rules are about the mean over the
            horizons of the first of `target_components`.
        controllable
            Covariates that the reader can change. Rules about them come first.
        n_samples
            Perturbed windows, a quarter of which are held out.
        units, labels
            As in `report`.
        """
        if len(cases := self.cases(*data, **request)) > 1:
            raise ValueError("Rules hold near one forecast only. Pass one series and one origin.")
        return local_rules(cases, 0, None, controllable, n_samples, Naming(cases, units, labels))

    def explain_worst(self, backtest: Backtest, n: int = 3, **options: Any) -> Attribution:
        """Explain the forecasts that `backtest.worst(n)` lists, in order of series and time.

        Parameters
        ----------
        backtest
            A backtest of this model, or a comparison that starts with one.
        n
            How many forecasts, at most.
        **options
            The other arguments of `explain`.
        """
        return self.explain(**(of_backtest(backtest, backtest.worst(n)) | options))

    def health(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
    ) -> Health:
        """Check the model and its covariates for faults, each with evidence and a remedy.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`. What follows the training period is checked, if there is any.
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        front, behind = self.sources.data(data)
        return run_checks(Evidence(self, front, training=self.sources.training() or behind))

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        baseline: Time = "usual",
        method: str = "integrated_gradients",
        title: str | None = None,
        units: Units = None,
        labels: Labels = None,
        series_names: Sequence[str] | None = None,
        controllable: str | Collection[str] = (),
        details: int = 3,
        backtest: Backtest | None = None,
        health: bool = True,
    ) -> Report:
        """Write one offline page that says why, and how far that can be trusted.

        Parameters
        ----------
        path
            An HTML file or, ending in ``.json``, the findings. None writes nothing.
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, baseline
            As in `explain`. The report explains each forecast's mean over `horizons`.
        method
            ``"integrated_gradients"``, or ``"shapley"`` for a model without gradients.
        title
            The heading.
        units
            The target's unit, or a unit for each of some variables.
        labels
            The text of a categorical covariate's codes, such as ``{"state": {0: "idle"}}``.
        series_names
            One for each series. By default the text in its static covariates, its own name or its
            position.
        controllable
            As in `rules`.
        details
            How many forecasts to show in full: those furthest from their baseline. The rest get a
            row in a table.
        backtest
            A backtest of this model, shown as its track record.
        health
            Whether to run the health check.
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = {"target_components": target_components, "origins": origins, "baseline": baseline}
        ask = partial(self.cases, *data, horizons, **request)
        # Opened first, so that a wrong path is refused before the work.
        with nullcontext() if path is None else atomic_write(path) as scratch:
            attribution, forecasts = summarise_all(
                ask, method, units, labels, series_names, controllable, details
            )
            report = Report(
                title or default_title(attribution),
                type(self.model).__name__,
                forecasts,
                attribution,
                self.health(*data) if health else None,
                backtest,
            )
            if scratch:
                report.save(scratch)
        return report

    def cases(self, *data: Any, **request: Any) -> Cases:
        """Resolve a request to one `Case` per series and origin, for analyses of your own.

        Parameters
        ----------
        *data, **request
            The data, outputs, `origins`, `baseline` and `reduce`, as in `explain`.
        """
        return Cases(self.sources, Request(*data, **request), self.random_state, self.n_jobs)
