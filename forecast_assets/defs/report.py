"""The report, and the job that refreshes the evaluation and then writes it."""

from base64 import b64encode
from pathlib import Path

import dagster as dg
from pydantic import Field

from forecast_assets.defs.records import HomeResource
from forecast_assets.papers.tables.analyses import ANALYSES
from forecast_assets.store.tables.results import RESULTS

# `analyses` stands for the papers' tables. Those are skipped when unchanged, and Dagster would then skip the report.
_SHOWN = (*RESULTS, ANALYSES)


class ReportChoices(dg.Config):
    out: str | None = Field(None, description="The file to write. Unset, report.html in the home.")


# Declared this way to give the step a name of its own: Dagster does not let it share the job's.
@dg.multi_asset(
    specs=[dg.AssetSpec("report", deps=[table.name for table in _SHOWN], group_name="report", kinds={"matplotlib"})]
)
def write_report(config: ReportChoices, home: HomeResource) -> dg.MaterializeResult:
    """One self-contained HTML file that leads with the verdicts. Its key plots are in the metadata."""
    from forecast_assets.report.page import Report

    report = Report(home)
    path = report.write(Path(config.out) if config.out else None)
    # At the lowest scale, since the run history keeps every one of these.
    plots = {f"{name} plot": _image(name, report.picture(plot, scale=1)) for name, plot in report.key_plots().items()}
    label = {"data": "synthetic"} if home.synthetic else {}
    return dg.MaterializeResult(
        metadata={"path": dg.MetadataValue.path(path), "verdict": report.headline, **label, **plots}
    )


report_job = dg.define_asset_job("report", dg.AssetSelection.groups("evaluation", "report"))


def _image(name: str, png: bytes) -> dg.MetadataValue:
    return dg.MetadataValue.md(f"![The report's {name} plot](data:image/png;base64,{b64encode(png).decode()})")
