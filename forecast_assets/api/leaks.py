"""Screening what forecasters are shown for leaked outcomes, and measuring the screens."""

from typing import Any

from forecast_assets.api.archive import Folder, open_home
from forecast_assets.api.runs import COMMAND_EVALUATION, Runs, run_job
from forecast_assets.defs.cases import spending
from forecast_assets.defs.evaluation import EVALUATION
from forecast_assets.errors import LeftUndone
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.audits import BY_CHECKED_JUDGE

_TOTALS = """
    SELECT count(*) AS snapshots, count(*) FILTER (states_outcome) AS leaking, count(*) FILTER (quotes_odds) AS odds,
        count(*) FILTER (NOT judged) AS unjudged, count(*) FILTER (states_outcome IS NULL) AS unknown,
        count(*) FILTER (snapshot_id NOT IN (SELECT snapshot_id FROM audits)) AS waiting
    FROM snapshots
"""
_PASSAGES = f"""
    SELECT count(*) AS passages, count(*) FILTER (leaking) AS leaking, count(*) FILTER (odds) AS odds,
        count(*) FILTER (NOT judged) AS unjudged
    FROM (
        SELECT bool_or(states_outcome) AS leaking, bool_or(quotes_odds) AS odds,
            bool_or({BY_CHECKED_JUDGE}) AS judged
        FROM passage_audits GROUP BY event_id, as_of, passage_id
    )
"""
_EXCLUDED = """
    SELECT count(*) FROM built_cases c SEMI JOIN leaks l
        ON l.event_id = c.event_id AND l.since <= c.as_of AND coalesce(l.market_id, c.market_id) = c.market_id
"""
_LATEST = """
    SELECT coalesce(market_id, event_id) AS subject, strftime(since, '%Y-%m-%d %H:%M') AS since, evidence[:100]
    FROM leaks ORDER BY since DESC, subject LIMIT 10
"""


def audit(
    *,
    judge: str | None = None,
    retry_failed: bool = False,
    forget: bool = False,
    daily: bool = False,
    home: Folder = None,
) -> dict[str, Any]:
    """Screen what is new, and have the models of [audit] read it. `judge` reads what stored answers were shown.

    Returns the numbers `screened`, `rules_screened`, `judged`, `unjudged` and `forgotten`, and `cost_usd`.
    """
    opened = open_home(home)
    settings = opened.settings.audit
    choices = {"retry_failed": retry_failed, "forget": forget, "judge": judge, "must_finish": True}
    config = spending(None) | {"audits": choices | {"budget_usd": None if daily else settings.usd_per_audit}}
    # A model's verdict can exclude cases, or let a lead be established.
    verdicts = judge or forget or settings.judge or settings.close_filter
    results = EVALUATION if verdicts and opened.store.value("SELECT 1 FROM leaderboard LIMIT 1") else None
    with Runs(opened) as runs:
        try:
            return runs.job("prepare_cases", config=config | COMMAND_EVALUATION, also=results)["audits"]
        except LeftUndone:
            if results is not None:
                runs.job("evaluate", config=spending(None) | COMMAND_EVALUATION)
            raise


def check_judge(judge: str | None = None, *, limit: int | None = None, home: Folder = None) -> dict[str, Any]:
    """Measure the keyless screen and a judge, or else that of [audit], on labelled passages or `limit` of them.

    Returns `accuracy`, a row per screen and flag, and `short check`, which says whether the judge may be used.
    """
    return run_job(open_home(home), "check_judge", {"judge_checks": {"judge": judge, "limit": limit}})["judge_checks"]


def audit_totals(home: Home) -> tuple[Row, Row, int, list[Row]]:
    """For the whole archive: counts of snapshots, of passages and of excluded cases, and the latest leaks."""
    store = home.store
    return store.rows(_TOTALS)[0], store.rows(_PASSAGES)[0], store.value(_EXCLUDED), store.rows(_LATEST)
