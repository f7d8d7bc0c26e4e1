"""A world whose markets have the traps that real ones set for whoever rebuilds their past.

Markets last up to a year, and those that end early are mostly YES. Some go quiet or never trade, volume follows the
outcome, siblings join later, and wording is edited. True probabilities stay exactly calibrated.
"""

import random
from bisect import bisect_right
from dataclasses import dataclass, fields
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple
from zoneinfo import ZoneInfo

from forecast_assets.sandbox.world import SETTLING, TOPICS, Book, World, WorldEvent, WorldMarket, add_markets
from forecast_assets.utils.clock import start_of

_EASTERN, _PACIFIC = ZoneInfo("America/New_York"), ZoneInfo("America/Los_Angeles")
# By outcome: the chance that the answer to "will it happen by then?" comes out before the deadline.
_EARLY = (0.08, 0.85)
_PRICE_NOISE = 0.15
# A day's trading is over by the sandbox's morning, so a capture then sees the price that stands at midnight.
_TRADING_SECONDS = 5 * 3600 + 1800
_DAY = timedelta(days=1)
_NORMAL = NormalDist()


class LaterEdit(NamedTuple):
    at: datetime
    # Added to the end of the rules, and to the start of the question.
    rules: str = ""
    question: str = ""


@dataclass(frozen=True)
class LifelikeMarket(WorldMarket):
    listed_at: datetime
    # When its result comes out. Trading ends within hours.
    known_at: datetime
    # From then on nobody trades until the result is out, and the book is empty or very wide.
    quiet_from: datetime
    edits: tuple[LaterEdit, ...]

    @property
    def opened_at(self) -> datetime:
        return self.listed_at

    @property
    def settled_at(self) -> datetime:
        return self.known_at + SETTLING

    def wording(self, at: datetime) -> tuple[str, str]:
        made = [edit for edit in self.edits if edit.at <= at]
        return "".join(e.question for e in made) + self.question, self.rules + "".join(e.rules for e in made)

    def probability(self, at: datetime) -> float:
        event = self.event
        chance = super().probability(event.decided_at if at >= self.known_at else at)
        if not event.settles_early or chance in (0, 1):
            return chance
        # That no answer has come out so far is evidence too, and mostly for NO.
        passed = max(0.0, (at - self.listed_at) / (event.close_at - self.listed_at))
        no, yes = (1 - chance) * (1 - _EARLY[0] * passed), chance * (1 - _EARLY[1] * passed)
        return yes / (yes + no)

    def price(self, at: datetime) -> float:
        return self.book(at).last or 0.5

    def book(self, at: datetime) -> Book:
        return self.books[max(0, bisect_right(self.books, at, key=lambda book: book.since) - 1)]

    @cached_property
    def books(self) -> list[Book]:
        draw = random.Random(f"{self.walk.seed} {self.key} books")
        size, busy, empties = draw.lognormvariate(4, 0.8), draw.choice((1, 1, 1, 0.6)), draw.random() < 0.5
        # Some move in a day's first second, which tells a price before midnight from one at about midnight.
        hour = timedelta(seconds=draw.choice((1, draw.randint(1, _TRADING_SECONDS))))
        first = start_of(self.listed_at.date()) + hour
        days = (first + day * _DAY for day in range((self.known_at - first).days + 1))
        books = [book := Book(self.listed_at, 0, 1, 0, 0, 0)]
        for at in (at for at in days if self.listed_at < at < self.known_at):
            if at >= self.quiet_from:
                spread = 1 if empties or not book.last else draw.choice((0.3, 0.31))
                bid, ask = round(max(0, book.last - spread), 2), round(min(1, book.last + spread), 2)
                if (bid, ask) != (book.bid, book.ask):
                    books.append(book := book._replace(since=at, bid=bid, ask=ask))
            elif draw.random() < busy:
                truth = _NORMAL.inv_cdf(min(max(self.probability(at), 0.005), 0.995))
                price = min(max(round(_NORMAL.cdf(truth + draw.gauss(0, _PRICE_NOISE)), 2), 0.02), 0.98)
                volume = round(book.volume + size * (0.2 + price), 2)
                traders = book.traders + (draw.randint(0, 2) if book.last else draw.randint(3, 12))
                books.append(book := Book(at, round(price - 0.01, 2), round(price + 0.01, 2), price, volume, traders))
        # News draws a crowd: a YES more than a NO, and an upset most of all.
        crowd = (2 + 20 * self.outcome) * (1 + 3 * abs(self.outcome - book.last))
        bid, ask, last = (0.99, 1, 0.99) if self.outcome else (0, 0.01, 0.01)
        volume, traders = round(book.volume + 5 * size * crowd, 2), book.traders + int(crowd)
        return [*books, Book(self.known_at, bid, ask, last, volume, traders)]


class LifelikeWorld(World):
    """The plain world's names, domains and kinds of event, with lives of their own."""

    lead = timedelta(days=45)

    def _invent(self, number: int) -> WorldEvent:
        event, seed = super()._invent(number), f"{self.seed} {number} lifelike"
        if event.source == "metaculus":
            return event
        draw = random.Random(seed)
        days = draw.randint(40, 365) if draw.random() < 0.15 else draw.randint(4, 30)
        deadline = event.opened_at.date() + days * _DAY
        event.close_at = event.decided_at = datetime.combine(deadline, time(23, 59), _EASTERN).astimezone(UTC)
        event.settles_early = event.kind == "non_exclusive" and event.domain != "Sports"
        if event.source == "kalshi":
            event.series = f"KXSBX{list(TOPICS).index(event.domain)}"
            event.key = f"{event.series}-{deadline:%y%b%d}-{1_000_000 + number}".upper()
        day = f"{deadline:%B} {deadline.day}, {deadline.year}"
        add_markets(event, len(event.markets), day, draw, seed)
        stated = event.source != "manifold" or draw.random() < 0.75
        unstated = "" if stated else f" by {day}"
        event.title = event.title.replace(unstated, "")
        event.markets = tuple(_with_a_life(market, unstated, draw) for market in event.markets)
        return event


def _with_a_life(market: WorldMarket, unstated: str, draw: random.Random) -> LifelikeMarket:
    event = market.event

    def between(first: datetime, last: datetime) -> datetime:
        return first + timedelta(seconds=draw.randint(1, int((last - first).total_seconds())))

    joins_later = market is not event.markets[0] and event.kind != "mutually_exclusive" and draw.random() < 0.2
    listed_at = between(event.opened_at, event.close_at - _DAY) if joins_later else event.opened_at
    early = event.settles_early and draw.random() < _EARLY[market.outcome]
    known_at = between(listed_at, event.close_at) if early else event.close_at
    quiet_from = draw.choices((event.close_at, between(listed_at, event.close_at), listed_at), (70, 24, 6))[0]
    edits = []
    if event.source != "kalshi":
        answer = "YES" if market.outcome else "NO"
        result = f"The final result is official: it resolved {answer}."
        if draw.random() < 0.15 and (at := between(listed_at, event.close_at)) < known_at:
            edits.append(dated_edit(event.source, at, "A bulletin that is only read aloud counts too."))
        # Most of the edits that give the outcome away have a date. Only a judge can catch the others.
        telling = [dated_edit(event.source, known_at, result), LaterEdit(known_at, f"\n\n{result}")]
        edits += draw.choices(([], telling[:1], telling[1:]), (68, 30, 2))[0]
        if event.source == "manifold" and draw.random() < 0.1:
            edits.append(LaterEdit(known_at, question=f"[RESOLVED {answer}] "))
    plain = {field.name: getattr(market, field.name) for field in fields(market)}
    plain["question"] = market.question.replace(unstated, "")
    return LifelikeMarket(**plain, listed_at=listed_at, known_at=known_at, quiet_from=quiet_from, edits=tuple(edits))


def dated_edit(source: str, at: datetime, text: str) -> LaterEdit:
    if source == "manifold":
        return LaterEdit(
            at, f"\n\nUpdate {at.astimezone(_PACIFIC).date()} (PST) (AI summary of creator comment): {text}"
        )
    day = at.astimezone(_EASTERN)
    return LaterEdit(at, f"\n\nAdditional context ({day:%B} {day.day}, {day.year}): {text}")
