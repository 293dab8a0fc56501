"""Intervals that need samples: of an average, a sum, a peak or a total, and past the chunk."""

from dataclasses import replace

import numpy as np
import torch

from darts_ext.adapters.fitted.flat_inputs import TARGET
from darts_ext.adapters.fitted.function import REDUCTIONS
from darts_ext.explain.cases.request import Request

_SAMPLES, _FEWEST_SAMPLES, _MOST_NUMBERS = 1000, 100, 2**22
_CASES_PER_CALL = 16


class Intervals:
    """The intervals of a request's forecasts.

    Attributes
    ----------
    levels
        The quantiles at their ends.
    exact
        For how many steps the model gives those quantiles itself. Later ones come from samples.
    """

    def __init__(self, request: Request, comparison: str) -> None:
        self.request, function = request, request.function
        conformal = getattr(request.sources.model, "quantiles", (0.1, 0.9))
        self.levels = function.interval or (conformal[0], conformal[-1])
        self.exact = request.layout.shape.output if function.interval else 0
        self._can_sample = comparison != "what_if"  # `predict` knows only the real inputs

    def of_cases(self, curves: np.ndarray, shown: set[int]) -> dict[int, np.ndarray]:
        """Fill in the `curves` of `measure`, and return the joint bounds of the `shown` cases."""
        function, bounds = self.request.function, {}
        curves[:, self.exact :, :, -2:] = np.nan
        wanted = shown if function.joint_samples and len(function.horizons) > 1 else set()
        cases = np.array(sorted(wanted if self.exact >= curves.shape[1] else range(len(curves))))
        for first in range(0, len(cases), _CASES_PER_CALL):
            if (samples := self._sample(cases[first:][:_CASES_PER_CALL])) is None:
                break
            for case, own in zip(cases[first:], samples, strict=False):
                curves[case, self.exact :, :, -2:] = self._ends(own)[self.exact :]
                if case in wanted:
                    bounds[case] = self._reduced(own)
        return bounds

    def of_total(self, curve: np.ndarray, cases: np.ndarray) -> np.ndarray | None:
        """Do the same for the sum of some cases, whose `curve` holds the sums of their bounds."""
        if not self.request.function.joint_samples or (samples := self._sample(cases)) is None:
            return None
        curve[..., -2:] = self._ends(samples.sum(0))
        return self._reduced(samples.sum(0))

    def _sample(self, cases: np.ndarray) -> torch.Tensor | None:
        """``(cases, steps, components, samples)``, from one call to `predict`."""
        if not self._can_sample:
            return None
        request, layout, series = self.request, self.request.layout, self.request.series[cases]
        data = request.foreground.take(series.tolist())
        cut = [
            one[: int(end)] for one, end in zip(data.series, request.positions[cases], strict=True)
        ]
        count = _MOST_NUMBERS // (len(cases) * len(layout))
        count, seed = min(max(count, _FEWEST_SAMPLES), _SAMPLES), request.sources.random_state
        samples = request.function.sample(replace(data, series=cut), series.tolist(), count, seed)
        asked = [layout.names[TARGET].index(name) for name in request.function.components]
        return None if samples is None else samples[:, :, asked]

    def _reduced(self, samples: torch.Tensor) -> np.ndarray:
        function = self.request.function
        steps = samples[[horizon - 1 for horizon in function.horizons]]
        return self._ends(REDUCTIONS[function.reduce or "mean"](steps, 0))

    def _ends(self, samples: torch.Tensor) -> np.ndarray:
        return np.moveaxis(np.quantile(samples.numpy(), self.levels, axis=-1), 0, -1)
