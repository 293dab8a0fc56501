"""The members of a model: each a network beside a linear path, on one shared first guess."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.guess.anchor import Anchor
from darts_ext.base.guess.effect import CovariateEffect
from darts_ext.base.guess.examples import Examples
from darts_ext.base.guess.leads import Leads
from darts_ext.base.inputs.preparation import Prepared
from darts_ext.base.spec import Spec
from darts_ext.layers.linear import LinearPath
from darts_ext.layers.network import Layout, Network, NetworkInput, NetworkOutput

WORTHWHILE_EFFECT = 0.005  # of the error
SQUASH = 3.0  # spreads, beyond which the network sees values on a log scale


class Forecast(NamedTuple):
    """One member's normalised forecast in two parts, which the model's head adds up."""

    guess: Tensor  # (rows, horizon)
    network: NetworkOutput
    solved: Tensor | None  # the direct effects plus the linear path's closed form, to fall back on


class Forecaster(nn.Module):
    """Make a first guess that is linear in the history, then let a network correct it.

    The direct effects of covariates and of leading components are taken out of the history before
    the linear path, and added back over the horizon, so that yesterday's weather is not carried
    into tomorrow's forecast.

    Attributes
    ----------
    share
        How much is kept of a forecast's departure from the closed form.
    doubted
        The size of departure up to which that holds. What lies beyond is kept whole.
    """

    share: Tensor
    doubted: Tensor

    def __init__(self, build: Callable[[], Network] | None, layout: Layout, spec: Spec) -> None:
        super().__init__()
        self.layout, schema = layout, spec.schema
        self.network = nn.ModuleList([build() for _ in range(spec.members)] if build else [])
        self.linear = nn.ModuleList(
            LinearPath(layout.input_length, layout.horizon)
            for _ in range(spec.members * spec.linear_path)
        )
        self.effect = CovariateEffect(layout) if layout.past or layout.future else None
        self.leads = Leads(layout, len(schema.target)) if len(schema.target) > 1 else None
        self.register_buffer("share", torch.ones(()))
        self.register_buffer("doubted", torch.tensor(torch.inf))

    def solve_effects(self, sample: Examples) -> Tensor:
        """Solve the direct effects, drop any that is not worth having, and return a rough guess."""
        inputs, weight = sample.inputs, sample.weight
        anchor = Anchor(self.layout, inputs.gaps)

        def rest() -> tuple[Tensor, Tensor, Tensor]:
            history, effect = self._without_effects(inputs)
            truth = sample.truth - effect
            carried = anchor.solve(history * weight, truth * weight, sample.counts, whole=False)
            return truth, history, carried.to(history)

        effect, leads, self.effect, self.leads = self.effect, self.leads, None, None
        truth, history, carried = rest()
        if effect and effect.adapt(sample, carried) >= WORTHWHILE_EFFECT:
            self.effect = effect
            truth, history, carried = rest()
        if leads and leads.adapt(sample, truth, history, carried):
            self.leads = leads
        return sample.truth - truth + history @ carried

    def solve_linear(self, batches: Iterable[Examples]) -> None:
        """Solve each member's linear path on the steps that it may learn."""
        if not self.linear:
            return
        parts = []
        for inputs, truth, counts, weight, holders in batches:
            history, effect = self._without_effects(inputs)
            truth = (truth - effect) * weight
            parts.append((history * weight, truth, counts, holders, inputs.gaps))
        history, truth, counts, holders, gaps = map(torch.cat, zip(*parts, strict=True))
        anchor = Anchor(self.layout, gaps)
        for member, linear in enumerate(self.linear):
            own = counts * (holders >> member & 1 == 0)
            linear.get_buffer("start").copy_(anchor.solve(history, truth, own))

    def forward(
        self, inputs: Prepared, members: Sequence[int], inspect: bool = False
    ) -> list[Forecast]:
        """Return some members' first guesses, and their networks' corrections."""
        history, effect = self._without_effects(inputs)
        unknown = functional.pad(inputs.gaps, (0, self.layout.horizon), value=1.0)
        forecasts = []
        for member in members:
            guess, solved = effect, None
            if self.linear:
                guess = effect + self.linear[member](history)
            if self.linear and not self.training:
                solved = effect + history @ self.linear[member].get_buffer("start")
            values = torch.cat([inputs.history, guess], dim=1)
            if self.layout.version > 1:
                values = values / (1 + (values / SQUASH).square()) ** 0.35
            target = torch.stack([values, unknown], dim=-1)
            given = NetworkInput(target, inputs.past, inputs.future, inputs.static)
            forecasts.append(Forecast(guess, self.network[member](given, inspect), solved))
        return forecasts

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *args: Any) -> None:
        for name in ("effect", "leads"):
            if f"{prefix}{name}.weight" not in state:
                setattr(self, name, None)
        super()._load_from_state_dict(state, prefix, *args)

    def _without_effects(self, inputs: Prepared) -> tuple[Tensor, Tensor]:
        """Return the history less the direct effects, and those effects over the horizon."""
        history, horizon = inputs.history, self.layout.horizon
        effects = [part(inputs) for part in (self.effect, self.leads) if part]
        if not effects:
            return history, history.new_zeros(history.shape[0], horizon)
        effect = sum(effects[1:], effects[0])
        return history - effect[:, :-horizon], effect[:, -horizon:]
