"""Explanations for any Darts global model, and measures of whether they are true."""

from darts_ext.explain.attribution.importance import Importance
from darts_ext.explain.attribution.values import Attribution, MissingBaselineWarning
from darts_ext.explain.attribution.what_if import WhatIf
from darts_ext.explain.cases.baselines import NoHistoryWarning
from darts_ext.explain.cases.batch import Case
from darts_ext.explain.cases.scenario import Scenario
from darts_ext.explain.drift import Drift, DriftMonitor
from darts_ext.explain.explainer import ForecastExplainer
from darts_ext.explain.health import Finding, Health, HealthCallback
from darts_ext.explain.inside.attention import Attention
from darts_ext.explain.inside.workings import ModelInternals
from darts_ext.explain.report import Report, Summary
from darts_ext.explain.rules.local_rules import LocalRules
from darts_ext.explain.trust.consensus import Consensus
from darts_ext.explain.trust.faithfulness import Faithfulness
from darts_ext.explain.trust.stability import Stability

__all__ = [
    "Attention",
    "Attribution",
    "Case",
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
    "MissingBaselineWarning",
    "ModelInternals",
    "NoHistoryWarning",
    "Report",
    "Scenario",
    "Stability",
    "Summary",
    "WhatIf",
]
