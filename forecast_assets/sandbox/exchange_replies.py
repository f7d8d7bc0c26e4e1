"""How each exchange would describe a market of the world, with the quirks of the real one."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from forecast_assets.questions.numeric_range import as_date
from forecast_assets.sandbox.world import Book, WorldEvent, WorldMarket, WorldQuantity

Json = dict[str, Any]
SETTLED = ("yes", "no", "void", "partial")
# Kalshi serves a market that settled longer ago than this only under /historical.
HISTORICAL_AFTER = timedelta(days=60)
# The real list of multiple-choice markets is never empty. This one never closes, so it gets no case.
MANIFOLD_CHOICE: Json = {
    "id": "sbxchoice",
    "question": "Which invented harbour will be the busiest?",
    "outcomeType": "MULTIPLE_CHOICE",
    "createdTime": 1_700_000_000_000,
    "shouldAnswersSumToOne": True,
    "textDescription": "This market is synthetic.",
    "answers": [
        {"id": "north", "text": "North", "probability": 0.6, "isOther": False},
        {"id": "other", "text": "Other", "probability": 0.4, "isOther": True},
    ],
}


@dataclass(frozen=True, slots=True)
class Shown:
    """A market at one instant. `state` is open, closed, disputed or one of `SETTLED`, and has held `since`."""

    market: WorldMarket
    state: str
    now: datetime
    since: datetime

    @property
    def settled_at(self) -> datetime | None:
        return self.since if self.state in SETTLED else None

    @property
    def close_at(self) -> datetime:
        """Cut back if the market ended early, which gives the outcome away."""
        scheduled = self.market.event.close_at
        return scheduled if self.state == "open" else min(scheduled, self.since)

    @property
    def book(self) -> Book:
        return self.market.book(min(self.now, self.close_at))

    @property
    def historical(self) -> bool:
        return bool(self.settled_at and self.now - self.settled_at > HISTORICAL_AFTER)


def kalshi_event(markets: list[Shown], nested: bool = True) -> Json:
    event = markets[0].market.event
    record = {
        "event_ticker": event.key,
        "series_ticker": event.series,
        "title": event.title,
        "sub_title": "",
        "category": event.domain,
        "mutually_exclusive": event.kind == "mutually_exclusive",
        "last_updated_ts": "0001-01-01T00:00:00Z",
    }
    live = [kalshi_market(shown) for shown in markets if nested and not shown.historical]
    return record | {"markets": live} if live else record


def kalshi_market(shown: Shown) -> Json:
    market, event, book = shown.market, shown.market.event, shown.book
    expected, latest = _kalshi_expirations(event)
    # A market that has stopped trading shows an empty book.
    bid, ask = (book.bid, book.ask) if shown.state == "open" else (0, 1)
    record = {
        "ticker": market.key,
        "event_ticker": event.key,
        "market_type": "binary",
        "title": event.title,
        "yes_sub_title": market.label,
        "rules_primary": f"{market.question} {market.rules}",
        "rules_secondary": "",
        "status": {"open": "active", "closed": "closed", "disputed": "disputed"}.get(shown.state, "finalized"),
        "result": {"yes": "yes", "no": "no", "disputed": "yes", "void": "scalar", "partial": "scalar"}.get(
            shown.state, ""
        ),
        "can_close_early": event.settles_early or event.kind == "non_exclusive",
        "created_time": iso(market.opened_at),
        "open_time": iso(market.opened_at),
        "close_time": iso(shown.close_at),
        "expected_expiration_time": iso(expected),
        "latest_expiration_time": iso(latest),
        "expiration_time": iso(latest),
        "occurrence_datetime": iso(shown.close_at),
        "yes_bid_dollars": f"{bid:.4f}",
        "yes_ask_dollars": f"{ask:.4f}",
        "last_price_dollars": f"{book.last:.4f}",
        "volume_fp": f"{book.volume:.2f}",
    }
    if shown.settled_at:
        paid = {"yes": 1, "no": 0, "partial": 0.5}.get(shown.state, book.last or 0.5)
        record |= {"settlement_ts": iso(shown.settled_at), "settlement_value_dollars": f"{paid:.4f}"}
    return record


def _kalshi_expirations(event: WorldEvent) -> tuple[datetime, datetime]:
    """The expected and the latest. Where the ticker has the deadline, both are often a week past it."""
    latest = event.close_at + timedelta(days=7)
    return latest if event.key.count("-") > 1 and event.number % 2 else event.close_at, latest


def manifold_market(shown: Shown, full: bool = False) -> Json:
    market, event, book = shown.market, shown.market.event, shown.book
    question, rules = market.wording(shown.now)
    record = {
        "id": market.key,
        "question": question,
        # An edit of the question leaves it as it was.
        "slug": "-".join(re.sub(r"[^a-z0-9 ]", "", market.question.lower()).split())[:35].rstrip("-"),
        "url": f"https://sandbox.invalid/{market.key}",
        "outcomeType": "BINARY",
        "mechanism": "cpmm-1",
        "token": "MANA",
        "createdTime": manifold_creation(event),
        "lastUpdatedTime": milliseconds(shown.settled_at or book.since),
        "closeTime": milliseconds(shown.close_at),
        "probability": book.last or 0.5,
        "p": 0.5,
        "volume": book.volume,
        "uniqueBettorCount": book.traders,
        "isResolved": bool(shown.settled_at),
    }
    if shown.settled_at:
        record |= {
            "resolution": {"yes": "YES", "no": "NO", "void": "CANCEL", "partial": "MKT"}[shown.state],
            "resolutionTime": milliseconds(shown.settled_at),
            "resolutionProbability": book.last or 0.5,
        }
    slug = event.domain.lower().replace(" & ", "-")
    return record | {"textDescription": rules, "groupSlugs": [slug]} if full else record


def manifold_creation(event: WorldEvent) -> int:
    return milliseconds(event.opened_at) + event.number % 1000


def polymarket_market(shown: Shown) -> Json:
    market, event, book = shown.market, shown.market.event, shown.book
    question, rules = market.wording(shown.now)
    paid = {"yes": 1, "no": 0, "void": 0.5, "partial": 0.5}.get(shown.state, midpoint(book))
    record = {
        "id": market.key,
        "conditionId": condition_id(market),
        "clobTokenIds": json.dumps(token_ids(market)),
        "enableOrderBook": True,
        "question": question,
        "description": rules,
        "groupItemTitle": market.label,
        "outcomes": '["Yes", "No"]',
        "outcomePrices": json.dumps([f"{paid:g}", f"{1 - paid:g}"]),
        "createdAt": iso(market.opened_at),
        "startDate": iso(market.opened_at),
        "endDate": iso(event.close_at),
        "active": True,
        "closed": bool(shown.settled_at),
        "acceptingOrders": shown.state == "open",
        "negRisk": event.kind == "mutually_exclusive",
        "bestBid": book.bid or None,
        "bestAsk": book.ask,
        "lastTradePrice": book.last or None,
        "volumeNum": book.volume or None,
        "events": [{"id": event.key, "title": event.title}],
        "tags": [{"label": event.domain}],
    }
    if event.domain == "Sports":
        record["gameStartTime"] = f"{event.close_at:%Y-%m-%d %H:%M:%S}+00"
    if shown.settled_at:
        return record | {"umaResolutionStatus": "resolved", "closedTime": f"{shown.settled_at:%Y-%m-%d %H:%M:%S}+00"}
    return record | {"umaResolutionStatus": "disputed"} if shown.state == "disputed" else record


def midpoint(book: Book) -> float:
    return round((book.bid + book.ask) / 2, 3)


def condition_id(market: WorldMarket) -> str:
    return f"0x{market.key:f>64}"


def token_ids(market: WorldMarket) -> list[str]:
    """Of YES and of NO. Like the real ones, they are too long for any type of number."""
    return [f"{market.key}{side:069}" for side in (0, 1)]


def metaculus_post(shown: Shown) -> Json:
    market, event = shown.market, shown.market.event
    status = "open" if shown.state == "open" else "resolved" if shown.settled_at else "closed"
    question = {
        "id": int(market.key) - 500,
        "type": "binary",
        "status": status,
        "title": market.question,
        "description": f"{event.subject} is an invented place.",
        "resolution_criteria": market.rules,
        "open_time": iso(event.opened_at),
        "scheduled_close_time": iso(event.close_at),
        "actual_close_time": iso(shown.close_at),
        "actual_resolve_time": shown.settled_at and iso(shown.settled_at),
        "resolution": {"yes": "yes", "no": "no", "void": "annulled", "partial": "ambiguous"}.get(shown.state),
        "default_aggregation_method": "recency_weighted",
        "aggregations": {"recency_weighted": {"latest": {"centers": [shown.book.last or 0.5]}, "history": []}},
    }
    return {
        "id": int(market.key),
        "title": market.question,
        "status": status,
        "nr_forecasters": shown.book.traders,
        "projects": {"category": [{"name": event.domain}]},
        "question": question,
    }


def metaculus_quantity(quantity: WorldQuantity, now: datetime) -> Json:
    """Its event's post, with the range, the crowd's CDF and the resolution of a numeric or date question."""
    event, form, scale, outcome = quantity.event, quantity.form, quantity.form.scale, quantity.outcome
    resolution = iso(as_date(round(outcome))) if form.question_type == "date" else str(outcome)
    if not scale.low <= outcome <= scale.high:
        resolution = "below_lower_bound" if outcome < scale.low else "above_upper_bound"
    settled = now >= quantity.settled_at
    state = "yes" if settled else "open" if now < event.close_at else "closed"
    post = metaculus_post(Shown(event.markets[0], state, now, quantity.settled_at))
    question = post["question"] | {
        "id": int(quantity.key) - 500,
        "type": form.question_type,
        "title": form.question,
        "resolution_criteria": f"Resolves to what the official {event.subject} bulletin says. It is synthetic.",
        "unit": form.unit,
        "scaling": {"range_min": scale.low, "range_max": scale.high, "zero_point": scale.zero_point},
        "open_lower_bound": scale.open_lower,
        "open_upper_bound": scale.open_upper,
        "resolution": ("annulled" if event.void else resolution) if settled else None,
        "aggregations": {"recency_weighted": {"latest": {"forecast_values": quantity.crowd(now)}, "history": []}},
    }
    return post | {"id": int(quantity.key), "title": form.question, "question": question}


def milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
