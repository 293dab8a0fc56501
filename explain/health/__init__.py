"""Checks for faults that a falling loss does not show."""

from darts_ext.explain.health.callback import HealthCallback
from darts_ext.explain.health.verdict import Finding, Health

__all__ = ["Finding", "Health", "HealthCallback"]
