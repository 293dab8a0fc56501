"""The costlier findings, made only for the forecasts that the report shows in full."""

from collections.abc import Collection
from dataclasses import dataclass

from darts_ext.explain.attribution.collect import collect
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.cases.request import Request
from darts_ext.explain.inside.attention import Attention, attention, has_attention
from darts_ext.explain.inside.looks import has_internals
from darts_ext.explain.inside.workings import ModelInternals, internals
from darts_ext.explain.rules.local_rules import LocalRules, local_rules
from darts_ext.explain.trust.consensus import Consensus, consensus
from darts_ext.explain.trust.faithfulness import Faithfulness, faithfulness
from darts_ext.explain.words.naming import Naming

MISLEADING_BELOW = 0.3  # Spearman's correlation with the measured effects


@dataclass(frozen=True, eq=False)
class Details:
    """The results of the explainer's other methods for one forecast.

    Attributes
    ----------
    consensus, rules, faithfulness
        As from the methods of those names.
    attention, internals
        The same, or None where the model has none.
    agreements
        For ``"attention"`` and ``"selection"`` weights, where the model has them, their rank
        correlation with the measured effects.
    beats_random
        Whether removing the attribution's top inputs moves the forecast more than random ones.
    """

    consensus: Consensus
    rules: LocalRules
    faithfulness: Faithfulness
    attention: Attention | None
    internals: ModelInternals | None
    agreements: dict[str, float]
    beats_random: bool

    @property
    def share_a_segment(self) -> bool:
        """Whether the two methods have a leading segment in common, if they find any."""
        status = self.consensus.table["status"]
        return status.empty or bool((status == "key").any())

    @property
    def misleading(self) -> list[str]:
        """The keys of `agreements` whose weights do not show what the forecast depends on."""
        return [name for name, value in self.agreements.items() if value < MISLEADING_BELOW]


def examine(
    request: Request,
    attribution: Attribution,
    controllable: str | Collection[str],
    naming: Naming,
) -> Details:
    """Examine a single case with a single component, whose attribution is already known."""
    occlusion = Attribution(collect(request, "occlusion"))
    attended = attention(request) if has_attention(request) else None
    inside = internals(request) if has_internals(request) else None
    agreements = {}
    if attended:
        agreements["attention"] = attended.agreement(attribution).to_numpy().item()
    if inside and inside.selection is not None:
        agreements["selection"] = float(inside.selection_agreement(attribution).iloc[0])
    # A scenario's few changes may well matter equally, and it says nothing of the other inputs.
    given = attribution.data["comparison"].item() in ("scenario", "what_if")
    fillings = ["baseline"] if given else ["baseline", "mean"]
    scores = faithfulness(request, [attribution, occlusion], fillings=fillings)
    return Details(
        consensus(attribution, occlusion, attended),
        local_rules(request, controllable=controllable, naming=naming),
        scores,
        attended,
        inside,
        agreements,
        beats_random=given or not scores["vs_random"][attribution.method] < 1,
    )
