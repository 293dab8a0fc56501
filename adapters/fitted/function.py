"""A fitted Darts model as a function of its inputs."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from torch import Tensor

from darts_ext.adapters.fitted.data_transformers import ARGUMENTS, Owners, Scaling
from darts_ext.adapters.fitted.families import family_of
from darts_ext.adapters.fitted.flat_inputs import TARGET, FlatInputs
from darts_ext.adapters.fitted.internals import Internals
from darts_ext.adapters.fitted.model_inputs import ModelData
from darts_ext.adapters.fitted.quantity import MEAN, WIDTH, Output

REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "mean": torch.mean,
    "sum": torch.sum,
    "max": torch.amax,
    "min": torch.amin,
}
_BYTES_PER_PASS = 2**27  # of activations kept for a backward pass
_UNMEASURED_ROWS = 16
_SAMPLING = threading.Lock()


class ForecastFunction:
    """The forecast that `predict` makes, from flat inputs, with both in the user's units.

    Several threads may call it at once, also while the model predicts.

    Parameters
    ----------
    model
        Any fitted global model. It is left untouched.
    layout
        The order of the inputs.
    horizons
        The steps to return, from 1.
    components
        The names of the target components to return.
    output
        A quantile, a likelihood parameter's name, ``"mean"`` or ``"interval_width"``.
    reduce
        ``"mean"``, ``"sum"``, ``"max"`` or ``"min"`` over the horizons.
    scaling
        The transformers between the user's data and the model.
    """

    def __init__(
        self,
        model: GlobalForecastingModel,
        layout: FlatInputs,
        horizons: Sequence[int],
        components: Sequence[str],
        output: float | str = 0.5,
        reduce: str | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self._family = family = family_of(model)
        if family.conformal and output not in (0.5, MEAN):
            raise ValueError(
                f"A conformal model's output {output!r} comes from its past errors, not from the "
                "inputs of one forecast. Use output=0.5, or explain the model inside it."
            )
        self.layout, self.horizons, self.components = layout, list(horizons), list(components)
        self.scaling, self.runner = scaling or Scaling(), family.runner(layout)
        self._likelihood = None if family.conformal else family.likelihood
        self._ask(output, reduce)

    @property
    def has_gradients(self) -> bool:
        """Whether the function can be differentiated. Trees, for one, cannot."""
        return self.runner.has_gradients

    @property
    def batches_gradients(self) -> bool:
        """Whether its backward pass is known to work for several outputs at once."""
        return self.runner.batches_gradients

    @property
    def has_internals(self) -> bool:
        """Whether `internals` works."""
        return self.runner.has_internals

    @property
    def reads_gaps(self) -> bool:
        """Whether the model is made for data with missing values."""
        return self._family.reads_gaps

    @property
    def joint_samples(self) -> bool:
        """Whether `sample` keeps the dependence between steps."""
        return self._family.joint_samples and not self._family.conformal

    @property
    def dtype(self) -> torch.dtype:
        """The precision of the model's arithmetic."""
        return self.runner.dtype

    @property
    def interval(self) -> tuple[float, float] | None:
        """The quantiles at the ends of the model's interval, if it can give them as outputs."""
        try:
            low, high = Output(self._likelihood, WIDTH).interval
        except ValueError:  # a point model, or a distribution with no quantile function
            return None
        return (low, high) if low < high else None

    @property
    def lags(self) -> list[int]:
        """Each horizon's distance from the origin."""
        return [horizon - 1 + self.layout.shape.shift for horizon in self.horizons]

    @property
    def shape(self) -> tuple[int, int]:
        """The number of horizons and of components in a result."""
        return 1 if self.reduce else len(self.horizons), len(self.components)

    def __call__(self, inputs: Tensor, series: Owners = 0) -> Tensor:
        """Map ``(rows, inputs)`` to ``(rows, horizons, components)``, in one pass.

        `series`, one number or one per row, picks the transformers' parameters.
        """
        scaled, to_user = self._scaled(inputs, series), partial(self.scaling.to_user, series=series)
        if self.output.is_point:
            return self.select(to_user(self.runner.point(scaled)))
        return self.select(self.output.read(self.runner.raw(scaled), to_user))

    def select(self, values: Tensor) -> Tensor:
        """Keep the chosen horizons and components of ``(..., steps, every component)``."""
        columns = [self.layout.names[TARGET].index(name) for name in self.components]
        chosen = values[..., [horizon - 1 for horizon in self.horizons], :][..., columns]
        return REDUCTIONS[self.reduce](chosen, -2, keepdim=True) if self.reduce else chosen

    def asking(self, **changes: Any) -> ForecastFunction:
        """Return the same function with other `horizons`, `components`, `output` or `reduce`."""
        twin = copy.copy(self)
        twin.horizons = list(changes.pop("horizons", self.horizons))
        twin.components = list(changes.pop("components", self.components))
        current: dict[str, Any] = {"output": self.output.choice, "reduce": self.reduce}
        twin._ask(**current | changes)
        return twin

    def as_read(self, inputs: Tensor, series: Owners = 0) -> Tensor:
        """Return ``(rows, inputs)`` with NaN for the glitches that the model ignores."""
        if not self.reads_gaps:
            return inputs
        return inputs.masked_fill(self.runner.ignored(self._scaled(inputs, series)), torch.nan)

    def internals(self, inputs: Tensor, series: Owners = 0) -> Internals:
        """Return what the network does on its first pass over ``(rows, inputs)``."""
        return self.runner.internals(self._scaled(inputs, series))

    def shapley(self, inputs: Tensor, baselines: Tensor, gap: Tensor, series: int) -> Tensor | None:
        """Return one forecast's exact Shapley values, or None where they have to be sampled.

        They are exact for LightGBM, if the explained number is linear in the sum of its trees.

        Parameters
        ----------
        inputs, baselines
            ``(inputs,)`` and ``(baselines, inputs)``.
        gap
            The forecast less the baselines' mean forecast, ``(horizons, components)``.
        series
            Picks the transformers' parameters.

        Returns
        -------
        torch.Tensor or None
            ``(horizons, components, inputs)``.
        """
        if self.has_gradients or self.reduce in ("max", "min"):
            return None
        scaled, point = (
            self._scaled(torch.cat([inputs[None], baselines]), series),
            self.output.is_point,
        )
        if (parts := self.runner.shapley(scaled[0], scaled[1:], point)) is None:
            return None
        to_user = partial(self.scaling.to_user, series=series)
        raw = torch.cat([parts, torch.zeros_like(parts[:1])])
        read = self.select(to_user(raw[..., 0]) if point else self.output.read(raw, to_user))
        values, zero = read[:-1] - read[-1], read[-1]
        # Behind a transformer that is not linear, such as a logarithm, they do not add up.
        allowed = 1e-6 * values.abs().sum(0) + 1e-9 * (zero.abs() + gap.abs().max())
        return values.permute(1, 2, 0) if ((values.sum(0) - gap).abs() <= allowed).all() else None

    def sample(
        self, data: ModelData, series: Sequence[int], count: int, seed: int
    ) -> Tensor | None:
        """Draw forecasts with one call to `predict`, from the end of each target in `data`.

        `data` is as the user has it, and `series` picks each target's transformers. The result is
        ``(targets, steps, every component, count)``, or None for a model without a distribution.
        """
        if not self._family.is_probabilistic:
            return None
        given = {
            ARGUMENTS[kind]: self.scaling.apply(kind, many, series)
            for kind, many in data.by_kind().items()
        }
        conformal, options = self._family.conformal, {"verbose": False, "show_warnings": False}
        wanted = {"predict_likelihood_parameters": True} if conformal else {"num_samples": count}
        with _global_generators():
            predict = partial(self._family.twin().predict, random_state=seed, **options, **wanted)
            values = np.stack([one.all_values() for one in predict(self.layout.steps, **given)])
        if conformal:  # evenly spaced draws, whose quantiles are the model's without noise
            known = values.reshape(*values.shape[:2], -1, len(conformal.quantiles))
            spread = partial(np.interp, np.linspace(0, 1, count), conformal.quantiles)
            values = np.apply_along_axis(spread, -1, known)
        draws = torch.from_numpy(values).double()
        return self.scaling.to_user(draws.mT, np.asarray(series)).mT

    def rows_per_pass(self, inputs: Tensor, series: Owners = 0) -> int:
        """Measure, on one ``(inputs,)`` vector, how many rows fit in a pass's memory budget."""
        kept: dict[int, Tensor] = {}

        def keep(saved: Tensor) -> None:
            if saved.requires_grad:
                kept[saved.untyped_storage().data_ptr()] = saved

        scaled = self._scaled(inputs[None], series).clone().requires_grad_()
        try:
            with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
                self.runner.point(scaled)
        except RuntimeError:  # a model that cannot be traced can still be perturbed
            return _UNMEASURED_ROWS
        size = sum(kept.pop(key).untyped_storage().nbytes() for key in list(kept)) + inputs.nbytes
        # A power of two, so that the batches are the same whichever window was measured.
        return min(self.runner.most_rows, 2 ** (max(_BYTES_PER_PASS // size, 1).bit_length() - 1))

    def copy(self) -> ForecastFunction:
        """Return the same function, for a thread that should not wait for the others."""
        twin = copy.copy(self)
        twin.runner = self.runner.copy()
        return twin

    def _ask(self, output: float | str, reduce: str | None) -> None:
        if reduce not in (None, *REDUCTIONS):
            raise ValueError(f"`reduce` must be None or one of {list(REDUCTIONS)}, not {reduce!r}.")
        self.output, self.reduce = Output(self._likelihood, output), reduce

    def _scaled(self, inputs: Tensor, series: Owners) -> Tensor:
        if not self.scaling.transformers:
            return inputs
        to_model = partial(self.scaling.to_model, series=series, rounded=not self.has_gradients)
        parts = self.layout.split(inputs)
        return self.layout.join({kind: to_model(kind, part) for kind, part in parts.items()})


@contextmanager
def _global_generators() -> Iterator[None]:
    """Darts samples by seeding the global generators, and does not put NumPy's back."""
    with _SAMPLING:
        state = np.random.get_state()  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
