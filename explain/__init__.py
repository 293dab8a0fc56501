"""Explanations for any Darts torch model, and measures of whether they are true."""

from darts_ext.explain.attribution import Attribution
from darts_ext.explain.explainer import ForecastExplainer

__all__ = [
    "Attribution",
    "ForecastExplainer",
]
