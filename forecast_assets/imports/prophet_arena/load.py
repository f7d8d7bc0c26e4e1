"""Stores Prophet Arena's events, quotes, outcomes and summaries in one transaction."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.change import Change, errors_naming, import_lock
from forecast_assets.imports.downloads import BadDownload, downloading, fetch
from forecast_assets.imports.prophet_arena.rows import Observation, read_observations, scheduled_from
from forecast_assets.imports.public_data import Skipped, mark_ladder
from forecast_assets.imports.snapshots import PIPELINE
from forecast_assets.markets.domains import domain_of
from forecast_assets.store.schema import Row, Table
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.context import SNAPSHOTS, snapshot_id
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS
from forecast_assets.utils.hashing import file_sha256
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.unicode import valid_text

# The rows' origin and source.
ORIGIN = "prophet-arena"
_NO_SCHEDULED_CLOSE = "It has no scheduled closes, so only a date in a ticker shows that an event resolved early."
# A ticker's date is often a deadline, a few days after the event itself.
_TICKER_SLACK = timedelta(days=7)


@dataclass(frozen=True)
class ImportedEvents:
    """What the file holds, whether or not it was new. `skipped` names each row that could not be read."""

    events: int
    cases: int
    snapshots: int
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def import_prophet_arena(home: Home, file: Path | None = None) -> ImportedEvents:
    """Import a file in the form of subset_data_1200.csv, or else download that one. All or nothing.

    A download must have the published checksum. A local file need not, since it may be an excerpt.
    """
    home.require_real_data()
    with import_lock(home):
        path, skipped, notes = file or _download(home), Skipped(), [_NO_SCHEDULED_CLOSE]
        with errors_naming(path):
            if not path.is_file():
                raise ForecastError("there is no such file.")
            observations = read_observations(path, skipped)
        if not _is_as_published(home, path):
            notes.append("Its checksum is not that of the published file, so it is taken as an excerpt or an edit.")
        rows: dict[Table, list[Row]] = {table: [] for table in (EVENTS, MARKETS, PRICES, CASE_TIMES, SNAPSHOTS)}
        early = _resolved_early(home, observations)
        for observation in observations:
            for table, found in _rows_of(observation, observation.ticker not in early).items():
                rows[table] += [row | {"known_at": observation.as_of, "origin": ORIGIN} for row in found]
        change = Change("", {**rows, RESOLUTIONS: _resolutions(observations)})
        change.apply(home.store, ORIGIN, valid_text(path.name), dry_run=False)
    if late := {row["snapshot_id"] for row in rows[SNAPSHOTS] if not row["usable"]}:
        notes.append(f"Left out {counted(len(late), 'source')} dated after their row.")
    if early:
        notes.append(f"Left out {counted(len(early), 'event')} that settled early and were not due by the file's end.")
    return ImportedEvents(
        events=len({observation.ticker for observation in observations} - early),
        cases=len({(row["market_id"], row["as_of"]) for row in rows[CASE_TIMES] if row["active"]}),
        snapshots=len({row["snapshot_id"] for row in rows[SNAPSHOTS]} - late),
        notes=notes + skipped.notes(),
        skipped=skipped.reasons,
    )


def _download(home: Home) -> Path:
    file = home.data / "downloads" / "prophet-arena" / "subset_data_1200.csv"
    url = home.settings.imports.prophet_arena_url

    def check(draft: Path) -> None:
        if not _is_as_published(home, draft):
            raise BadDownload(f"Nothing was imported from {url}: its checksum is not imports.prophet_arena_sha256.")

    if not (file.exists() and _is_as_published(home, file)):
        file.unlink(missing_ok=True)
        with downloading("Prophet Arena", url) as client:
            fetch(client, url, file, check)
    return file


def _is_as_published(home: Home, path: Path) -> bool:
    return file_sha256(path) == home.settings.imports.prophet_arena_sha256.lower()


def _market_id(observation: Observation, name: str) -> str:
    return f"{ORIGIN}:{observation.ticker}/{name}"


def _resolved_early(home: Home, observations: list[Observation]) -> set[str]:
    """Events that were not due until after the file ends. It has them only for settling early, mostly as YES."""
    # An excerpt ends sooner than the whole file, which may be here already.
    stored = home.store.value("SELECT max(resolved_at)::DATE FROM resolutions WHERE origin = ?", [ORIGIN])
    end = max(stored or date.min, *(observation.closed_at.date() for observation in observations))
    tickers = {observation.ticker for observation in observations}
    return {ticker for ticker in tickers if (scheduled_from(ticker) or end) - end > _TICKER_SLACK}


def _rows_of(observation: Observation, asked: bool) -> dict[Table, list[Row]]:
    """Cases and sources that are left out are stored as inactive, which also withdraws any imported before."""
    event_id, as_of, title = f"{ORIGIN}:{observation.ticker}", observation.as_of, observation.title
    about = {"event_id": event_id, "source": ORIGIN, "domain": domain_of((observation.category,), title)}
    # The file's rule is about one market, so it is shown only where there is no other.
    own_rules = observation.rules if len(observation.quotes) == 1 else None
    wordings = [
        about
        | {
            "market_id": _market_id(observation, name),
            "question": title if name in ("Yes", title) else f"{title} — {name}",
            "rules": own_rules or f'Resolves YES if "{name}" turns out to be a right answer, or the winner.',
            # The file has only the actual close, which is early when the answer came early.
            "close_at": None,
        }
        for name in observation.quotes
    ]
    snapshot = {"event_id": event_id, "pipeline": PIPELINE, "captured_at": as_of}
    return {
        # Whether the markets exclude each other is not given, and only the outcomes could tell.
        EVENTS: [about | {"title": title, "kind": mark_ladder(wordings)}],
        MARKETS: wordings,
        # An empty quote is stored too, so that the case does not inherit an earlier row's price.
        PRICES: [
            quote._asdict() | {"market_id": _market_id(observation, name), "quoted_at": as_of}
            for name, quote in observation.quotes.items()
        ],
        CASE_TIMES: [{"market_id": wording["market_id"], "as_of": as_of, "active": asked} for wording in wordings],
        SNAPSHOTS: [
            snapshot
            | {"snapshot_id": snapshot_id(event_id, PIPELINE, as_of, text), "position": place, "text": text}
            | {"usable": not late}
            for place, (text, late) in enumerate(observation.summaries.items())
        ],
    }


def _resolutions(observations: list[Observation]) -> list[Row]:
    """There is no time of settlement, so the close stands in. Where rows differ, each use gets the cautious one."""
    outcomes, closes = defaultdict(set), defaultdict(list)
    for observation in observations:
        for name, outcome in observation.outcomes.items():
            outcomes[market := _market_id(observation, name)].add("yes" if outcome else "no")
            closes[market].append(observation.closed_at)
    return [
        {
            "market_id": market,
            "status": min(said) if len(said) == 1 else "disputed",
            "earliest_at": min(closes[market]),
            "resolved_at": max(closes[market]),
            "known_at": max(closes[market]),
            "origin": ORIGIN,
        }
        for market, said in outcomes.items()
    ]
