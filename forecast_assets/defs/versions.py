"""Jobs for working on a prompt: its versions, its costliest cases, hiding trials, and the split."""

import dagster as dg
from pydantic import Field

from forecast_assets.cases.split import changed_split, status_in_words
from forecast_assets.defs.filtered_results import CaseChoices, shown
from forecast_assets.defs.previews import preview
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import step
from forecast_assets.forecasters.roster import hide_forecasters
from forecast_assets.forecasters.version_history import diff_versions
from forecast_assets.report.blocks import Verbatim

_NAME = "A forecaster, or a version of one: name@previous or name@VERSION."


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
def show_versions(config: VersionChoices, home: HomeResource) -> dg.Output[None]:
    """Lists versions in this step's output."""
    from forecast_assets.report import use_cases

    return shown(preview(use_cases.versions(home, config.forecaster).blocks, "versions"))


@dg.op
@step
def show_diff(config: DiffChoices, home: HomeResource) -> dg.Output[None]:
    """Shows a unified diff in this step's output."""
    return shown(preview([Verbatim(diff_versions(home, config.old, config.new or None))], "diff"))


@dg.op
@step
def show_errors(config: ErrorChoices, home: HomeResource) -> dg.Output[None]:
    """Lists the costliest cases in this step's output."""
    from forecast_assets.report import use_cases

    worst = use_cases.costliest(home, config.forecaster, config.against, config.limit, config.where, config.split)
    return shown(preview(worst.blocks, "cases"))


@dg.op
@step
def hide_and_evaluate(config: HideChoices, home: HomeResource) -> dg.Output[None]:
    """Records what is hidden, and refreshes the stored results."""
    from forecast_assets.evaluation.result_filter import ResultFilter
    from forecast_assets.report.use_cases import results_for

    said = hide_forecasters(home, config.forecasters, config.undo)
    results_for(home, ResultFilter(), "hide")
    return shown({"done": " ".join(said)})


@dg.op
@step
def show_split(config: SplitChoices, home: HomeResource) -> dg.Output[None]:
    """Moves the cut if asked to, and describes the split in this step's output."""
    return shown({"split": " ".join(status_in_words(changed_split(home.store, config.cut, config.renew)))})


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
