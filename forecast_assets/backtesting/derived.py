"""Runs ensembles, calibration and the market blend on their members' stored answers. They are computed afresh."""

from collections.abc import Sequence
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa

from forecast_assets.backtesting.computed import store_changes
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.backtesting.typed_answers import ensemble_rows
from forecast_assets.forecasters.forecaster import Forecaster
from forecast_assets.forecasters.names import stored_versions
from forecast_assets.home import Home
from forecast_assets.store.sql import literal
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FINAL, FORECASTERS, FORECASTS
from forecast_assets.strategies.derived import Derived
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.hashing import digest

# A row for each case and member. `wanted` cases get an answer; the rest only train the calibration.
_ANSWERS = """
    WITH predicted AS (SELECT case_id FROM selected WHERE $live),
    given AS (
        SELECT f.*, member FROM forecast_versions f JOIN versions USING (forecaster, version)
        SEMI JOIN (
            SELECT case_id, forecaster, version FROM attempts WHERE forecaster IN ({members})
            UNION ALL SELECT case_id, forecaster, version FROM typed_attempts WHERE forecaster IN ({members})
            UNION ALL SELECT case_id, forecaster, version FROM predicted, versions
        ) USING (case_id, forecaster, version)
        WHERE forecaster IN ({members})
    ),
    own AS (
        SELECT case_id, {final} AS final FROM forecast_versions WHERE forecaster = $forecaster AND version = $version
    ),
    wanted AS (
        SELECT case_id FROM selected UNION SELECT case_id FROM own WHERE NOT $live
        EXCEPT SELECT case_id FROM own WHERE final
    )
    SELECT c.case_id, c.market_id, c.event_id, c.as_of, c.price, c.outcome, c.learnable_at,
        w.case_id IS NOT NULL AS wanted,
        -- The wider hash if a member has it, so that this answer goes stale when the member's does.
        if(bool_or(g.input_hash <> c.input_hash) OVER (PARTITION BY c.case_id), c.context_hash, c.input_hash)
            AS input_hash,
        coalesce(bool_or(g.live_only) OVER (PARTITION BY c.case_id), false) AS live_only,
        m.member, coalesce(g.status, 'missing') AS status, g.probability, g.error_kind,
        coalesce(g.probabilities, g.cdf) AS shares
    FROM all_outcomes c
    LEFT JOIN wanted w USING (case_id)
    CROSS JOIN (SELECT unnest($members) AS member) m
    LEFT JOIN given g ON g.case_id = c.case_id AND g.member = m.member
    WHERE (c.excluded IS NULL AND coalesce(c.as_of >= $since, true) OR c.case_id IN (FROM predicted))
        AND (w.case_id IS NOT NULL OR c.case_id IN (SELECT case_id FROM given))
    ORDER BY c.case_id, m.member
"""


def run_derived(home: Home, forecaster: Forecaster, selected: pa.Table) -> RunSummary:
    """Answer the selected cases, and bring the answers that are stored already up to date."""
    assert isinstance(forecaster.strategy, Derived)
    store, names = home.store, list(forecaster.members)
    stored = stored_versions(store, names)
    members = sorted(stored.values(), key=lambda member: (member["forecaster"], member["version"]))
    if absent := sorted(set(names) - stored.keys()):
        retract(store, forecaster.name)
        return RunSummary(stopped=f"its member `{absent[0]}` has no forecasts yet")
    who = _inheriting(forecaster, members)
    about = {"members": names, "forecaster": forecaster.name, "version": who["version"], "since": who["starts_at"]}
    # Spelled out, so that the scans skip every other forecaster's rows.
    sql = _ANSWERS.format(members=", ".join(literal(member["forecaster"]) for member in members), final=FINAL)
    versions = [{"member": name, "forecaster": r["forecaster"], "version": r["version"]} for name, r in stored.items()]
    inputs = {"selected": selected.select(["case_id"]), "versions": pa.Table.from_pylist(versions)}
    given = store.frame(sql, about | {"live": forecaster.live}, **inputs)
    cases = given.drop_duplicates("case_id").set_index("case_id", drop=False).rename_axis(None)
    answers = given.pivot(index="case_id", columns="member", values="probability").reindex(columns=names).dropna()

    rows = pd.concat([_unanswerable(given), ensemble_rows(store, forecaster.strategy, given, len(names))])
    if len(answers):
        computed = forecaster.strategy.compute(cases.loc[answers.index], answers)
        status = computed["skipped"].isna().map({True: "ok", False: "skipped"})
        rows = pd.concat([rows, computed.rename(columns={"skipped": "error_kind"}).assign(status=status)])
    rows = cases.loc[cases["wanted"], ["case_id", "market_id", "input_hash"]].join(rows)
    if forecaster.live:
        ok = rows["status"] == "ok"
        marks = {"predicted_at": zoneless(home.now()), "live_only": cases["live_only"]}
        rows = rows.join(pd.DataFrame(marks)[ok.reindex(cases.index, fill_value=False)])
        rows["input_hash"] = rows["input_hash"].mask(ok, None)
    summary = store_changes(store, rows.assign(forecaster=forecaster.name, version=who["version"], cost_usd=0.0))
    store.add(FORECASTERS, [who])
    return summary


def retract(store: Store, name: str) -> None:
    """Take a derived forecaster's answers out of the scores, as when a member's import was undone."""
    skips = """
        SELECT case_id, market_id, forecaster, version, input_hash, 'skipped' AS status, 'member_missing' AS error_kind
        FROM forecast_versions WHERE forecaster = ?
    """
    store.add(FORECASTS, store.query(skips, [name]))


def stored_dependants(store: Store, member: str) -> list[str]:
    """The derived forecasters that were last computed from this one."""
    rows = store.rows("SELECT forecaster, options FROM current_forecasters WHERE kind IN ('ensemble', 'adjusted')")
    return [row["forecaster"] for row in rows if member in orjson.loads(row["options"] or "{}").get("members", ())]


def _inheriting(forecaster: Forecaster, members: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Its row in `forecasters`. It is as late, as unverified and as time-blind as the worst of its members."""
    model_ids = {member["model_id"] for member in members}
    options = forecaster.strategy.chosen() | {"members": forecaster.members}
    return forecaster.row() | {
        "version": digest(forecaster.version, [(m["forecaster"], m["version"]) for m in members], length=12),
        "options": orjson.dumps(options, option=orjson.OPT_SORT_KEYS).decode(),
        "members": [f"{member['forecaster']}@{member['version']}" for member in members],
        "model_id": model_ids.pop() if len(model_ids) == 1 else None,
        "released": max(filter(None, (member["released"] for member in members)), default=None),
        "starts_at": max(filter(None, (member["starts_at"] for member in members)), default=None),
        "verified": all(member["verified"] for member in members),
        "time_blind": any(member["time_blind"] for member in members),
    }


def _unanswerable(given: pd.DataFrame) -> pd.DataFrame:
    """The cases that some member has not answered. One that a member skips or lacks is skipped; else it has failed."""
    gravity = given["status"].map({"skipped": 0, "missing": 1, "failed": 2})
    worst = given.assign(gravity=gravity).dropna(subset="gravity").sort_values("gravity", kind="stable")
    rows: dict[str, tuple[str, str, str | None]] = {}
    for row in worst.drop_duplicates("case_id").itertuples():
        if row.status == "failed":
            rows[row.case_id] = "failed", "member_failed", f"member_failed: {row.member}: {row.error_kind}"
        else:
            rows[row.case_id] = "skipped", row.error_kind if row.status == "skipped" else "member_missing", None
    return pd.DataFrame(list(rows.values()), list(rows), ["status", "error_kind", "error"])
