"""Backtests of any Darts model, beside the seasonal naive forecast."""

from darts_ext.adapters.backtesting import Forecasts
from darts_ext.evaluation.result import NAIVE, Backtest, compare
from darts_ext.evaluation.run import backtest
from darts_ext.evaluation.split import Split, chronological_split
from darts_ext.evaluation.truth import Truth

__all__ = [
    "NAIVE",
    "Backtest",
    "Forecasts",
    "Split",
    "Truth",
    "backtest",
    "chronological_split",
    "compare",
]
