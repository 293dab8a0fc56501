"""An alarm for a model that has started to behave differently, or to err more."""

from darts_ext.explain.drift.alarms import Drift
from darts_ext.explain.drift.monitor import DriftMonitor

__all__ = ["Drift", "DriftMonitor"]
