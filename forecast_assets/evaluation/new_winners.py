"""Wins that are worth an alert: established by the test that survives daily looks, and not announced before."""

from forecast_assets.home import Home
from forecast_assets.migrations import results_are_outdated
from forecast_assets.store.schema import Row

# Only where one side was run here: a benchmark's hundreds of entrants would flood the channel.
_NEW = """
    WITH own AS (SELECT rank_group, forecaster FROM standings WHERE role = 'own'),
    won AS (
        SELECT rank_group, case_kind, winner, if(winner = a, b, a) AS loser, abs(difference) AS lead, events,
            concat_ws(' ', version_a, version_b) AS versions
        FROM comparisons_by_kind c
        WHERE established AND test = 'sequential'
            AND EXISTS (FROM own WHERE own.rank_group = c.rank_group AND forecaster IN (a, b))
    )
    SELECT * EXCLUDE (rank_group) FROM won ANTI JOIN winner_alerts USING (case_kind, winner, loser, versions)
    ORDER BY rank_group, lead, winner, loser
"""


def new_wins(home: Home) -> list[Row]:
    """Rows for `winner_alerts`. The closest come first, since a win over a coin is the least news."""
    return [] if results_are_outdated(home.store) else home.store.rows(_NEW)
