"""Each forecaster's versions in order, and the forecasters that results show."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.forecasts import FORECASTERS
from forecast_assets.store.tables.versions import EVERY_VERSION, VERSION_LABELS
from forecast_assets.store.views.scores import FORECASTER_VERSIONS

_HIDDEN = f"""EXISTS (
    FROM hidden_forecasters h WHERE h.forecaster = f.forecaster AND h.version IN (f.version, '{EVERY_VERSION}')
)"""

VERSIONS_IN_ORDER = View(
    "forecaster_versions",
    doc="One version of a forecaster, with its time and label. options has your prompt, version_sources your code.",
    like=(FORECASTER_VERSIONS, VERSION_LABELS),
    columns={
        "created_at": "When it was first run, or imported (UTC).",
        "hidden": "Whether `forecast hide` has left it out of the results.",
        "previous": "Whether forecaster@previous names it: the last that was current before, and is not hidden.",
    },
    sql=f"""
        WITH described AS (
            SELECT f.*, made.created_at, l.label, {_HIDDEN} AS hidden, f.current OR EXISTS (
                FROM hidden_forecasters h WHERE h.forecaster = f.forecaster AND h.version = f.version
            ) AS passed_over
            FROM forecasters f
            JOIN (
                SELECT forecaster, version, min(known_at) AS created_at
                FROM forecasters_history WHERE NOT withdrawn GROUP BY ALL
            ) made USING (forecaster, version)
            LEFT JOIN version_labels l USING (forecaster, version)
        )
        SELECT * EXCLUDE (passed_over),
            NOT passed_over AND recorded_at = max(recorded_at) OVER (PARTITION BY forecaster, passed_over) AS previous
        FROM described
    """,
)

SHOWN_FORECASTERS = View(
    "shown_forecasters",
    doc="A forecaster in its current version, unless `forecast hide` has left it out of the results.",
    like=(FORECASTERS,),
    sql=f"SELECT * FROM current_forecasters f WHERE NOT {_HIDDEN}",
)
