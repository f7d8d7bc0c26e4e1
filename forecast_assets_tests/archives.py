"""Builds small archives for tests."""

from datetime import UTC, datetime, timedelta

from forecast_assets.cases.building import case_id, refresh_cases
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.markets import MARKETS, PRICES, RESOLUTION_CHECKS, RESOLUTIONS

START = datetime(2025, 3, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=number)


def question(name, *, event=None, as_of=START, price=None, outcome=None, resolved_at=None, **market):
    """One market asked once. Unless told otherwise it closes and settles two days after `as_of`."""
    return {
        "market": {
            "market_id": f"test:{name}",
            "event_id": f"test:{event or name}",
            "source": "test",
            "question": f"Will {name} happen?",
            "domain": "Other",
            "close_at": as_of + timedelta(days=2),
            "known_at": as_of,
            "origin": "user",
        }
        | market,
        "as_of": as_of,
        "price": price,
        "status": {1: "yes", 0: "no"}.get(outcome, outcome),
        "resolved_at": resolved_at or as_of + timedelta(days=2),
    }


def add_questions(home, questions, checked_at=None):
    """Stores the questions, builds their cases, and returns the case ids."""
    rows = [(q, {"market_id": q["market"]["market_id"], "origin": "user"}) for q in questions]
    home.store.add(MARKETS, [q["market"] for q in questions])
    home.store.add(CASE_TIMES, [row | {"as_of": q["as_of"], "active": True} for q, row in rows])
    home.store.add(
        PRICES, [row | {"quoted_at": q["as_of"], "price": q["price"]} for q, row in rows if q["price"] is not None]
    )
    home.store.add(
        RESOLUTIONS,
        [
            row | {"status": q["status"], "resolved_at": q["resolved_at"], "known_at": q["resolved_at"]}
            for q, row in rows
            if q["status"]
        ],
    )
    checks = {(q["market"]["source"], checked_at or day(600)) for q in questions}
    home.store.add(RESOLUTION_CHECKS, [{"origin": "user", "source": s, "checked_at": at} for s, at in checks])
    refresh_cases(home)
    return [case_id(q["market"]["market_id"], q["as_of"]) for q in questions]


def add_forecasts(home, forecaster, probabilities, version="v1", **about):
    """Stores a forecaster's answers, given per case id. None is a failure."""
    who = {"forecaster": forecaster, "version": version}
    home.store.add(FORECASTERS, [who | {"kind": "direct", "verified": True, "time_blind": False} | about])
    home.store.add(
        FORECASTS,
        [
            who
            | {"case_id": case, "market_id": case.rpartition("@")[0], "probability": p}
            | ({"status": "failed", "error_kind": "unreadable"} if p is None else {"status": "ok"})
            for case, p in probabilities.items()
        ],
    )
