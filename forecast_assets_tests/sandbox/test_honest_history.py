"""Rebuilt history is held against daily capture and against the world's truth, which the importer cannot see."""

import copy
import math
import random
from collections import Counter
from dataclasses import dataclass, fields, replace
from datetime import timedelta

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.imports.history.rebuild import rebuild_history
from forecast_assets.markets.history import NOT_OPEN, PastMarket
from forecast_assets.markets.kalshi import Kalshi
from forecast_assets.markets.manifold import Manifold
from forecast_assets.markets.polymarket import Polymarket
from forecast_assets.sandbox.lifelike import LaterEdit, LifelikeMarket, LifelikeWorld, dated_edit
from forecast_assets.sandbox.world import START, Book
from forecast_assets.utils.clock import as_utc
from forecast_assets_tests.exchanges import column, sandboxed

SOURCES = ("kalshi", "manifold", "polymarket")
WORLD = LifelikeWorld(events_per_day=3, sources=SOURCES)
SECOND, HOUR, DAY = timedelta(seconds=1), timedelta(hours=1), timedelta(days=1)
HALF_A_YEAR = range(1, 27)
CAPTURED_WEEKS = (1, 9, 17, 26)
IMPORT_DAY = 7 * 26 + 20
FOLLOW_ALL = {"follow": {"events_per_day": 1000, "cases": "daily"}}


def monday(week):
    return START + 7 * week * DAY


def cases_of(home):
    rows = home.store.rows("FROM cases WHERE question_type = 'binary'")
    return {(row["market_id"], as_utc(row["as_of"])): row for row in rows}


def rebuilt(path, world, weeks, import_day=IMPORT_DAY, events_per_week=1000, sources=SOURCES):
    with sandboxed(path, world=world) as played:
        played.go_to(import_day)
        days = [monday(week).date() for week in weeks]
        for source in sources:
            assert not rebuild_history(played.home, source, days, events_per_week).failures
    return played.home


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    """The cases that capture made on four Sundays, in a home of its own."""
    with sandboxed(tmp_path_factory.mktemp("captured"), world=WORLD, capture=FOLLOW_ALL) as played:
        played.capture(*(7 * week - 1 for week in CAPTURED_WEEKS))
        played.go_to(IMPORT_DAY)
        refresh_cases(played.home)
        return cases_of(played.home)


def faults(home, captured, weeks, sources=SOURCES):
    """How often rebuilt cases differ from what capture saw or could have seen, by kind, and whether prices mislead."""
    cases, found = cases_of(home), Counter()
    rules = {
        (row["market_id"], as_utc(row["known_at"])): row["rules"] for row in home.store.rows("FROM market_wordings")
    }
    instants = {monday(week) for week in weeks} & {as_of for _, as_of in captured}
    for (market_id, as_of), case in cases.items():
        market = WORLD.market(market_id)
        if as_of in instants and market.opened_at < as_of - 18 * HOUR:
            seen = captured.get((market_id, as_of))
            found["price" if seen else "not captured"] += not seen or case["price"] != pytest.approx(recorded(seen))
        found["price"] += case["price"] != pytest.approx(market.book(as_of - SECOND).last, abs=0.011)
        found["stale"] += not traded_within(market, as_of, 7 * DAY)
        # A deadline in a title names a day, and no time zone.
        found["close"] += not timedelta() <= market.event.close_at - as_utc(case["close_at"]) < 6 * HOUR
        # An addition with no date is the judge's to find.
        shown = case["question"] + rules[market_id, as_utc(case["worded_at"])]
        later = [edit.question or edit.rules for edit in market.edits if edit.at >= as_of]
        found["wording"] += any(text.strip() in shown for text in later if not text.startswith("\n\nThe final"))
    due = [key for key, seen in captured.items() if key[1] in instants and seen["source"] in sources]
    found["lost"] = sum(key not in cases for key in due if plainly_askable(*key))
    for row in (settled := home.store.rows("FROM case_outcomes WHERE matured AND outcome IS NOT NULL")):
        found["outcome"] += row["outcome"] != WORLD.market(row["market_id"]).outcome
    found["calibration"] = int(abs(bias(settled)) > 2.5)
    return +found


def recorded(seen):
    """Polymarket's history has the book's midpoint, and not the two sides from which capture makes its price."""
    return ((seen["bid"] or 0) + (seen["ask"] or 1)) / 2 if seen["source"] == "polymarket" else seen["price"]


def traded_within(market, as_of, span):
    return market.book(as_of - SECOND).volume > market.book(as_of - span - SECOND).volume


def plainly_askable(market_id, as_of):
    """Whether it was busy and open at that instant, with a stated deadline that passes capture's filters."""
    market = WORLD.market(market_id)
    dated = str(market.event.close_at.year) in market.question and 2 * DAY < market.event.close_at - as_of < 89 * DAY
    busy = traded_within(market, as_of, DAY) and market.book(as_of - SECOND).traders >= 5
    return dated and busy and as_of < market.known_at


def bias(settled):
    """By how many standard errors YES came more often than the prices said. An event's cases count as one."""
    by_event = Counter()
    for row in settled:
        by_event[row["event_id"]] += row["outcome"] - row["price"]
    return sum(by_event.values()) / math.hypot(*by_event.values())


def test_half_a_year_has_the_prices_that_capture_recorded_and_is_calibrated(tmp_path, captured):
    home = rebuilt(tmp_path, WORLD, HALF_A_YEAR)
    assert faults(home, captured, HALF_A_YEAR) == {}
    cases = cases_of(home)
    assert {as_of for _, as_of in cases} == set(map(monday, HALF_A_YEAR))
    compared = Counter(cases[key]["source"] for key in cases.keys() & captured.keys())
    assert min(compared[source] for source in SOURCES) > 20
    sql = "SELECT avg(outcome - price) FROM case_outcomes WHERE matured GROUP BY floor(3 * price)"
    assert column(home, sql) == pytest.approx([0, 0, 0], abs=0.07)


def changing_markets(change):
    """A rule by which every adapter changes the markets that it reads, or drops those for which it gives None."""

    def plant(patch):
        for source, adapter in zip(SOURCES, (Kalshi, Manifold, Polymarket), strict=True):

            def read_past(self, record, honest=adapter.read_past, source=source):
                read = (change(past, WORLD.market(f"{source}:{past.listing.key}")) for past in honest(self, record))
                return list(filter(None, read))

            patch.setattr(adapter, "read_past", read_past)

    return plant


def keeping(passes):
    return changing_markets(lambda past, market: past if passes(past, market) else None)


def lifetime_volume(market):
    return market.book(START + IMPORT_DAY * DAY).volume


def is_busiest(_, market):
    return market is max(market.event.markets, key=lifetime_volume)


def counting_back_from_the_actual_close(patch):
    honest = PastMarket.why_not_asked

    def why_not_asked(self, as_of):
        return honest(self, as_of) or (None if self.ended_at and self.ended_at <= as_of + 7 * DAY else NOT_OPEN)

    patch.setattr(PastMarket, "why_not_asked", why_not_asked)


def taking_stale_prices(patch):
    patch.setattr("forecast_assets.markets.polymarket.RECENT_TRADE", 365 * DAY)
    patch.setattr("forecast_assets.markets.polymarket.TIGHT_SPREAD", 2)


def showing_todays_wording(patch):
    patch.setattr("forecast_assets.imports.history.drawing.wording_at", lambda listing, _: listing)


def with_the_actual_close(past, _):
    return replace(past, listing=replace(past.listing, close_at=past.ended_at or past.listing.close_at))


# Each with the exchange on which it is planted, and a fault that it must cause.
NAIVE_RULES = {
    "counting back from the actual close": (counting_back_from_the_actual_close, "kalshi", "lost"),
    "a floor on lifetime volume": (keeping(lambda _, market: lifetime_volume(market) > 5000), "kalshi", "calibration"),
    "stale prices taken as live": (taking_stale_prices, "polymarket", "stale"),
    "each event's busiest market": (keeping(is_busiest), "kalshi", "lost"),
    "only resolved markets": (keeping(lambda past, _: past.listing.settlement.resolved_at), "kalshi", "lost"),
    "today's wording": (showing_todays_wording, "manifold", "wording"),
    "today's close": (changing_markets(with_the_actual_close), "kalshi", "close"),
}


def test_without_a_naive_rule_the_weeks_on_which_they_are_planted_pass(tmp_path, captured):
    home = rebuilt(tmp_path, WORLD, CAPTURED_WEEKS, sources=["kalshi"])
    assert faults(home, captured, CAPTURED_WEEKS, ["kalshi"]) == {}


@pytest.mark.parametrize("rule", NAIVE_RULES)
def test_a_naive_rule_fails_the_same_check(rule, tmp_path, captured, monkeypatch):
    plant, source, fault = NAIVE_RULES[rule]
    plant(monkeypatch)
    home = rebuilt(tmp_path, WORLD, CAPTURED_WEEKS, sources=[source])
    assert fault in faults(home, captured, CAPTURED_WEEKS, [source])


@dataclass(frozen=True)
class Diverted(LifelikeMarket):
    result: int
    given_books: list[Book]

    @property
    def outcome(self):
        return self.result

    @property
    def books(self):
        return self.given_books


class Diverging(LifelikeWorld):
    """Worlds of one seed are the same until `as_of`. From that instant on, everything is drawn by `future`."""

    def __init__(self, seed, as_of, future):
        super().__init__(seed, events_per_day=3, sources=SOURCES)
        self.as_of, self.future = as_of, future

    def _invent(self, number):
        event, draw = super()._invent(number), random.Random(f"{self.future} {number}")
        if event.opened_at >= self.as_of:
            return LifelikeWorld(self.future, self.events_per_day, self.sources).numbered(number)
        if event.close_at <= self.as_of + SECOND:
            return event
        event.void = draw.random() < 0.2
        markets = [market for market in event.markets if market.opened_at < self.as_of]
        # Enough new siblings, and late enough, to put the event outside the filters on size and on the close.
        longer = copy.copy(event)
        longer.close_at += 200 * DAY
        for place in range(4, draw.choice((4, 5, 10)) if event.source != "manifold" else 0):
            listed_at = self._later(event.close_at - SECOND, draw)
            key = f"{markets[0].key[:-1]}{place}"
            markets.append(replace(markets[0], event=longer, key=key, listed_at=listed_at, known_at=longer.close_at))
        event.markets = tuple(self._diverted(m, draw) if m.known_at >= self.as_of else m for m in markets)
        return event

    def _later(self, last, draw):
        """Often the very first moment that is too late."""
        return self.as_of + draw.choice((0, 1, draw.randint(0, (last - self.as_of) // SECOND))) * SECOND

    def _diverted(self, market, draw):
        event, result = market.event, draw.randint(0, 1)
        early = event.settles_early and draw.random() < 0.6
        known_at = max(market.opened_at, self._later(event.close_at, draw)) if early else event.close_at
        books = [book for book in market.books[1:] if book.since < self.as_of]
        books.insert(0, market.books[0])
        for at in sorted({self._later(known_at, draw) for _ in range(draw.choice((0, 4)))} | {known_at}):
            if at >= market.opened_at:
                price, before = draw.randint(2, 98) / 100, books[-1]
                volume, traders = before.volume + draw.choice((1, 10**6)), before.traders + draw.randint(0, 20)
                books.append(Book(at, round(price - 0.01, 2), round(price + 0.01, 2), price, volume, traders))
        edits = [edit for edit in market.edits if edit.at < self.as_of]
        if event.source != "kalshi" and draw.random() < 0.5:
            edits.append(dated_edit(event.source, self._later(known_at, draw), f"It resolved as {result}."))
        if event.source == "manifold" and draw.random() < 0.3:
            edits.append(LaterEdit(known_at, question=f"[RESOLVED {('NO', 'YES')[result]}] "))
        same = {field.name: getattr(market, field.name) for field in fields(market)}
        return Diverted(**same | {"known_at": known_at, "edits": tuple(edits)}, result=result, given_books=books)


# With few places the draw decides, and with many the filters do. After 170 days Kalshi's markets have changed tier.
@pytest.mark.parametrize(("seed", "places", "days_later"), [(0, 12, (1, 170)), (1, 1000, (1, 25)), (2, 1000, (9, 170))])
def test_nothing_after_as_of_changes_which_cases_exist_or_what_they_show(tmp_path, seed, places, days_later):
    sql = """
        SELECT c.* EXCLUDE (split, recorded_at, batch_id), w.rules
        FROM cases c JOIN market_wordings w USING (market_id) ORDER BY case_id
    """
    week, shown, futures = random.Random(seed).randint(0, 12), [], []
    for days in days_later:
        world = Diverging(seed, monday(week), future=1000 * seed + days)
        shown.append(rebuilt(tmp_path / str(days), world, [week], 7 * week + days, places).store.rows(sql))
        markets = (world.market(case["market_id"]) for case in shown[-1])
        futures.append([(m.outcome, m.known_at, m.books[-1], m.edits, len(m.event.markets)) for m in markets])
    assert {case["source"] for case in shown[0]} == set(SOURCES)
    assert shown[0] == shown[1]
    # The outcomes, ends, last books, edits and numbers of siblings really differed.
    assert all(one != other for one, other in zip(*(zip(*future, strict=True) for future in futures), strict=True))
