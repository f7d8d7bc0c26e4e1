"""Backtests that nobody starts by hand: when one is due, who is run, and where each forecaster's last run left it."""

from dataclasses import replace

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.choosing import require_cases_after_release
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import Forecaster, forecaster_names
from forecast_assets.forecasters.roster import problems_with, unfunded
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.forecasters import BACKTEST_STATUS
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.strategies.names import without_version
from forecast_assets.utils.clock import zoneless

TRIAL_EVENTS = 10


def due_fingerprint(home: Home) -> str | None:
    """Changes when a case arises, settles, is settled differently or matures, and only then. None with no cases.

    It reads nothing that a backtest writes, so a backtest cannot set off another.
    """
    return home.store.value(
        """
        WITH asked AS (SELECT market_id, as_of FROM case_times WHERE as_of <= ?),
        settled AS (SELECT market_id, status, resolved_at FROM resolutions SEMI JOIN asked USING (market_id)),
        checked AS (SELECT origin, source, max(checked_at) AS checked_at FROM resolution_checks GROUP BY ALL),
        passed AS (
            SELECT market_id, count(DISTINCT close_at) AS closes_passed
            FROM markets_history SEMI JOIN settled USING (market_id) JOIN checked USING (origin, source)
            WHERE close_at <= checked_at AND NOT withdrawn GROUP BY market_id
        )
        SELECT count(*) || '-' || bit_xor(md5_number_lower(
            concat_ws('|', market_id, as_of, status, resolved_at, closes_passed)
        ))
        FROM asked LEFT JOIN settled USING (market_id) LEFT JOIN passed USING (market_id)
        """,
        [zoneless(home.now())],
    )


def due_forecasters(home: Home) -> tuple[list[str], dict[str, str]]:
    """The forecasters of [backtest] that the daily loop can run now, and for each of the others the reason."""
    names = forecaster_names(home)
    waiting = problems_with(home, names)
    planned = Backtest(home, BacktestRequest(tuple(name for name in names if name not in waiting), unattended=True))
    for name, forecaster in planned.forecasters.items():
        if reason := why_untestable(home, forecaster) or planned.held_back(name) or unfunded(home, forecaster):
            waiting[name] = reason
    home.store.add(BACKTEST_STATUS, [_status(name, planned.request, reason) for name, reason in waiting.items()])
    return [name for name in names if name not in waiting], waiting


def record_status(home: Home, name: str, request: BacktestRequest, stopped: str | None) -> None:
    if name not in BASELINES and without_version(name)[1] is None:
        home.store.add(BACKTEST_STATUS, [_status(name, request, stopped)])


def loop_is_unfinished(home: Home) -> bool:
    """Whether the daily loop has left a forecaster of [backtest] with cases to answer."""
    stopped = home.store.query("SELECT forecaster FROM backtest_status WHERE unattended AND stopped IS NOT NULL")
    return bool(stopped.num_rows) and not set(stopped[0].to_pylist()).isdisjoint(forecaster_names(home))


def reuse_last_selection(home: Home, name: str, request: BacktestRequest, among_many: bool) -> BacktestRequest:
    """For a request that selects no cases: a forecaster that [backtest] does not list runs only on its trial cases.

    Those are the cases of its last run. If it has had none and is only one `among_many`, it gets a few events.
    """
    if name in forecaster_names(home):
        return request
    sql = """
        SELECT filter AS "where", event_limit AS "limit", split FROM backtest_status
        WHERE forecaster = ? AND NOT unattended
    """
    last = home.store.rows(sql, [name])
    selection = last[0] if last else {"limit": TRIAL_EVENTS if among_many else None}
    # Alone, since the others' release dates would change which events a limit takes.
    return replace(request, forecasters=(name,), **selection) if any(selection.values()) else request


def _status(name: str, request: BacktestRequest, stopped: str | None) -> Row:
    chosen = {"unattended": request.unattended, "filter": request.where, "event_limit": request.limit}
    return {"forecaster": name, **chosen, "split": request.split, "stopped": stopped or None}


def why_untestable(home: Home, forecaster: Forecaster, pending: bool = False) -> str | None:
    try:
        require_cases_after_release(home.store, forecaster, pending)
    except ForecastError as error:
        return str(error)
    return None
