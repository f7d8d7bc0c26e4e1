"""The context that forecasters are shown, and how much of it a checked judge has read."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson
import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.store.tables.audits import BY_CHECKED_JUDGE
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.forecasts import TOOL_CALLS
from forecast_assets.strategies.options import Options

# A pipeline, and the most of its snapshots that a case shows.
SnapshotChoice = tuple[str, int]

# The same choice as `load_cases` makes. A pack may have withheld a text, and with it the name of its pipeline.
_SNAPSHOTS_SHOWN = """
    SELECT asked.*, snapshot_id, judged
    FROM ({asked}) asked JOIN built_cases c USING (case_id) JOIN snapshots s ON s.event_id = c.event_id
    WHERE s.captured_at BETWEEN c.as_of - $age AND c.as_of AND s.pipeline IN (asked.pipeline, 'withheld')
    QUALIFY most >= row_number() OVER (
        PARTITION BY case_id, asked.pipeline, most, s.pipeline
        ORDER BY s.captured_at::DATE DESC, s.position, snapshot_id
    )
"""
_PASSAGES_SHOWN = f"""
    SELECT DISTINCT asked.*, event_id, as_of, passage_id, a.passage_id IS NOT NULL AS judged
    FROM ({{asked}}) asked JOIN built_cases USING (case_id) JOIN passages_read USING (trail_id)
    LEFT JOIN (FROM passage_audits WHERE {BY_CHECKED_JUDGE}) a USING (event_id, as_of, passage_id)
"""
_TRAILS = """
    SELECT forecaster, version, case_id, trail_id FROM forecast_versions SEMI JOIN who USING (forecaster, version)
    WHERE trail_id IS NOT NULL AND status = 'ok'
"""
_SCORED = """
    SELECT case_id, forecaster FROM scores
    UNION ALL SELECT case_id, forecaster FROM typed_attempts WHERE current AND status = 'ok'
"""


def snapshot_choice(version: Mapping[str, Any]) -> SnapshotChoice | None:
    """The snapshots that a row of `forecasters` is shown, if any."""
    options, usual = orjson.loads(version["options"] or "{}"), Options()
    shown = usual.model_copy(update={name: options[name] for name in ("context", "snapshots") if name in options})
    return (shown.context, shown.snapshots) if shown.needs_snapshots else None


def snapshots_shown(home: Home, choices: Collection[SnapshotChoice], cases: pa.Table) -> pa.Table:
    """`pipeline`, `most`, the columns of `cases`, `snapshot_id` and `judged`, for each choice and case."""
    sql = _SNAPSHOTS_SHOWN.format(asked="FROM choices, given")
    wanted = pa.Table.from_pylist([{"pipeline": pipeline, "most": most} for pipeline, most in choices])
    return home.store.query(sql, {"age": home.settings.backtest.max_snapshot_age}, choices=wanted, given=cases)


def trails_of(home: Home, versions: Sequence[Mapping[str, Any]], cases: pa.Table) -> pa.Table:
    """The `trail_id` of each of those versions' answers to the cases."""
    sql = f"SELECT trail_id FROM ({_TRAILS}) SEMI JOIN given USING (case_id)"
    return home.store.query(sql, who=_who(versions), given=cases.select(["case_id"]))


def passages_shown(home: Home, versions: Sequence[Mapping[str, Any]], cases: pa.Table) -> pa.Table:
    """`forecaster`, `version`, the columns of `cases`, `passage_id` and `judged`, for each passage behind an answer."""
    sql = _PASSAGES_SHOWN.format(asked=f"FROM ({_TRAILS}) JOIN given USING (case_id)")
    return home.store.query(sql, who=_who(versions), given=cases)


def unjudged_share(home: Home, forecasters: Sequence[str] | None = None, cases: pa.Table | None = None) -> float | None:
    """Of the snapshots and passages that scored forecasts were given, the share that no checked judge has read.

    None if none of the forecasters, by default all of them, was given any. `cases` keeps it to those case_ids.
    """
    store, counts = home.store, []
    if not (store.files.of(SNAPSHOTS) or store.files.of(TOOL_CALLS)):
        return None
    current = store.current_forecasters().values()
    versions = [row for row in current if forecasters is None or row["forecaster"] in forecasters]
    scored, chosen = f"({_SCORED})", {} if cases is None else {"chosen": cases}
    scored = f"(FROM {scored} SEMI JOIN chosen USING (case_id))" if chosen else scored
    count = "SELECT count(*) FILTER (NOT judged) AS unjudged, count(*) AS given FROM (SELECT DISTINCT {} FROM ({}))"
    readers = [
        {"forecaster": row["forecaster"], "pipeline": choice[0], "most": choice[1]}
        for row in versions
        if (choice := snapshot_choice(row))
    ]
    if readers:
        asked = f"SELECT DISTINCT case_id, pipeline, most FROM {scored} JOIN readers USING (forecaster)"
        sql = count.format("snapshot_id, judged", _SNAPSHOTS_SHOWN.format(asked=asked))
        age = {"age": home.settings.backtest.max_snapshot_age}
        counts += store.rows(sql, age, readers=pa.Table.from_pylist(readers), **chosen)
    if store.files.of(TOOL_CALLS):
        asked = f"FROM ({_TRAILS}) SEMI JOIN {scored} USING (case_id, forecaster)"
        sql = count.format("event_id, as_of, passage_id, judged", _PASSAGES_SHOWN.format(asked=asked))
        counts += store.rows(sql, who=_who(versions), **chosen)
    given = sum(row["given"] for row in counts)
    return sum(row["unjudged"] for row in counts) / given if given else None


def _who(versions: Sequence[Mapping[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(list(versions), pa.schema({"forecaster": pa.string(), "version": pa.string()}))
