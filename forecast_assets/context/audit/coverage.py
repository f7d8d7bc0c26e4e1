"""How much of the context behind the results a model judge has read."""

from collections.abc import Sequence

import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.strategies.options import Options

_READERS = """
    SELECT forecaster, options->>'context' AS pipeline, coalesce((options->>'snapshots')::INT, $usual) AS most
    FROM current_forecasters
    WHERE (options->>'context') <> 'none' AND coalesce(list_contains($names::VARCHAR[], forecaster), true)
"""
# The same choice of snapshots as `load_cases` makes.
_UNJUDGED_SHARE = """
    SELECT avg((NOT judged)::INT) FROM (
        SELECT DISTINCT snapshot_id, judged
        FROM (SELECT DISTINCT event_id, as_of, pipeline, most FROM {scores} JOIN readers USING (forecaster)) asked
        JOIN snapshots s USING (event_id, pipeline)
        WHERE s.captured_at BETWEEN as_of - $age AND as_of
        QUALIFY most >= row_number() OVER (
            PARTITION BY event_id, as_of, pipeline, most ORDER BY s.captured_at::DATE DESC, s.position, snapshot_id
        )
    )
"""


def unjudged_share(home: Home, forecasters: Sequence[str] | None = None, cases: pa.Table | None = None) -> float | None:
    """Of the snapshots that scored forecasts were shown, the share that no model judge has read.

    None if none of the forecasters, by default all of them, was shown any. `cases` keeps it to those case_ids.
    """
    if not home.store.files.of(SNAPSHOTS):
        return None
    about = {"usual": Options().snapshots, "names": None if forecasters is None else list(forecasters)}
    readers = home.store.query(_READERS, about)
    if not readers.num_rows:
        return None
    age = home.settings.backtest.max_snapshot_age
    scores, chosen = ("scores", {}) if cases is None else ("scores SEMI JOIN chosen USING (case_id)", {"chosen": cases})
    return home.store.query(_UNJUDGED_SHARE.format(scores=scores), {"age": age}, readers=readers, **chosen)[0][
        0
    ].as_py()
