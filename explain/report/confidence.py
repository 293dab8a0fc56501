"""How firmly the report may speak of a forecast, and of its explanation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from darts_ext.explain.report.drivers import Driver

Width = Literal["narrow", "moderate", "wide", "unknown"]
Verdict = Literal["confirmed", "tentative", "unreliable"]

# The interval's width, as a share of the range that the target's own values cover.
NARROW_BELOW, WIDE_FROM = 0.4, 0.8
CONFIRMED_FROM, UNRELIABLE_BELOW = 0.8, 0.5
MOST_UNEXPLAINED = 0.05
NAMED_DRIVERS, NAMED_FROM = 3, 0.1
# On the page, where "confirmed" would be read as "the forecast came true".
VERDICTS = {
    "confirmed": "Methods agree",
    "tentative": "Methods differ",
    "unreliable": "Not reliable",
}


@dataclass(frozen=True)
class Confidence:
    """The checks behind the report's wording.

    Attributes
    ----------
    interval
        ``"narrow"``, ``"moderate"``, ``"wide"``, or ``"unknown"`` where there is none.
    explanation
        ``"confirmed"``, ``"tentative"`` or ``"unreliable"``.
    reason
        Why the explanation has that verdict.
    agreement
        The overlap of two methods' effects by driver: 1 if equal, 0 if they share nothing.
    unexplained
        The completeness error, as a share of the effects' total size.
    """

    interval: Width
    explanation: Verdict
    reason: str
    agreement: float
    unexplained: float


def judge(
    drivers: Sequence[Driver],
    completeness_error: float,
    negligible: float,
    relative_width: float,
    beats_random: bool = True,
    share_a_segment: bool = True,
) -> Confidence:
    """Weigh the evidence on one forecast.

    Parameters
    ----------
    drivers
        Largest first.
    completeness_error, negligible
        In the target's units: what the effects fail to add up to, and a size too small to matter.
    relative_width
        The interval's width over the target's own range; NaN where there is no interval.
    beats_random
        False if removing the top-ranked inputs moved the forecast no more than random ones did.
    share_a_segment
        False if the two methods have no leading segment in common.
    """
    first, second = np.array([(driver.effect, driver.occlusion) for driver in drivers]).T
    total, both = np.abs(first).sum(), np.abs(first).sum() + np.abs(second).sum()
    agreement = float(1 - np.abs(first - second).sum() / both) if both else 1.0
    unexplained = float(abs(completeness_error) / (max(total, negligible) or 1))
    named = main_drivers(drivers, negligible)
    verdict: Verdict = "unreliable"
    if max(total, np.abs(second).sum(), abs(completeness_error)) <= negligible:
        verdict, reason = "confirmed", "neither of two methods finds a noticeable effect"
    elif unexplained > MOST_UNEXPLAINED:
        reason = "the effects do not add up to the forecast"
    elif agreement < UNRELIABLE_BELOW or (named and first[0] * second[0] <= 0):
        reason = "two methods disagree on what the model used"
    elif not beats_random:
        reason = "the inputs that it ranks highest matter no more than random ones"
    elif agreement < CONFIRMED_FROM or not share_a_segment or (named and not named[0].confirmed):
        verdict, reason = "tentative", "two methods agree only in part"
    else:
        verdict, reason = "confirmed", "two methods agree"
    return Confidence(_width(relative_width), verdict, reason, agreement, unexplained)


def main_drivers(drivers: Sequence[Driver], negligible: float) -> list[Driver]:
    """Return the few drivers that are large enough to name."""
    large = [driver for driver in drivers[:NAMED_DRIVERS] if abs(driver.effect) > negligible]
    return large[:1] + [driver for driver in large[1:] if driver.share >= NAMED_FROM]


def _width(relative: float) -> Width:
    if np.isnan(relative):
        return "unknown"
    return "narrow" if relative < NARROW_BELOW else "moderate" if relative < WIDE_FROM else "wide"
