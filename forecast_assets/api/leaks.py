"""Screening what forecasters are shown for leaked outcomes, and measuring the screens."""

from typing import Any

from forecast_assets.api.archive import Folder, open_home
from forecast_assets.api.runs import COMMAND_EVALUATION, Runs, run_job
from forecast_assets.defs.cases import spending
from forecast_assets.defs.evaluation import EVALUATION
from forecast_assets.errors import LeftUndone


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
