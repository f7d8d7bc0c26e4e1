"""The leak audit. It is in the group of the cases, so it runs before any backtest."""

from dataclasses import asdict

import dagster as dg
from pydantic import Field

from forecast_assets.context.audit.run import audit, forget_models
from forecast_assets.defs.cases import AFTER_CASES, Spending
from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import is_unattended, step
from forecast_assets.llm.budget import Cap
from forecast_assets.spending import daily_cap
from forecast_assets.store.tables.audits import AUDITS, RESULT_TIMES


class AuditChoices(Spending):
    retry_failed: bool = Field(False, description="Draw a new sample for each unreadable verdict.")
    forget: bool = Field(False, description="Supersede the verdicts of models that [audit] no longer names.")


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
    caps = [Cap(f"audit:{context.run.run_id}", home.settings.audit.budget_usd), *config.command_caps()]
    if is_unattended(context):
        caps.append(daily_cap(home))
    done = audit(home, caps, config.retry_failed, config.keyless)
    return recorded(context, home, **asdict(done) | {"stopped": "\n".join(done.stopped), "forgotten": forgotten})
