"""An alarm for a model that has started to behave differently. It needs no ground truth."""

from darts_ext.explain.drift.monitor import DriftMonitor
from darts_ext.explain.drift.result import Drift

__all__ = ["Drift", "DriftMonitor"]
