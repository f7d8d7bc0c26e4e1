"""How much of the context behind the results a model judge has read."""

from collections.abc import Sequence

import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.tool_calls import TOOL_CALLS
from forecast_assets.strategies.options import Options

_SCORED = """(
    SELECT case_id, event_id, as_of, forecaster FROM scores
    UNION ALL SELECT case_id, event_id, as_of, forecaster FROM typed_attempts WHERE current AND status = 'ok'
)"""
_READERS = """
    SELECT forecaster, options->>'context' AS pipeline, coalesce((options->>'snapshots')::INT, $usual) AS most
    FROM current_forecasters
    WHERE (options->>'context') <> 'none' AND coalesce(list_contains($names::VARCHAR[], forecaster), true)
"""
# The same choice of snapshots as `load_cases` makes.
_UNJUDGED_SNAPSHOTS = """
    SELECT count(*) FILTER (NOT judged) AS unjudged, count(*) AS given FROM (
        SELECT DISTINCT snapshot_id, judged
        FROM (SELECT DISTINCT event_id, as_of, pipeline, most FROM {scores} JOIN readers USING (forecaster)) asked
        JOIN snapshots s USING (event_id, pipeline)
        WHERE s.captured_at BETWEEN as_of - $age AND as_of
        QUALIFY most >= row_number() OVER (
            PARTITION BY event_id, as_of, pipeline, most ORDER BY s.captured_at::DATE DESC, s.position, snapshot_id
        )
    )
"""
_UNJUDGED_PASSAGES = """
    SELECT count(*) FILTER (a.passage_id IS NULL) AS unjudged, count(*) AS given FROM (
        SELECT DISTINCT event_id, as_of, passage_id FROM {scores}
        JOIN (SELECT case_id, forecaster, trail_id FROM forecasts) USING (case_id, forecaster)
        JOIN passages_read USING (trail_id) WHERE coalesce(list_contains($names::VARCHAR[], forecaster), true)
    ) LEFT JOIN (FROM passage_audits WHERE screen = 'judge' AND states_outcome IS NOT NULL) a
        USING (event_id, as_of, passage_id)
"""


def unjudged_share(home: Home, forecasters: Sequence[str] | None = None, cases: pa.Table | None = None) -> float | None:
    """Of the snapshots and passages that scored forecasts were given, the share that no model judge has read.

    None if none of the forecasters, by default all of them, was given any. `cases` keeps it to those case_ids.
    """
    store, names = home.store, {"names": None if forecasters is None else list(forecasters)}
    scores, chosen = (
        (_SCORED, {}) if cases is None else (f"{_SCORED} SEMI JOIN chosen USING (case_id)", {"chosen": cases})
    )
    counts = []
    if store.files.of(SNAPSHOTS) and (readers := store.query(_READERS, names | {"usual": Options().snapshots})):
        age = {"age": home.settings.backtest.max_snapshot_age}
        counts += store.rows(_UNJUDGED_SNAPSHOTS.format(scores=scores), age, readers=readers, **chosen)
    if store.files.of(TOOL_CALLS):
        counts += store.rows(_UNJUDGED_PASSAGES.format(scores=scores), names, **chosen)
    given = sum(row["given"] for row in counts)
    return sum(row["unjudged"] for row in counts) / given if given else None
