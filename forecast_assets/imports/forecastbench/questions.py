"""Turns question sets into events, markets, prices and the instants at which they are asked."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from forecast_assets.imports.forecastbench.format import (
    ORIGIN,
    SERIES_SOURCES,
    Record,
    day_of,
    event_id,
    instant_of,
    is_combination,
    market_id,
    optional,
    reading,
)
from forecast_assets.markets.domains import domain_of
from forecast_assets.utils.clock import end_of, start_of

_SERIES_DOMAINS = {"acled": "Politics", "fred": "Economics", "yfinance": "Finance"}


@dataclass
class Questions:
    events: list[dict[str, Any]] = field(default_factory=list)
    markets: list[dict[str, Any]] = field(default_factory=list)
    prices: list[dict[str, Any]] = field(default_factory=list)
    case_times: list[dict[str, Any]] = field(default_factory=list)
    rounds: set[date] = field(default_factory=set)
    combinations: int = 0

    def read(self, path: Path) -> None:
        with reading(path) as content:
            due = day_of(content["forecast_due_date"])
            self.rounds.add(due)
            for question in content["questions"]:
                if is_combination(question):
                    self.combinations += 1
                else:
                    self._add(question, due)

    def _add(self, question: Record, due: date) -> None:
        as_of = start_of(due)
        frozen_at = instant_of(optional(question, "freeze_datetime")) or as_of
        shared = {
            "event_id": event_id(question),
            "source": question["source"],
            "domain": _SERIES_DOMAINS.get(question["source"]) or domain_of((), question["question"]),
            "origin": ORIGIN,
            "known_at": min(frozen_at, as_of),
        }
        self.events.append(shared | {"kind": "non_exclusive"})
        series = question["source"] in SERIES_SOURCES
        for wording in _series_wordings(question, due) if series else [_market_wording(question)]:
            self.markets.append(shared | wording | {"url": optional(question, "url")})
            self.case_times.append(
                {"market_id": wording["market_id"], "as_of": as_of, "origin": ORIGIN, "active": True}
            )
        if not series and (value := optional(question, "freeze_datetime_value")) is not None:
            if not 0 <= float(value) <= 1:
                raise ValueError(f"the price of {event_id(question)} is {value}")
            quote = {"price": float(value), "quoted_at": frozen_at, "known_at": frozen_at}
            self.prices.append(quote | {"market_id": event_id(question), "origin": ORIGIN})


def _market_wording(question: Record) -> dict[str, Any]:
    # `resolution_criteria` only points at the market's page. Where a market has no criteria of its own, as on
    # Polymarket and Manifold, its description is its rules.
    criteria, background = optional(question, "market_info_resolution_criteria"), optional(question, "background")
    closes = optional(question, "market_info_close_datetime")
    return {
        "market_id": event_id(question),
        "question": question["question"],
        "rules": criteria or background,
        "background": background if criteria else None,
        "opened_at": instant_of(optional(question, "market_info_open_datetime")),
        "close_at": end_of(day_of(closes)) if closes and len(closes) == len("2024-07-21") else instant_of(closes),
    }


def _series_wordings(question: Record, due: date) -> list[dict[str, Any]]:
    notes = [optional(question, "background")]
    if (value := optional(question, "freeze_datetime_value")) is not None:
        read_on = day_of(optional(question, "freeze_datetime") or str(due))
        notes.insert(
            0, f"Reading on {read_on}: {value}. {optional(question, 'freeze_datetime_value_explanation') or ''}"
        )
    background = "\n\n".join(note.strip() for note in notes if note) or None
    # Not str.format: the texts hold other braces too.
    text = question["question"].replace("{forecast_due_date}", str(due))
    return [
        {
            "market_id": market_id(question, due, day),
            "question": text.replace("{resolution_date}", str(day_of(day))),
            "rules": optional(question, "resolution_criteria"),
            "background": background,
            "close_at": end_of(day_of(day)),
        }
        for day in optional(question, "resolution_dates") or ()
    ]
