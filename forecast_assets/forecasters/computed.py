"""Computes and stores the answers that take no call: the baselines', and those that are derived from other answers.

They are computed again on each run, so a corrected case, outcome or member's answer reaches them by itself.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import Forecaster, forecaster_named
from forecast_assets.forecasters.names import stored_versions
from forecast_assets.home import Home
from forecast_assets.questions.answers import checked_answer
from forecast_assets.questions.case import Market
from forecast_assets.questions.columns import answer_columns, market_of
from forecast_assets.questions.distributions import uniform_cdf
from forecast_assets.store.schema import Row
from forecast_assets.store.sql import literal
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FINAL, FORECASTERS, FORECASTS
from forecast_assets.store.views.scores import STALE
from forecast_assets.strategies.baselines import Baseline, CaseGroup
from forecast_assets.strategies.calibration import Floats
from forecast_assets.strategies.derived import Derived
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.hashing import digest

# The forecasters of the run that is under way, each with the cases that it is to answer.
Planned = Sequence[tuple[Forecaster, pa.Table]]

_BASELINE_CASES = """
    WITH wanted AS (
        SELECT case_id FROM selected UNION ALL SELECT case_id FROM forecasts_history WHERE forecaster = $forecaster
        -- Skill is over all of a forecaster's priced cases, so its test against the market must have them all too.
        UNION ALL SELECT case_id FROM built_cases SEMI JOIN forecasts_history USING (case_id)
        WHERE $forecaster = 'market' AND price IS NOT NULL
    ),
    stored AS (
        SELECT case_id, input_hash, probability FROM forecast_versions
        WHERE forecaster = $forecaster AND version = $version
    )
    SELECT case_id, market_id, source, as_of, question_type, price, c.input_hash,
        if(s.input_hash = c.input_hash, s.probability, NULL) AS stored
    FROM built_cases c SEMI JOIN wanted USING (case_id) LEFT JOIN stored s USING (case_id)
    WHERE $every OR s.input_hash IS DISTINCT FROM c.input_hash
"""
# Without their digits, the wordings of a data series or a ladder are few.
_HISTORY = r"""
    SELECT case_id, c.event_id, c.source, as_of, regexp_replace(w.question, '\d+', '0', 'g') AS question, outcome,
        if(excluded IS NULL, learnable_at, NULL) AS learnable_at
    FROM case_outcomes c JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at
"""
# A row for each case and member. `wanted` cases get an answer; the rest only train the calibration.
_MEMBERS_ANSWERS = """
    WITH predicted AS (SELECT case_id FROM selected WHERE $live),
    -- Asked for an early read. They have no outcome, so they train nothing.
    pending AS (SELECT case_id, input_hash, context_hash FROM all_outcomes WHERE excluded = 'pending' AND NOT $live),
    given AS (
        SELECT f.*, member FROM forecast_versions f JOIN versions USING (forecaster, version)
        SEMI JOIN (
            SELECT case_id, forecaster, version FROM attempts WHERE forecaster IN ({members})
            UNION ALL SELECT case_id, forecaster, version FROM typed_attempts WHERE forecaster IN ({members})
            UNION ALL SELECT case_id, forecaster, version FROM predicted, versions
            UNION ALL SELECT case_id, forecaster, version FROM forecast_versions f JOIN pending c USING (case_id)
            WHERE forecaster IN ({members}) AND f.live_only IS NOT true AND NOT {stale}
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
    SELECT c.case_id, c.market_id, c.event_id, c.as_of, c.question_type, c.price, c.outcome, c.learnable_at,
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
    WHERE (
            (c.excluded IS NULL OR c.case_id IN (SELECT case_id FROM pending) AND w.case_id IS NOT NULL)
            AND coalesce(c.as_of >= $since, true) OR c.case_id IN (FROM predicted)
        )
        AND (w.case_id IS NOT NULL OR c.case_id IN (SELECT case_id FROM given))
    ORDER BY c.case_id, m.member
"""


def run_computed(home: Home, forecaster: Forecaster, selected: pa.Table, planned: Planned = ()) -> Row:
    """Answer the selected cases, and bring its stored answers up to date, and then those that are derived from them.

    Returns fields of a `RunSummary`: how many new or changed rows have each status, or why it `stopped`.
    """
    run = _run_baseline if isinstance(forecaster.strategy, Baseline) else _run_derived
    with updating(home, forecaster, planned):
        return run(home, forecaster, selected.select(["case_id"]))


@contextmanager
def updating(home: Home, forecaster: Forecaster, planned: Planned) -> Iterator[None]:
    """Waits for any other run of the forecaster. If anything is then stored, its dependants are computed again."""
    files = len(home.store.written)
    with home.ledger.lease(f"forecaster:{forecaster.name}"):
        yield
    if len(home.store.written) > files:
        refresh_dependants(home, forecaster.called, planned)


def refresh_dependants(home: Home, member: str, planned: Planned = ()) -> None:
    """Compute again the ensembles and calibrations that have this forecaster as a member."""
    for forecaster, cases in planned:
        if member in forecaster.members:
            run_computed(home, forecaster, cases, planned)
    store = home.store
    derived = (row for row in store.current_forecasters().values() if row["kind"] in ("ensemble", "adjusted"))
    stored = {row["forecaster"] for row in derived if member in orjson.loads(row["options"] or "{}").get("members", ())}
    for name in stored - {forecaster.called for forecaster, _ in planned}:
        try:
            forecaster = forecaster_named(home, name)
        except ForecastError:
            # It stays as it was last computed if it has only left the settings, but not if the member is gone.
            if member not in store.current_forecasters():
                retract(store, name)
            continue
        if member in forecaster.members:
            answered = store.query("SELECT DISTINCT case_id FROM forecast_versions WHERE forecaster = ?", [name])
            run_computed(home, forecaster, answered, planned)


def retract(store: Store, name: str) -> None:
    """Take a derived forecaster's answers out of the scores, as when a member's import was undone."""
    skips = """
        SELECT case_id, market_id, forecaster, version, input_hash, 'skipped' AS status, 'member_missing' AS error_kind
        FROM forecast_versions WHERE forecaster = ?
    """
    store.add(FORECASTS, store.query(skips, [name]))


def _run_baseline(home: Home, forecaster: Forecaster, selected: pa.Table) -> Row:
    store, baseline = home.store, forecaster.strategy
    assert isinstance(baseline, Baseline)
    if store.current_forecasters().get(forecaster.name, {}).get("version") != forecaster.version:
        store.add(FORECASTERS, [forecaster.row()])
    who = {"forecaster": forecaster.name, "version": forecaster.version}
    cases = store.frame(_BASELINE_CASES, who | {"every": baseline.reads_history}, selected=selected)
    if cases.empty:
        return {}
    history = store.frame(_HISTORY) if baseline.reads_history else pd.DataFrame()
    answers = _answer_rows(store, cases, baseline, lambda group: (baseline.compute(group, history), None))
    rows = cases[["case_id", "market_id", "input_hash"]].join(answers).assign(**who, cost_usd=0.0)
    return _store_changes(store, rows[rows["probability"] != cases["stored"]])


def _run_derived(home: Home, forecaster: Forecaster, selected: pa.Table) -> Row:
    store, derived, names = home.store, forecaster.strategy, list(forecaster.members)
    assert isinstance(derived, Derived)
    stored = stored_versions(store, names)
    members = sorted(stored.values(), key=lambda member: (member["forecaster"], member["version"]))
    if absent := sorted(set(names) - stored.keys()):
        retract(store, forecaster.name)
        return {"stopped": f"its member `{absent[0]}` has no forecasts yet"}
    who = _derived_row(forecaster, members)
    about = {"members": names, "forecaster": forecaster.name, "version": who["version"], "since": who["starts_at"]}
    # Spelled out, so that the scans skip every other forecaster's rows.
    spelled_out = ", ".join(literal(member["forecaster"]) for member in members)
    sql = _MEMBERS_ANSWERS.format(members=spelled_out, final=FINAL, stale=STALE.format(form="NULL"))
    versions = [{"member": name, "forecaster": r["forecaster"], "version": r["version"]} for name, r in stored.items()]
    given = store.frame(
        sql, about | {"live": forecaster.live}, selected=selected, versions=pa.Table.from_pylist(versions)
    )
    cases = given.drop_duplicates("case_id").set_index("case_id", drop=False).rename_axis(None)
    by_member = {name: given[given["member"] == name].set_index("case_id") for name in names}

    def compute(group: CaseGroup) -> tuple[Floats, list[str | None]]:
        column = "probability" if group.question_type == "binary" else "shares"
        given = {name: own.loc[group.cases.index, column].tolist() for name, own in by_member.items()}
        return derived.compute(group, {name: np.reshape(own, group.crowd.shape) for name, own in given.items()})

    unanswerable = _unanswerable(given)
    rows = pd.concat([unanswerable, _answer_rows(store, cases.drop(unanswerable.index), derived, compute)])
    rows = cases.loc[cases["wanted"], ["case_id", "market_id", "input_hash"]].join(rows)
    if forecaster.live:
        ok = rows["status"] == "ok"
        marks = {"predicted_at": zoneless(home.now()), "live_only": cases["live_only"]}
        rows = rows.join(pd.DataFrame(marks)[ok.reindex(cases.index, fill_value=False)])
        rows["input_hash"] = rows["input_hash"].mask(ok, None)
    counts = _store_changes(store, rows.assign(forecaster=forecaster.name, version=who["version"], cost_usd=0.0))
    store.add(FORECASTERS, [who])
    return counts


def _derived_row(forecaster: Forecaster, members: Sequence[Row]) -> Row:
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


def _answer_rows(
    store: Store,
    cases: pd.DataFrame,
    strategy: Baseline | Derived,
    compute: Callable[[CaseGroup], tuple[Floats, list[str | None] | None]],
) -> pd.DataFrame:
    """For each case, the columns of `forecasts` that hold the answer that `compute` gives, or the reason for none."""
    taken = cases["question_type"].isin(strategy.question_types)
    refused = {"status": "skipped", "error_kind": "cannot_answer_" + cases.loc[~taken, "question_type"]}
    parts = [pd.DataFrame(refused | {"probability": np.nan})]
    for group, markets in _groups(store, cases[taken]):
        shares, details = compute(group)
        answers = pd.DataFrame(list(map(_columns, markets, shares)) or {"probability": shares[:, 0]}, group.cases.index)
        answers = answers.assign(status="ok", error_kind=None, details=details)
        answers.loc[np.isnan(shares[:, 0]), ["status", "error_kind"]] = "skipped", "no_price"
        parts.append(answers)
    return pd.concat(parts)


def _columns(market: Market, shares: Floats) -> Row:
    if np.isnan(shares[0]):
        return {}
    return answer_columns(market, checked_answer(market, market.forecast_of(shares.tolist())))


def _groups(store: Store, cases: pd.DataFrame) -> Iterator[tuple[CaseGroup, list[Market]]]:
    """The cases by the shape of their answers, with their options or ranges. A binary case needs none."""
    binary = cases["question_type"] == "binary"
    if binary.any():
        prices = cases.loc[binary, ["price"]].to_numpy(float)
        yield CaseGroup("binary", cases[binary], prices, np.full_like(prices, 0.5)), []
    if binary.all():
        return
    rows = store.rows("FROM built_cases SEMI JOIN others USING (case_id)", others=cases.loc[~binary, ["case_id"]])
    market_by_id = {row["case_id"]: market_of(row) for row in rows}
    alike: defaultdict[tuple[str, int], dict[object, Market]] = defaultdict(dict)
    for label, case_id in cases.loc[~binary, "case_id"].items():
        market = market_by_id[case_id]
        alike[market.question_type, len(market.options)][label] = market
    for (question_type, options), found in alike.items():
        markets = list(found.values())
        uniform = np.array(
            [[1 / options] * options if options else uniform_cdf(m.open_lower, m.open_upper) for m in markets]
        )
        crowd = np.array([m.crowd or [np.nan] * uniform.shape[1] for m in markets])
        yield CaseGroup(question_type, cases.loc[list(found)], crowd, uniform), markets


def _store_changes(store: Store, rows: pd.DataFrame) -> Row:
    """Store the rows of `forecasts` that differ from what is there."""
    changed = store.changed(FORECASTS, rows)
    store.write(FORECASTS, changed)
    counts = {found["values"]: found["counts"] for found in changed["status"].value_counts().to_pylist()}
    return {"answered": counts.pop("ok", 0), **counts}
