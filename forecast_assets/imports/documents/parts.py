"""What the readers of documents share: their options, the filters, and the part of a file that is stored at once."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cache
from urllib.parse import urlsplit

from forecast_assets.errors import ForecastError
from forecast_assets.imports.options import ImportOptions
from forecast_assets.store.schema import Row
from forecast_assets.store.views.context import PUBLICATION_LEEWAY_DAYS, UNSET_TIMES

LONGEST_DOCUMENT = 100_000
# A longer text becomes several documents, which overlap so that no sentence is only there in halves.
_OVERLAP = 600
LONGEST_TITLE = 300
LONGEST_URL = 2000
OTHER_LANGUAGE = "in other languages"
IMPOSSIBLE_CAPTURE = "whose time of capture cannot be right, being in January 1970 or days before their publication"
_CHARACTERS_FOR_DETECTION = 1000


class DocumentOptions(ImportOptions, frozen=True):
    """The flags of `forecast import documents`. `since` and `until` are days of capture, and both are included."""

    languages: tuple[str, ...] = ()
    # Domains, each with its subdomains.
    sites: tuple[str, ...] = ()
    since: date | None = None
    until: date | None = None
    accept_published_dates: bool = False

    def checked(self) -> "DocumentOptions":
        languages = sorted({language_code(name) or name for names in self.languages for name in names.split(",")})
        if unknown := [name for name in languages if name not in _known_languages()]:
            raise ForecastError(f"--language takes two-letter codes such as en or de, and not {unknown[0]!r}.")
        if self.since and self.until and self.since > self.until:
            raise ForecastError(f"--since {self.since} is after --until {self.until}.")
        sites = {name: _host_of(name.strip()) for names in self.sites for name in names.split(",")}
        if unknown := [name for name, host in sites.items() if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", host)]:
            raise ForecastError(f"--site takes a domain such as reuters.com, and not {unknown[0]!r}.")
        domains = sorted({host.removeprefix("www.") for host in sites.values()})
        return self.model_copy(update={"languages": tuple(languages), "sites": tuple(domains)})


@dataclass
class DocumentPart:
    """Rows for `add_documents`, and where in the file to go on after them."""

    options: DocumentOptions
    position: int = 0
    fraction_read: float = 0
    rows: list[Row] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    split: int = 0
    notes: list[str] = field(default_factory=list)

    def takes_date(self, captured_at: datetime) -> bool:
        """Whether the time passes the filter. Counts it if not."""
        wanted = (self.options.since or date.min) <= captured_at.date() <= (self.options.until or date.max)
        self.skipped["outside the dates"] += not wanted
        return wanted

    def takes_site(self, url: str | None) -> bool:
        """As `takes_date`, for the address."""
        sites = self.options.sites
        wanted = not sites or f".{_host_of(url or '')}".endswith(tuple(f".{site}" for site in sites))
        self.skipped["from other sites"] += not wanted
        return wanted

    def take(self, other: "DocumentPart") -> None:
        """Add the other's rows and counts."""
        self.rows += other.rows
        self.skipped += other.skipped
        self.split += other.split

    def add(self, row: Row) -> None:
        """Keep the row, within the limits on size, or count why not."""
        text, language = row["text"], language_code(row.get("language"))
        if not text:
            self.skipped["without text"] += 1
            return
        # Only Wikipedia's pages are dated by what they are about.
        if is_impossible(row["captured_at"], row["published_at"]) and row["origin"] != "wikipedia":
            self.skipped[IMPOSSIBLE_CAPTURE] += 1
            return
        if self.options.languages:
            import py3langid

            language = language or py3langid.classify(text[:_CHARACTERS_FOR_DETECTION])[0]
            if language not in self.options.languages:
                self.skipped[OTHER_LANGUAGE] += 1
                return
        self.split += len(text) > LONGEST_DOCUMENT
        title, url = " ".join((row.get("title") or "").split())[:LONGEST_TITLE], (row.get("url") or "")[:LONGEST_URL]
        about = row | {"title": title or None, "url": url or None, "language": language}
        for start in range(0, max(1, len(text) - _OVERLAP), LONGEST_DOCUMENT - _OVERLAP):
            self.rows.append(about | {"text": text[start : start + LONGEST_DOCUMENT]})


def is_impossible(captured_at: datetime, published_at: datetime | None) -> bool:
    """Whether `corpus_captures` would leave the sighting out."""
    published_later = published_at is not None and published_at - captured_at > timedelta(days=PUBLICATION_LEEWAY_DAYS)
    return published_later or UNSET_TIMES[0] <= captured_at.date() <= UNSET_TIMES[1]


def _host_of(address: str) -> str:
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


def language_code(stated: str | None) -> str | None:
    """`en` for en, EN and en-GB. None for other spellings, such as English, so that the text decides."""
    found = re.fullmatch(r"([a-z]{2})(?:[-_][\w-]+)?", (stated or "").strip().lower())
    return found[1] if found else None


@cache
def _known_languages() -> set[str]:
    import py3langid

    return {language for language, _ in py3langid.rank("")}
