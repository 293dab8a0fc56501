"""Explanations for any Darts torch model, and measures of whether they are true."""

from darts_ext.explain.attention import Attention
from darts_ext.explain.attribution import Attribution
from darts_ext.explain.consensus import Consensus
from darts_ext.explain.drift import Drift, DriftMonitor
from darts_ext.explain.explainer import ForecastExplainer
from darts_ext.explain.faithfulness import Faithfulness
from darts_ext.explain.health import Finding, Health, HealthCallback
from darts_ext.explain.importance import Importance
from darts_ext.explain.internals import ModelInternals
from darts_ext.explain.report import Report
from darts_ext.explain.rules import LocalRules
from darts_ext.explain.stability import Stability
from darts_ext.explain.what_if import WhatIf

__all__ = [
    "Attention",
    "Attribution",
    "Consensus",
    "Drift",
    "DriftMonitor",
    "Faithfulness",
    "Finding",
    "ForecastExplainer",
    "Health",
    "HealthCallback",
    "Importance",
    "LocalRules",
    "ModelInternals",
    "Report",
    "Stability",
    "WhatIf",
]
