"""Keeping only part of what training changed, where held-out data shows it to be worth little."""

from torch import Tensor

CHANCE_GAIN = 0.04  # of the error; a gain of this size on held-out data is often lost later
LEAST_SHARE = 0.25  # so that an input which only the network reads still has a say


def kept_share(errors: Tensor, plain_errors: Tensor) -> float:
    """Return the share to keep of a forecast's departure from the closed form.

    The errors are those with all of it and with none. Where they are equal, half is kept.
    """
    gain = float((plain_errors.abs().sum() / errors.abs().sum()).nan_to_num(1.0)) - 1
    return max(1 - CHANCE_GAIN / max(2 * CHANCE_GAIN + gain, CHANCE_GAIN), LEAST_SHARE)
