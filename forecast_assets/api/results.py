"""What the commands that show results and versions do, from a script or a notebook.

In each function `where` is a SQL condition on `cases`, `split` is dev or test, a forecaster may be name@version, and
`home` defaults to FORECAST_HOME, or else the current folder.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from forecast_assets.backtesting.rereading import correct_stored_answers
from forecast_assets.cases.split import SplitStatus, changed_split
from forecast_assets.evaluation.compare import compare_in, pair_sample
from forecast_assets.evaluation.costliest import costliest_cases
from forecast_assets.evaluation.filtered import filtered_results
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.evaluation.results import Results
from forecast_assets.forecasters import version_history
from forecast_assets.forecasters.roster import hide_forecasters
from forecast_assets.home import Home
from forecast_assets.report.headline import headline

Folder = str | Path | None
Names = str | Sequence[str]


@dataclass(frozen=True)
class Evaluation:
    """`headline` is the answer in a few paragraphs, with what holds for the chosen cases."""

    headline: tuple[str, ...]
    leaderboard: pd.DataFrame
    comparisons: pd.DataFrame
    _results: Results

    def table(self, view: str) -> pd.DataFrame:
        """Any other table of the evaluation, such as `slices`, `choice_leaderboard` or `numeric_leaderboard`."""
        return self._results.frame(view)

    def __repr__(self) -> str:
        table = self.leaderboard[["rank", "forecaster", "n", "failed", "brier", "skill"]].to_string(index=False)
        return "\n".join([*self.headline, table])


def evaluate(
    *, where: str | None = None, split: str | None = None, forecasters: Names = (), home: Folder = None
) -> Evaluation:
    """The results for the chosen cases and forecasters. Only if nothing is chosen are the stored ones replaced."""
    results = _results(_for_scoring(home), ResultFilter.of(where, split, forecasters), "evaluate")
    return Evaluation(tuple(headline(results)), results.frame("leaderboard"), results.frame("comparisons"), results)


def compare(
    a: str, b: str, *, where: str | None = None, split: str | None = None, home: Folder = None
) -> dict[str, Any]:
    """The test of one pair, with the columns of `comparisons`, and `notes` on the chosen cases.

    If the two share both priced and unpriced cases, `other_kind` holds the test on the second kind.
    `other_types` lists the tests on choice, numeric and date cases, if they share those too.
    """
    opened = _for_scoring(home)
    sample = pair_sample(opened, a, b, where, split)
    return compare_in(opened, sample, a, b) | {"notes": sample.notes()}


def write_report(
    out: str | Path | None = None,
    *,
    where: str | None = None,
    split: str | None = None,
    forecasters: Names = (),
    home: Folder = None,
) -> Path:
    """Write the HTML report, and return its path."""
    from forecast_assets.report.page import Report, destination

    opened, chosen = _for_scoring(home), ResultFilter.of(where, split, forecasters)
    path = destination(opened, Path(out) if out else None, chosen)
    return Report(opened, _results(opened, chosen, "report")).write(path)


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
    from forecast_assets.report.publishing import checked_format, write_parts

    path = Path(out).expanduser() if out else None
    form = checked_format(what, format, path)
    return write_parts(
        _results(_for_scoring(home), ResultFilter.of(where, split, forecasters), "export"), what, path, form
    )


def costliest(
    forecaster: str,
    against: str | None = None,
    *,
    limit: int = 10,
    where: str | None = None,
    split: str | None = None,
    home: Folder = None,
) -> pd.DataFrame:
    """The cases with the largest `loss`: the Brier score or CRPS, less that of `against` if it is given."""
    return costliest_cases(_for_scoring(home), forecaster, against, limit, where, split).rows.to_pandas()


def versions(forecaster: str | None = None, *, home: Folder = None) -> pd.DataFrame:
    """A forecaster's versions, oldest first, or those of every forecaster that was run here."""
    return pd.DataFrame(version_history.list_versions(Home(home), forecaster))


def diff(old: str, new: str | None = None, *, home: Folder = None) -> str:
    """What changed between two versions. `new` defaults to the current one, and a plain name alone is its last edit."""
    return version_history.diff_versions(Home(home), old, new)


def hide(forecasters: Names, *, undo: bool = False, home: Folder = None) -> None:
    """Leave forecasters, or single versions, out of the results. Nothing is deleted."""
    opened = Home(home)
    hide_forecasters(opened, [forecasters] if isinstance(forecasters, str) else list(forecasters), undo)
    _refresh(opened)


def split(cut: str | date | None = None, *, renew: bool = False, home: Folder = None) -> SplitStatus:
    """How the events are split, after moving the cut to `cut`, or with `renew` past every event that has been seen."""
    return changed_split(Home(home).store, cut, renew)


def _for_scoring(folder: Folder) -> Home:
    correct_stored_answers(home := Home(folder))
    return home


def _results(home: Home, chosen: ResultFilter, opened_by: str) -> Results:
    if not chosen:
        _refresh(home)
        return Results(home)
    return filtered_results(home, chosen.applied(home, opened_by))


def _refresh(home: Home) -> None:
    from forecast_assets.api.runs import Runs

    with Runs(home) as runs:
        runs.job("evaluate")
