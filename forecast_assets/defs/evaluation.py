"""The leaderboard, comparisons and breakdowns, and the job that refreshes everything in their group."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg
from pydantic import Field

from forecast_assets.defs.automation import follows
from forecast_assets.defs.cases import KEYLESS, PREPARATION
from forecast_assets.defs.checks import SLOW_CHECKS
from forecast_assets.defs.previews import image, preview
from forecast_assets.defs.records import HomeResource, columns_of, recorded_each
from forecast_assets.defs.skipping import skip_if_unchanged
from forecast_assets.defs.steps import step
from forecast_assets.store.schema import Table
from forecast_assets.store.tables.results import LEADERBOARDS, RESULT_ASSETS, RESULTS

_PURPOSES = {
    "leaderboard": "Who forecasts best on the settled cases, and whether the lead is real.",
    "choice_leaderboard": "Who forecasts best on multiple-choice questions, and whether the lead is real.",
    "numeric_leaderboard": "Who forecasts numbers and dates best, and whose intervals are too narrow or too wide.",
    "comparisons": "Whether one forecaster is better than another, tested on the cases that both answered.",
    "standings": "Ranks forecasters within each group that shared cases link, and says who could still be best.",
    "comparisons_by_kind": "The comparisons again, with a verdict each for market questions and for unpriced ones.",
    "adjusted_scores": "Scores adjusted for each case's difficulty, to compare those who answered different cases.",
    "slices": "Where each forecaster does well or badly, by source, subject and horizon. For exploring only.",
    "reliability": "Whether forecasters are calibrated: how often what they call 70% likely happens.",
    "funnel": "Where the cases go: how many are scored, failed or left out, and why.",
}


def result_spec(table: Table, group: str, purposes: Mapping[str, str]) -> dg.AssetSpec:
    """The asset for a table that is computed from the forecasts."""
    return dg.AssetSpec(
        table.name,
        description=purposes.get(table.name, table.doc),
        group_name=group,
        deps=["forecasts", "backtest_status", "due_forecasts", "audits", "passage_audits"],
        automation_condition=follows(),
        metadata=columns_of(table),
        kinds={"duckdb"},
    )


class StatisticsChoices(dg.Config):
    plot: bool = Field(True, description="Draw the leaderboard in its preview, which takes a second or so.")


# One step for all the tables, since they share one reading of the scores.
@dg.multi_asset(specs=[result_spec(table, "evaluation", _PURPOSES) for table in RESULT_ASSETS], can_subset=True)
@step
@skip_if_unchanged(writes=RESULTS)
def statistics(
    context: dg.AssetExecutionContext, config: StatisticsChoices, home: HomeResource
) -> Iterator[dg.MaterializeResult]:
    """Scores every current forecaster. All the tables are refreshed together, so that they always agree."""
    from forecast_assets.evaluation.evaluate import evaluate
    from forecast_assets.evaluation.results import Results
    from forecast_assets.report.leaderboard import leaderboard_plot, overview

    metadata: dict[str, dict[str, Any]] = {
        name: {"dagster/row_count": len(rows)} for name, rows in evaluate(home).items()
    }
    results = Results(home)
    # The asset `leaderboard` is where people look, so it shows every type of question.
    for own in {results, *results.types}:
        name, types = LEADERBOARDS[own.question_type].name, results.types if own is results else [own]
        plot = image(own, "leaderboard", leaderboard_plot(own)) if config.plot else ""
        metadata[name] = preview(overview(own, types), image=plot) | metadata[name]
    yield from recorded_each(context, home, metadata)


EVALUATION = dg.AssetSelection.groups("evaluation", "papers") - SLOW_CHECKS
evaluate_job = dg.define_asset_job(
    "evaluate",
    PREPARATION | EVALUATION,
    config=KEYLESS,
    description="Refreshes the cases, the leaderboard, the comparisons and the papers' analyses. It asks no model.",
)
