"""How each exchange would describe a market of the world, with the quirks of the real one."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from forecast_assets.questions.numeric_range import as_date
from forecast_assets.sandbox.world import WorldMarket, WorldQuantity

Json = dict[str, Any]
SETTLED = ("yes", "no", "void", "partial")
# The real list of multiple-choice markets is never empty. This one never closes, so it gets no case.
MANIFOLD_CHOICE = {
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
    def price(self) -> float:
        return self.market.price(min(self.now, self.close_at))

    @property
    def traders(self) -> int:
        event = self.market.event
        return 3 + event.number * 7 % 40 + 2 * (min(self.now, self.close_at).date() - event.opened_at.date()).days


def kalshi_event(markets: list[Shown]) -> Json:
    event = markets[0].market.event
    return {
        "event_ticker": event.key,
        "series_ticker": "SBX",
        "title": event.title,
        "sub_title": "",
        "category": event.domain,
        "mutually_exclusive": event.kind == "mutually_exclusive",
        "last_updated_ts": "0001-01-01T00:00:00Z",
        "markets": [kalshi_market(shown) for shown in markets],
    }


def kalshi_market(shown: Shown) -> Json:
    market, event, price = shown.market, shown.market.event, shown.price
    # A market that has stopped trading shows an empty book.
    bid, ask = (price - 0.01, price + 0.01) if shown.state == "open" else (0, 1)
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
        "can_close_early": True,
        "open_time": _iso(event.opened_at),
        "close_time": _iso(shown.close_at),
        "yes_bid_dollars": f"{bid:.4f}",
        "yes_ask_dollars": f"{ask:.4f}",
        "last_price_dollars": f"{price:.4f}",
        "volume_fp": f"{shown.traders * 37.5:.2f}",
    }
    if shown.settled_at:
        paid = {"yes": 1, "no": 0, "partial": 0.5}.get(shown.state, price)
        record |= {"settlement_ts": _iso(shown.settled_at), "settlement_value_dollars": f"{paid:.4f}"}
    return record


def manifold_market(shown: Shown, full: bool = False) -> Json:
    market, event = shown.market, shown.market.event
    record = {
        "id": market.key,
        "question": market.question,
        "url": f"https://sandbox.invalid/{market.key}",
        "outcomeType": "BINARY",
        "createdTime": milliseconds(event.opened_at) + event.number % 1000,
        "closeTime": milliseconds(shown.close_at),
        "probability": shown.price,
        "p": 0.5,
        "volume": shown.traders * 37.5,
        "uniqueBettorCount": shown.traders,
        "isResolved": bool(shown.settled_at),
    }
    if shown.settled_at:
        record |= {
            "resolution": {"yes": "YES", "no": "NO", "void": "CANCEL", "partial": "MKT"}[shown.state],
            "resolutionTime": milliseconds(shown.settled_at),
            "resolutionProbability": shown.price,
        }
    slug = event.domain.lower().replace(" & ", "-")
    return record | {"textDescription": market.rules, "groupSlugs": [slug]} if full else record


def polymarket_market(shown: Shown) -> Json:
    market, event, price = shown.market, shown.market.event, shown.price
    paid = {"yes": 1, "no": 0, "void": 0.5, "partial": 0.5}.get(shown.state, price)
    record = {
        "id": market.key,
        "question": market.question,
        "description": market.rules,
        "groupItemTitle": market.label,
        "outcomes": '["Yes", "No"]',
        "outcomePrices": json.dumps([f"{paid:g}", f"{1 - paid:g}"]),
        "startDate": _iso(event.opened_at),
        "endDate": _iso(event.close_at),
        "active": True,
        "closed": bool(shown.settled_at),
        "acceptingOrders": shown.state == "open",
        "negRisk": event.kind == "mutually_exclusive",
        "bestBid": round(price - 0.01, 2),
        "bestAsk": round(price + 0.01, 2),
        "lastTradePrice": price,
        "volumeNum": shown.traders * 37.5,
        "events": [{"id": event.key, "title": event.title}],
        "tags": [{"label": event.domain}],
    }
    if event.domain == "Sports":
        record["gameStartTime"] = f"{event.close_at:%Y-%m-%d %H:%M:%S}+00"
    if shown.settled_at:
        return record | {"umaResolutionStatus": "resolved", "closedTime": f"{shown.settled_at:%Y-%m-%d %H:%M:%S}+00"}
    return record | {"umaResolutionStatus": "disputed"} if shown.state == "disputed" else record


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
        "open_time": _iso(event.opened_at),
        "scheduled_close_time": _iso(event.close_at),
        "actual_close_time": _iso(shown.close_at),
        "actual_resolve_time": shown.settled_at and _iso(shown.settled_at),
        "resolution": {"yes": "yes", "no": "no", "void": "annulled", "partial": "ambiguous"}.get(shown.state),
        "default_aggregation_method": "recency_weighted",
        "aggregations": {"recency_weighted": {"latest": {"centers": [shown.price]}, "history": []}},
    }
    return {
        "id": int(market.key),
        "title": market.question,
        "status": status,
        "nr_forecasters": shown.traders,
        "projects": {"category": [{"name": event.domain}]},
        "question": question,
    }


def metaculus_quantity(quantity: WorldQuantity, now: datetime) -> Json:
    """Its event's post, with the range, the crowd's CDF and the resolution of a numeric or date question."""
    event, form, scale, outcome = quantity.event, quantity.form, quantity.form.scale, quantity.outcome
    resolution = _iso(as_date(round(outcome))) if form.question_type == "date" else str(outcome)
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


def _iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
