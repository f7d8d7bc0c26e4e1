"""Which days an import of news covers, and the files of each."""

from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

import httpx2

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.documents.parts import DocumentOptions
from forecast_assets.imports.downloads import downloading
from forecast_assets.imports.news import sources
from forecast_assets.imports.news.sources import FORECAST_NEWS, NewsFile
from forecast_assets.imports.news.summary import ImportedNews
from forecast_assets.markets.client import USER_AGENT
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.services import TemporaryError

_DAY = timedelta(days=1)
_BEFORE_THE_FIRST_CASE = timedelta(days=14)


def files_by_day(
    home: Home, options: DocumentOptions, folder: Path | None, connections: ExitStack, done: ImportedNews
) -> dict[date, list[NewsFile]]:
    """Each day of the span, in order. One with no file is noted in `done` as failed."""

    def client_for(what: str, url: str) -> httpx2.Client:
        client = connections.enter_context(downloading(what, url))
        client.headers["User-Agent"] = USER_AGENT
        return client

    settings = home.settings.imports
    first, last = _wanted_span(home, options, bool(folder))
    if folder:
        files = sources.files_in_copy(folder)
    else:
        files = list(sources.files_on_hub(client_for(FORECAST_NEWS, settings.news_hub_url), settings))
    begins, ends = min(file.day for file in files), max(file.day for file in files)
    held = f"{'The copy' if folder else FORECAST_NEWS} has {begins} to {ends}"
    # Whoever gives a copy expects no download, unless they name a day that it lacks.
    goes_on = bool(settings.cc_news_url and (not folder or options.until))
    reached = last if goes_on or options.until else min(last, ends)
    later = " With --until, later days come from CC-NEWS." if reached < last and settings.cc_news_url else ""
    if max(first, begins) > reached:
        raise ForecastError(f"There is no news for {first} to {last}. {held}.{later}")
    if date.min < first and (first < begins or reached < last):
        done.notes.append(f"{held}, so other days are left out.{later}")
    span = [date.fromordinal(day) for day in range(max(first, begins).toordinal(), reached.toordinal() + 1)]
    if goes_on and (months := sorted({day.replace(day=1) for day in span if day > ends})):
        client = client_for("CC-NEWS", settings.cc_news_url)
        for month in months:
            try:
                files += [file for file in sources.files_of_cc_news(client, settings, month) if file.day > ends]
            except (TemporaryError, httpx2.HTTPError) as error:
                unlisted = (day for day in span if day > ends and day.replace(day=1) == month)
                done.failed_days |= dict.fromkeys(map(str, unlisted), f"CC-NEWS cannot be listed: {error}")
    days: dict[date, list[NewsFile]] = {day: [] for day in span}
    for file in sorted(files, key=lambda file: digest(file.name)):
        days.get(file.day, []).append(file)
    done.failed_days = {str(day): "no file" for day in span if not days[day]} | done.failed_days
    return days


def _wanted_span(home: Home, options: DocumentOptions, has_copy: bool) -> tuple[date, date]:
    """The news of a case's own day comes too late for it, and today's is not complete."""
    (cases,) = home.store.rows("SELECT min(as_of)::DATE AS first, max(as_of)::DATE AS last FROM built_cases")
    if not (options.since or cases["first"] or has_copy):
        raise ForecastError(
            "There are no cases to find news for. Run `forecast import history` first, or give --since DATE."
        )
    yesterday = home.now().date() - _DAY
    first = options.since or (cases["first"] - _BEFORE_THE_FIRST_CASE if cases["first"] else date.min)
    last = min(
        options.until or (cases["last"] - _DAY if cases["last"] and cases["last"] > first else date.max), yesterday
    )
    if first > last:
        raise ForecastError(f"The news would begin on {first} and end on {last}. Give another --since or --until.")
    return first, last
