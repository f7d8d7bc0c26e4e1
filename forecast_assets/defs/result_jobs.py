"""The jobs that do what the commands about results, versions and the split do. They are ops: their output is no asset.

With no cases or forecasters chosen, a job refreshes the stored results and shows those.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from forecast_assets.cases.split import changed_split, status_in_words
from forecast_assets.defs.evaluation import image, preview
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import step
from forecast_assets.forecasters.roster import hide_forecasters
from forecast_assets.forecasters.version_history import diff_versions
from forecast_assets.report.blocks import Verbatim

if TYPE_CHECKING:
    from forecast_assets.evaluation.result_filter import ResultFilter

_NAME = "A forecaster, or a version of one: name@previous or name@VERSION."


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
    a: str = Field(description=_NAME)
    b: str = Field(description="The forecaster to test it against.")


class VersionChoices(dg.Config):
    forecaster: str | None = Field("", description="Unset, every forecaster that was run here.")


class DiffChoices(dg.Config):
    old: str = Field(description="name@VERSION. A plain name alone shows its last edit.")
    new: str | None = Field("", description="Unset, the current version.")


class ErrorChoices(CaseChoices):
    forecaster: str = Field(description=_NAME)
    against: str | None = Field("", description="List the cases that lost most against this rival.")
    limit: int = Field(10, ge=1, description="How many cases to list.")


class HideChoices(dg.Config):
    forecasters: list[str] = Field(description="Each is a name, or one name@VERSION.")
    undo: bool = Field(False, description="Show them again.")


class SplitChoices(dg.Config):
    cut: str | None = Field("", description="Put the cut at this date or ISO time (UTC). Unset, it stays.")
    renew: bool = Field(False, description="Move the cut past every event that has been seen.")


@dg.op
@step
def show_filtered_results(config: FilterChoices, home: HomeResource) -> dg.Output[None]:
    """Computes the leaderboard of the chosen cases and forecasters, and shows it in this step's output."""
    from forecast_assets.report.leaderboard import leaderboard_plot, summary
    from forecast_assets.report.use_cases import results_for

    results = results_for(home, config.chosen(), "evaluate")
    return _shown(preview(summary(results), image=image(results, "leaderboard", leaderboard_plot(results))))


@dg.op
@step
def write_filtered_report(config: FilteredReportChoices, home: HomeResource) -> dg.Output[None]:
    """Writes a report on the chosen cases and forecasters."""
    from forecast_assets.report.page import Report
    from forecast_assets.report.use_cases import results_for

    report = Report(home, results_for(home, config.chosen(), "report"))
    path = report.write(Path(config.out) if config.out else None)
    return _shown({"verdict": report.headline, "path": dg.MetadataValue.path(path)})


@dg.op
@step
def write_report_parts(config: ExportChoices, home: HomeResource) -> dg.Output[None]:
    """Writes the report's figures, tables or methods as files, and lists them in this step's output."""
    from forecast_assets.report.publishing import checked_format, write_parts
    from forecast_assets.report.use_cases import results_for

    out = Path(config.out) if config.out else None
    form = checked_format(config.what, config.format, out)
    files = write_parts(results_for(home, config.chosen(), "export"), config.what, out, form)
    return _shown({"files": list(map(str, files))})


@dg.op
@step
def show_comparison(config: PairChoices, home: HomeResource) -> dg.Output[None]:
    """Tests one pair, and shows the verdict and figures in this step's output."""
    from forecast_assets.report import use_cases

    return _shown(preview(use_cases.compare(home, config.a, config.b, config.where, config.split).blocks, "figures"))


@dg.op
@step
def show_versions(config: VersionChoices, home: HomeResource) -> dg.Output[None]:
    """Lists versions in this step's output."""
    from forecast_assets.report import use_cases

    return _shown(preview(use_cases.versions(home, config.forecaster).blocks, "versions"))


@dg.op
@step
def show_diff(config: DiffChoices, home: HomeResource) -> dg.Output[None]:
    """Shows a unified diff in this step's output."""
    return _shown(preview([Verbatim(diff_versions(home, config.old, config.new or None))], "diff"))


@dg.op
@step
def show_errors(config: ErrorChoices, home: HomeResource) -> dg.Output[None]:
    """Lists the costliest cases in this step's output."""
    from forecast_assets.report import use_cases

    worst = use_cases.costliest(home, config.forecaster, config.against, config.limit, config.where, config.split)
    return _shown(preview(worst.blocks, "cases"))


@dg.op
@step
def hide_and_evaluate(config: HideChoices, home: HomeResource) -> dg.Output[None]:
    """Records what is hidden, and refreshes the stored results."""
    from forecast_assets.evaluation.result_filter import ResultFilter
    from forecast_assets.report.use_cases import results_for

    said = hide_forecasters(home, config.forecasters, config.undo)
    results_for(home, ResultFilter(), "hide")
    return _shown({"done": " ".join(said)})


@dg.op
@step
def show_split(config: SplitChoices, home: HomeResource) -> dg.Output[None]:
    """Moves the cut if asked to, and describes the split in this step's output."""
    return _shown({"split": " ".join(status_in_words(changed_split(home.store, config.cut, config.renew)))})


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


@dg.job(description="Lists a forecaster's versions, with their times, labels and scores.")
def versions() -> None:
    show_versions()


@dg.job(description="Shows what changed between two versions: settings, prompts and code.")
def diff() -> None:
    show_diff()


@dg.job(description="Lists the cases that cost a forecaster most, alone or against a rival.")
def errors() -> None:
    show_errors()


@dg.job(description="Leaves abandoned trials out of the results, or brings them back. Nothing is deleted.")
def hide() -> None:
    hide_and_evaluate()


@dg.job(description="Shows how events are split into dev and test and who has seen the test, or moves the cut.")
def split() -> None:
    show_split()


def _shown(metadata: dict[str, Any]) -> dg.Output[None]:
    """An op's result, which the run's page shows."""
    return dg.Output(None, metadata=metadata)
