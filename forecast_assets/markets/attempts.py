"""Runs one step on each source, so that one's failure does not stop the others, and records the result."""

import traceback
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from datetime import date

from filelock import FileLock

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.markets.sources import ExchangeSession, open_source
from forecast_assets.store.tables.markets import CAPTURE_ATTEMPTS, REJECTS

# By the origin of the rows that do not belong in the home.
_MIXED = {
    "capture": "holds real markets but is marked as a sandbox",
    "sandbox": "holds invented markets but has lost its sandbox.json",
}


@dataclass
class Attempt:
    """A row of `capture_attempts`, which a step fills in as it goes."""

    source: str
    step: str
    day: date
    seen: int = 0
    kept: int = 0
    rejected: int = 0
    error: str | None = None


def attempt_each(
    home: Home,
    step: str,
    names: Iterable[str],
    work: Callable[[ExchangeSession, Attempt], None],
    skip_complete: bool = False,
) -> list[Attempt]:
    refuse_mixed_data(home)
    attempts = []
    for name in names:
        # Two at once would double the requests, and follow twice the day's quota of events.
        with FileLock(home.data / f".{step}-{name}.lock"):
            if not (skip_complete and name in complete_today(home, step)):
                attempts.append(_attempt(home, Attempt(name, step, home.now().date()), work))
    return attempts


def refuse_mixed_data(home: Home) -> None:
    """Raise if the home holds real markets and is now pointed at the sandbox, or the reverse."""
    sql = """
        SELECT origin FROM capture_attempts_history WHERE origin <> $1 AND seen > 0
        UNION ALL SELECT origin FROM history_attempts_history WHERE origin <> $1 AND open_events > 0 LIMIT 1
    """
    if other := home.store.value(sql, [home.capture_origin]):
        raise ForecastError(f"{home.path} {_MIXED[other]}. The two kinds of data never mix.")


def complete_today(home: Home, step: str) -> set[str]:
    """The sources for which the step has reached its end today."""
    rows = home.store.rows(
        "SELECT source FROM capture_attempts_history WHERE complete AND step = ? AND day = ?", [step, home.now().date()]
    )
    return {row["source"] for row in rows}


def awaited_today(home: Home, step: str) -> set[str]:
    """The enabled sources on which the step has been tried before, but not yet today."""
    rows = home.store.rows(
        "SELECT source FROM capture_attempts_history WHERE step = ? GROUP BY source HAVING max(day) < ?",
        [step, home.now().date()],
    )
    return {row["source"] for row in rows} & set(home.settings.sources.enabled)


def failures(attempts: Iterable[Attempt]) -> str:
    """A line for each source that is incomplete. Empty if none is."""
    return "\n".join(f"{attempt.source} is incomplete: {attempt.error}" for attempt in attempts if attempt.error)


def _attempt(home: Home, attempt: Attempt, work: Callable[[ExchangeSession, Attempt], None]) -> Attempt:
    rejects = []
    try:
        with open_source(home, attempt.source) as source:
            try:
                work(source, attempt)
            finally:
                attempt.rejected, rejects = source.rejected, source.rejects
    except ForecastError as error:
        attempt.error = str(error)
    except Exception as error:
        # Even a fault in one adapter must not cost the other sources their day.
        traceback.print_exc()
        attempt.error = f"{type(error).__name__}: {error}"
    home.store.add(REJECTS, rejects)
    home.store.add(CAPTURE_ATTEMPTS, [asdict(attempt) | {"complete": not attempt.error, "origin": home.capture_origin}])
    return attempt
