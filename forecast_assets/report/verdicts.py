"""A tested pair from one forecaster's side, and its verdict in a sentence, a table's cell and a plot.

A verdict has one wording, that of the column `verdict`. Sentences quote it, and cells and plots abbreviate it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from forecast_assets.report.plots.intervals import Tone, verdict_tone
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MIN_DATES, OLD_PRICE, UNJUDGED_CONTEXT
from forecast_assets.utils.phrases import counted

if TYPE_CHECKING:
    from forecast_assets.report.results import Results

DOUBTS_IN_BRIEF = {OLD_PRICE: "ahead of old prices", UNJUDGED_CONTEXT: "ahead, maybe a leak"}
_REMEDIES = {
    OLD_PRICE: "To settle it, add cases with fresh prices. For ForecastBench, its forecast sets have them.",
    UNJUDGED_CONTEXT: "`forecast audit --judge MODEL` reads that context.",
}


@dataclass(frozen=True)
class Lead:
    """Positive is better for `name`. `pair` is a row of `comparisons`, where a negative `difference` favours `a`."""

    name: str
    pair: Row

    @property
    def other(self) -> str:
        return self.pair["b" if self.name == self.pair["a"] else "a"]

    @property
    def size(self) -> float:
        """The other's mean loss minus this forecaster's."""
        return self._oriented(self.pair["difference"])

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """That of the test which gave the verdict."""
        prefix = "anytime_" if self.pair["test"] == "sequential" else ""
        if self.pair[f"{prefix}low"] is None:
            return None, None
        low, high = sorted(self._oriented(self.pair[prefix + end]) for end in ("low", "high"))
        return low, high

    @property
    def span(self) -> str | None:
        low, high = self.interval
        return None if low is None else f"{low:+z.4f} to {high:+z.4f}"

    @property
    def direction(self) -> str | None:
        """`better` or `worse`, whether that is established or holds only on these dates."""
        return {self.name: "better", self.other: "worse"}.get(self.pair["did_better"])

    @property
    def doubts(self) -> list[str]:
        """What other than skill could explain the lead of whichever side is ahead."""
        return (self.pair["doubt"] or "").split()

    @property
    def established(self) -> bool:
        return bool(self.pair["established"])

    @property
    def few_dates(self) -> bool:
        return (self.pair["dates"] or 0) < MIN_DATES

    @property
    def dates(self) -> str:
        return counted(self.pair["distinct_dates"], "date")

    @property
    def these_dates(self) -> str:
        return "this one date" if self.pair["distinct_dates"] == 1 else f"these {self.dates}"

    @property
    def sample(self) -> str:
        return f"{counted(self.pair['events'], 'event')} on {self.dates}"

    @property
    def short_verdict(self) -> str:
        if self.doubts and self.size > 0:
            return DOUBTS_IN_BRIEF[self.doubts[0]]
        if not self.direction:
            return "undecided"
        if self.established:
            return self.direction
        # Not "worse", since it may still be best.
        return f"{'better' if self.direction == 'better' else 'behind'} on {self.dates}"

    @property
    def tone(self) -> Tone:
        return verdict_tone(self.direction == "better", self.established) if self.direction else "plain"

    def _oriented(self, difference: float) -> float:
        return -difference if self.name == self.pair["a"] else difference


def lead_in_words(results: "Results", lead: Lead, after: Lead | None = None) -> str:
    """Such as `+0.0213 (95% interval …; 175 events on 9 dates; fixed test): A is better`.

    The sample and the test are not repeated if they are those of `after`.
    """

    def facts(one: Lead) -> list[str]:
        return [one.sample, f"{one.pair['test']} test"] if one.span else [one.sample]

    said = [fact for fact in facts(lead) if not (after and fact in facts(after))]
    if lead.span:
        said.insert(0, lead.span if after else f"{results.confidence} interval {lead.span}")
    brackets = f" ({'; '.join(said)})" if said else ""
    verdict = lead.pair["verdict"]
    joint = ", which is" if verdict.startswith("undecided:") else ":"
    return f"{lead.size:+z.4f}{brackets}{joint} {verdict}"


def what_would_settle(results: "Results", lead: Lead) -> str:
    """A sentence. Empty if the pair is settled, cannot be tested, or has a verdict that says what is missing."""
    pair, settings = lead.pair, results.settings
    if pair["events"] < settings.min_events:
        return f"A verdict needs {settings.min_events} events." if lead.doubts or pair["p_value"] is None else ""
    if lead.doubts:
        return " ".join(_REMEDIES[cause] for cause in lead.doubts)
    if lead.established or pair["p_value"] is None or (lead.direction and results.exploratory):
        return ""
    if lead.few_dates:
        return (
            f"{lead.these_dates.capitalize()} cannot establish who is better, because the cases of one week share "
            "their luck. To settle it, add dates in other weeks, not more events."
        )
    if lead.direction:
        return "To settle it, add dates in other weeks."
    if pair["p_value"] < settings.alpha:
        return "Taken alone and looked at once, the gap would count. To settle it, test this pair on new cases."
    return ""
