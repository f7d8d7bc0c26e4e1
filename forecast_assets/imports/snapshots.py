"""Users' snapshots: an existing archive of evidence, to be replayed as the pipeline `imported`."""

from datetime import time

import pyarrow as pa

from forecast_assets.imports.change import ORIGIN, Change, corrected_imports, stored_labels
from forecast_assets.imports.sheet import Sheet
from forecast_assets.store.store import Store
from forecast_assets.store.tables.context import SNAPSHOTS, snapshot_id
from forecast_assets.utils.phrases import counted

PIPELINE = "imported"

# An event is named by its own id or by its event_id, or else by the id of one of its questions.
_WITH_EVENTS = """
    WITH names AS (
        SELECT DISTINCT event_id AS name, event_id, 1 AS choice FROM market_wordings
        UNION ALL SELECT market_id, event_id, 2 FROM markets
    ),
    found AS (
        SELECT given, arg_min(n.event_id, (choice, way, n.event_id)) AS event_id
        FROM (SELECT event, given AS spelled, given, 1 AS way FROM rows UNION SELECT event, event, given, 2 FROM rows)
        JOIN names n ON name = spelled GROUP BY given
    ),
    placed AS (
        SELECT coalesce(found.event_id, given) AS event_id, captured_at, text, min(place) AS place,
            bool_or(found.event_id IS NULL) AS unknown
        FROM rows LEFT JOIN found USING (given) GROUP BY ALL
    )
    SELECT * EXCLUDE (place), captured_at AS known_at, $1 AS pipeline, $2 AS origin, true AS usable,
        row_number() OVER (PARTITION BY event_id, captured_at::DATE ORDER BY place) - 1 AS position
    FROM placed ORDER BY place
"""


def plan_snapshots(store: Store, sheet: Sheet, label: str) -> Change:
    with sheet.checking():
        events = sheet.label("event", required=True, known=stored_labels(store, "event_id", sheet.options.source))
        # With no time of day, the evidence may date from the day's last moment.
        captured_at, _ = sheet.instants("captured_at", time.max, required=True)
        sheet.refuse_unset("captured_at", captured_at)
        given = {"place": sheet.places, "event": events, "given": sheet.qualified(events), "captured_at": captured_at}
        rows = pa.table(given | {"text": sheet.text("text", required=True)})
    rows = store.query(_WITH_EVENTS, [PIPELINE, ORIGIN], rows=sheet.valid(rows))
    parts = (rows[name].to_pylist() for name in ("event_id", "captured_at", "text"))
    ids = [snapshot_id(event, PIPELINE, moment, text) for event, moment, text in zip(*parts, strict=True)]
    if unknown := rows.filter(rows["unknown"])["event_id"].unique().to_pylist():
        sheet.notes.append(
            f"No question belongs to {counted(len(unknown), 'event')} yet, such as {unknown[0]!r}. "
            "Their snapshots wait for questions with that event and --source."
        )
    rows = rows.drop_columns("unknown").append_column("snapshot_id", pa.array(ids))
    return Change(
        f"{counted(rows.num_rows, 'snapshot')} of {counted(len(rows['event_id'].unique()), 'event')}",
        {SNAPSHOTS: pa.concat_tables([rows, _replaced(store, sheet, rows, label)], promote_options="permissive")},
        sheet.notes,
    )


def _replaced(store: Store, sheet: Sheet, rows: pa.Table, label: str) -> pa.Table:
    """Earlier snapshots that the file gives again with another text, or with the same text at another time."""
    stored = store.query(
        "SELECT batch_id, snapshot_id IN (SELECT snapshot_id FROM rows) AS repeated "
        "FROM snapshot_texts WHERE origin = ?",
        [ORIGIN],
        rows=rows,
    )
    if sheet.options.replace is None:
        corrected = corrected_imports(store, "snapshots", label, stored)
    else:
        corrected = stored["batch_id"].unique().to_pylist() if sheet.options.replace else []
    replaced = store.query(
        """
        SELECT * EXCLUDE (recorded_at, batch_id) REPLACE (false AS usable)
        FROM snapshot_texts ANTI JOIN rows USING (snapshot_id)
        WHERE origin = ? AND list_contains(?::VARCHAR[], batch_id) AND (
            (event_id, captured_at) IN (SELECT (event_id, captured_at) FROM rows)
            OR (event_id, text) IN (SELECT (event_id, text) FROM rows)
        )
        """,
        [ORIGIN, corrected],
        rows=rows,
    )
    if replaced.num_rows:
        sheet.notes.append(
            f"Taken as a correction: it replaces {counted(replaced.num_rows, 'snapshot')}. "
            "To keep both, undo this import and give --add."
        )
    return replaced
