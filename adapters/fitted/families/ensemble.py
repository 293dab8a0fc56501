"""Ensembles: the mean of some global models, or a regression on their forecasts."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.utils.likelihood_models.torch import QuantileRegression
from darts.utils.utils import generate_index
from torch import Tensor

from darts_ext.adapters.data.schema import Schema
from darts_ext.adapters.data.windows import WindowShape
from darts_ext.adapters.fitted.families.family import Family, Runner
from darts_ext.adapters.fitted.families.regression import Regression
from darts_ext.adapters.fitted.flat_inputs import FUTURE, PAST, STATIC, TARGET, FlatInputs
from darts_ext.adapters.fitted.model_inputs import ModelData
from darts_ext.adapters.fitted.quantity import Output

_COVARIATES = PAST, FUTURE


class Ensemble(Family):
    """Its inputs are all that any member reads: the user's columns, then the encoders'."""

    def __init__(self, model: Any, members: list[Family]) -> None:
        super().__init__(model)
        self.members = members
        self.reads_gaps = all(member.reads_gaps for member in members)
        self.blender = None if model.ensemble_model is None else Regression(model.ensemble_model)
        if self.blender and any(self.blender.encoded.values()):
            raise ValueError(
                "An ensemble whose `regression_model` has encoders cannot be explained. Give the "
                "encoders to its `forecasting_models` instead."
            )

    @property
    def shape(self) -> WindowShape:
        shapes = [member.shape for member in self.members]
        output = max(min(one.output for one in shapes), self.model.output_chunk_length)
        return WindowShape(max(one.input for one in shapes), output, self.model.output_chunk_shift)

    @property
    def likelihood(self) -> QuantileRegression | None:
        if self.blender:
            return self.blender.likelihood
        if any(member.conformal for member in self.members):
            return None
        first, *others = (member.likelihood for member in self.members)
        if isinstance(first, QuantileRegression) and all(
            isinstance(one, QuantileRegression) and one.quantiles == first.quantiles
            for one in others
        ):
            return first
        return None

    @property
    def is_probabilistic(self) -> bool:
        sources = [self.blender] if self.blender else self.members
        return bool(self.conformal) or all(one.is_probabilistic for one in sources)

    @property
    def season_length(self) -> int | None:
        return next(filter(None, (member.season_length for member in self.members)), None)

    @property
    def encoded(self) -> dict[str, list[str]]:
        return {
            kind: list(dict.fromkeys(name for own in self._aliases for name in own[kind].values()))
            for kind in _COVARIATES
        }

    def kept(self) -> dict[str, TimeSeries]:
        # An ensemble of models that were fitted before has kept nothing itself.
        kept = [*(member.kept() for member in self.members), super().kept()]
        return {kind: one for own in kept for kind, one in own.items()}

    def schema(self, example: ModelData) -> Schema:
        schemas = [member.schema(example) for member in self.members]
        columns = {
            kind: max((self._user_columns(i, kind) for i in range(len(schemas))), key=len) + encoded
            for kind, encoded in self.encoded.items()
        }
        blending = [self.blender.schema(example)] if self.blender else []
        static = max([*schemas, *blending], key=lambda one: len(one.static))
        categories: dict[str, list[Any]] = {}
        for schema, aliases in zip(schemas, self._aliases, strict=True):
            for name, known in schema.categories.items():
                alias = (aliases[PAST] | aliases[FUTURE]).get(name, name)
                categories[alias] = categories.get(alias) or known
        past, future = columns.values()
        return Schema(
            schemas[0].target, past, future, static.static, static.static_rows, categories
        )

    def spans(self, n: int) -> dict[str, range]:
        spans: dict[str, range] = {}
        for index, member in enumerate(self.members):
            for kind, own in member.spans(self._member_steps(n)).items():
                if _columns(self._schemas[index], kind):
                    known = spans.get(kind, own)
                    spans[kind] = range(min(own.start, known.start), max(own.stop, known.stop))
        return spans

    def encode(self, data: ModelData, n: int) -> ModelData:
        if not any(self.encoded.values()):
            return data
        given = data.by_kind()
        sources = {kind: [(given[kind], None)] if kind in given else [] for kind in _COVARIATES}
        for index, member in enumerate(self.members):
            past, future = (
                given.get(kind) if self._user_columns(index, kind) else None for kind in _COVARIATES
            )
            own = member.encode(replace(data, past=past, future=future), self._member_steps(n))
            for kind, aliases in self._aliases[index].items():
                if aliases:
                    sources[kind].append((own.by_kind()[kind], aliases))  # type: ignore[arg-type]
        past, future = (
            [_joined([(many[i], names) for many, names in found]) for i in range(len(data.series))]
            if len(found) > (kind in given)
            else given.get(kind)
            for kind, found in sources.items()
        )
        return replace(data, past=past, future=future)

    def unread(self, layout: FlatInputs) -> np.ndarray:
        unread = ~layout.static
        for member, (own, places) in zip(self.members, self._layouts(layout), strict=True):
            unread[places[~member.unread(own)]] = False
        return unread

    def runner(self, layout: FlatInputs) -> Runner:
        layouts = self._layouts(layout)
        runners = [one.runner(own) for one, (own, _) in zip(self.members, layouts, strict=True)]
        places = [places for _, places in layouts]
        if self.blender is None:
            return MeanRunner(runners, places)
        # The regression reads the members' forecasts as its future covariates.
        names = {
            TARGET: layout.names[TARGET],
            FUTURE: [str(i) for i in range(len(runners) * len(layout.names[TARGET]))],
            STATIC: layout.names[STATIC] if self.blender.model.uses_static_covariates else (),
        }
        blending = self.blender.layout(layout.steps, names, static_rows=layout.static_rows)
        reduction = self.model.train_samples_reduction if self.model.train_num_samples > 1 else 0.5
        choice = 0.5 if reduction in (None, "median") else reduction  # else a quantile, or "mean"
        outputs = [
            Output(one.likelihood, choice if one.likelihood else 0.5) for one in self.members
        ]
        return BlendRunner(
            runners, places, outputs, self.blender.runner(blending), blending, layout
        )

    def _twin(self) -> Any:
        twin = super()._twin()
        twin.forecasting_models = [member.twin() for member in self.members]
        return twin

    def _member_steps(self, n: int) -> int:
        return self.model._base_model_predict_n(n)

    @cached_property
    def _schemas(self) -> list[Schema]:
        return [member.schema(ModelData([])) for member in self.members]

    def _user_columns(self, member: int, kind: str) -> list[str]:
        """The columns of the user's covariates that a member reads: all of them, or none."""
        columns = _columns(self._schemas[member], kind)
        return columns[: len(columns) - len(self._aliases[member][kind])]

    @cached_property
    def _aliases(self) -> list[dict[str, dict[str, str]]]:
        """By member and kind, each encoder column's name in the ensemble.

        Members share a column unless a transformer, time zone or function may make theirs differ.
        """
        recipes: dict[str, Any] = {}
        aliases = []
        for index, member in enumerate(self.members):
            settings = member.model.add_encoders
            is_plain = bool(settings) and not {"transformer", "custom"} & set(settings)
            recipe = settings.get("tz") if is_plain else index
            aliases.append(
                {
                    kind: {
                        name: name
                        if recipes.setdefault(name, recipe) == recipe
                        else f"{name} (model {index + 1})"
                        for name in names
                    }
                    for kind, names in member.encoded.items()
                }
            )
        return aliases

    def _layouts(self, layout: FlatInputs) -> list[tuple[FlatInputs, Tensor]]:
        """Return each member's layout, and where its inputs lie among the ensemble's."""
        layouts = []
        for index, member in enumerate(self.members):
            names = {
                kind: [
                    *layout.names.get(kind, ())[: len(self._user_columns(index, kind))],
                    *aliases.values(),
                ]
                for kind, aliases in self._aliases[index].items()
            }
            names[TARGET] = list(layout.names[TARGET])
            names[STATIC] = list(layout.names[STATIC]) if self._schemas[index].static else []
            coded = set(
                zip(layout.kind[layout.categorical], layout.column[layout.categorical], strict=True)
            )
            own = member.layout(self._member_steps(layout.steps), names, coded, layout.static_rows)
            layouts.append((own, layout.find(own)))
        return layouts


class MeanRunner(Runner):
    """Averages the forecasts of some runners, each of which reads its `places` of the inputs."""

    def __init__(self, runners: list[Runner], places: list[Tensor]) -> None:
        self.runners, self.places = runners, places
        self.has_gradients = all(one.has_gradients for one in runners)
        self.batches_gradients = all(one.batches_gradients for one in runners)
        self.dtype = max((one.dtype for one in runners), key=lambda dtype: torch.finfo(dtype).eps)
        self.most_rows = min(one.most_rows for one in runners)

    def point(self, inputs: Tensor) -> Tensor:
        return torch.stack([one.point(own) for one, own in self._shares(inputs)]).mean(0)

    def raw(self, inputs: Tensor) -> Tensor:
        return torch.stack([one.raw(own) for one, own in self._shares(inputs)]).mean(0)

    def copy(self) -> Runner:
        twin = copy.copy(self)
        twin.runners = [one.copy() for one in self.runners]
        return twin

    def _shares(self, inputs: Tensor) -> list[tuple[Runner, Tensor]]:
        return [(one, inputs[:, own]) for one, own in zip(self.runners, self.places, strict=True)]


class BlendRunner(MeanRunner):
    """Hands one output of each runner to a regression, whose inputs are laid out as `blending`."""

    def __init__(
        self,
        runners: list[Runner],
        places: list[Tensor],
        outputs: list[Output],
        blender: Runner,
        blending: FlatInputs,
        layout: FlatInputs,
    ) -> None:
        super().__init__(runners, places)
        self.outputs, self.blender, self.blending, self.layout = outputs, blender, blending, layout
        self.has_gradients &= blender.has_gradients

    def point(self, inputs: Tensor) -> Tensor:
        return self.blender.point(self._forecasts(inputs))

    def raw(self, inputs: Tensor) -> Tensor:
        return self.blender.raw(self._forecasts(inputs))

    def _forecasts(self, inputs: Tensor) -> Tensor:
        shares = zip(self._shares(inputs), self.outputs, strict=True)
        forecasts = torch.cat(
            [
                one.point(own) if output.is_point else output.read(one.raw(own), lambda x: x)
                for (one, own), output in shares
            ],
            dim=-1,
        )
        blending, first = self.blending, self.blending.shape.input + self.blending.shape.shift
        features = inputs.new_zeros(len(inputs), len(blending))
        features[:, blending.places(FUTURE)[first : first + forecasts.shape[1]]] = forecasts
        if STATIC in blending.names:
            features[:, blending.static] = inputs[:, self.layout.static]
        return features


def _columns(schema: Schema, kind: str) -> list[str]:
    return schema.past if kind == PAST else schema.future


def _joined(sources: list[tuple[TimeSeries, dict[str, str] | None]]) -> TimeSeries:
    """Set columns side by side, with NaN where one does not reach. A mapping picks and renames."""
    tables = [
        one.to_dataframe()
        if names is None
        else one[list(names)].to_dataframe().rename(columns=names)
        for one, names in sources
    ]
    start, end = min(one.index[0] for one in tables), max(one.index[-1] for one in tables)
    times = generate_index(start, end, freq=sources[0][0].freq)
    table = pd.concat([one.reindex(times) for one in tables], axis=1)
    # Members that share a column may each need it at other times.
    table = table.T.groupby(level=0, sort=False).first().T
    return TimeSeries(times, table.to_numpy(), components=table.columns)
