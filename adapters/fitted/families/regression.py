"""Regression models: linear regression, forests, LightGBM, XGBoost, CatBoost and the like."""

import re
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
import torch
from darts.models.forecasting.sklearn_model import (
    SKLearnModel,
    SKLearnModelWithCategoricalFeatures,
)
from darts.utils.likelihood_models import sklearn as likelihoods
from darts.utils.likelihood_models.torch import QuantileRegression
from sklearn.linear_model._base import LinearModel
from sklearn.multioutput import MultiOutputRegressor
from torch import Tensor

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.adapters.fitted.families.family import Family, Runner
from darts_ext.adapters.fitted.families.trees import read_trees
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, STATIC, TARGET, FlatInputs
from darts_ext.adapters.fitted.model_inputs import ModelData

# Each kind's key in a model's `lags`, and its tag in the names of the features.
_KEYS = {TARGET: "target", PAST: "past", FUTURE: "future"}
_TAGS = {TARGET: "target", PAST: "pastcov", FUTURE: "futcov"}
_GAUSSIAN_LEVELS = [0.1, 0.5, 0.9]


@dataclass(frozen=True)
class Pass:
    """Where the features of one call to the estimator come from.

    Attributes
    ----------
    target
        Positions in the target's history followed by the forecast so far, step by step.
    others
        Positions in the flat inputs.
    repeated
        How many of the steps that it gives were forecast by the pass before.
    """

    target: Tensor
    others: Tensor
    repeated: int


class Regression(Family):
    """Any `SKLearnModel`."""

    @property
    def shape(self) -> WindowShape:
        model = self.model
        oldest = min(lags[0] for lags in model.lags.values()) - self._lead
        return WindowShape(max(-oldest, 1), model.output_chunk_length, model.output_chunk_shift)

    @property
    def likelihood(self) -> QuantileRegression | None:
        own = self.model.likelihood
        if isinstance(own, likelihoods.QuantileRegression):
            return QuantileRegression(list(own.quantiles))
        is_gaussian = isinstance(own, likelihoods.GaussianLikelihood)
        return QuantileRegression(_GAUSSIAN_LEVELS) if is_gaussian else None

    def schema(self, example: ModelData) -> Schema:
        model = self.model
        rows, statics = model._static_covariates_shape if model.uses_static_covariates else (1, 0)
        widths = {kind: model.input_dim[key] or 0 for kind, key in _KEYS.items()}
        known = {kind: self._trained_names(kind) for kind in _KEYS}
        coded: list[str] = []
        if isinstance(model, SKLearnModelWithCategoricalFeatures):
            coded += model.categorical_past_covariates or []
            coded += model.categorical_future_covariates or []
            coded += model.categorical_static_covariates or []
        return replace(
            self._named(widths | {STATIC: statics}, example, known),
            static_rows=rows,
            categories={name: [] for name in coded},
        )

    def spans(self, n: int) -> dict[str, range]:
        lags, rolled = self.model.lags, max(n - self.model.output_chunk_length, 0)
        return {
            kind: range(lags[key][0] - self._lead, lags[key][-1] + rolled + 1)
            for kind, key in _KEYS.items()
            if kind != TARGET and key in lags
        }

    def unread(self, layout: FlatInputs) -> np.ndarray:
        unread, history = np.ones(len(layout), dtype=bool), layout.places(TARGET).flatten()
        for one in self._passes(layout):
            unread[torch.cat([history[one.target[one.target < len(history)]], one.others])] = False
        return unread

    def runner(self, layout: FlatInputs) -> Runner:
        return EstimatorRunner(self, layout, self._passes(layout))

    @property
    def _lead(self) -> int:
        """Without `multi_models`, the steps before the chunk's last read further back."""
        return 0 if self.model.multi_models else self.model.output_chunk_length - 1

    def _trained_names(self, kind: str) -> list[str]:
        if (specific := self.model.component_lags.get(_KEYS[kind])) is not None:
            return list(specific)
        pattern = re.compile(rf"(.*)_{_TAGS[kind]}_lag-?\d+", re.DOTALL)
        found = map(pattern.fullmatch, self.model.lagged_feature_names)
        return list(dict.fromkeys(match[1] for match in found if match))

    def _features(self, kind: str, width: int) -> tuple[Tensor, Tensor]:
        """Return the lag and the column of one kind's features, in the estimator's order."""
        key, model = _KEYS[kind], self.model
        specific = model.component_lags.get(key)
        by_column = specific.values() if specific else [model.lags.get(key, [])] * width
        pairs = sorted((lag, column) for column, lags in enumerate(by_column) for lag in lags)
        table = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2)
        return table[:, 0], table[:, 1]

    def _passes(self, layout: FlatInputs) -> list[Pass]:
        places = {kind: layout.places(kind) for kind in layout.names}
        statics = places.pop(STATIC, torch.empty(0, 0, dtype=torch.int64)).T.flatten()
        features = {kind: self._features(kind, one.shape[1]) for kind, one in places.items()}
        chunk, passes = self.model.pred_dim, []
        for done in range(0, layout.steps, chunk):
            start = min(done, max(layout.steps - chunk, 0))  # the last pass ends on the last step
            now = layout.shape.input + start - self._lead
            lags, columns = features[TARGET]
            covariates = [
                places[kind][now + own_lags, own_columns]
                for kind, (own_lags, own_columns) in features.items()
                if kind != TARGET
            ]
            target = (now + lags) * places[TARGET].shape[1] + columns
            passes.append(Pass(target, torch.cat([*covariates, statics]), done - start))
        return passes


class EstimatorRunner(Runner):
    """Gathers whole batches of feature rows for the estimator. A linear one is run in torch."""

    most_rows = 8192

    def __init__(self, family: Regression, layout: FlatInputs, passes: list[Pass]) -> None:
        self.model, self.layout, self.passes = family.model, layout, passes
        self.median = family.likelihood.quantiles.index(0.5) if family.likelihood else 0
        self.linear = _linear_map(self.model)
        self.has_gradients = self.batches_gradients = self.linear is not None

    def point(self, inputs: Tensor) -> Tensor:
        return self._roll(inputs, every_quantile=False)[..., 0]

    def raw(self, inputs: Tensor) -> Tensor:
        return self._roll(inputs, every_quantile=True)

    def shapley(self, inputs: Tensor, baselines: Tensor, point: bool) -> Tensor | None:
        history = self.layout.places(TARGET).flatten()
        if any((one.target >= len(history)).any() for one in self.passes):  # a forecast is fed back
            return None
        wanted = _estimators(self.model)[self._wanted(every_quantile=not point)]
        trees = read_trees([part for own in zip(*map(_parts, wanted), strict=True) for part in own])
        if trees is None:
            return None
        pieces, width = [], len(self.layout.names[TARGET])
        for one in self.passes:
            places = torch.cat([history[one.target], one.others])
            values = inputs.new_zeros(len(inputs), trees.outputs)
            found = trees.shapley(inputs[places].numpy(), baselines[:, places].numpy())
            values[places] = torch.from_numpy(found.T)
            pieces.append(
                values.view(len(inputs), self.model.pred_dim, width, -1)[:, one.repeated :]
            )
        return torch.cat(pieces, dim=1)[:, : self.layout.steps]

    def _wanted(self, every_quantile: bool) -> slice:
        return slice(None) if every_quantile else slice(self.median, self.median + 1)

    def _roll(self, inputs: Tensor, every_quantile: bool) -> Tensor:
        target, pieces = self.layout.split(inputs)[TARGET].flatten(1), []
        for one in self.passes:
            features = torch.cat([target[:, one.target], inputs[:, one.others]], dim=1)
            pieces.append(self._estimate(features, every_quantile)[:, one.repeated :])
            fed_back = pieces[-1][..., self.median if every_quantile else 0]
            target = torch.cat([target, fed_back.flatten(1)], dim=1)
        return torch.cat(pieces, dim=1)[:, : self.layout.steps]

    def _estimate(self, features: Tensor, every_quantile: bool) -> Tensor:
        """Map ``(rows, features)`` to ``(rows, steps, components, quantiles)``."""
        shape = len(features), self.model.pred_dim, len(self.layout.names[TARGET]), -1
        wanted = self._wanted(every_quantile)
        if self.linear is not None:
            weights, bias = (part[..., wanted] for part in self.linear)
            return (features @ weights.flatten(1) + bias.flatten()).view(shape)
        rows = features.detach().numpy()
        try:
            values = self._predict(rows, wanted)
        except ValueError:
            # An estimator that refuses gaps gives NaN, as a network does; the caller names the gap.
            if not (gappy := np.isnan(rows).any(axis=1)).any():
                raise
            values = self._predict(np.nan_to_num(rows), wanted)
            values[gappy] = np.nan
        return torch.from_numpy(values).double().reshape(shape)

    def _predict(self, rows: np.ndarray, wanted: slice) -> np.ndarray:
        """Call the estimators directly, since Darts' `_predict` swaps the global random state."""
        model, likelihood = self.model, self.model.likelihood
        samples = model._format_samples(rows)[0]
        if likelihood is None or _has_estimator_per_quantile(model):
            return np.stack([one.predict(samples) for one in _estimators(model)[wanted]], axis=-1)
        values = likelihood.predict(model, samples, 1, predict_likelihood_parameters=True)
        values = values.reshape(len(rows), -1, likelihood.num_parameters)
        if isinstance(likelihood, likelihoods.GaussianLikelihood):  # a mean and a variance
            scores = [NormalDist().inv_cdf(level) for level in _GAUSSIAN_LEVELS]
            values = values[..., :1] + np.sqrt(values[..., 1:]) * scores
        return values[..., wanted]


def _has_estimator_per_quantile(model: SKLearnModel) -> bool:
    return type(model.likelihood) is likelihoods.QuantileRegression


def _estimators(model: SKLearnModel) -> list:
    per_quantile = _has_estimator_per_quantile(model)
    return list(model._model_container.values()) if per_quantile else [model.model]


def _parts(estimator: Any) -> list:
    return estimator.estimators_ if isinstance(estimator, MultiOutputRegressor) else [estimator]


def _linear_map(model: SKLearnModel) -> tuple[Tensor, Tensor] | None:
    """Return ``(features, outputs, quantiles)`` weights and their bias, if the model is linear."""
    weights, biases = [], []
    for estimator in _estimators(model):
        parts = _parts(estimator)
        if not all(isinstance(part, LinearModel) for part in parts):
            return None
        own = [np.atleast_2d(part.coef_) for part in parts]
        weights.append(np.concatenate(own).T)
        intercepts = (np.resize(p.intercept_, len(w)) for p, w in zip(parts, own, strict=True))
        biases.append(np.concatenate(list(intercepts)))
    return torch.tensor(np.stack(weights, -1)).double(), torch.tensor(np.stack(biases, -1)).double()
