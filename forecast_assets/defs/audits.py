"""The leak audit: before any backtest, and afterwards for what the forecasters looked up."""

from dataclasses import asdict

import dagster as dg
from pydantic import Field

from forecast_assets.backtesting.search_changes import mark_changed_searches
from forecast_assets.defs.automation import follows
from forecast_assets.defs.cases import AFTER_CASES, Spending
from forecast_assets.defs.forecasts import Unfinished
from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import is_unattended, step
from forecast_assets.home.spending import daily_cap
from forecast_assets.leaks.judging import Judge
from forecast_assets.leaks.run import audit, forget_models
from forecast_assets.leaks.shown import judge_stored_answers
from forecast_assets.llm.budget import Cap
from forecast_assets.store.tables.audits import AUDITS, PASSAGE_AUDITS, RESULT_TIMES
from forecast_assets.store.tables.tool_calls import TOOL_CALLS, TRAIL_CHECKS


class AuditChoices(Spending):
    retry_failed: bool = Field(False, description="Draw a new sample for each unreadable verdict.")
    forget: bool = Field(False, description="Supersede the verdicts of models that [audit] no longer names.")
    judge: str | None = Field(None, description="A model to read what stored answers were shown, if no judge has.")
    must_finish: bool = Field(False, description="Fail if texts are left unread. Otherwise what follows goes ahead.")


@dg.asset(
    group_name="cases",
    deps=["cases", "snapshots"],
    automation_condition=AFTER_CASES,
    metadata=columns_of(AUDITS, RESULT_TIMES),
    kinds={"parquet"},
)
@step
def audits(context: dg.AssetExecutionContext, config: AuditChoices, home: HomeResource) -> dg.MaterializeResult:
    """Keeps leaks out of the scores: finds snapshots that state a result or quote odds, and results due early."""
    forgotten = forget_models(home) if config.forget else 0
    done = audit(home, caps := _caps(context, config, home), config.retry_failed, config.keyless or bool(config.judge))
    if config.judge:
        judge_stored_answers(Judge(home, config.judge, caps), config.retry_failed, done)
    summary = asdict(done) | {"stopped": "\n".join(done.stopped), "forgotten": forgotten}
    if done.stopped and config.must_finish:
        raise Unfinished(f"The audit is incomplete. {summary['stopped']}", summary, "audits")
    return recorded(context, home, **summary)


@dg.asset(
    group_name="evaluation",
    deps=["forecasts", "backtest_status", "due_forecasts", "audits"],
    automation_condition=follows(),
    metadata=columns_of(PASSAGE_AUDITS, TRAIL_CHECKS),
    kinds={"parquet"},
)
@step
def passage_audits(context: dg.AssetExecutionContext, config: Spending, home: HomeResource) -> dg.MaterializeResult:
    """Checks what forecasters searched and read before they are scored: for leaks, and for changes by an import."""
    if not home.store.files.of(TOOL_CALLS):
        return recorded(context, home, **{"nothing to do": "No forecaster has searched or read a document."})
    remarked = mark_changed_searches(home)
    # Only a backtest or the daily loop pays for the judge. Asking for the results again is free.
    keyless = config.keyless or not (config.scope or is_unattended(context))
    done = audit(home, _caps(context, config, home), keyless=keyless)
    return recorded(context, home, **asdict(done) | {"stopped": "\n".join(done.stopped), "remarked": remarked})


audit_passages = dg.define_asset_job(
    "audit_passages", [passage_audits], description="Checks what forecasters searched and read, and scores nothing."
)


def _caps(context: dg.AssetExecutionContext, config: Spending, home: HomeResource) -> list[Cap]:
    caps = [Cap(f"audit:{context.run.run_id}", home.settings.audit.usd_per_audit), *config.command_caps()]
    return [*caps, daily_cap(home)] if is_unattended(context) else caps
