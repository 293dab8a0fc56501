"""Reading windows of the target: outliers, gaps, level, spread and bounds."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from darts_ext.base.inputs.frame import Frame, LogScale
from darts_ext.base.inputs.gaps import Filling, may_hold
from darts_ext.base.inputs.outliers import Outliers
from darts_ext.base.inputs.statistics import Exact, Statistics
from darts_ext.base.spec import Spec

SPREAD_FLOOR = 0.2  # of a typical error, so that a flat window still has a scale
FAR_QUIETER = 0.1  # of a typical error; the floor drowns a series that moves less than this
GAUSSIAN_RATIO = 1.25  # of standard deviation to mean deviation
MEMORY = 3  # horizons or seasons. Older steps count less towards the level and the spread.
RELEASE = 100.0  # A window's negative value lowers an automatic bound this many times as far.


class History(NamedTuple):
    """Windows of the target as a network reads them, `(batch, steps, components)`."""

    values: Tensor  # filled and normalised
    gaps: Tensor
    frame: Frame
    standing: Tensor  # (batch, 2, components): level and log spread, relative to the training data


class TargetReader(Exact):
    """Normalise each window by its known values. That happens in float64, so offsets cost nothing.

    Attributes
    ----------
    errors
        The statistics of the seasonal naive error, over the training series.
    usual
        `(4, components)` logarithms from the training windows: a small size, and a small, a
        typical and the largest deviation.
    """

    usual: Tensor
    recency: Tensor
    limits: Tensor
    automatic: Tensor

    def __init__(self, spec: Spec, length: int, horizon: int) -> None:
        super().__init__()
        self.spec, count = spec, len(spec.schema.target)
        self.statistics, self.errors = Statistics(count), Statistics(count)
        self.filling, self.outliers = Filling(count, spec), Outliers(count, spec.season_length)
        usual = torch.tensor([-1e4, -1e4, 0.0, 1e4], dtype=torch.float64)
        self.register_buffer("usual", usual[:, None].repeat(1, count))
        memory = MEMORY * max(horizon, spec.season_length, 8)
        age = torch.arange(length, 0, -1, dtype=torch.float64)[:, None]
        self.register_buffer("recency", (memory / age).clamp(max=1.0) ** 2, persistent=False)
        bounds = spec.bounds or [[None, None]] * count
        self.has_low, self.has_high = (
            any(x is not None for x in side) for side in zip(*bounds, strict=True)
        )
        limits = [
            [-1e300 if low in (None, "auto") else low, 1e300 if high is None else high]
            for low, high in bounds
        ]
        self.register_buffer(
            "limits", torch.tensor(limits, dtype=torch.float64).T, persistent=False
        )
        automatic = torch.tensor([low == "auto" for low, _ in bounds])
        self.register_buffer("automatic", automatic, persistent=False)

    @property
    def smallest_error(self) -> Tensor:
        """The typical error of the quietest training series, per component; never 0."""
        constant = 1e-9 * self.statistics.mean.abs().clamp(min=1.0)
        return torch.where(self.errors.low > 0, self.errors.low, constant)

    @property
    def never_negative(self) -> Tensor:
        """Which components have an automatic bound at zero."""
        return self.automatic & (self.statistics.low >= 0)

    def adapt(self, steps: Tensor, errors: Tensor, windows: Tensor, again: bool) -> None:
        """Learn from the training data's `steps`, its series' `errors` and some `windows`."""
        self.statistics.measure(steps, again)
        if again:
            low = errors.where(errors > 0, torch.inf).amin(dim=0)
            self.errors.low.copy_(low.where(low < FAR_QUIETER * self.errors.low, self.errors.low))
        else:
            self.errors.measure(errors.where(errors > 0, torch.nan))
            self.filling.adapt(windows)
        if self.spec.version == 1:
            return
        windows = windows.double()
        _, size, deviation = self._moments(windows.nan_to_num(0.0), self._weight(windows.isnan()))
        full = (~windows.isnan()).sum(dim=1, keepdim=True) > min(2, windows.shape[1] - 1)
        size, deviation = (x.log().where(full, torch.nan)[:, 0] for x in (size, deviation))
        shares = torch.tensor([0.01, 0.5, 1.0], dtype=torch.float64)
        found = torch.cat([size.nanquantile(shares[:1], 0), deviation.nanquantile(shares, 0)])
        if again:
            low, high = found[:2].minimum(self.usual[:2]), found[3:].maximum(self.usual[3:])
            found = torch.cat([low, self.usual[2:3], high])
        self.usual.copy_(found.where(found.isfinite(), self.usual))
        self.outliers.adapt(windows, self.smallest_error, again)

    def wild(self, windows: Tensor) -> Tensor:
        """Return which values of float64 `(batch, steps, components)` are outliers."""
        return self.outliers(windows, self.smallest_error)

    def forward(self, windows: Tensor) -> History:
        """Read raw `(batch, steps, components)`."""
        raw, centre, old = windows.double(), self.statistics.mean, self.spec.version == 1
        if not (self.training or old):  # The training data has lost its outliers already.
            raw = raw.masked_fill(self.wild(raw), torch.nan)
        gaps = raw.isnan()
        gappy, weight = may_hold(gaps), self._weight(gaps)
        known = raw.where(~gaps, centre) if gappy else raw
        plain_mean, size, deviation = self._moments(known, weight)
        ratio = self._scale_ratio(size, deviation)
        floor = SPREAD_FLOOR * self.smallest_error * ratio

        log = None
        if self.spec.knee:
            log = LogScale((known.abs() * weight).sum(1, keepdim=True) + floor, self.spec.knee)
        start = plain_mean if not log else log.apply(plain_mean)
        values = (log.apply(known) if log else known) - (centre if old else start)
        if gappy:
            values = self.filling(values.masked_fill(gaps, torch.nan))
        if old:
            start, weight = centre, torch.full_like(values, 1 / values.shape[1])
        mean = (values * weight).sum(dim=1, keepdim=True)
        # A smooth mean deviation, which a spike inflates less than a standard deviation.
        spread = (((values - mean).square() + floor.square()).sqrt() * weight).sum(1, keepdim=True)
        spread = GAUSSIAN_RATIO * spread
        level = values[:, -1:] if self.spec.difference else mean
        frame = Frame(level + start, spread, log, *self._bounds(known))

        unit = torch.maximum(self.statistics.std, self.smallest_error)
        height = (plain_mean if log else frame.level) / ratio - centre
        # On the log scale a covariate's effect is a share of the size, and not in fixed units.
        reference = log.size / math.e if log else ratio * unit
        standing = torch.cat([height / unit, (spread / reference).log()], dim=1)
        return History((values - level) / spread, gaps, frame, standing)

    def _weight(self, gaps: Tensor) -> Tensor:
        """Return each step's share in its window's averages. An empty window has even shares."""
        weight = self.recency * (~gaps + 1e-30)
        return weight / weight.sum(dim=1, keepdim=True)

    def _moments(self, known: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each window's mean, its distance from zero, and its deviation."""
        mean = (known * weight).sum(dim=1, keepdim=True)
        variance = ((known - mean).square() * weight).sum(dim=1, keepdim=True)
        variance = variance + (1e-12 * self.smallest_error).square()
        return mean, (variance + mean.square()).sqrt(), variance.sqrt()

    def _scale_ratio(self, size: Tensor, deviation: Tensor) -> Tensor:
        """Return 1 for a window on the training data's scale, and else how many times that it is.

        Whatever rests on the training data's units is scaled by it. A window that is merely calm
        is told from a small one by its distance from zero.
        """
        small_size, small, typical, large = self.usual
        size, deviation = size.log(), deviation.log()
        beyond = torch.minimum(small_size - size, small - deviation).maximum(deviation - large)
        way = (beyond / math.log(1.5) - 1).clamp(0, 1)
        return (way.square() * (3 - 2 * way) * (deviation - typical)).exp()

    def _bounds(self, known: Tensor) -> tuple[Tensor | None, Tensor | None]:
        low, high = self.limits
        # A sudden release would be a jump, which attributions could not add up across.
        released = RELEASE * known.amin(dim=1, keepdim=True).clamp(max=0)
        low = torch.where(self.never_negative, released, low)
        return low if self.has_low else None, high[None, None] if self.has_high else None
