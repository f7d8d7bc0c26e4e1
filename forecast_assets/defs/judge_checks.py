"""Measures a leak judge on labelled passages. Nothing depends on it, so it runs only when asked."""

import dagster as dg
from pydantic import Field

from forecast_assets.defs.records import HomeResource, checks_for, recorded
from forecast_assets.store.tables.audits import JUDGE_CHECKS
from forecast_assets.store.tables.forecasts import CALLS


class JudgeCheckConfig(dg.Config):
    judge: str | None = Field(None, description="A model's name. Unset, the judge under [audit], if there is one.")
    limit: int | None = Field(None, ge=1, description="Read a fixed sample of this many passages.")


@dg.asset(group_name="snapshots", check_specs=checks_for("judge_checks", JUDGE_CHECKS, CALLS), kinds={"parquet"})
def judge_checks(
    context: dg.AssetExecutionContext, config: JudgeCheckConfig, home: HomeResource
) -> dg.MaterializeResult:
    """The recall and precision of the keyless leak screen and of a model judge, on labelled passages."""
    from forecast_assets.context.audit.check import check_judge

    return recorded(context, home, accuracy=check_judge(home, config.judge, config.limit))


check_judge_job = dg.define_asset_job("check_judge", dg.AssetSelection.assets(judge_checks))
