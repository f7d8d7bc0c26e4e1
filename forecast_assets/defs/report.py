"""The report, and the job that refreshes the evaluation and then writes it."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from forecast_assets.defs.automation import follows
from forecast_assets.defs.cases import KEYLESS, PREPARATION
from forecast_assets.defs.checks import SLOW_CHECKS
from forecast_assets.defs.evaluation import EVALUATION
from forecast_assets.defs.previews import image
from forecast_assets.defs.records import recorded
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import step
from forecast_assets.papers.tables.analyses import ANALYSES
from forecast_assets.store.tables.live import LIVE_SKILL
from forecast_assets.store.tables.results import RESULT_ASSETS

# `analyses` stands for the papers' tables. One step writes them all.
_SHOWN = (*RESULT_ASSETS, LIVE_SKILL, ANALYSES)


class ReportChoices(dg.Config):
    out: str | None = Field(None, description="The file to write. Unset, report.html in the home.")


# Declared this way to give the step a name of its own: Dagster does not let it share the job's.
@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            "report",
            description="One self-contained HTML file to read or send, which leads with the verdicts.",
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
    return recorded(context, home, verdict=report.headline, path=dg.MetadataValue.path(path), **plots)


RESULTS_AND_REPORT = EVALUATION | (dg.AssetSelection.groups("report") - SLOW_CHECKS)
report_job = dg.define_asset_job(
    "report",
    PREPARATION | RESULTS_AND_REPORT,
    config=KEYLESS,
    description="Refreshes the cases and the statistics, and writes them as report.html. It asks no model.",
)
