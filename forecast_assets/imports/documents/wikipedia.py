"""Imports Wikipedia's Current events pages as they stood before each case. A revision's time proves its text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

import httpx2
import mwparserfromhell

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.documents.load import ImportedDocuments, store_part
from forecast_assets.imports.documents.parts import DocumentOptions, DocumentPart
from forecast_assets.imports.downloads import DownloadFailed, downloading, raise_for_status
from forecast_assets.markets.client import USER_AGENT
from forecast_assets.store.store import Transaction
from forecast_assets.store.tables.context import WIKIPEDIA_REVISIONS
from forecast_assets.store.user_sql import explained, require_one_query
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import notice, track
from forecast_assets.utils.services import RateLimit, TemporaryError, backoffs, retry_after, retrying
from forecast_assets.utils.unicode import parse_json

MOST_DAYS = 366
_PAGES_PER_WRITE = 100
_TEMPORARY_CODES = ("maxlag", "ratelimited", "readonly", "internal_api_error")
_SLOW = (
    "Wikipedia allows 10 requests a minute, or 200 if it is told how to reach you. For that, add "
    'wikipedia_contact = "YOUR E-MAIL ADDRESS" under [imports] in forecast.toml.'
)
_MONTHS = "January February March April May June July August September October November December"
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_BULLET = re.compile(r"^[ \t]*(\*+)(.*)$", re.MULTILINE)
# How many of a template's arguments are its text. Any other shows them all, as {{USS|Nimitz}} does.
_ARGUMENTS_SHOWN = {"convert": 2, "cvt": 2, "ill": 1, "interlanguage link": 1, "efn": 0, "cn": 0, "current events": 0}


@dataclass(frozen=True)
class Revision:
    """A page as it stood at `asked_at`. The other fields are None if it did not exist yet."""

    day: date
    asked_at: datetime
    revision_id: int | None = None
    revised_at: datetime | None = None

    def covers(self, moment: datetime) -> bool:
        """Whether the page stood the same at that instant."""
        return moment <= self.asked_at and (self.revised_at is None or self.revised_at <= moment)


def import_current_events(home: Home, days: int = 14, where: str | None = None) -> ImportedDocuments:
    """The pages of each case's day and the `days` before it. What was fetched is kept, however the import ends."""
    home.require_real_data()
    if not 0 <= days <= MOST_DAYS:
        raise ForecastError(f"--days takes a number from 0 to {MOST_DAYS}.")
    wanted = [(at.date() - timedelta(days=back), at) for at in _instants(home, where) for back in range(days + 1)]
    known: defaultdict[date, list[Revision]] = defaultdict(list)
    for row in home.store.rows("SELECT day, asked_at, revision_id, revised_at FROM wikipedia_revisions"):
        known[row["day"]].append(Revision(**row))
    settings, done = home.settings.imports, ImportedDocuments()
    transaction = Transaction(home.store, "wikipedia", "Current events")
    pace, fetched, requests = RateLimit(settings.wikipedia_gap), [], 0
    contact = settings.wikipedia_contact
    if not contact and settings.wikipedia_gap_seconds is None:
        notice(_SLOW)
    try:
        with downloading("Wikipedia", settings.wikipedia_url) as client, track("Pages", len(wanted)) as advance:
            client.headers["User-Agent"] = f"{USER_AGENT.removesuffix(')')}; {contact})" if contact else USER_AGENT
            for day, at in wanted:
                if not any(revision.covers(at) for revision in known[day]):
                    fetched.append(retrying(backoffs(5, 0.5))(_fetch, client, settings.wikipedia_url, pace, day, at))
                    known[day].append(fetched[-1][0])
                    requests += 1
                if len(fetched) == _PAGES_PER_WRITE:
                    full, fetched = fetched, []
                    _store(home, full, transaction, done)
                advance()
    except DownloadFailed as error:
        raise DownloadFailed(f"{error} Kept {counted(requests, 'page')}. Run it again to go on.") from None
    finally:
        _store(home, fetched, transaction, done)
    done.notes.append(f"Asked Wikipedia for {counted(requests, 'page')}.")
    return done


def _instants(home: Home, where: str | None) -> list[datetime]:
    """Latest first, since a page that had stopped changing then serves the earlier instants too."""
    sql = f"SELECT DISTINCT date_trunc('second', as_of) AS at FROM cases WHERE (\n{where or 'true'}\n) ORDER BY 1 DESC"
    with explained("--where is not a condition on `cases`"):
        require_one_query(sql)
        found = home.store.query(sql)[0].to_pylist()
    if not found:
        advice = "None matches --where." if where else "Import some first, as with `forecast import forecastbench`."
        raise ForecastError(f"There are no cases to fetch pages for. {advice}")
    return found


def _fetch(client: httpx2.Client, url: str, pace: RateLimit, day: date, at: datetime) -> tuple[Revision, str | None]:
    """The revision and its wikitext."""
    query = {"action": "query", "prop": "revisions", "titles": page_title(day), "format": "json", "formatversion": "2"}
    query |= {"rvstart": f"{at:%Y-%m-%dT%H:%M:%SZ}", "rvdir": "older", "rvlimit": "1"}
    query |= {"rvprop": "ids|timestamp|content", "rvslots": "main"}
    pace.wait()
    try:
        response = client.get(url, params=query)
    except httpx2.TransportError as error:
        raise TemporaryError(str(error) or type(error).__name__) from None
    raise_for_status(response)
    try:
        return _read(parse_json(response.content), day, at, retry_after(response.headers))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise httpx2.HTTPError("its reply is not that of MediaWiki's API") from None


def _read(reply: Any, day: date, at: datetime, pause: float) -> tuple[Revision, str | None]:
    if error := reply.get("error"):
        cause = f"{error['code']}: {str(error.get('info'))[:200]}"
        raise TemporaryError(cause, pause) if error["code"].startswith(_TEMPORARY_CODES) else httpx2.HTTPError(cause)
    for found in reply["query"]["pages"][0].get("revisions", ()):
        revised_at = zoneless(datetime.fromisoformat(found["timestamp"]))
        return Revision(day, at, int(found["revid"]), revised_at), found["slots"]["main"].get("content")
    return Revision(day, at), None


def _store(
    home: Home, fetched: list[tuple[Revision, str | None]], transaction: Transaction, done: ImportedDocuments
) -> None:
    part = DocumentPart(DocumentOptions())
    for revision, wikitext in fetched:
        if wikitext is None:
            part.skipped["pages whose text is hidden" if revision.revision_id else "pages not written yet"] += 1
        page = {"url": f"https://en.wikipedia.org/wiki/{page_title(revision.day)}", "origin": "wikipedia"}
        page_times = {"captured_at": revision.revised_at, "published_at": datetime.combine(revision.day, time.min)}
        for topics, text in news_items(wikitext or ""):
            # The item does not say which day it is about, and may have been captured weeks later.
            title = f"{revision.day}: {', '.join(reversed(topics)) or 'Current events'}"
            part.add(page | page_times | {"text": text, "title": title, "language": "en"})
    store_part(home, part, transaction, done)
    if transaction.append(WIKIPEDIA_REVISIONS, [vars(revision) for revision, _ in fetched]):
        transaction.commit()


def page_title(day: date) -> str:
    return f"Portal:Current_events/{day.year}_{_MONTHS.split()[day.month - 1]}_{day.day}"


def news_items(wikitext: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """The topics and the text of each bullet that cites a source or has no bullet below it."""
    bullets = [(len(stars), line) for stars, line in _BULLET.findall(_COMMENT.sub("", wikitext))]
    above: dict[int, str] = {}
    for (depth, line), (next_depth, _) in zip(bullets, [*bullets[1:], (0, "")], strict=False):
        above = {level: topic for level, topic in above.items() if level < depth}
        text = _plain(line)
        if next_depth > depth and "[http" not in line:
            above[depth] = text
        elif text:
            yield tuple(filter(None, above.values())), text


def _plain(line: str) -> str:
    """Templates are never expanded, since Wikipedia would fill them in as they stand today."""
    code = mwparserfromhell.parse(line)
    for tag in code.filter_tags(recursive=False, matches=lambda tag: tag.tag == "ref"):
        code.remove(tag)
    for template in reversed(code.filter_templates()):
        arguments = [str(argument.value) for argument in template.params if not argument.showkey]
        code.replace(template, " ".join(arguments[: _ARGUMENTS_SHOWN.get(template.name.strip().lower())]))
    # The last item may end with the braces of the template that holds the whole page.
    return " ".join(code.strip_code().split()).removesuffix("}}").strip()
