"""Simulated data whose true effects are known."""

from darts_ext.datasets.load import SimulatedLoad, simulate_load

__all__ = ["SimulatedLoad", "simulate_load"]
