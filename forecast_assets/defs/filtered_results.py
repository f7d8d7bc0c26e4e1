"""Jobs that show results for chosen cases and forecasters. They are ops, since their output is no asset.

With nothing chosen, they refresh the stored results and show those, as the commands do.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from forecast_assets.defs.previews import image, preview
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import step

if TYPE_CHECKING:
    from forecast_assets.evaluation.result_filter import ResultFilter


class CaseChoices(dg.Config):
    where: str | None = Field("", description="A SQL condition on `cases`, such as source = 'kalshi'.")
    split: str | None = Field("", description="dev for the events to tune on, or test. Opening the test is recorded.")


class FilterChoices(CaseChoices):
    forecasters: list[str] = Field([], description="Only these and the baselines. Each may be name@version.")

    def chosen(self) -> "ResultFilter":
        from forecast_assets.evaluation.result_filter import ResultFilter

        return ResultFilter.of(self.where, self.split, self.forecasters)


class FilteredReportChoices(FilterChoices):
    out: str | None = Field("", description="The file to write. Unset, one in the home that is named after the split.")


class ExportChoices(FilterChoices):
    what: str = Field("figures", description="figures, tables or methods.")
    format: str | None = Field("", description="svg, pdf or png for figures. Otherwise markdown or latex.")
    out: str | None = Field("", description="The folder, or for methods the file. Unset, one in the home.")


class PairChoices(CaseChoices):
    a: str = Field(description="A forecaster, or a version of one: name@previous or name@VERSION.")
    b: str = Field(description="The forecaster to test it against.")


@dg.op
@step
def show_filtered_results(config: FilterChoices, home: HomeResource) -> dg.Output[None]:
    """Computes the leaderboard of the chosen cases and forecasters, and shows it in this step's output."""
    from forecast_assets.report.leaderboard import leaderboard_plot, summary
    from forecast_assets.report.use_cases import results_for

    results = results_for(home, config.chosen(), "evaluate")
    return shown(preview(summary(results), image=image(results, "leaderboard", leaderboard_plot(results))))


@dg.op
@step
def write_filtered_report(config: FilteredReportChoices, home: HomeResource) -> dg.Output[None]:
    """Writes a report on the chosen cases and forecasters."""
    from forecast_assets.report.page import Report
    from forecast_assets.report.use_cases import results_for

    report = Report(home, results_for(home, config.chosen(), "report"))
    path = report.write(Path(config.out) if config.out else None)
    return shown({"verdict": report.headline, "path": dg.MetadataValue.path(path)})


@dg.op
@step
def write_report_parts(config: ExportChoices, home: HomeResource) -> dg.Output[None]:
    """Writes the report's figures, tables or methods as files, and lists them in this step's output."""
    from forecast_assets.report.publishing import checked_format, write_parts
    from forecast_assets.report.use_cases import results_for

    out = Path(config.out) if config.out else None
    form = checked_format(config.what, config.format, out)
    files = write_parts(results_for(home, config.chosen(), "export"), config.what, out, form)
    return shown({"files": list(map(str, files))})


@dg.op
@step
def show_comparison(config: PairChoices, home: HomeResource) -> dg.Output[None]:
    """Tests one pair, and shows the verdict and figures in this step's output."""
    from forecast_assets.report import use_cases

    return shown(preview(use_cases.compare(home, config.a, config.b, config.where, config.split).blocks, "figures"))


@dg.job(description="Shows the leaderboard for a condition, a side of the split or some forecasters.")
def filtered_results() -> None:
    show_filtered_results()


@dg.job(description="Writes a report for a condition, a side of the split or some forecasters, beside report.html.")
def filtered_report() -> None:
    write_filtered_report()


@dg.job(description="Writes the report's figures with their data, its tables, or a methods paragraph, for a paper.")
def export_results() -> None:
    write_report_parts()


@dg.job(description="Tests one pair of forecasters, or two versions of one, on the cases that both answered.")
def compare() -> None:
    show_comparison()


def shown(metadata: dict[str, Any]) -> dg.Output[None]:
    """An op's result, which the run's page shows."""
    return dg.Output(None, metadata=metadata)
