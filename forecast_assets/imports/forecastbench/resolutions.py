"""Turns resolution sets into settlements, and the date up to which they are complete."""

import math
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from forecast_assets.imports.forecastbench.format import (
    ORIGIN,
    Record,
    day_of,
    is_combination,
    market_among,
    optional,
    question_id,
    reading,
    row_name,
    rows_in,
)
from forecast_assets.imports.public_data import Skipped
from forecast_assets.utils.clock import end_of, start_of


@dataclass
class Resolutions:
    """`asked` are the markets that any round asks. The sets also cover others."""

    asked: set[str]
    skipped: Skipped
    settled: dict[str, dict[str, Any]] = field(default_factory=dict)
    _seen_open: set[date] = field(default_factory=set)
    _seen_read: set[date] = field(default_factory=set)

    @property
    def checked_on(self) -> date | None:
        """The last day on which a market was seen open, or failing that a series was read.

        The dates of settled markets cannot serve: one can lie in the future.
        """
        return max(self._seen_open or self._seen_read, default=None)

    def read(self, path: Path) -> None:
        with reading(path) as content:
            due = day_of(content["forecast_due_date"])
            for number, row in enumerate(rows_in(content, "resolutions"), 1):
                with self.skipped.if_unreadable(row_name(path.name, number, row)):
                    if not is_combination(row):
                        self._add(row, due)

    def _add(self, row: Record, due: date) -> None:
        day = day_of(row["resolution_date"])
        if row["resolved"] is not True:
            # Its `resolved_to` is a later price, and it does not undo another round's settlement.
            self._seen_open.add(day)
        elif (market := market_among(self.asked, row, due)) in self.asked:
            self.settled[market] = {"market_id": market} | _settlement(row, day)
            if market != question_id(row):
                self._seen_read.add(day)


def _settlement(row: Record, day: date) -> dict[str, Any]:
    paid = optional(row, "resolved_to")
    value = math.nan if paid is None else float(paid)
    status = "void" if math.isnan(value) else {1.0: "yes", 0.0: "no"}.get(value, "partial")
    return {
        "status": status,
        "value": value if status == "partial" else None,
        "resolved_at": end_of(day),
        "earliest_at": start_of(day),
        "known_at": end_of(day),
        "origin": ORIGIN,
    }
