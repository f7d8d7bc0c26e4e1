"""One question given as text. It is stored like an imported one, so that a later import can settle it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

from forecast_assets.cases.final_answers import RECENT
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.questions.case import QUESTION_TYPES, Market
from forecast_assets.questions.columns import question_columns
from forecast_assets.settings.section import nearest
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import EVENTS, MARKETS
from forecast_assets.utils.clock import as_utc, end_of, start_of, zoneless
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.unicode import valid_text

SOURCE = ORIGIN = "user"
MOST_CHARACTERS = 100_000

Bound = float | date | str


@dataclass(frozen=True)
class Question:
    """A question to ask `predict`. It is binary unless it has `options`, or a range of numbers or of dates.

    `close_at` is when it is due to be decided. A date with no time means the end of that day, UTC.
    """

    text: str
    options: Sequence[str] = ()
    range_min: Bound | None = None
    range_max: Bound | None = None
    unit: str = ""
    rules: str = ""
    background: str = ""
    close_at: date | str | None = None
    question_type: str | None = None

    def market(self) -> Market:
        """Its id is a hash of all that it says, so the same question is the same market."""
        texts = [valid_text(text).strip() for text in (self.text, self.rules, self.background, self.unit)]
        if not texts[0]:
            raise ForecastError("The question is empty.")
        if sum(map(len, (*texts, *self.options))) > MOST_CHARACTERS:
            raise ForecastError(f"A question may have {MOST_CHARACTERS:,} characters, with its rules and options.")
        try:
            market = Market(
                market_id="",
                question=texts[0],
                rules=texts[1],
                background=texts[2],
                unit=texts[3],
                close_at=None if self.close_at is None else _instant(self.close_at, "The close", end=True),
                **self._form(),
            )
        except ValueError as error:
            raise ForecastError(f"The question cannot be asked: {error}.") from None
        return replace(
            market, market_id=f"{SOURCE}:asked-{digest(texts, market.answer_form, market.close_at, length=10)}"
        )

    def _form(self) -> dict[str, Any]:
        given = self.options.split("|") if isinstance(self.options, str) else self.options
        options = tuple(valid_text(option).strip() for option in given)
        bounds = [_bound(bound) for bound in (self.range_min, self.range_max) if bound is not None]
        if options and bounds:
            raise ValueError("it has both options and a range")
        if len(bounds) == 1 or len(set(map(type, bounds))) > 1:
            raise ValueError("a range needs two ends, both numbers or both dates")
        kind = (
            "choice" if options else "binary" if not bounds else "numeric" if isinstance(bounds[0], float) else "date"
        )
        if self.question_type not in (None, kind):
            needs = {"binary": "no options and no range", "choice": "options", "numeric": "a range of numbers"}
            if self.question_type not in QUESTION_TYPES:
                raise ForecastError(f"{self.question_type!r} is no type. {nearest(self.question_type, QUESTION_TYPES)}")
            raise ValueError(
                f"a {self.question_type} question takes {needs.get(self.question_type, 'a range of dates')}"
            )
        if self.unit and kind != "numeric":
            raise ValueError("only a question with a range of numbers has a unit")
        return {
            "question_type": kind,
            "options": options,
            **dict(zip(("range_min", "range_max"), bounds, strict=False)),
        }


def store_question(home: Home, question: Question) -> str:
    """Ask it as of now, unless it was asked lately. Returns its market's id."""
    market, now = question.market(), home.now().replace(microsecond=0)
    if market.close_at and market.close_at <= now:
        raise ForecastError(f"The question closed at {market.close_at:%Y-%m-%d %H:%M} UTC, so it is not open.")
    name = {"market_id": market.market_id}
    if home.store.value("SELECT 1 FROM resolutions WHERE market_id = $market_id", name):
        raise ForecastError(f"This question has settled, as {market.market_id}, so it is not open.")
    lately = name | {"since": zoneless(now - RECENT)}
    if home.store.value("SELECT 1 FROM case_times WHERE market_id = $market_id AND as_of > $since", lately):
        return market.market_id
    shared = {"event_id": market.market_id, "source": SOURCE, "domain": "Other", "origin": ORIGIN, "known_at": now}
    wording = {"question": market.question, "rules": market.rules or None, "background": market.background or None}
    home.store.add(EVENTS, [shared | {"kind": "non_exclusive"}])
    home.store.add(MARKETS, [name | shared | wording | {"close_at": market.close_at} | question_columns(market)])
    home.store.add(CASE_TIMES, [name | {"as_of": now, "known_at": now, "origin": ORIGIN, "active": True}])
    return market.market_id


def _bound(value: Bound) -> float | datetime:
    if isinstance(value, date):
        return _instant(value, "An end of the range")
    try:
        return float(value)
    except ValueError:
        return _instant(str(value), "An end of the range", "a plain number such as 2500.5, or ")


def _instant(value: date | str, what: str, or_else: str = "", end: bool = False) -> datetime:
    if isinstance(value, str):
        try:
            text = value.strip()
            value = date.fromisoformat(text) if len(text) == len("2027-03-01") else datetime.fromisoformat(text)
        except ValueError:
            raise ForecastError(f"{what} is {or_else}a date such as 2027-03-01, not {text[:40]!r}.") from None
    return as_utc(value) if isinstance(value, datetime) else (end_of if end else start_of)(value)
