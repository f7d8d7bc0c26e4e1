"""Wins that are worth an alert: established by the test that survives daily looks, and not announced before."""

from forecast_assets.home import Home
from forecast_assets.migrations import results_are_outdated
from forecast_assets.report.results import questions_of
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import counted

_MOST_WINS = 5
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


def wins_in_words(wins: list[Row]) -> str:
    said = [
        f"{win['winner']} is better than {win['loser']} on {questions_of(win)}, "
        f"by {win['lead']:.4f} in Brier over {counted(win['events'], 'event')}."
        for win in wins[:_MOST_WINS]
    ]
    more = [f"The view winner_alerts has {len(wins) - _MOST_WINS:,} more."] if len(wins) > _MOST_WINS else []
    return " ".join([*said, *more, "The test allows for having looked every day."])
