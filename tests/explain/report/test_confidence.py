import numpy as np
import pytest

from darts_ext.explain.report.confidence import judge
from darts_ext.explain.report.drivers import Driver

AGREED = [(10, 11), (-5, -5)]


def judged(pairs, error=0.0, width=0.1, **checks):
    total = sum(abs(effect) for effect, _ in pairs)
    drivers = [Driver("x", *pair, abs(pair[0]) / total) for pair in pairs]
    return judge(drivers, error, 0.1, width, **checks)


@pytest.mark.parametrize(
    ("pairs", "checks", "verdict"),
    [
        (AGREED, {}, "confirmed"),
        (AGREED, {"share_a_segment": False}, "tentative"),
        (AGREED, {"beats_random": False}, "unreliable"),
        (AGREED, {"error": 2.0}, "unreliable"),
        ([(10, 10), (-5, 3)], {}, "tentative"),
        ([(10, 1), (-5, 5)], {}, "unreliable"),
        ([(10, -1), *[(9, 9)] * 9], {}, "unreliable"),
        ([(10, 3), *[(9, 9)] * 9], {}, "tentative"),
        ([(0.01, -0.01)], {}, "confirmed"),
        ([(0.01, 30)], {}, "unreliable"),
    ],
)
def test_each_failed_check_lowers_the_verdict(pairs, checks, verdict):
    assert judged(pairs, **checks).explanation == verdict


def test_an_interval_is_judged_against_the_range_of_the_series():
    widths = [judged(AGREED, width=width).interval for width in (0.2, 0.6, 1.0, np.nan)]
    assert widths == ["narrow", "moderate", "wide", "unknown"]
