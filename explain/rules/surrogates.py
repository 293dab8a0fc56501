"""The two small models that rules are read from: a sparse line and a three-leaf tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.linear_model import LinearRegression, lars_path
from sklearn.preprocessing import StandardScaler, scale
from sklearn.tree import DecisionTreeRegressor

MOST_RULES = 3
_CANDIDATES = 12
_WORTH_SAYING = 0.02  # of the forecast's variance
Bounds = dict[int, tuple[float, float]]


@dataclass(frozen=True)
class Line:
    """A sum of a few feature `columns` times their `slopes`."""

    columns: list[int]
    slopes: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, values: np.ndarray, forecasts: np.ndarray, preferred: np.ndarray) -> Self:
        """Pick columns with the lasso, `preferred` ones first, and refit without its shrinkage."""
        scaler = StandardScaler()
        features, target = scaler.fit_transform(values), scale(forecasts)
        _, entered, _ = lars_path(features, target, method="lasso", max_iter=_CANDIDATES)
        candidates = np.union1d(entered, np.flatnonzero(preferred)).astype(int)
        shares = np.linalg.lstsq(features[:, candidates], target)[0] ** 2
        order = np.lexsort((-shares, ~preferred[candidates]))
        order = order[shares[order] >= min(_WORTH_SAYING, shares.max())]
        columns = candidates[order[:MOST_RULES]].tolist()
        slopes = LinearRegression().fit(features[:, columns], forecasts).coef_
        slopes = slopes / scaler.scale_[columns]
        return cls(columns, slopes, forecasts.mean() - slopes @ scaler.mean_[columns])

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Map ``(samples, features)`` to ``(samples,)``."""
        return self.intercept + values[:, self.columns] @ self.slopes


@dataclass(frozen=True)
class Tree:
    """The mean forecast in each of a few `leaves`, which bound feature columns: (low, high]."""

    leaves: list[tuple[Bounds, float]]

    @classmethod
    def fit(cls, values: np.ndarray, forecasts: np.ndarray) -> Self:
        """Grow the tree on standardised data, since scikit-learn's trees work in float32."""
        scaler = StandardScaler()
        tree = DecisionTreeRegressor(
            max_leaf_nodes=MOST_RULES,
            min_samples_leaf=0.05,
            min_impurity_decrease=_WORTH_SAYING,
            random_state=0,
        ).fit(scaler.fit_transform(values), scale(forecasts))
        leaves = _leaves(tree.tree_, scaler, 0, {})
        return cls([(own, float(forecasts[_within(own, values)].mean())) for own in leaves])

    @property
    def columns(self) -> list[int]:
        """The features that it splits on."""
        return sorted({column for bounds, _ in self.leaves for column in bounds})

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Map ``(samples, features)`` to ``(samples,)``."""
        return np.sum([mean * _within(bounds, values) for bounds, mean in self.leaves], axis=0)


def _leaves(tree: Any, scaler: StandardScaler, node: int, bounds: Bounds) -> Iterator[Bounds]:
    if tree.children_left[node] < 0:
        yield bounds
        return
    column = int(tree.feature[node])
    cut = scaler.mean_[column] + scaler.scale_[column] * tree.threshold[node]
    low, high = bounds.get(column, (-np.inf, np.inf))
    yield from _leaves(tree, scaler, tree.children_left[node], bounds | {column: (low, cut)})
    yield from _leaves(tree, scaler, tree.children_right[node], bounds | {column: (cut, high)})


def _within(bounds: Bounds, values: np.ndarray) -> np.ndarray:
    inside = np.ones(len(values), dtype=bool)
    for column, (low, high) in bounds.items():
        inside &= (values[:, column] > low) & (values[:, column] <= high)
    return inside
