"""A few plain rules that describe the model near one forecast."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import r2_score

from darts_ext.explain.cases.request import Request
from darts_ext.explain.cases.selection import listed, read_components
from darts_ext.explain.rules.neighbourhood import Feature, Neighbourhood
from darts_ext.explain.rules.rule_texts import RuleTexts
from darts_ext.explain.rules.surrogates import Line, Tree
from darts_ext.explain.trust.trust_plots import plot_fidelity
from darts_ext.explain.words.naming import Naming

WITHHELD_BELOW = 0.6
_HELD_OUT = 0.25
_SAMPLES = range(100, 10_001)


@dataclass(frozen=True)
class Rule:
    """One sentence about the model.

    Attributes
    ----------
    text
        The sentence, in the data's names and units.
    variables
        Those that it mentions.
    effect
        How far its condition moves the mean forecast.
    """

    text: str
    variables: tuple[str, ...]
    effect: float


@dataclass(frozen=True, eq=False)
class LocalRules:
    """At most three rules, which hold near one forecast only.

    Attributes
    ----------
    series, origin, component
        The forecast.
    rules
        Those on controllable covariates first. Empty if they are withheld.
    fidelity
        The share of the forecast's variance that the rules reproduce on held-out perturbations
        (R²). Under 0.6 they are withheld. NaN if no perturbation moves the forecast.
    held_out
        The mean forecast by the ``model`` and by the ``rules``, for each of those perturbations.
    """

    series: int
    origin: pd.Timestamp | int
    component: str
    rules: tuple[Rule, ...]
    fidelity: float
    held_out: pd.DataFrame

    @property
    def withheld(self) -> bool:
        """Whether no rules are given, because none describe the model well enough."""
        return not self.rules

    @property
    def note(self) -> str:
        """What a reader must know about the rules, or about their absence."""
        if np.isnan(self.fidelity):
            return "No rules: small changes to the inputs do not move this forecast."
        share = f"{max(self.fidelity, 0):.0%} of the model's response to small changes"
        if self.withheld:
            return f"No rules: the best three would reproduce only {share}."
        return f"Valid near this forecast only, where they reproduce {share}."

    def __repr__(self) -> str:
        return "\n".join([*(rule.text for rule in self.rules), self.note])

    def plot(self) -> Figure:
        """Draw the rules' forecast against the model's, on the held-out perturbations.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_fidelity(self.held_out, [*(rule.text for rule in self.rules), self.note])


def local_rules(
    request: Request,
    index: int = 0,
    component: str | None = None,
    controllable: str | Collection[str] = (),
    n_samples: int = 600,
    naming: Naming | None = None,
) -> LocalRules:
    """Fit rules to the case at `index`. `ForecastExplainer.rules` has the other arguments."""
    controllable, naming = _read_controllable(request, controllable), naming or Naming(request)
    if n_samples not in _SAMPLES:
        raise ValueError(f"`n_samples` must be from 100 to 10,000, not {n_samples!r}.")
    case, components = request[index], request.function.components
    name = read_components(component, components)[0]
    near = Neighbourhood(request, case, n_samples, controllable, naming)
    now, forecasts = (
        case.forecast(windows)[..., components.index(name)].mean(-1).numpy()
        for windows in (case.inputs, near.windows)
    )
    held = int(_HELD_OUT * n_samples)
    held_out = pd.DataFrame({"model": forecasts[:held], "rules": now})
    if forecasts[held:].std() <= 1e-12 * abs(now):
        return LocalRules(case.series, case.origin, name, (), np.nan, held_out)

    preferred = np.array([feature.variable in controllable for feature in near.features])
    surrogate = _fit(near.values[held:], forecasts[held:], preferred)
    held_out["rules"] = surrogate.predict(near.values[:held])
    fidelity = float(r2_score(held_out["model"], held_out["rules"]))
    rules: list[Rule] = []
    if fidelity >= WITHHELD_BELOW:
        texts = RuleTexts(_subject(request, name), name, naming.units)
        rules += _read(surrogate, near.features, texts, float(now), forecasts.std())
        rules.sort(key=lambda rule: controllable.isdisjoint(rule.variables))
    return LocalRules(case.series, case.origin, name, tuple(rules), fidelity, held_out)


def _fit(values: np.ndarray, forecasts: np.ndarray, preferred: np.ndarray) -> Line | Tree:
    """The surrogate that speaks of a preferred feature, else the one that fits better."""
    fits: list[Line | Tree] = [Line.fit(values, forecasts, preferred), Tree.fit(values, forecasts)]
    return max(
        fits,
        key=lambda fit: (
            preferred[fit.columns].any(),
            round(r2_score(forecasts, fit.predict(values)), 2),
        ),
    )


def _read(
    surrogate: Line | Tree, features: list[Feature], texts: RuleTexts, now: float, spread: float
) -> Iterator[Rule]:
    if isinstance(surrogate, Line):
        for column, slope in zip(surrogate.columns, surrogate.slopes, strict=True):
            feature = features[column]
            effect = float(slope * feature.step)
            yield Rule(texts.slope(feature, effect), (feature.variable,), effect)
        return
    for bounds, mean in sorted(surrogate.leaves, key=lambda leaf: -abs(leaf[1] - now)):
        conditions = [(features[column], *limits) for column, limits in bounds.items()]
        variables = tuple(dict.fromkeys(features[column].variable for column in bounds))
        yield Rule(texts.leaf(conditions, mean, spread), variables, mean - now)


def _subject(request: Request, component: str) -> str:
    function = request.function
    what = "forecast" if function.output.is_point else f"forecast ({function.output.choice})"
    how = {"sum": "total", "max": "highest", "min": "lowest"}.get(function.reduce or "", "mean")
    return f"the {f'{how} ' * (len(function.horizons) > 1)}{what} of {component}"


def _read_controllable(request: Request, names: str | Collection[str]) -> set[str]:
    asked = set(listed(names))
    covariates = request.layout.labels[len(request.layout.names["target"]) :]
    if unknown := sorted(asked - set(covariates)):
        raise ValueError(f"`controllable` names {unknown}. Choose among {covariates}.")
    return asked
