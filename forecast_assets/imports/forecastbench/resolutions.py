"""Turns resolution sets into settlements, and the date up to which they are complete.

The sets are rewritten upstream and say little outright: a void or withdrawn question only lacks its row, and a market's
date is the earlier of its close and its settlement.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path

from forecast_assets.imports.faults import count_notes
from forecast_assets.imports.forecastbench.format import (
    ORIGIN,
    Record,
    day_of,
    is_combination,
    market_among,
    optional,
    reading,
    row_name,
    rows_in,
    series_date,
)
from forecast_assets.imports.public_data import Skipped
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Store
from forecast_assets.store.tables.common import HISTORY
from forecast_assets.utils.clock import as_utc, end_of, start_of

# How long after its date a market may have stayed unsettled. In older copies of the sets, the longest waits were 17
# days on Polymarket and 98 elsewhere.
_SETTLES_WITHIN = {"polymarket": timedelta(days=21)}
_OTHERS_SETTLE_WITHIN = timedelta(days=100)
# A series' value can reach the sets a week or two late.
_SERIES_READ_WITHIN = timedelta(days=30)
_OUTCOMES = ("yes", "no", "partial")


@dataclass
class _ResolutionSet:
    seen_open: set[date] = field(default_factory=set)
    seen_read: set[date] = field(default_factory=set)
    lists_markets: bool = False


class Resolutions:
    """`cases` are the due date and market of all that any round asks. The sets also cover other markets."""

    def __init__(self, cases: Iterable[tuple[date, str]], skipped: Skipped) -> None:
        self._skipped = skipped
        self._rounds_of: defaultdict[str, list[date]] = defaultdict(list)
        for due, market in cases:
            self._rounds_of[market].append(due)
        self._sets: dict[date, _ResolutionSet] = {}
        self._settled: dict[str, Row] = {}
        self._settled_in: defaultdict[str, list[_ResolutionSet]] = defaultdict(list)
        self._open_on: dict[str, date] = {}
        # Also those whose row cannot be read, which are not void for that.
        self._listed: set[str] = set()
        self.notes: list[str] = []

    @property
    def checked_on(self) -> date | None:
        """The last day on which a market was seen open, or failing that a series was read.

        The dates of settled markets cannot serve: one can lie in the future.
        """
        return self._last_open or max((day for own in self._sets.values() for day in own.seen_read), default=None)

    @property
    def _last_open(self) -> date | None:
        return max((day for own in self._sets.values() for day in own.seen_open), default=None)

    def read(self, path: Path) -> None:
        with reading(path) as content:
            due = day_of(content["forecast_due_date"])
            self._sets.setdefault(due, _ResolutionSet())
            for number, row in enumerate(rows_in(content, "resolutions"), 1):
                with self._skipped.if_unreadable(row_name(path.name, number, row)):
                    if not is_combination(row):
                        self._add(row, due)

    def changes(self, store: Store, now: datetime) -> list[Row]:
        """The rows of `resolutions` that bring the store into line with the sets."""
        stored = {row["market_id"]: row for row in store.rows("FROM resolution_states")}
        # What the sets omit says nothing about a market that is also followed at its exchange, or in a user's file.
        elsewhere = "SELECT market_id FROM market_wordings WHERE origin NOT IN (?, ?)"
        followed = set(store.query(elsewhere, [ORIGIN, HISTORY])[0].to_pylist())
        checked = store.value("SELECT max(checked_at)::DATE FROM resolution_checks WHERE origin = ?", [ORIGIN])
        if outdated := bool(checked and self._last_open and self._last_open < checked):
            self.notes.append("These resolution sets are older than those imported before, so they replace no outcome.")
        rows, counts = [], Counter[str]()
        for market in self._rounds_of:
            before = stored.get(market)
            # The exchange's own word, where it was captured, is more exact and more recent.
            if before and (before["origin"] == "capture" or (outdated and before["status"] != "pending")):
                continue
            own = before if before and before["origin"] == ORIGIN else None
            row = None
            if market in self._settled:
                row = self._settled[market] | {"known_at": self._known_at(market, own, now)}
            elif not outdated and before is own:
                row = self._unsettled(market, own, now, market in followed)
            if row and (not own or _differs(row, own)):
                rows.append(row | {"market_id": market, "origin": ORIGIN})
                was, status = own and own["status"], row["status"]
                if was in _OUTCOMES and status != was:
                    counts["Outcome changed upstream" if status in _OUTCOMES else "Outcome withdrawn upstream"] += 1
                elif status == "void" and was != "void":
                    counts["Void, since ForecastBench does not score them"] += 1
        self.notes += count_notes("market", dict(sorted(counts.items())))
        return rows

    def _add(self, row: Record, due: date) -> None:
        self._listed.add(market := market_among(self._rounds_of, row, due))
        own, day = self._sets[due], day_of(row["resolution_date"])
        if row["resolved"] is not True:
            # Its `resolved_to` is a later price, and it does not undo another round's settlement.
            own.seen_open.add(day)
            own.lists_markets = True
            self._open_on[market] = max(day, self._open_on.get(market, day))
        elif market in self._rounds_of:
            self._settled[market] = _settlement(row, day)
            self._settled_in[market].append(own)
            if series_date(market):
                own.seen_read.add(day)
            else:
                own.lists_markets = True

    def _known_at(self, market: str, stored: Row | None, now: datetime) -> datetime:
        """From when a settled market's outcome may be learned from."""
        status, dated = self._settled[market]["status"], self._settled[market]["resolved_at"]
        # A set is written during the day after the one on which it saw its open markets.
        written = [end_of(max(own.seen_open) + timedelta(days=1)) for own in self._settled_in[market] if own.seen_open]
        seen = min([now, *(moment for moment in written if moment >= dated)])
        late = market in self._open_on and end_of(self._open_on[market]) > dated
        if stored and stored["status"] == status:
            # Moving it would change what learners were taught, and have their answers paid for again.
            if as_utc(stored["known_at"]) > dated:
                return as_utc(stored["known_at"])
            seen = min(seen, as_utc(stored["recorded_at"]))
        elif stored:
            late |= stored["status"] in _OUTCOMES or as_utc(stored["known_at"]) > dated
        wait = _SETTLES_WITHIN.get(market.partition(":")[0], _OTHERS_SETTLE_WITHIN)
        presumed = dated if series_date(market) else dated + wait
        return max(dated, seen if late else min(seen, presumed))

    def _unsettled(self, market: str, stored: Row | None, now: datetime, followed: bool) -> Row | None:
        """The row of a market that no set settles. None where the sets that are here cannot tell."""
        sets = [self._sets[due] for due in self._rounds_of[market] if due in self._sets]
        complete = len(sets) == len(self._rounds_of[market])
        if stored and stored["status"] in _OUTCOMES and not complete:
            return None
        if market in self._open_on:
            return {"status": "pending", "known_at": end_of(self._open_on[market])}
        if market in self._listed:
            return None
        if day := series_date(market):
            void = any(seen > day + _SERIES_READ_WITHIN for own in sets for seen in own.seen_open or own.seen_read)
        else:
            void = complete and not followed and any(own.lists_markets for own in sets)
        if not stored:
            return {"status": "void", "known_at": now} if void else None
        # A void market is pending again once a round that has no set yet asks it.
        status = "void" if void else "pending"
        unchanged = stored["status"] == status or not sets
        return None if unchanged else {"status": status, "known_at": now}


def _settlement(row: Record, day: date) -> Row:
    paid = optional(row, "resolved_to")
    value = math.nan if paid is None else float(paid)
    status = "void" if math.isnan(value) else {1.0: "yes", 0.0: "no"}.get(value, "partial")
    return {
        "status": status,
        "value": value if status == "partial" else None,
        "resolved_at": end_of(day),
        "earliest_at": start_of(day),
    }


def _differs(row: Row, stored: Row) -> bool:
    """`Store.add` would not notice a change to `known_at` alone."""
    return any(row.get(name) != stored[name] for name in ("status", "value")) or any(
        row.get(name) != (stored[name] and as_utc(stored[name])) for name in ("resolved_at", "known_at")
    )
