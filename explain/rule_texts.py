"""The wording of local rules."""

import math
from collections.abc import Sequence

from darts_ext.explain.neighbourhood import Feature


def typical_step(feature: Feature, spread: float) -> float:
    """Return a round change of the size that was tried, or the switch to a feature's level."""
    return float(f"{spread:.1g}") if feature.level is None else 1 - feature.now


def slope_text(feature: Feature, step: float, subject: str, effect: float) -> str:
    """Say how far one change moves the forecast."""
    change = f"is {feature.level}"
    if feature.level is None:
        change = f"is {_number(feature.now + step, step)} instead of {_number(feature.now, step)}"
    verb = "rises" if effect > 0 else "falls"
    return (
        f"If {_name(feature)} {change}, {subject} {verb} by about {_number(abs(effect), effect)}."
    )


def leaf_text(
    conditions: Sequence[tuple[Feature, float, float, float]],
    subject: str,
    forecast: float,
    spread: float,
) -> str:
    """Say what the forecast is while each feature, of a given spread, lies between two bounds."""
    joined = " and ".join(_condition(*condition) for condition in conditions)
    return f"If {joined}, {subject} is about {_number(forecast, spread)}."


def _condition(feature: Feature, low: float, high: float, spread: float) -> str:
    if feature.level is not None:
        low, high, spread = 100 * low, 100 * high, 100
    limits = {"above": low, "at most": high}
    said = " and ".join(
        f"{word} {_number(limit, spread)}" for word, limit in limits.items() if math.isfinite(limit)
    )
    if feature.level is None:
        return f"{_name(feature)} is {said}"
    if feature.now > 0:
        return f"{_name(feature)} is {feature.level} for {said}% of the time"
    return f"{_name(feature)} is {'' if math.isfinite(low) else 'not '}{feature.level}"


def _name(feature: Feature) -> str:
    """Such as "load at the same time yesterday"."""
    lead = {"same": "at the ", "the": "over "}.get(feature.segment.split(" ")[0], "")
    return f"{feature.variable} {lead}{feature.segment}".rstrip()


def _number(value: float, scale: float) -> str:
    """Round to the second significant digit of `scale`."""
    decimals = 1 - math.floor(math.log10(abs(scale)))
    return f"{round(value, decimals):,.12g}"
