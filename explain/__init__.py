"""Explanations for any Darts torch model, and measures of whether they are true."""

from darts_ext.explain.attribution import Attribution
from darts_ext.explain.explainer import ForecastExplainer
from darts_ext.explain.importance import Importance
from darts_ext.explain.stability import Stability
from darts_ext.explain.what_if import WhatIf

__all__ = [
    "Attribution",
    "ForecastExplainer",
    "Importance",
    "Stability",
    "WhatIf",
]
