"""Keeping only part of what training changed, where held-out data shows it to be worth little."""

import math

from torch import Tensor

CLEAR_GAIN = 0.05  # of the closed form's error; a smaller one often turns into a loss later
CHANCE_GAIN = 0.25  # what luck can give on one window; it falls with the root of their number
LEAST_SHARE = 0.25


def kept_share(errors: Tensor, plain_errors: Tensor, separate: float) -> float:
    """Return the share to keep of a forecast's departure from the closed form.

    The errors are those with all of it and with none, from as many forecasts as `separate` ones.
    """
    gain = 1 - errors.abs().sum() / plain_errors.abs().sum()
    clear = max(CLEAR_GAIN, CHANCE_GAIN / math.sqrt(separate))
    return float((gain / clear).nan_to_num(0.0).clamp(LEAST_SHARE, 1.0))
