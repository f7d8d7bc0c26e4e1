"""The past, rebuilt week by week from the exchanges' own history."""

import warnings
from dataclasses import asdict
from datetime import date

import dagster as dg
from pydantic import Field

from forecast_assets.defs.days import WEEKS
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import Unfinished, columns_of, optional_step, recorded
from forecast_assets.imports.history.weeks import EVENTS_PER_WEEK, days_to_rebuild
from forecast_assets.store.tables.history import HISTORY_ATTEMPTS, HISTORY_DRAWS
from forecast_assets.store.tables.markets import MARKETS, PRICES, RESOLUTIONS

# Every command that runs a job would print these.
warnings.filterwarnings("ignore", "Parameter `(backfill_policy|allow_nonexistent_upstream_partitions)`", dg.BetaWarning)


class HistoryConfig(dg.Config):
    sources: list[str] = Field([], description="Rebuild these, enabled or not. Unset, the enabled ones.")
    events_per_week: int = Field(EVENTS_PER_WEEK, ge=1, description="From each source. A larger number adds to a week.")


@dg.asset(
    group_name="imports",
    partitions_def=WEEKS,
    # What was captured in a week takes the place of what is rebuilt. Most weeks have nothing captured.
    deps=[
        dg.AssetDep(
            "prices", partition_mapping=dg.TimeWindowPartitionMapping(allow_nonexistent_upstream_partitions=True)
        )
    ],
    # An exchange is listed once for all the weeks of a run, and Kalshi's list takes an hour.
    backfill_policy=dg.BackfillPolicy.single_run(),
    metadata=columns_of(HISTORY_ATTEMPTS, HISTORY_DRAWS, MARKETS, PRICES, RESOLUTIONS),
    kinds={"parquet"},
)
@optional_step
def history(context: dg.AssetExecutionContext, config: HistoryConfig, home: HomeResource) -> dg.MaterializeResult:
    """Optional: rebuilds each Monday's cases from an exchange's own history. The view history_weeks has each week."""
    from forecast_assets.imports.history.rebuild import history_sources, rebuild_history
    from forecast_assets.report.history import rebuilt_weeks, terms_of
    from forecast_assets.report.text import markdown

    first, last = map(date.fromisoformat, context.partition_key_range)
    days, sources = days_to_rebuild(home.now().date(), first, last), history_sources(home, config.sources)
    context.log.info("%s", terms := "\n".join(terms_of(home, sources)))
    done = [rebuild_history(home, source, days, config.events_per_week) for source in sources]
    summary = dg.MetadataValue.md(markdown(rebuilt_weeks(home, done, days)))
    about = {"summary": summary, "sources": dg.MetadataValue.json(list(map(asdict, done))), "terms": terms}
    if failures := [f"{own.source}: {failure}" for own in done for failure in own.failures]:
        advice = "Everything else is kept. Run this again to do what is missing."
        raise Unfinished("\n".join([*failures, advice]), about | {"sources": list(map(asdict, done))})
    return recorded(home, **about)


history_job = dg.define_asset_job(
    "import_history",
    dg.AssetSelection.assets(history, "cases"),
    description="Rebuilds past weeks' cases from the exchanges' own history, to test a new model at once.",
)
