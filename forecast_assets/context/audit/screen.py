"""The keyless screen: rules over the event's own wording, with no model and no list of teams or tickers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from forecast_assets.context.audit.claims import settles
from forecast_assets.context.audit.contests import contest_result, with_nicknames
from forecast_assets.context.audit.market_wording import MarketWording
from forecast_assets.context.audit.odds import quoted_odds
from forecast_assets.context.audit.sentences import Sentence
from forecast_assets.context.audit.subject import EventSubject, subject_of
from forecast_assets.context.audit.words import Name, paragraphs


@dataclass(frozen=True)
class ScreenFindings:
    """The first passage that states the result, and the first that quotes odds."""

    outcome: str | None
    odds: str | None


def screen(text: str, wordings: Sequence[MarketWording], captured_on: date) -> ScreenFindings:
    """Read one snapshot beside the wording of its event's markets. Takes time in proportion to the text's length."""
    subject = subject_of(tuple(wordings), captured_on)
    read = [[Sentence(sentence) for sentence in paragraph] for paragraph in paragraphs(text)]
    sides = subject.sides and with_nicknames(subject.sides, [sentence for part in read for sentence in part])
    outcome = next(filter(None, (_result_in(paragraph, subject, sides) for paragraph in read)), None)
    odds = next(filter(None, (quoted_odds(paragraph, subject, sides) for paragraph in read)), None)
    return ScreenFindings(outcome.original if outcome else None, odds.original if odds else None)


def _result_in(paragraph: list[Sentence], subject: EventSubject, sides: tuple[Name, Name] | None) -> Sentence | None:
    if sides:
        return contest_result(paragraph, subject, sides)
    return next((s for s in paragraph if any(settles(s, claim, subject.text) for claim in subject.claims)), None)
