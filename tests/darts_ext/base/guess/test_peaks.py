"""The first guess reads a window's peaks apart from its ordinary values."""

import numpy as np
import torch
from darts import TimeSeries

from darts_ext.base.guess.peaks import with_peaks


def test_a_burst_is_a_peak_and_ordinary_noise_is_not():
    history = 0.2 * torch.randn(1, 100, generator=torch.Generator().manual_seed(0)) - 1
    history[0, 40:45] = 8.0
    same, peaks = with_peaks(history)[0]
    assert same.equal(history[0])
    assert (peaks[40:45] > 8).all()
    assert peaks.abs().median() < 0.01


def test_a_burst_in_the_input_does_not_raise_the_first_guess(tiny):
    rng = np.random.default_rng(0)
    level = 0.1 * rng.normal(size=3000).cumsum()
    bursts = np.convolve(rng.random(3000) < 0.02, [4, 4, 4], "same")
    series = TimeSeries.from_values(level - level.mean() + bursts + rng.normal(0, 0.3, 3000))
    model = tiny(window=(24, 8), optimizer_kwargs={"lr": 0.0}, n_epochs=1).fit(series)
    calm = rng.normal(0, 0.3, 24)
    burst = calm + 4 * np.isin(np.arange(24), [18, 19, 20])
    plain, raised = (model.predict(8, TimeSeries.from_values(x)).values() for x in (calm, burst))
    assert abs((raised - plain).mean()) < 0.15  # The window's mean rises by 0.5.
