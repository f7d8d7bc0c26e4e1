"""Keeps live answers in the record when their question is corrected, or their forecaster gets a new version."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import pyarrow as pa

from forecast_assets.store.schema import Row
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FINAL, FORECASTS
from forecast_assets.store.tables.markets import MARKETS
from forecast_assets.store.views.outcomes import LIVE_WINDOW
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import notice
from forecast_assets.utils.redaction import redacted

# Instants that are closer than this are one asking of a question. An older case leaves a run too little time.
RECENT = LIVE_WINDOW - timedelta(hours=1)

# The answers that were given in time and that no case would hold after this refresh, each with the case that it can
# move to. A prediction asks a market once, so market_id and predicted_at tell an answer's copies from other answers.
_LOST = f"""
    WITH given AS MATERIALIZED (
        SELECT case_id, market_id, forecaster, version, predicted_at, answer_form FROM forecast_versions WHERE {FINAL}
    ),
    standing AS MATERIALIZED (
        SELECT case_id, market_id, as_of, close_at, answer_form FROM (
            FROM built_cases ANTI JOIN affected USING (event_id, as_of) ANTI JOIN built USING (case_id)
            UNION ALL BY NAME FROM built
        ) SEMI JOIN given USING (market_id)
    ),
    lost AS (
        FROM given ANTI JOIN (
            FROM given g SEMI JOIN standing s
                ON s.case_id = g.case_id AND s.answer_form IS NOT DISTINCT FROM g.answer_form
        ) USING (market_id, forecaster, version, predicted_at)
    ),
    asked AS (
        SELECT f.*, c.event_id, c.as_of FROM lost f
        JOIN cases_history c ON c.case_id = f.case_id AND c.answer_form IS NOT DISTINCT FROM f.answer_form
        -- An outcome in another unit cannot be placed on the range that was asked.
        ANTI JOIN markets m ON m.market_id = c.market_id AND m.answer_form <> c.answer_form AND m.unit <> c.unit
        WHERE f.predicted_at < c.as_of + $window
        QUALIFY row_number() OVER (
            PARTITION BY f.market_id, forecaster, version, predicted_at ORDER BY c.recorded_at DESC
        ) = 1
    ),
    moves AS (
        SELECT f.case_id, f.forecaster, f.version, s.case_id AS corrected, abs(epoch(s.as_of - f.as_of)) AS distance
        FROM asked f JOIN standing s ON s.market_id = f.market_id AND s.answer_form IS NOT DISTINCT FROM f.answer_form
        LEFT JOIN resolutions r ON r.market_id = f.market_id
        ANTI JOIN given g ON g.case_id = s.case_id AND g.forecaster = f.forecaster AND g.version = f.version
        WHERE distance < epoch($recent) AND f.predicted_at < s.as_of + $window
            AND coalesce(s.as_of < least(s.close_at, r.earliest_at, r.resolved_at), true)
        QUALIFY row_number() OVER (PARTITION BY f.case_id, f.forecaster, f.version ORDER BY distance, corrected) = 1
            AND row_number() OVER (PARTITION BY corrected, f.forecaster, f.version ORDER BY distance, f.case_id) = 1
    )
    SELECT *, bool_or(corrected IS NULL) OVER (PARTITION BY event_id, as_of) AS stays
    FROM asked LEFT JOIN moves USING (case_id, forecaster, version)
"""
# With their siblings, which a case shows, as they all were last stored.
_STAYING = """
    WITH answered AS (SELECT DISTINCT case_id, event_id, as_of, answer_form FROM lost WHERE stays)
    SELECT c.* EXCLUDE (recorded_at, batch_id, withdrawn) REPLACE (true AS active)
    FROM cases_history c SEMI JOIN answered USING (event_id, as_of) LEFT JOIN answered a ON a.case_id = c.case_id
    WHERE if(
        a.case_id IS NULL,
        c.case_id NOT IN (SELECT case_id FROM built UNION ALL FROM untouched),
        c.answer_form IS NOT DISTINCT FROM a.answer_form
    )
    QUALIFY row_number() OVER (PARTITION BY c.case_id ORDER BY c.recorded_at DESC) = 1
"""
_UNTOUCHED = """
    SELECT case_id FROM built_cases SEMI JOIN lost USING (event_id, as_of) ANTI JOIN affected USING (event_id, as_of)
"""
_MOVED = """
    SELECT f.* EXCLUDE (known_at, recorded_at, batch_id) REPLACE (corrected AS case_id)
    FROM forecast_versions f JOIN lost USING (case_id, forecaster, version) WHERE NOT stays
"""
_UNDONE_WORDINGS = """
    SELECT * EXCLUDE (recorded_at, batch_id, withdrawn) FROM markets_history
    SEMI JOIN (SELECT market_id, worded_at AS known_at FROM staying) USING (market_id, known_at)
    ANTI JOIN market_wordings USING (market_id, known_at)
    QUALIFY row_number() OVER (PARTITION BY market_id, known_at ORDER BY recorded_at DESC) = 1
"""
_OF_OTHER_VERSIONS = f"""
    SELECT case_id, call_ids, probability, probabilities, cdf, predicted_at, live_only
    FROM forecast_versions JOIN missing USING (case_id) JOIN forecasters USING (forecaster, version)
    WHERE forecaster = $forecaster AND version <> $version AND options = $options AND len(call_ids) > 0
        AND {FINAL} AND predicted_at < as_of + $window
    ORDER BY predicted_at DESC
"""


def keeping_live_answers(store: Store, affected: pa.Table, built: pa.Table) -> pa.Table:
    """The cases that were just built for the `affected` instants, changed so that no live answer loses its case.

    An answer whose as_of is corrected by some hours is stored again under the corrected case. After any other change
    that would drop its case or alter its options or range, the case stays as it was asked.
    """
    if not store.value(f"SELECT 1 FROM forecasts_history WHERE {FINAL} LIMIT 1"):
        return built
    lost = store.query(_LOST, {"window": LIVE_WINDOW, "recent": RECENT}, affected=affected, built=built)
    if not lost.num_rows:
        return built
    if moved := store.append(FORECASTS, store.query(_MOVED, lost=lost)):
        notice(f"Moved to the corrected as_of, and still live: {counted(moved, 'forecast')}.")
    untouched = store.query(_UNTOUCHED, lost=lost, affected=affected)
    staying = store.query(_STAYING, lost=lost, built=built, untouched=untouched)
    if staying.num_rows:
        notice(f"Kept as they were asked, since live forecasts are final: {counted(staying.num_rows, 'case')}.")
        store.append(MARKETS, store.query(_UNDONE_WORDINGS, staying=staying))
    sql = "FROM built ANTI JOIN staying USING (case_id) UNION ALL BY NAME FROM staying ORDER BY as_of, market_id"
    return store.query(sql, built=built, staying=staying)


class EarlierLiveAnswers:
    """The live answers that a forecaster gave to the `missing` cases with the same strategy and other model settings.

    A setting such as context_tokens makes a new version, though it may change no request. The new version then gets
    the very replies that were given live, from the cache, and its answer is the live one.
    """

    def __init__(self, store: Store, forecaster: Mapping[str, Any], missing: pa.Table) -> None:
        about = {name: forecaster[name] for name in ("forecaster", "version")}
        about |= {"options": redacted(forecaster["options"]), "window": LIVE_WINDOW}
        rows = store.rows(_OF_OTHER_VERSIONS, about, missing=missing.select(["case_id", "as_of"]))
        self._marks = {_content(row): {name: row[name] for name in ("predicted_at", "live_only")} for row in rows}

    def marks_for(self, answer: Row) -> Row:
        """The columns that make a new row of `forecasts` live, if it repeats one of them."""
        return self._marks.get(_content(answer), {}) if self._marks and answer["status"] == "ok" else {}


def _content(answer: Row) -> tuple[object, ...]:
    shares = (() if answer.get(name) is None else tuple(answer[name]) for name in ("probabilities", "cdf"))
    return answer["case_id"], frozenset(answer["call_ids"]), answer.get("probability"), *shares
