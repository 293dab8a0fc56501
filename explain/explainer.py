"""The one object that users need to explain a model. It documents, and hands the work on."""

import os
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.typing import TimeSeriesLike

from darts_ext.adapters.fitted.model_data import check_fitted
from darts_ext.evaluation import Backtest
from darts_ext.explain import methods as attribution_methods
from darts_ext.explain.attribution.importance import Importance, importance, importance_for_error
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.attribution.what_if import WhatIf, in_scenario, what_if
from darts_ext.explain.cases import baselines, questions
from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.scenario import Scenario
from darts_ext.explain.cases.selection import Origins, Time, listed
from darts_ext.explain.cases.sources import Given, Sources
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
from darts_ext.explain.words.keywords import checked
from darts_ext.explain.words.naming import Labels, Naming, Units
from darts_ext.support.files import atomic_write

_OPTIONS = [
    option
    for name in attribution_methods.names()
    for option in attribution_methods.options_of(name)
]


class ForecastExplainer:
    """Say why a fitted Darts model forecasts what it does.

    The model, its mode and the global random state are left as they were. Several threads may
    share one explainer.

    Parameters
    ----------
    model
        One of this package's models, or any of Darts' global models.
    background_series, background_past_covariates, background_future_covariates
        Where baselines come from. By default the history of the series being explained.
    data_transformers
        Fitted transformers that stand in front of the model, under the keys ``"series"``,
        ``"past_covariates"`` and ``"future_covariates"``. All data is then passed, and all results
        come back, in the original units.
    random_state
        Seeds any sampling. Baselines do not depend on it.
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

    @checked()
    def __init__(
        self,
        model: GlobalForecastingModel,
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
        self.sources = Sources(model, background, data_transformers, int(random_state), n_jobs)

    @property
    def model(self) -> GlobalForecastingModel:
        """The model that is explained."""
        return self.sources.model

    @checked(*_OPTIONS)
    def explain(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str | None = None,
        method: str | None = None,
        by: str | None = None,
        **options: Any,
    ) -> Attribution:
        """Attribute forecasts to the inputs that they were made from.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            The data to forecast from, as for `predict`. By default the background, or else the
            training data if the model kept it.
        horizons
            Forecast steps, from 1. By default each step of the output chunk. The forecast is that
            of ``predict(max(horizons))``.
        target_components
            By default all.
        origins
            The first time after an input window; several of them; or a list for each series. By
            default the one that `predict` uses. ``"backtest"`` spreads about 50 over the last
            quarter of the data, and ``"unseen"`` over what follows the training data.
        baseline
            What to compare with: a `Scenario`, another origin, or one of these.

            - ``"usual"``: four windows at the same time of the season, whose mean is nearest to
              that of the last 28 days, 8 weeks or 4 years (by the season's length). Without two
              such windows, or without a season, they stand for the last 28 steps or input length.
            - ``"usual_weekday"``: the same for this time of the week, over the last 8 weeks.
            - ``"any_time"``: the same for the whole history.
            - ``"other_series"``: the same for the other series at this origin.
            - ``"window_mean"``, ``"training_mean"``: each variable held flat.
        output
            A quantile, ``"mean"``, a likelihood parameter's name, or ``"interval_width"``. By
            default 0.5, the point forecast of any model. A sum takes the mean instead if a tenth of
            the steps are zero where they were not a season before, or the other way round.
        reduce
            Explain the ``"mean"``, ``"sum"``, ``"max"`` or ``"min"`` over the horizons, at the cost
            of one horizon. A peak is compared with the baseline's own peak.
        method
            ``"integrated_gradients"``, ``"occlusion"`` or ``"shapley"``. By default the first where
            the model has gradients, and else the last.
        by
            ``"step"``, ``"patch"`` or ``"variable"``: the inputs that are treated as one. A
            group's value is split over its members.
        **options
            The method's own: `patch_length`, `tolerance`, `n_steps`, `n_samples` or `fill`.

        Returns
        -------
        Attribution
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        return Attribution.from_cases(
            questions.against(request, baseline), method, by=by, **options
        )

    @checked()
    def explain_revision(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        previous_origin: Time,
        previous: Scenario | None = None,
        output: float | str | None = None,
        reduce: str | None = None,
    ) -> Attribution:
        """Say why the forecast of some times changed since an earlier forecast of the same times.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            The data as it is known now.
        horizons
            Steps from the new origin. By default those that both output chunks hold, or else the
            whole new one.
        target_components, origins, output, reduce
            As in `explain`, with one origin.
        previous_origin
            The origin of the earlier forecast.
        previous
            The inputs that were different then, such as yesterday's weather forecast.

        Returns
        -------
        Attribution
            Its baseline forecast is the earlier one. `by_variable` splits the change exactly
            between each revised covariate and the ``new observations``.
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        ask = self._asking(data, target_components, origins, output, reduce)
        return _exactly(questions.revision(ask, horizons, previous_origin, previous))

    @checked()
    def explain_miss(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        actual: Scenario | None = None,
        output: float | str | None = None,
        reduce: str | None = None,
    ) -> Attribution:
        """Say why a forecast was wrong.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            The series with what happened, and the covariates that the forecast was made from.
        horizons, target_components, origins, output, reduce
            As in `explain`.
        actual
            The inputs as they turned out, such as the observed weather.

        Returns
        -------
        Attribution
            Its baseline forecast is what happened. `by_variable` splits forecast minus actual
            between each wrong covariate and ``what remains``; see also `outside_range`.
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        return _exactly(questions.miss(request, actual))

    @checked(*_OPTIONS)
    def explain_worst(
        self,
        backtest: Backtest,
        n: int = 3,
        *,
        actual: Scenario | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str | None = None,
        method: str | None = None,
        by: str | None = None,
        **options: Any,
    ) -> Attribution:
        """Explain the forecasts that `backtest.worst(n)` lists, in order of series and time.

        Parameters
        ----------
        backtest
            A backtest of this model, or a comparison that starts with one.
        n
            How many forecasts, at most.
        actual
            With it, the errors are explained as by `explain_miss`. Without it, the forecasts are.
        horizons, target_components, baseline, output, reduce, method, by, **options
            As in `explain`. The horizons are by default the backtest's.

        Returns
        -------
        Attribution
        """
        data, steps, origins = _of_backtest(backtest, backtest.worst(n))
        steps = steps if horizons is None else horizons
        request = Request(self.sources, data, steps, target_components, origins, output, reduce)
        if actual is not None:
            return _exactly(questions.miss(request, actual))
        return Attribution.from_cases(
            questions.against(request, baseline), method, by=by, **options
        )

    @checked(*_OPTIONS)
    def importance(
        self,
        foreground_series: TimeSeriesLike | Backtest | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        against: str = "forecast",
        baseline: Time | Scenario | None = None,
        output: float | str | None = None,
        reduce: str | None = None,
        method: str | None = None,
        by: str | None = None,
        **options: Any,
    ) -> Importance:
        """Measure what each input does over many forecasts, or what it does for their error.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`. A `Backtest` in place of the series stands for all its forecasts.
        horizons, target_components, output, reduce
            As in `explain`.
        origins
            As in `explain`; by default ``"backtest"``, or ``"unseen"`` against the error.
        against
            ``"forecast"`` averages the size of the attributions. ``"error"`` replaces each variable
            by the baselines' values, and measures the rise in the absolute error. Its interval
            comes from up to 12 blocks of neighbouring origins.
        baseline
            By default ``"any_time"`` with other series' static covariates, so that every input has
            other values to be compared with.
        method, by, **options
            As in `explain`, against the forecast. Integrated gradients get ``tolerance=0.1``.

        Returns
        -------
        Importance
        """
        if against not in ("forecast", "error"):
            raise ValueError(f"`against` must be 'forecast' or 'error', not {against!r}.")
        spread: Origins = "unseen" if against == "error" else "backtest"
        if isinstance(foreground_series, Backtest):
            data, steps, spread = _of_backtest(foreground_series)
            horizons = steps if horizons is None else horizons
        else:
            data = foreground_series, foreground_past_covariates, foreground_future_covariates
        origins = spread if origins is None else origins
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        request = questions.against(request, baselines.anything if baseline is None else baseline)
        if against == "error":
            return importance_for_error(request)
        return importance(request, method, by=by, **options)

    @checked()
    def what_if(
        self,
        variable: str | Scenario,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        output: float | str | None = None,
        reduce: str | None = None,
        values: Sequence[Any] | None = None,
        mode: str = "set",
        lags: Sequence[int] | None = None,
    ) -> WhatIf:
        """Forecast again in a scenario, or with one covariate at each of some values.

        Parameters
        ----------
        variable
            A `Scenario`, or the name of a past, future or static covariate.
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, output, reduce
            As in `explain`.
        values
            For a covariate. By default a grid over the range that the data holds, or each category.
        mode
            ``"set"`` the covariate to each value, or ``"add"`` each value to it.
        lags
            Where to change it. By default a future covariate from the origin on, and any other
            throughout.

        Returns
        -------
        WhatIf
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        if not isinstance(variable, Scenario):
            return what_if(request, variable, values, mode, lags)
        if values is not None or lags is not None or mode != "set":
            raise ValueError(
                "A Scenario holds its own changes. Leave out `values`, `mode` and `lags`."
            )
        return in_scenario(questions.against(request, variable), variable.description)

    @checked(*_OPTIONS)
    def stability(
        self,
        models: Sequence[GlobalForecastingModel],
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str | None = None,
        method: str | None = None,
        by: str | None = None,
        **options: Any,
    ) -> Stability:
        """Explain the same forecasts for this model and others, and judge whether they agree.

        Parameters
        ----------
        models
            Models like this one, trained from other seeds.
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, baseline, output, reduce, method, by, **options
            As in `explain`.

        Returns
        -------
        Stability
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        results = []
        for model in [self.model, *(other for other in listed(models) if other is not self.model)]:
            check_fitted(model)
            sources = replace(self.sources, model=model)
            request = Request(sources, data, horizons, target_components, origins, output, reduce)
            request = questions.against(request, baseline)
            results.append(Attribution.from_cases(request, method, by=by, **options))
        return Stability(results)

    @checked()
    def attention(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
    ) -> Attention:
        """Read where the network looks. It works for this package's models and Darts' `TFTModel`.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins
            As in `explain`.

        Returns
        -------
        Attention
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        return attention(Request(self.sources, data, horizons, target_components, origins))

    @checked()
    def internals(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
    ) -> ModelInternals:
        """Read the gates, frequencies, selection weights and linear share, where there are any.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins
            As in `explain`.

        Returns
        -------
        ModelInternals
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        return internals(Request(self.sources, data, horizons, target_components, origins))

    @checked()
    def faithfulness(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str | None = None,
        against: str = "forecast",
        methods: str | Sequence[str] | None = None,
        attributions: Attribution | Sequence[Attribution] = (),
        fillings: Sequence[str] = ("baseline", "mean"),
        up_to: float = 0.3,
        steps: int = 6,
    ) -> Faithfulness:
        """Remove the inputs that each method ranks highest, and measure what that does (AOPC).

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, baseline, output, reduce
            As in `explain`.
        against
            Measure the change in the ``"forecast"``, or the rise in its absolute ``"error"``.
            The second leaves out origins whose outcome is unknown.
        methods
            By default the model's default method and occlusion, or none with `attributions`.
        attributions
            Results of `explain` for the same forecasts, to score without computing them again.
        fillings
            What replaces an input: its ``"baseline"`` value, its variable's ``"mean"`` in the
            window, or an ``"interpolation"`` across its patch.
        up_to, steps
            The largest share of the inputs to remove, and in how many steps.

        Returns
        -------
        Faithfulness
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        request = questions.against(request, baseline)
        return faithfulness(request, attributions, methods, against, fillings, up_to, steps)

    @checked()
    def consensus(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str | None = "mean",
    ) -> Consensus:
        """Name the segments that lead by the model's default method, by occlusion, or by both.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, baseline, output, reduce
            As in `explain`.

        Returns
        -------
        Consensus
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        request = questions.against(request, baseline)
        first, second = (Attribution.from_cases(request, name) for name in (None, "occlusion"))
        return consensus(first, second, attention(request) if has_attention(request) else None)

    @checked()
    def rules(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str | None = None,
        controllable: str | Collection[str] = (),
        n_samples: int = 600,
        units: Units = None,
        labels: Labels = None,
    ) -> LocalRules:
        """Describe the model near one forecast in at most three sentences.

        The rules are about the first of `target_components`, and by default its mean over the
        horizons.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, baseline, output, reduce
            As in `explain`.
        controllable
            Covariates that the reader can change. Rules about them come first.
        n_samples
            Perturbed windows, a quarter of which are held out.
        units, labels
            As in `report`.

        Returns
        -------
        LocalRules
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        if len(request := questions.against(request, baseline)) > 1:
            raise ValueError("Rules hold near one forecast only. Pass one series and one origin.")
        return local_rules(
            request, 0, None, controllable, n_samples, Naming(request, units, labels)
        )

    @checked()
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

        Returns
        -------
        Health
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        front, behind = self.sources.data(data)
        return run_checks(Evidence(self.sources, front, training=self.sources.training() or behind))

    @checked()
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
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str = "mean",
        total: bool = False,
        what_if: Scenario | None = None,
        previous_origin: Time | None = None,
        previous: Scenario | None = None,
        actual: Scenario | None = None,
        method: str | None = None,
        title: str | None = None,
        units: Units = None,
        labels: Labels = None,
        series_names: Sequence[str] | None = None,
        controllable: str | Collection[str] = (),
        details: int = 3,
        backtest: Backtest | None = None,
        importance: Importance | None = None,
        health: bool = True,
    ) -> Report:
        """Write one offline page that says why, and how far that can be trusted.

        Parameters
        ----------
        path
            An HTML file or, ending in ``.json``, the findings. None writes nothing.
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, baseline, reduce
            As in `explain`.
        output
            0.5 or ``"mean"``. By default as in `explain`, where a total counts as a sum.
        total
            Whether to start with the total over the series. With ``reduce="max"`` or ``"min"``, the
            whole report is then about the time of the total's peak.
        what_if
            Report on the forecast in this scenario, against that from the real inputs.
        previous_origin, previous
            Report on a revision, as in `explain_revision`.
        actual
            Report on the error, as in `explain_miss`. ``Scenario()`` says that no input was wrong.
        method
            ``"integrated_gradients"`` or ``"shapley"``; by default as in `explain`.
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
        backtest, importance
            A backtest of this model, shown as its track record, and a result of `importance`.
        health
            Whether to run the health check.

        Returns
        -------
        Report
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        others = [one is not None for one in (what_if, previous_origin, actual)]
        if sum(others) + (baseline != "usual") > 1 or (previous and previous_origin is None):
            raise ValueError(
                "A report answers one question. Pass one of `baseline`, `what_if`, `actual`, or "
                "`previous_origin` with `previous`."
            )
        if output not in (None, 0.5, "mean"):
            raise ValueError(f"A report's `output` must be 0.5 or 'mean', not {output!r}.")
        # Opened first, so that a wrong path is refused before the work.
        with nullcontext() if path is None else atomic_write(path) as scratch:
            ask = self._asking(data, target_components, origins, output, reduce)
            if total and output is None and ask(horizons=horizons).is_intermittent:
                ask = partial(ask, output="mean")
            if previous_origin is not None:
                request = questions.revision(ask, horizons, previous_origin, previous)
            elif actual is not None:
                request = questions.miss(ask(horizons=horizons), actual)
            elif what_if is not None:
                request = questions.supposing(ask(horizons=horizons), what_if)
            else:
                request = questions.against(ask(horizons=horizons), baseline)
            naming = Naming(request, units, labels)
            attribution, forecasts = summarise_all(
                request, method, naming, series_names, controllable, details, total
            )
            report = Report(
                title or default_title(attribution),
                type(self.model).__name__,
                forecasts,
                attribution,
                self.health(*data) if health else None,
                backtest,
                importance,
            )
            if scratch:
                report.save(scratch)
        return report

    @checked()
    def cases(
        self,
        foreground_series: TimeSeriesLike | None = None,
        foreground_past_covariates: TimeSeriesLike | None = None,
        foreground_future_covariates: TimeSeriesLike | None = None,
        horizons: int | Sequence[int] | None = None,
        target_components: str | Sequence[str] | None = None,
        *,
        origins: Origins = None,
        baseline: Time | Scenario = "usual",
        output: float | str | None = None,
        reduce: str | None = None,
    ) -> Request:
        """Resolve a request to one `Case` per series and origin, for analyses of your own.

        Parameters
        ----------
        foreground_series, foreground_past_covariates, foreground_future_covariates
            As in `explain`.
        horizons, target_components, origins, baseline, output, reduce
            As in `explain`.

        Returns
        -------
        Sequence of Case
        """
        data = foreground_series, foreground_past_covariates, foreground_future_covariates
        request = Request(self.sources, data, horizons, target_components, origins, output, reduce)
        return questions.against(request, baseline)

    def _asking(
        self,
        data: Given,
        components: str | Sequence[str] | None,
        origins: Origins,
        output: float | str | None,
        reduce: str | None,
    ) -> partial[Request]:
        """Return what makes a request, given its horizons."""
        ask = partial(Request, self.sources, data)
        return partial(ask, components=components, origins=origins, output=output, reduce=reduce)


def _exactly(request: Request) -> Attribution:
    """Split a change among whole variables, with nothing left over."""
    return Attribution.from_cases(request, "shapley", by="variable")


def _of_backtest(
    backtest: Backtest, rows: pd.DataFrame | None = None
) -> tuple[Given, Sequence[int] | int, Origins]:
    """Return the data, horizons and origins of a backtest's forecasts, or of some `rows`."""
    truth = backtest.truth
    rows = (truth.index.to_frame(index=False) if rows is None else rows).sort_values("origin")
    origins = [pd.Index(rows["origin"][rows["series"] == i]) for i in range(len(truth.series))]
    data = truth.series, backtest.past_covariates, backtest.future_covariates
    return data, range(1, truth.horizon + 1), origins
