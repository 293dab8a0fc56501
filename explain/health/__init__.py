"""Checks for faults that a falling loss does not show."""

from darts_ext.explain.health.callback import HealthCallback
from darts_ext.explain.health.result import Finding, Health

__all__ = ["Finding", "Health", "HealthCallback"]
