"""From raw windows in the user's units to what a network reads."""

from dataclasses import dataclass

import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.inputs.columns import Columns
from darts_ext.base.inputs.frame import Frame, to_rows
from darts_ext.base.inputs.target import TargetReader
from darts_ext.base.spec import Spec
from darts_ext.layers.network import Layout, Variable

COMPONENT_FEATURES = 4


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


class Preparation(nn.Module):
    """Normalise the target per window and the covariates by training statistics."""

    reach: Tensor

    def __init__(self, spec: Spec, length: int, horizon: int, shift: int) -> None:
        super().__init__()
        schema, self.spec = spec.schema, spec
        self.length, self.horizon, self.shift = length, horizon, shift
        self.components = len(schema.target)
        self.target = TargetReader(spec, length, horizon)
        self.past = Columns("past_covariate", schema.past, spec)
        self.future = Columns("future_covariate", schema.future, spec)
        self.static = Columns("static_covariate", schema.static, spec)
        identity = COMPONENT_FEATURES if self.components > 1 else 0
        self.identity = (
            nn.Parameter(0.1 * torch.randn(self.components, identity)) if identity else None
        )
        self.static_features: list[Variable] = [
            *[("derived", "window level")] * 2,
            *[("derived", "window noise")] * 3 * (spec.version > 1),
            *[("derived", "target component")] * identity,
            *self.static.features,
        ]
        reach = [spec.known_ahead.get(name, torch.iinfo(torch.int32).max) for name in schema.future]
        self.register_buffer("reach", torch.tensor(reach, dtype=torch.int64), persistent=False)

    def layout(self, parameters: int) -> Layout:
        """Return the sizes of what `forward` gives, for a network with so many outputs per step."""
        names = self.spec.schema.target
        return Layout(
            self.length,
            self.horizon,
            self.shift,
            self.spec.season_length,
            parameters,
            target=[("target", names[0] if len(names) == 1 else "target")] * 2,
            past=self.past.features,
            future=self.future.features,
            static=self.static_features,
            calendar=2 * len(self.spec.schema.calendar),
            version=self.spec.version,
        )

    def within_reach(self, steps: int) -> Tensor:
        """Return which future covariates are known at the forecast steps, `(steps, columns)`."""
        return self.shift + torch.arange(steps, device=self.reach.device)[:, None] < self.reach

    def hide_unknown(self, future: Tensor) -> Tensor:
        """Blank the forecast steps' covariates, `(batch, steps, columns)`, beyond their reach."""
        if not self.spec.known_ahead:
            return future
        return torch.where(self.within_reach(future.shape[1]), future, torch.nan)

    def forward(self, x: PLModuleInput, dtype: torch.dtype) -> Prepared:
        """Return the features of a batch in the network's dtype."""
        target = self.target(x.past_target)
        history, gaps = to_rows(target.values.to(dtype)), to_rows(target.gaps).to(dtype)
        standing = _soften(to_rows(target.standing).float()).to(dtype)
        static = [standing]
        if self.spec.version > 1:
            static.append(_noise(history, 1 - gaps, self.spec.season_length))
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
        return Prepared(target.frame, history, gaps, past, future, torch.cat(static, 1), unit)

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


def _noise(history: Tensor, known: Tensor, season: int) -> Tensor:
    """Return how much a window changes over a step and over a season, and how little is known."""
    found = []
    for lag in (1, season):
        lag = lag if lag < history.shape[1] else 0
        pairs = known[:, lag:] * known[:, : -lag or None]
        change = ((history[:, lag:] - history[:, : -lag or None]).square() + 1e-3).sqrt()
        found.append((((change * pairs).sum(dim=1) + 0.5) / (pairs.sum(dim=1) + 0.5)).log() + 0.5)
    return torch.stack([*found, 3 / (known.sum(dim=1) + 1).sqrt()], dim=1)
