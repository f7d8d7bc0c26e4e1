"""The result tables, the papers' analyses and the report, with their previews and the jobs that refresh them."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from forecast_assets.defs.automation import follows
from forecast_assets.defs.cases import KEYLESS, PREPARATION
from forecast_assets.defs.checks import SLOW_CHECKS
from forecast_assets.defs.links import OPEN_THE_EXPLORER
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.skipping import skip_if_unchanged
from forecast_assets.defs.steps import columns_of, recorded, recorded_each, step
from forecast_assets.report.blocks import Block, Headline
from forecast_assets.report.papers.layouts import PAPERS
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.text import markdown
from forecast_assets.store.schema import Table
from forecast_assets.store.tables.live import LIVE_SKILL
from forecast_assets.store.tables.papers import ANALYSES, BY_PAPER
from forecast_assets.store.tables.results import LEADERBOARDS, RESULT_ASSETS, RESULTS

if TYPE_CHECKING:
    from forecast_assets.report.results import Results

_PURPOSES = {
    "leaderboard": "Who forecasts best on the settled cases, and whether the lead is real.",
    "choice_leaderboard": "Who forecasts best on multiple-choice questions, and whether the lead is real.",
    "numeric_leaderboard": "Who forecasts numbers and dates best, and whose intervals are too narrow or too wide.",
    "comparisons": "Whether one forecaster is better than another, tested on the cases that both answered.",
    "standings": "Ranks forecasters within each group that shared cases link, and says who could still be best.",
    "comparisons_by_kind": "The comparisons again, with a verdict each for market questions and for unpriced ones.",
    "early_comparisons": "Which of two models looks better so far, by prices 14 days later. It is provisional.",
    "adjusted_scores": "Scores adjusted for each case's difficulty, to compare those who answered different cases.",
    "slices": "Where each forecaster does well or badly, by source, subject and horizon. For exploring only.",
    "reliability": "Whether forecasters are calibrated: how often what they call 70% likely happens.",
    "funnel": "Where the cases go: how many are scored, failed or left out, and why.",
}


def result_spec(table: Table, group: str, purposes: Mapping[str, str]) -> dg.AssetSpec:
    """The asset for a table that is computed from the forecasts."""
    return dg.AssetSpec(
        table.name,
        description=purposes.get(table.name, table.doc) + OPEN_THE_EXPLORER,
        group_name=group,
        deps=["forecasts", "backtest_status", "due_forecasts", "audits", "passage_audits"],
        automation_condition=follows(),
        metadata=columns_of(table, featured=table not in LEADERBOARDS.values()),
        kinds={"duckdb"},
    )


def preview(blocks: Iterable[Block], key: str = "preview", image: str = "") -> dict[str, Any]:
    """Metadata with the blocks under `key`. An opening headline is also the `verdict`, and `image` follows it."""
    first, *rest = blocks
    verdict = {"verdict": first.text} if isinstance(first, Headline) else {}
    return verdict | {key: dg.MetadataValue.md("\n\n".join(filter(None, (markdown([first]), image, markdown(rest)))))}


def image(results: "Results", name: str, plot: Plot | None) -> str:
    """The plot as Markdown, or nothing."""
    if not plot:
        return ""
    from forecast_assets.report.page import picture

    # At the lowest scale, since the run history keeps every one of these.
    return f"![The report's {name} plot](data:image/png;base64,{b64encode(picture(results, plot, scale=1)).decode()})"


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
    from forecast_assets.report.leaderboard import leaderboard_plot, overview
    from forecast_assets.report.results import Results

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


# `analyses` stands for the papers' tables. One step writes them all.
_SHOWN = (*RESULT_ASSETS, LIVE_SKILL, ANALYSES)


class ReportChoices(dg.Config):
    out: str | None = Field(None, description="The file to write. Unset, report.html in the home.")


# Declared this way to give the step a name of its own: Dagster does not let it share the job's.
@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            "report",
            description="One self-contained HTML file to read or send, which leads with the verdicts."
            + OPEN_THE_EXPLORER,
            deps=[table.name for table in _SHOWN],
            automation_condition=follows(),
            group_name="report",
            kinds={"matplotlib"},
        )
    ]
)
@step
def write_report(context: dg.AssetExecutionContext, config: ReportChoices, home: HomeResource) -> dg.MaterializeResult:
    """Writes the report, and puts its key plots in the metadata."""
    from forecast_assets.report.page import Report

    report = Report(home)
    path = report.write(Path(config.out) if config.out else None)
    plots = {
        f"{name} plot": dg.MetadataValue.md(image(report.results, name, plot))
        for name, plot in report.key_plots().items()
    }
    return recorded(home, verdict=report.headline, path=dg.MetadataValue.path(path), **plots)


RESULTS_AND_REPORT = EVALUATION | (dg.AssetSelection.groups("report") - SLOW_CHECKS)
report_job = dg.define_asset_job(
    "report",
    PREPARATION | RESULTS_AND_REPORT,
    config=KEYLESS,
    description="Refreshes the cases and the statistics, and writes them as report.html. It asks no model.",
)


_PAPER_TABLES = (*(table for tables in BY_PAPER.values() for table in tables), ANALYSES)
_PAPER_PURPOSES = {
    "analyses": "Which of the papers' analyses have results, and which experiment would supply each of the others.",
    "staleness_points": "The daily scores behind staleness_trend, for plotting.",
    **{one.view: f"{paper.title}: {one.title}\n\n{one.reading}" for paper in PAPERS for one in paper.analyses},
}


# One step for all, since they share one reading of the scores.
@dg.multi_asset(specs=[result_spec(table, "papers", _PAPER_PURPOSES) for table in _PAPER_TABLES], can_subset=True)
@step
@skip_if_unchanged(writes=_PAPER_TABLES)
def paper_analyses(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Computes the analyses that are out of date. One with no forecaster to study succeeds, and says what it needs."""
    from forecast_assets.papers.analyses.analyse import analyse

    analyse(home)
    listed = home.store.rows("SELECT analysis, rows, reason FROM analyses")
    metadata = {
        row["analysis"]: ({"nothing to analyse": row["reason"]} if row["reason"] else {})
        | {"dagster/row_count": row["rows"]}
        for row in listed
    }
    yield from recorded_each(context, home, metadata | {ANALYSES.name: {"dagster/row_count": len(listed)}})
