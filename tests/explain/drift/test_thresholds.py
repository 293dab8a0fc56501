import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from darts_ext.explain.drift.thresholds import ERROR, Reference, Threshold, memory


def persistent(rng, length, kept):
    return lfilter([1], [1, -kept], rng.standard_t(4, length + 200))[200:]


@pytest.mark.parametrize("kept", [0.0, 0.8, 0.95])
def test_the_stated_rate_holds_for_autocorrelated_heavy_tailed_scores(kept):
    rng, stated, seen = np.random.default_rng(0), [], []
    for _ in range(200):
        threshold = Threshold.of(np.abs(persistent(rng, 1000, kept)), None, overlap=1)
        stated.append(threshold.rate)
        seen.append((np.abs(persistent(rng, 1000, kept)) > threshold.level).mean())
    assert 0.1 * np.mean(stated) < np.mean(seen) < 1.05 * np.mean(stated)


def test_the_memory_of_an_autoregression_is_recovered():
    values = persistent(np.random.default_rng(0), 100_000, 0.8)
    assert memory(values) == pytest.approx(1.8 / 0.2, rel=0.1)


def test_a_rate_that_the_reference_cannot_vouch_for_is_refused():
    scores = np.random.default_rng(0).random(200)
    assert Threshold.of(scores, None, overlap=10).rate == pytest.approx(1 / 21)
    with pytest.raises(ValueError, match=r"20 independent stretches.*5\.0 times as long"):
        Threshold.of(scores, 0.01, overlap=10)


def test_the_error_and_the_other_signals_share_the_stated_rate():
    names = [*(("share", str(number)) for number in range(20)), (ERROR, "y")]
    columns = pd.MultiIndex.from_tuples(names, names=["family", "signal"])
    rng, shares = np.random.default_rng(0), []
    for _ in range(10):
        before, after = (pd.DataFrame(rng.gamma(9, size=(1000, 21)), columns=columns) for _ in "ab")
        reference = Reference.of(before, 0.05, 1)
        over = reference.threshold.sizes(reference.deviations(after)) > reference.threshold.level
        shares.append([part.any(axis=1).mean() for part in (over, over["share"], over[ERROR])])
    assert np.mean(shares, axis=0) == pytest.approx([0.05, 0.025, 0.025], abs=0.008)

    before.iloc[500, 0] = 1e4
    assert Reference.of(before, None, 8).threshold.error_level < 4
