"""The split by event and time: storing and moving its cut, and keeping count of who has seen the test."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from forecast_assets.errors import ForecastError
from forecast_assets.store.schema import Row
from forecast_assets.store.seals import seal
from forecast_assets.store.store import Store
from forecast_assets.store.tables.cases import SPLIT_CUTS, TEST_OPENINGS
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.clock import as_utc, zoneless
from forecast_assets.utils.phrases import counted, listed

DEV, TEST = "dev", "test"
_SIDES = (DEV, TEST, "unused")

# An early read shows how a version does on an event before it settles.
_SHOWS_SCORES = "(settled OR case_id IN (SELECT case_id FROM later_prices))"
# A version that was run here on test events has shown its scores in the leaderboard, with or without --split.
_SEEN = f"""
    WITH own AS MATERIALIZED (
        SELECT forecaster, version FROM forecasters WHERE kind <> 'imported' AND NOT list_contains($baselines, kind)
    )
    SELECT forecaster, version, max(seen_until) AS seen_until FROM (
        SELECT forecaster, version, seen_until FROM test_openings
        UNION ALL
        SELECT forecaster, version, first_asked FROM (
            FROM forecasts_history SEMI JOIN own USING (forecaster, version) WHERE status = 'ok' AND NOT withdrawn
        ) JOIN case_splits USING (case_id) WHERE {_SHOWS_SCORES}
    ) WHERE seen_until >= $cut AND coalesce(seen_until < $before, true) GROUP BY ALL ORDER BY ALL
"""


@dataclass(frozen=True)
class SplitStatus:
    """Settled events on each side of the cut. `seen_by` has the versions that have seen the test, as name@version.

    Data series are not among the events. `series_cases` has their settled cases on each side: dev, test and unused.
    """

    cut: datetime
    stored: bool
    dev_events: int
    test_events: int
    unused_events: int
    seen_by: tuple[str, ...]
    series_cases: tuple[int, ...] = (0, 0, 0)


def require_valid_split(split: str | None) -> None:
    if split not in (None, DEV, TEST):
        raise ForecastError(f"--split is {DEV} or {TEST}, not {split!r}.")


def stored_cut(store: Store) -> datetime | None:
    return store.remembered("SELECT arg_max(cut, recorded_at) FROM split_cuts")[0][0].as_py()


def ensure_stored_cut(store: Store, since: datetime | None = None) -> datetime:
    """The stored cut. The first call stores one: the median first as_of of the settled events, from `since` on."""
    if cut := stored_cut(store):
        return cut
    _store_cut(store, cut := _median(store, since))
    return cut


def changed_split(store: Store, cut: str | date | None = None, renew: bool = False) -> SplitStatus:
    """The split, after moving its cut if that is asked for. A time with no zone is UTC."""
    if cut and renew:
        raise ForecastError("Give either a cut or --renew, which chooses one.")
    if cut:
        try:
            moment = datetime.fromisoformat(str(cut).strip())
        except ValueError:
            raise ForecastError(
                f"The cut is a date or time such as 2026-01-31 or 2026-01-31T12:00Z, not {cut!r}."
            ) from None
        _move_cut(store, moment)
    elif renew and (seen := seen_by(store, ensure_stored_cut(store))):
        # Past every event that has been seen, so that those which settle from now on are a new test.
        _store_cut(store, max(row["seen_until"] for row in seen).replace(microsecond=0) + timedelta(seconds=1))
    return split_status(store)


def _move_cut(store: Store, cut: datetime) -> None:
    """It may go back only over events that nothing has been tried on, or tried events would pass for a test."""
    cut, old = zoneless(cut), stored_cut(store)
    if old and (tried := seen_by(store, cut, before=old)):
        raise ForecastError(
            f"The cut cannot go back to {in_words(cut)}: your forecasters have been tried on events that were first "
            f"asked as late as {in_words(max(row['seen_until'] for row in tried))}. Those would become test events."
        )
    if cut != old:
        _store_cut(store, cut)


def open_test(store: Store, versions: Iterable[Row], opened_by: str) -> None:
    """Record that these versions are about to be run or shown on the test. Baselines were never tuned."""
    cut = ensure_stored_cut(store)
    sql = f"SELECT max(first_asked) FROM case_splits WHERE split = 'test' AND {_SHOWS_SCORES}"
    newest = store.remembered(sql)[0][0]
    about = {"cut": cut, "seen_until": newest.as_py()}
    known = store.rows(
        "SELECT forecaster, version FROM test_openings WHERE cut = $cut AND seen_until = $seen_until", about
    )
    wanted = dict.fromkeys((row["forecaster"], row["version"]) for row in versions if row["kind"] not in BASELINES)
    rows = [{"forecaster": name, "version": version} for name, version in wanted]
    if newest.is_valid and (new := [row | about | {"opened_by": opened_by} for row in rows if row not in known]):
        store.append(TEST_OPENINGS, new)
        seal(store)


def seen_by(store: Store, cut: datetime, before: datetime | None = None) -> list[Row]:
    """The versions that have seen events which were first asked at or after the cut."""
    return store.remembered(_SEEN, {"cut": cut, "before": before, "baselines": list(BASELINES)}).to_pylist()


def split_status(store: Store) -> SplitStatus:
    stored = stored_cut(store)
    cut = stored or _median(store, None)
    sql = "SELECT series, split, count(DISTINCT if(series, case_id, event_id)) AS n FROM case_splits WHERE settled"
    counts = {(row["series"], row["split"]): row["n"] for row in store.rows(f"{sql} GROUP BY ALL")}
    seen = tuple(f"{row['forecaster']}@{row['version']}" for row in seen_by(store, cut))
    dev, test, unused = (counts.get((False, side), 0) for side in _SIDES)
    series_cases = tuple(counts.get((True, side), 0) for side in _SIDES)
    return SplitStatus(as_utc(cut), bool(stored), dev, test, unused, seen, series_cases)


def sides_in_words(status: SplitStatus) -> str:
    events = (
        f"The cut is at {in_words(status.cut)}. Of the settled events, {status.dev_events:,} ended before it (dev), "
        f"{status.test_events:,} were first asked after it (test), and {status.unused_events:,} span it (unused)."
    )
    if not any(status.series_cases):
        return events
    cases = ", ".join(f"{count:,} {side}" for count, side in zip(status.series_cases, _SIDES, strict=True))
    return f"{events} A data series never ends, so its settled cases are split one by one: {cases}."


def status_in_words(status: SplitStatus) -> list[str]:
    said = [sides_in_words(status), seen_in_words(status.seen_by)]
    if not status.stored:
        said.append("This cut is not stored yet. The first use of --split stores one, and --cut chooses your own.")
    elif not status.test_events and not status.series_cases[_SIDES.index(TEST)]:
        said.append("The test is empty until later events have settled.")
    return said


def seen_in_words(versions: Sequence[str]) -> str:
    if not versions:
        return "No version has seen this test."
    return (
        f"{counted(len(versions), 'version')} {'have' if versions[1:] else 'has'} seen this test: {listed(versions)}."
    )


def in_words(cut: datetime) -> str:
    return f"{cut:%Y-%m-%d %H:%M:%S} UTC".replace(":00 UTC", " UTC")


def _median(store: Store, since: datetime | None) -> datetime:
    sql = """
        SELECT coalesce(median(first_asked) FILTER (first_asked >= ?), median(first_asked))
        FROM (SELECT DISTINCT event_id, first_asked FROM case_splits WHERE settled)
    """
    if cut := store.value(sql, [since and zoneless(since)]):
        return cut
    raise ForecastError("There are no settled cases to split yet. Try `forecast import forecastbench`.")


def _store_cut(store: Store, cut: datetime) -> None:
    store.append(SPLIT_CUTS, [{"cut": as_utc(cut)}])
    seal(store)
