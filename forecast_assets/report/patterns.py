"""Where a forecaster's loss comes from, in sentences: for `forecast errors` and the explorer alike."""

from collections.abc import Sequence

from forecast_assets.evaluation.calibration import COVERAGE
from forecast_assets.evaluation.panel import Panel, read_panels
from forecast_assets.evaluation.patterns import UNLIKELY, Pattern, find_patterns
from forecast_assets.evaluation.rank_groups import PRICED, UNPRICED
from forecast_assets.report.results import TYPES, Results, questions_of
from forecast_assets.utils.phrases import counted

MOST_PATTERNS = 4


def loss_patterns(
    results: Results, name: str, against: str | None = None, panels: Sequence[Panel] | None = None
) -> list[str]:
    """One sentence or more, over every type of question. `panels` saves reading them, where the caller has them."""
    sample = results.sample
    if panels is None:
        known = sample.versions if sample else results.by_name
        versions = {who: known[who] for who in filter(None, (name, against))}
        panels = list(read_panels(results.home, versions, sample.cases if sample else None))
    scored = [{entrant.name: entrant.scored for entrant in panel.entrants} for panel in panels]
    found = find_patterns([(own[name], own[against] if against else None) for own in scored], results.settings)
    if not found.looked_at:
        return [f"{name} has too few scored events to look for a pattern: that takes {results.settings.min_events}."]
    if not found.patterns:
        return [
            f"No pattern in the loss of {name} stands out from luck, out of {found.looked_at:,} looked at: bias, "
            "overconfidence, a source, a domain, a horizon or a few events."
        ]
    sentences: list[str] = []
    before = ""
    for pattern in found.patterns[:MOST_PATTERNS]:
        where = _where(pattern)
        subject = "It" if where == before else f"{where}, {'it' if sentences else name}"
        sentences.append(f"{subject} {_finding(pattern, against or 'the market')}.")
        before = where
    if any(pattern.few_dates for pattern in found.patterns[:MOST_PATTERNS]):
        sentences.append("On so few dates, a pattern may be their luck and no fault of the forecaster.")
    return sentences


def _where(pattern: Pattern) -> str:
    cases, at = pattern.answers.cases, pattern.answers.at
    kind = {"question_type": cases.question_type, "case_kind": PRICED if cases.priced[at[0]] else UNPRICED}
    dates = f" of only {counted(days, 'date')}" if (days := pattern.few_dates) else ""
    return f"On {questions_of(kind)}{dates}"


def _finding(pattern: Pattern, reference: str) -> str:
    answers, seen, expected = pattern.answers, pattern.seen, pattern.expected
    loss = TYPES[answers.cases.question_type].loss
    costs = f"{pattern.cost or 0:.3f} of its {loss} of {answers.loss.mean():.3f}"
    match pattern.kind:
        case "bias" if pattern.cost is None:
            return f"aims too {'high' if seen > expected else 'low'}: {seen:.0%} of outcomes fell below its median"
        case "bias":
            leaning = "YES" if seen > expected else "NO"
            return f"leans to {leaning}: it says {seen:.0%} on average, and {expected:.0%} came true. That is {costs}"
        case "confidence" if seen <= 0:
            return f"gives answers that say nothing about the outcome, or point the wrong way. That is {costs}"
        case "confidence" if seen < 1:
            return f"is overconfident: making its answers {1 - seen:.0%} less extreme would have saved {costs}"
        case "confidence":
            return f"is too cautious: making its answers {seen - 1:.0%} more extreme would have saved {costs}"
        case "coverage":
            fault = "is overconfident" if seen < expected else "is too cautious"
            return f"{fault}: its {COVERAGE:.0%} intervals held {seen:.0%} of the outcomes"
        case "misses":
            return (
                f"gave {UNLIKELY:.0%} or less to what happened in {seen:,} of {counted(answers.events, 'event')}, "
                f"where its own answers allow for {expected:.1f}. That is {costs}"
            )
    dimension, value = pattern.label
    where = f"where the {dimension} is {value}"
    if not pattern.relative:
        return f"loses more {where}: a {loss} of {seen:.3f}, against {expected:.3f} elsewhere"
    elsewhere = f"{'behind' if expected > 0 else 'ahead'} by {abs(expected):.3f}"
    return f"falls behind {reference} {where}: by {seen:.3f} of {loss}, and elsewhere it is {elsewhere}"
