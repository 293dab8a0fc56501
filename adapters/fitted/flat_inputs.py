"""Everything that one forecast reads, as one flat vector with a name for each number."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from darts.utils.data.torch_datasets.utils import TorchInferenceBatch
from torch import Tensor

from darts_ext.adapters.data.schema import Many, Schema
from darts_ext.adapters.data.windows import Rows, Windows, WindowShape

KINDS = TARGET, PAST, FUTURE, STATIC = (
    "target",
    "past_covariate",
    "future_covariate",
    "static_covariate",
)
_MOST_PATCHES = 42  # a week in patches of 4 hours


class FlatInputs:
    """The order of a forecast's inputs: kind by kind, variable by variable, oldest lag first.

    Parameters
    ----------
    shape
        The model's chunk lengths and shift.
    steps
        How far it forecasts. Past the output chunk it reads more of its covariates.
    names
        The column names of each kind of input. Kinds that the model lacks are empty or absent.
    categorical
        The ``(kind, name)`` of columns that hold category codes.
    static_rows
        The target components, where each has static covariates of its own.
    reach
        For a model with lags of its own choice, the lag before which each kind of covariate ends.
        Every lag up to there is then held, also those that the shift skips.

    Attributes
    ----------
    variables
        The ``(kind, name)`` of each variable.
    labels
        A name for each variable that no other has.
    lags
        The lags of each kind. Lag 0 is the origin.
    kind, variable, variable_id, column, lag, static, categorical
        Arrays with one entry per input. A static covariate has lag 0. Where it has a value per
        component, each is a `variable` of its own, from the same `column`.
    """

    def __init__(
        self,
        shape: WindowShape,
        steps: int,
        names: Mapping[str, Sequence[str]],
        categorical: Collection[tuple[str, str]] = (),
        static_rows: Sequence[str] = (),
        reach: Mapping[str, int] | None = None,
    ) -> None:
        self.shape, self.steps, self.static_rows = shape, steps, tuple(static_rows)
        self.names = {kind: tuple(names[kind]) for kind in KINDS if len(names.get(kind, ()))}
        history, ahead = np.arange(-shape.input, 0), max(steps, shape.output)
        held = shape
        if reach is not None:
            rolled = max(reach.get(PAST, 0), 0)
            ahead = max(reach.get(FUTURE, 0), rolled + 1, shape.shift + ahead)
            held = WindowShape(shape.input, ahead - rolled, least=shape.least)
        self._held, self._ahead = held, ahead  # as `Windows` has to gather them
        lags = {
            TARGET: history,
            PAST: np.arange(-shape.input, ahead - held.output),
            FUTURE: np.concatenate([history, held.shift + np.arange(ahead)]),
            STATIC: np.zeros(len(static_rows) or 1, dtype=int),
        }
        self.lags = {kind: lags[kind] for kind in self.names}

        columns = [(kind, name) for kind in self.names for name in self.names[kind]]
        self.variables = [
            (kind, f"{name} ({row})" if row else name)
            for kind, name in columns
            for row in (static_rows if kind == STATIC and static_rows else [None])
        ]
        sizes = [1 if kind == STATIC else len(lags[kind]) for kind, _ in self.variables]
        self.variable_id = np.repeat(np.arange(len(sizes)), sizes)
        self.kind, self.variable = np.array(self.variables).T[:, self.variable_id]
        self.lag = np.concatenate([lags[kind] for kind, _ in columns])
        self.column = np.concatenate([np.full(len(lags[kind]), name) for kind, name in columns])
        self.static = self.kind == STATIC
        self.categorical = np.concatenate(
            [np.full(len(lags[column[0]]), column in categorical) for column in columns]
        )
        self.labels = unique_labels(self.variables)

    def __len__(self) -> int:
        return len(self.lag)

    @property
    def patch_length(self) -> int:
        """The default patch: the shortest power of two that leaves few enough to read."""
        return 2 ** max(0, math.ceil(math.log2(self.shape.input / _MOST_PATCHES)))

    def groups(self, by: str, patch_length: int | None = None) -> np.ndarray:
        """Number the inputs so that those which are perturbed together share a number.

        Parameters
        ----------
        by
            ``"step"``, ``"patch"`` or ``"variable"``. A group never spans two variables, or
            the origin.
        patch_length
            Steps in a patch, counted outwards from the origin.

        Returns
        -------
        numpy.ndarray
            One number per input, rising from 0.
        """
        if patch_length is None:
            patch_length = self.patch_length
        if not isinstance(patch_length, int | np.integer) or patch_length < 1:
            raise ValueError(f"`patch_length` must be a positive integer, not {patch_length!r}.")
        keys = {"step": self.lag, "patch": self.lag // patch_length, "variable": self.lag >= 0}
        if by not in keys:
            raise ValueError(f"Unknown `by` {by!r}. Choose one of {list(keys)}.")
        starts = (np.diff(self.variable_id) != 0) | (np.diff(keys[by]) != 0)
        return np.concatenate([[0], starts.cumsum()])

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        """Cut ``(..., inputs)`` into a ``(..., steps, variables)`` view per kind."""
        sizes = [len(self.lags[kind]) * len(names) for kind, names in self.names.items()]
        return {
            kind: part.unflatten(-1, (len(names), -1)).mT
            for (kind, names), part in zip(self.names.items(), flat.split(sizes, -1), strict=True)
        }

    def join(self, parts: Mapping[str, Tensor]) -> Tensor:
        """Undo `split`."""
        return torch.cat([parts[kind].mT.flatten(-2) for kind in self.names], dim=-1)

    def places(self, kind: str) -> Tensor:
        """Return where one kind's inputs lie, as ``(steps, variables)``."""
        return self.split(torch.arange(len(self)))[kind]

    def find(self, other: FlatInputs) -> Tensor:
        """Return where each input of another layout lies in this one.

        One that is not here must be one that is never read, and gets that of the nearest lag.
        """
        parts = {}
        for kind, names in other.names.items():
            places, lags = self.places(kind), self.lags[kind]
            if kind != STATIC:
                places = places[lags.searchsorted(other.lags[kind]).clip(max=len(lags) - 1)]
            parts[kind] = places[:, [self.names[kind].index(name) for name in names]]
        return other.join(parts)

    def windows(
        self,
        series: Many,
        past: Many | None,
        future: Many | None,
        *,
        origins: Sequence[Sequence[int] | np.ndarray],
        schema: Schema,
        future_reach: int | None = None,
    ) -> Windows:
        """Return the `Windows` whose batches `from_batch` takes. The arguments are theirs."""
        return Windows(
            series,
            past,
            future,
            origins=origins,
            shape=self._held,
            schema=schema,
            n=self._ahead,
            future_reach=future_reach,
        )

    def truth(self, windows: Windows, rows: Rows = slice(None)) -> Tensor:
        """Return the target at the forecast steps of `windows`, ``(rows, steps, components)``."""
        return windows.truth(rows)[:, self.shape.shift - self._held.shift :][:, : self.steps]

    def to_batch(self, parts: Mapping[str, Tensor]) -> TorchInferenceBatch:
        """Arrange the result of `split` as Darts' modules expect it."""

        def cut(kind: str) -> list[Tensor | None]:
            """The steps before the origin, and those from it on."""
            if kind not in parts:
                return [None, None]
            sides = parts[kind].split(
                [self.shape.input, parts[kind].shape[1] - self.shape.input], 1
            )
            return [side.contiguous() if side.numel() else None for side in sides]

        static = parts[STATIC].contiguous() if STATIC in parts else None
        return TorchInferenceBatch(parts[TARGET].contiguous(), *cut(PAST), *cut(FUTURE), static)

    def from_batch(self, batch: TorchInferenceBatch) -> Tensor:
        """Flatten a Darts batch to ``(rows, inputs)`` in float64."""
        pieces = {
            TARGET: [batch.past_target],
            PAST: [batch.past_covariates, batch.future_past_covariates],
            FUTURE: [batch.historic_future_covariates, batch.future_covariates],
            STATIC: [batch.static_covariates],
        }
        return self.join(
            {
                kind: torch.cat([piece.double() for piece in pieces[kind] if piece is not None], 1)
                for kind in self.names
            }
        )


def unique_labels(variables: Sequence[tuple[str, str]]) -> list[str]:
    """Name each ``(kind, name)`` by its name, adding the kind where two share one."""
    count = Counter(name for _, name in variables)
    return [
        name if count[name] == 1 else f"{name} ({kind.replace('_', ' ')})"
        for kind, name in variables
    ]
