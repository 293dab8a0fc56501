"""From raw windows in the user's units to what a network reads."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.inputs.columns import Columns, Statistics
from darts_ext.base.inputs.gaps import fill_gaps, may_hold
from darts_ext.base.spec import Spec
from darts_ext.layers.network import Variable

SPREAD_FLOOR = 0.2  # of a typical error, so that a flat window still has a scale
FAR_QUIETER = 0.1  # of a typical error; the floor drowns a series that moves less than this
GAUSSIAN_RATIO = 1.25  # of standard deviation to mean deviation
COMPONENT_FEATURES = 4
LEVEL_NOISE = 1.0  # in training, so that an exact level cannot stand in for the date


@dataclass
class Frame:
    """Where each window lies in the user's units: float64 `(batch, 1, components)`."""

    level: Tensor
    spread: Tensor

    def normalise(self, values: Tensor) -> Tensor:
        """Express `(batch, steps, components)` values relative to their window."""
        return (values - self.level) / self.spread


@dataclass
class Prepared:
    """Features with one row per window and target component."""

    frame: Frame
    history: Tensor  # (rows, input)
    gaps: Tensor  # (rows, input)
    past: Tensor  # (rows, input, features)
    future: Tensor  # (rows, input + horizon, features)
    static: Tensor  # (rows, features)
    unit: Tensor  # (rows, 1): the training data's spread over the window's, within bounds


class Examples(NamedTuple):
    """Training rows in time order, for what is solved in closed form."""

    inputs: Prepared
    truth: Tensor  # (rows, horizon), normalised
    weight: Tensor  # (rows, 1), which also restores each row's scale


def to_rows(values: Tensor) -> Tensor:
    """Map `(batch, steps, components, ...)` to `(batch * components, steps, ...)`."""
    return values.transpose(1, 2).flatten(0, 1)


def from_rows(rows: Tensor, components: int) -> Tensor:
    """Undo `to_rows`."""
    return rows.unflatten(0, (-1, components)).transpose(1, 2)


class Preparation(nn.Module):
    """Normalise the target per window and the covariates by training statistics.

    Centring happens in float64, so a large offset costs no precision.
    """

    reach: Tensor

    def __init__(self, spec: Spec, horizon: int, shift: int) -> None:
        super().__init__()
        schema, self.spec = spec.schema, spec
        self.horizon, self.shift, self.components = horizon, shift, len(schema.target)
        self.target = Statistics(self.components)
        self.errors = Statistics(self.components)  # of the seasonal naive error, over the series
        self.past = Columns("past_covariate", schema.past, spec)
        self.future = Columns("future_covariate", schema.future, spec)
        self.static = Columns("static_covariate", schema.static, spec)
        identity = COMPONENT_FEATURES if self.components > 1 else 0
        self.identity = (
            nn.Parameter(0.1 * torch.randn(self.components, identity)) if identity else None
        )
        self.static_features: list[Variable] = [
            *[("derived", "window level")] * 2,
            *[("derived", "target component")] * identity,
            *self.static.features,
        ]
        reach = [spec.known_ahead.get(name, torch.iinfo(torch.int32).max) for name in schema.future]
        self.register_buffer("reach", torch.tensor(reach, dtype=torch.int64), persistent=False)

    @property
    def smallest_error(self) -> Tensor:
        """The typical error of the quietest training series, per component; never 0."""
        constant = 1e-9 * self.target.mean.abs().clamp(min=1.0)
        return torch.where(self.errors.low > 0, self.errors.low, constant)

    def admit(self, error_scales: Tensor) -> None:
        """Lower `smallest_error` for later training data, `(series, components)`, far below it."""
        low = error_scales.where(error_scales > 0, torch.inf).amin(dim=0).to(self.errors.low)
        self.errors.low.copy_(low.where(low < FAR_QUIETER * self.errors.low, self.errors.low))

    def hide_unknown(self, future: Tensor) -> Tensor:
        """Blank the forecast steps' covariates, `(batch, steps, columns)`, beyond their reach."""
        if not self.spec.known_ahead:
            return future
        lag = self.shift + torch.arange(future.shape[1], device=future.device)
        return torch.where(lag[:, None] < self.reach, future, torch.nan)

    def normalise(self, past_target: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Frame]:
        """Return the filled and normalised history `(rows, input)`, its gaps, and its frame."""
        target = past_target.double() - self.target.mean
        gaps = target.isnan()
        if may_hold(gaps):
            target = fill_gaps(target, self.spec.season_length)
        mean = target.mean(dim=1, keepdim=True)
        # A smooth mean deviation, which a spike inflates less than a standard deviation.
        deviation = (target - mean).square() + (SPREAD_FLOOR * self.smallest_error).square()
        spread = GAUSSIAN_RATIO * deviation.sqrt().mean(dim=1, keepdim=True)
        level = target[:, -1:] if self.spec.difference else mean
        history = to_rows(((target - level) / spread).to(dtype))
        return history, to_rows(gaps).to(dtype), Frame(level + self.target.mean, spread)

    def forward(self, x: PLModuleInput, dtype: torch.dtype) -> Prepared:
        """Return the features of a batch in the network's dtype."""
        history, gaps, frame = self.normalise(x.past_target, dtype)
        unit = torch.maximum(self.target.std, self.smallest_error)
        level, spread = (frame.level - self.target.mean) / unit, (frame.spread / unit).log()
        standing = _soften(to_rows(torch.cat([level, spread], dim=1)).float()).to(dtype)
        static = [
            standing + LEVEL_NOISE * torch.randn_like(standing) if self.training else standing
        ]
        if self.identity is not None:
            static.append(self.identity.repeat(x.past_target.shape[0], 1).to(dtype))
        if x.static_covariates is not None:
            # As a window of one step: a missing value becomes the training mean.
            own = x.static_covariates.expand(-1, self.components, -1).flatten(0, 1)
            static.append(self.static(own[:, None], dtype)[:, 0])

        rows, length = history.shape
        past = history.new_zeros(rows, length, 0)
        future = history.new_zeros(rows, length + self.horizon, 0)
        if x.past_covariates is not None:
            past = self._per_row(self.past(x.past_covariates, dtype))
        if x.future_covariates is not None:
            future = self._per_row(self._future(x, dtype))
        unit = (-standing[:, 1:]).exp()
        return Prepared(frame, history, gaps, past, future, torch.cat(static, 1), unit)

    def _future(self, x: PLModuleInput, dtype: torch.dtype) -> Tensor:
        # Steps skipped by a shift are held open as a gap, to keep the season's phase.
        ahead = self.hide_unknown(x.future_covariates)
        if self.shift:
            ahead = functional.pad(ahead, (0, 0, self.shift, 0), value=torch.nan)
        features = self.future(torch.cat([x.historic_future_covariates, ahead], dim=1), dtype)
        if not self.shift:
            return features
        length = x.past_target.shape[1]
        return torch.cat([features[:, :length], features[:, -self.horizon :]], dim=1)

    def _per_row(self, features: Tensor) -> Tensor:
        return features[:, None].expand(-1, self.components, -1, -1).flatten(0, 1)


def _soften(values: Tensor) -> Tensor:
    """Keep a level far outside the training range from swamping the other features."""
    return 2 * (values / 2).tanh()
