"""Results for a server that outlives them: kept while the archive stays as it is, and never half of an evaluation."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from itertools import takewhile
from time import sleep
from typing import Any, TypeVar

from forecast_assets.evaluation.panel import Panel, shown_forecasters
from forecast_assets.evaluation.result_filter import Sample
from forecast_assets.home import Home
from forecast_assets.migrations import results_are_outdated
from forecast_assets.report.costliest import whole_panels
from forecast_assets.report.results import Results
from forecast_assets.report.use_cases import filtered_results
from forecast_assets.store.manifests import time_in
from forecast_assets.store.rows import Rows
from forecast_assets.store.schema import Table
from forecast_assets.store.sql import scan
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.common import TRANSACTIONS
from forecast_assets.store.tables.forecasters import HIDDEN_FORECASTERS
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.markets import RESOLUTIONS
from forecast_assets.store.tables.results import COMPARISONS, LEADERBOARD, RESULTS, TYPED_COMPARISONS
from forecast_assets.utils.clock import utc_now
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.phrases import counted

T = TypeVar("T")

# How long an evaluation may take from publishing one table to the next.
_PUBLISHING_SECONDS = 1
_NEVER = datetime.min.replace(tzinfo=UTC)
_NEW_FORECASTS = """
    SELECT count(*) FROM {records} SEMI JOIN (FROM shown_forecasters WHERE NOT time_blind) USING (forecaster, version)
    SEMI JOIN (FROM all_outcomes WHERE excluded IS NULL) USING (case_id)
    WHERE status <> 'skipped' AND NOT is_hidden(batch_id)
"""
_NEW_OUTCOMES = """
    SELECT count(*) FROM all_outcomes SEMI JOIN (FROM {records} WHERE NOT is_hidden(batch_id)) USING (market_id)
    WHERE excluded IS NULL
"""


class Recent:
    """The last few values that were asked for, by key. Any thread may use it."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._values: OrderedDict[Hashable, Any] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: Hashable, value: T) -> T:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._most:
                self._values.popitem(last=False)
        return value


class ResultsReader:
    """One for each request. What it computes is kept in `recent` for later ones, until any table gains a file."""

    def __init__(self, home: Home, recent: Recent) -> None:
        self.home, self._recent = home, recent
        # Listed before anything is read, so that a file which arrives meanwhile is new to the next request.
        self._state = digest([home.store.files.of(table) for table in all_tables().values()])

    def stored(self) -> tuple[Results, str]:
        """The results of the last evaluation, and in a sentence how they are behind the records, if they are."""
        return self.kept("stored", self._read_stored)

    def computed(self, sample: Sample) -> Results:
        """As `forecast evaluate` computes them for a filter."""
        return self.kept(sample.asked, lambda: filtered_results(self.home, sample))

    def panels(self, sample: Sample) -> list[Panel]:
        """The answers of one version or two, so that the next page of a list need not read them again."""
        return self.kept(("panels", sample.asked), lambda: whole_panels(self.home, sample))

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._recent.get((key, self._state)) or self._recent.put((key, self._state), make())

    def _read_stored(self) -> tuple[Results, str]:
        files, editions = self.home.store.files, self._whole_editions()
        tables: dict[str, Rows] = {
            table.name: files.read_rows(table, editions[table]) if table in editions else [] for table in RESULTS
        }
        results = Results(self.home, tables)
        return results, self._how_behind(results, max(map(_written, editions.values()), default=_NEVER))

    def _whole_editions(self) -> dict[Table, str]:
        """Each result's newest file. An evaluation publishes the leaderboard last, unless that has not changed."""
        while True:
            editions: dict[Table, str] = {t: names[-1] for t in RESULTS if (names := self.home.store.files.of(t))}
            last = max(editions, key=lambda table: _written(editions[table]), default=LEADERBOARD)
            if last is LEADERBOARD or abs((utc_now() - _written(editions[last])).total_seconds()) > _PUBLISHING_SECONDS:
                return editions
            sleep(_PUBLISHING_SECONDS / 20)

    def _how_behind(self, results: Results, published: datetime) -> str:
        store = self.home.store

        def newer(table: Table) -> list[str]:
            return list(takewhile(lambda name: _written(name) > published, reversed(store.files.of(table))))

        def count_since(table: Table, sql: str) -> int:
            names = newer(table)
            return store.value(sql.format(records=scan(store.files, table, names))) if names else 0

        # An evaluation that changes nothing publishes nothing, so a newer record counts only if it can be scored.
        if forecasts := count_since(FORECASTS, _NEW_FORECASTS):
            return f"The stored results lack {counted(forecasts, 'newer forecast')}."
        if published == _NEVER:
            return ""
        if any(results.tables[table.name]["looks"].null_count for table in (COMPARISONS, TYPED_COMPARISONS)):
            return "The stored results are from before an upgrade."
        if outcomes := count_since(RESOLUTIONS, _NEW_OUTCOMES):
            return f"The stored results lack the outcomes of {counted(outcomes, 'case')}."
        if not any(map(newer, (FORECASTERS, HIDDEN_FORECASTERS, TRANSACTIONS))):
            return ""
        ranked = {row["forecaster"]: row["version"] for row in results.board if row["version"]}
        if ranked != {name: row["version"] for name, row in shown_forecasters(self.home).items()}:
            return "The stored results are from before a change of forecasters or versions."
        return "The stored results are from before a corrected date." if results_are_outdated(store) else ""


def of_type(results: Results, question_type: str) -> Results:
    """Also of a type that nobody has answered."""
    found = (own for own in results.types if own.question_type == question_type)
    return next(found, None) or Results(results.home, results.tables, results.sample, question_type)


def _written(name: str) -> datetime:
    return time_in(name) or _NEVER
