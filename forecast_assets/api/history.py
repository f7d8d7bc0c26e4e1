"""Rebuilding the past from the exchanges' own history."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

from forecast_assets.api.archive import Folder, instant, listed, open_home
from forecast_assets.api.runs import run_job
from forecast_assets.errors import ForecastError, LeftUndone
from forecast_assets.imports.history.rebuild import Rebuilt, history_sources
from forecast_assets.imports.history.weeks import EVENTS_PER_WEEK, days_to_rebuild
from forecast_assets.report.blocks import Block
from forecast_assets.report.history import planned_weeks, rebuilt_weeks, terms_of
from forecast_assets.report.text import plain_text
from forecast_assets.utils.progress import notice


@dataclass(frozen=True)
class ImportedHistory:
    """`days` are the Mondays that were asked about, and `sources` what the run added to each. Print it for the rest."""

    days: list[date]
    sources: list[Rebuilt]
    blocks: list[Block]

    def __str__(self) -> str:
        return plain_text(self.blocks, 110)


def import_history(
    sources: str | Iterable[str] = (),
    *,
    since: str | date,
    until: str | date | None = None,
    events_per_week: int = EVENTS_PER_WEEK,
    dry_run: bool = False,
    home: Folder = None,
) -> ImportedHistory:
    """Rebuild each Monday's cases from `since` up to yesterday, from the named exchanges or else the enabled ones.

    Their terms are printed first. Only what is missing is asked for, and `dry_run` asks for and stores nothing.
    """
    if not isinstance(events_per_week, int) or events_per_week < 1:
        raise ForecastError(f"events_per_week is a whole number of 1 or more, and not {events_per_week!r}.")
    opened = open_home(home)
    chosen = history_sources(opened, listed(sources))
    days = days_to_rebuild(opened.now().date(), instant(since).date(), None if until is None else instant(until).date())
    for terms in terms_of(opened, chosen):
        notice(terms)
    if dry_run:
        return ImportedHistory(days, [], planned_weeks(opened, chosen, days, events_per_week))

    def imported(made: dict[str, Any]) -> ImportedHistory:
        done = [Rebuilt(**own) for own in made["sources"]]
        return ImportedHistory(days, done, rebuilt_weeks(opened, done, days))

    config = {"history": {"sources": chosen, "events_per_week": events_per_week}}
    weeks = {"dagster/asset_partition_range_start": str(days[0]), "dagster/asset_partition_range_end": str(days[-1])}
    try:
        return imported(run_job(opened, "import_history", config, tags=weeks)["history"])
    except LeftUndone as undone:
        raise LeftUndone(str(undone), imported(undone.done)) from None
