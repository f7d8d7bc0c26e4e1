"""Measures a leak judge on labelled passages. Nothing depends on it, so it runs only when asked."""

import dagster as dg
from pydantic import Field

from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import BACKFILL_TAG, step
from forecast_assets.llm.budget import Cap
from forecast_assets.store.tables.audits import JUDGE_CHECKS


class JudgeCheckConfig(dg.Config):
    judge: str | None = Field(None, description="A model's name. Unset, the judge under [audit], if there is one.")
    limit: int | None = Field(None, ge=1, description="Read a fixed sample of this many passages.")


@dg.asset(group_name="upkeep", metadata=columns_of(JUDGE_CHECKS), kinds={"parquet"})
@step
def judge_checks(
    context: dg.AssetExecutionContext, config: JudgeCheckConfig, home: HomeResource
) -> dg.MaterializeResult:
    """The recall and precision of the keyless leak screen and of a model judge, on labelled passages."""
    from forecast_assets.leaks.check import check_judge, short_check, short_check_in_words
    from forecast_assets.leaks.judging import Judge

    if BACKFILL_TAG in context.run.tags:
        return recorded(context, home, **{"nothing to do": "A backfill does not pay for this. Materialize it alone."})
    caps = [Cap(f"audit:{context.run.run_id}", home.settings.audit.usd_per_audit)]
    accuracy, name = check_judge(home, config.judge, config.limit, caps), config.judge or home.settings.audit.judge
    # Its calls are among those of the whole measure.
    short = short_check_in_words(short_check(Judge(home, name, caps))) if name and not config.limit else ""
    return recorded(context, home, accuracy=accuracy, **{"short check": short})


check_judge_job = dg.define_asset_job(
    "check_judge",
    dg.AssetSelection.assets(judge_checks),
    description="Measures how well the leak screen and a judge find leaks.",
)
