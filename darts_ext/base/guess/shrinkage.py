"""Keeping only part of what training changed, where held-out data shows it to be worth little."""

import math

from torch import Tensor

SMALL_GAIN = 0.04  # of the error; a gain of this size on held-out data is often lost later
CHANCE_GAIN = 0.15  # what luck can give on one window; it falls with the root of their number
LEAST_SHARE = 0.25  # so that an input which only the network reads still has a say
DOUBTED_ERRORS = 2.0  # of the closed form; a network that departs further has seen an event


def kept_share(errors: Tensor, plain_errors: Tensor, separate: float) -> float:
    """Return the share to keep of a forecast's departure from the closed form.

    The errors are those with all of it and with none, from as many forecasts as `separate` ones.
    The share is half where the gain is no more than luck could give.
    """
    ratio = float((plain_errors.abs().sum() / errors.abs().sum()).nan_to_num(1.0))
    gain = ratio - 1 - CHANCE_GAIN / math.sqrt(separate)
    return max(1 - SMALL_GAIN / max(2 * SMALL_GAIN + gain, SMALL_GAIN), LEAST_SHARE)
