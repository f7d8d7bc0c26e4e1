"""The use cases about results and versions. The commands call these too.

In each function `where` is a SQL condition on `cases`, `split` is dev or test, a forecaster may be name@version, and
`home` defaults to FORECAST_HOME, or else the current folder. Those that store results or write files run a Dagster job.
The others take their job's steps without loading Dagster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from forecast_assets.api.archive import Folder, listed, open_home
from forecast_assets.cases.split import SplitStatus, changed_split
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.evaluation.version_history import diff_versions
from forecast_assets.forecasters.roster import hide_forecasters
from forecast_assets.home import Home
from forecast_assets.report import use_cases
from forecast_assets.report.blocks import Block
from forecast_assets.report.headline import headline
from forecast_assets.report.leaderboard import summary
from forecast_assets.report.results import Results
from forecast_assets.report.text import plain_text

Names = str | Sequence[str]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The results of `evaluate`. Its repr is what the command prints."""

    # The answer in a few paragraphs, with what holds for the chosen cases.
    headline: tuple[str, ...]
    leaderboard: pd.DataFrame
    comparisons: pd.DataFrame
    # The headline, tables and caveats, as the command prints them.
    blocks: Sequence[Block]
    _results: Results

    def table(self, view: str) -> pd.DataFrame:
        """Any other table of the evaluation, such as `slices`, `choice_leaderboard` or `all_leaderboards`."""
        return self._results.frame(view)

    def __repr__(self) -> str:
        return plain_text(self.blocks)


def evaluate(
    *,
    where: str | None = None,
    split: str | None = None,
    forecasters: Names = (),
    every: bool = False,
    home: Folder = None,
) -> Evaluation:
    """The results for the chosen cases and forecasters. Only if nothing is chosen are the stored ones replaced.

    With `every`, the repr has the details, and all groups and rows.
    """
    opened = open_home(home)
    if chosen := ResultFilter.of(where, split, forecasters):
        results = use_cases.results_for(opened, chosen, "evaluate")
    else:
        _run(opened, "evaluate")
        results = Results(opened)
    tables = results.frame("leaderboard"), results.frame("comparisons")
    return Evaluation(tuple(headline(results)), *tables, summary(results, every=every), results)


def compare(
    a: str, b: str, *, where: str | None = None, split: str | None = None, home: Folder = None
) -> use_cases.Comparison:
    """The test of one pair: a dict with the columns of `comparisons`, and `notes` on the chosen cases.

    If the two share both priced and unpriced cases, `other_kind` holds the test on the second kind.
    `other_types` lists the tests on choice, numeric and date cases, if they share those too.
    """
    return use_cases.compare(open_home(home), a, b, where, split)


def costliest(
    forecaster: str,
    against: str | None = None,
    *,
    limit: int = 10,
    where: str | None = None,
    split: str | None = None,
    home: Folder = None,
) -> use_cases.ShownRows:
    """A DataFrame of the cases with the largest `loss`: the Brier score or CRPS, less that of `against` if given."""
    return use_cases.costliest(open_home(home), forecaster, against, limit, where, split)


def write_report(
    out: str | Path | None = None,
    *,
    where: str | None = None,
    split: str | None = None,
    forecasters: Names = (),
    home: Folder = None,
) -> Path:
    """Bring the cases and results up to date, write the HTML report, and return its path."""
    from forecast_assets.report.page import destination

    opened, chosen = open_home(home), ResultFilter.of(where, split, forecasters)
    path = destination(opened, Path(out) if out else None, chosen)
    if chosen:
        _run(opened, "filtered_report", write_filtered_report=_as_config(chosen) | {"out": str(path)})
    else:
        _run(opened, "report", write_report={"out": str(path)})
    return path


def export_results(
    what: str,
    out: str | Path | None = None,
    *,
    format: str | None = None,
    where: str | None = None,
    split: str | None = None,
    forecasters: Names = (),
    home: Folder = None,
) -> list[Path]:
    """Write the report's `figures` or `tables` into a folder, or its `methods` to a file, and return the files."""
    from forecast_assets.report.publishing import checked_format

    path = Path(out).expanduser().absolute() if out else None
    config = {"what": what, "format": checked_format(what, format, path), "out": path and str(path)}
    config |= _as_config(ResultFilter.of(where, split, forecasters))
    made = _run(open_home(home), "export_results", write_report_parts=config)
    return list(map(Path, made["write_report_parts"]["files"]))


def versions(forecaster: str | None = None, *, home: Folder = None) -> use_cases.ShownRows:
    """A DataFrame of a forecaster's versions, oldest first, or of those of every forecaster that was run here."""
    return use_cases.versions(open_home(home), forecaster)


def diff(old: str, new: str | None = None, *, home: Folder = None) -> str:
    """What changed between two versions. `new` defaults to the current one, and a plain name alone is its last edit."""
    return diff_versions(open_home(home), old, new)


def hide(forecasters: Names, *, undo: bool = False, home: Folder = None) -> list[str]:
    """Leave forecasters, or single versions, out of the results, and return sentences on it. Nothing is deleted."""
    opened = open_home(home)
    said = hide_forecasters(opened, listed(forecasters), undo)
    _run(opened, "evaluate")
    return said


def split(cut: str | date | None = None, *, renew: bool = False, home: Folder = None) -> SplitStatus:
    """How the events are split, after moving the cut to `cut`, or with `renew` past every event that has been seen."""
    return changed_split(open_home(home).store, cut, renew)


def _as_config(chosen: ResultFilter) -> dict[str, Any]:
    return {"where": chosen.where, "split": chosen.split, "forecasters": list(chosen.forecasters)}


def _run(home: Home, job: str, **config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """One run, with `config` by step. Imported here, since Dagster takes over a second to load."""
    from forecast_assets.api.runs import COMMAND_EVALUATION, run_job

    return run_job(home, job, COMMAND_EVALUATION | config)
