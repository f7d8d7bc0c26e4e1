"""Tells the daily loop when there is something new to backtest."""

from forecast_assets.home import Home
from forecast_assets.utils.clock import zoneless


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
