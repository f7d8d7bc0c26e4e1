"""Keeps each stored forecaster's first testable day at what the settings now state for its model.

A release date that is corrected to a later one must take the earlier cases out of every score at once, so a home does
this whenever it is opened.
"""

from contextlib import suppress
from typing import Any

import orjson

from forecast_assets.errors import ForecastError
from forecast_assets.llm import presets
from forecast_assets.settings import Settings
from forecast_assets.store.database import Database
from forecast_assets.store.schema import Row
from forecast_assets.utils.clock import start_of, zoneless

_DATES = ("released", "starts_at")
_STORED = "SELECT f FROM (SELECT * EXCLUDE (known_at, recorded_at, batch_id, current) FROM forecasters WHERE current) f"


def corrected_forecasters(database: Database, settings: Settings) -> list[Row]:
    """New rows for `forecasters`: those whose dates differ from the stated ones, and those computed from them."""
    stored: list[Row] = []
    if settings.models or settings.bots:
        # A home with a damaged file must still open, to be verified. Whatever scores forecasts fails on that file too.
        with suppress(ForecastError):
            # Not by way of Arrow, which `forecast sql` would have to load.
            found = database.in_session(_STORED, lambda session: session.execute(_STORED).fetchall(), {})
            stored = [row for (row,) in found]
    corrected = moved = [new for row in stored if (new := row | _stated_dates(row, settings)) != row]
    derived = [row for row in stored if row["kind"] in ("ensemble", "adjusted")]
    while moved:
        moved = [new for row in derived if (new := row | _inherited_dates(row, moved)) != row]
        latest = {row["forecaster"]: row for row in moved}
        derived = [latest.get(row["forecaster"], row) for row in derived]
        corrected = [*(row for row in corrected if row["forecaster"] not in latest), *moved]
    return corrected


def _stated_dates(row: Row, settings: Settings) -> Row:
    """Nothing if the settings no longer have the model that answered, or give it no date."""
    stated: Any = settings.bots.get(row["forecaster"]) if row["kind"] == "bot" else None
    if row["model"] in settings.models and row["kind"] not in ("bot", "ensemble", "adjusted"):
        # A mistake in one model's table is reported by whatever runs that model.
        with suppress(ForecastError):
            model = presets.resolve(row["model"], settings.models)
            stated = model if row["model_id"] == (model.model or model.local) else None
    if not (stated and (start := stated.cutoff or stated.released)):
        return {}
    return {name: day and zoneless(start_of(day)) for name, day in zip(_DATES, (stated.released, start), strict=True)}


def _inherited_dates(row: Row, moved: list[Row]) -> Row:
    """An ensemble starts with the last of its members."""
    names = {member.partition("@")[0] for member in orjson.loads(row["options"] or "{}").get("members", ())}
    family = [row, *(member for member in moved if member["forecaster"] in names)]
    return {name: max(filter(None, (member[name] for member in family)), default=None) for name in _DATES}
