"""A finished report, and the files that it writes."""

import html
import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from darts_ext.evaluation import Backtest
from darts_ext.explain.attribution.importance import Importance
from darts_ext.explain.attribution.values import Attribution
from darts_ext.explain.health import Health
from darts_ext.explain.report import findings, page
from darts_ext.explain.report.summary import Summary
from darts_ext.support.files import atomic_write

FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `ForecastExplainer.report` found. It displays in a notebook, and prints its sentences.

    Attributes
    ----------
    title, model
        The heading, and the model's class name.
    forecasts
        A `Summary` per series, origin and component, after any totals. Where there are more than
        are shown in full, those that differ most from their baseline come first.
    attribution
        Of each forecast's mean, sum or peak.
    health, backtest, importance
        The model's health check, its track record and what its inputs are worth, or None.
    """

    title: str
    model: str
    forecasts: list[Summary]
    attribution: Attribution
    health: Health | None
    backtest: Backtest | None
    importance: Importance | None = None

    @cached_property
    def html(self) -> str:
        """The page. It needs no other file, runs no script and makes no request."""
        return page.render(**vars(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the findings in JSON's types.

        Returns
        -------
        dict
            With None for what is not known.
        """
        return findings.plain(
            {
                "format_version": FORMAT_VERSION,
                "title": self.title,
                "model": self.model,
                "method": self.attribution.method,
                "forecasts": [findings.of_forecast(one) for one in self.forecasts],
                "health": self.health,
                "backtest": self.backtest and self.backtest.metrics().reset_index(),
                "importance": self.importance and self.importance.by_variable().reset_index(),
            }
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page or the findings. If that fails, an earlier file stays whole.

        Parameters
        ----------
        path
            An HTML file or, ending in ``.json``, the findings.
        """
        with atomic_write(path) as scratch:
            if scratch.suffix.lower() == ".json":
                text = json.dumps(self.to_dict(), ensure_ascii=False, allow_nan=False, indent=1)
            else:
                text = self.html
            scratch.write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        shown = [one for one in self.forecasts if one.effects is not None]
        texts = ["\n".join([f"{one.heading}:", *one.sentences, *one.outside]) for one in shown]
        if hidden := len(self.forecasts) - len(shown):
            texts.append(f"... and {hidden:,} more in `.forecasts`.")
        if self.health:
            texts += [f"Health check: {finding.summary}" for finding in self.health.findings]
        return "\n\n".join(texts)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe sandbox title="Forecast report" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 860px; border: 0"></iframe>'
        )
