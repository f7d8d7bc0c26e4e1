"""Manifold's API, version 0."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any, NamedTuple

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from forecast_assets.markets.client import Client, list_in, refuse_repeat
from forecast_assets.markets.deadlines import stated_deadline
from forecast_assets.markets.exchange import (
    PENDING,
    Amount,
    Count,
    ExchangeError,
    Listing,
    ListPage,
    MillisecondTime,
    Probability,
    Record,
    Settlement,
    Share,
    Words,
    from_probability,
)
from forecast_assets.markets.history import (
    JUST_BEFORE,
    NO_PRICES,
    STALE_PRICE,
    PastMarket,
    PastPrice,
    between,
    in_stages,
    prices_while_trading,
)

_STATUSES = {"YES": "yes", "NO": "no", "MKT": "partial", "CANCEL": "void"}
_LIST = "/search-markets"
_PAGE_SIZE = 1000
# Anyone can trade at a pool's price at any time, so it stays live for longer than a trade on an order book.
_RECENT_BET = timedelta(days=7)


class _Priced(Record):
    model_config = ConfigDict(alias_generator=to_camel)

    id: Words
    probability: Probability = None
    volume: Amount = None
    created_time: MillisecondTime = None
    resolution: str | None = None
    resolution_time: MillisecondTime = None
    resolution_probability: Probability = None


class _Answer(_Priced):
    text: Words
    is_other: bool | None = None


class _ManifoldMarket(_Priced):
    question: Words
    outcome_type: str
    is_resolved: bool | None = None
    url: str | None = None
    close_time: MillisecondTime = None
    unique_bettor_count: Count = None
    text_description: str | None = None
    description: Any = None
    group_slugs: tuple[str, ...] | None = None
    should_answers_sum_to_one: bool | None = None
    answers: tuple[_Answer, ...] | None = None


class _Fill(Record):
    amount: float
    timestamp: float


class _Bet(Record):
    model_config = ConfigDict(alias_generator=to_camel)

    user_id: Words
    answer_id: str | None = None
    created_time: float
    amount: float
    prob_before: Share
    prob_after: Share
    is_redemption: bool | None = None
    limit_prob: float | None = None
    fills: tuple[_Fill, ...] | None = None


# A bet, with how much of it had been traded by some instant.
_Traded = tuple[_Bet, float]


class _Life(NamedTuple):
    """A market or an answer, with when it was added and when a new answer was split out of it."""

    listing: Listing
    opened_at: datetime | None
    split_at: datetime | None = None


class Manifold:
    markets_per_lookup = 1
    markets_per_price_request = 1
    price_span = timedelta(days=120)
    # Its page and its bets.
    requests_per_market = 2.0
    terms = (
        "Manifold's API page allows bots, research and personal use, and needs a licence to train AI commercially. "
        "Its general terms also forbid systematic retrieval to build a database without written permission, which "
        "data@manifold.markets can give. Read https://docs.manifold.markets/terms."
    )

    def __init__(self, client: Client, multiple_choice: bool = False) -> None:
        self.client, self.multiple_choice = client, multiple_choice

    def pages(self) -> Iterator[list[Any]]:
        yield from (page.records for page in self._search("open", "BINARY"))
        if self.multiple_choice:
            for page, _ in self._search("open", "MULTIPLE_CHOICE"):
                # Only a market's own route has its answers.
                yield from (self.lookup([str(row["id"])]) for row in page if isinstance(row, dict) and "id" in row)

    def lookup(self, keys: Sequence[str]) -> list[Any]:
        found = (self.client.find("/market/{}", key.partition(":")[0]) for key in keys)
        return [record for record in found if record is not None]

    def read(self, record: Any) -> list[Listing]:
        market = _validated(record)
        return [listing for listing, _, _ in _lives(market, _whole(market))] if market else []

    def past_pages(self, instants: Sequence[datetime], cursor: str | None = None) -> Iterator[ListPage]:
        # A market of any age may have been open then, and the list can be bounded by nothing else that is fixed.
        kinds = ["BINARY", "MULTIPLE_CHOICE"] if self.multiple_choice else ["BINARY"]
        return in_stages(kinds, cursor, lambda kind, place: self._search("all", kind, int(place) if place else None))

    def list_requests(self, weeks: int) -> int:
        return 300 if self.multiple_choice else 200

    def read_past(self, record: Any) -> list[PastMarket]:
        if not (market := _validated(record)):
            return []
        whole = _whole(market)
        close_at = stated_deadline(market.question, market.created_time) if market.created_time else None
        # The list has no answers, so there a multiple-choice market stands for them until it is looked up.
        listed = market.outcome_type != "BINARY" and market.answers is None
        ended = (market.close_time, market.resolution_time if market.is_resolved else None)
        past = []
        for listing, opened_at, split_at in [_Life(whole, whole.opened_at)] if listed else _lives(market, whole):
            ended_at = min(filter(None, (*ended, listing.settlement.resolved_at, split_at)), default=None)
            past.append(PastMarket.of(replace(listing, opened_at=opened_at), close_at, ended_at))
        return past

    def past_prices(
        self, markets: Sequence[PastMarket], instants: Sequence[datetime]
    ) -> dict[tuple[str, datetime], PastPrice]:
        contracts: dict[str, list[PastMarket]] = {}
        for market in markets:
            contracts.setdefault(market.listing.event_key, []).append(market)
        prices: dict[tuple[str, datetime], PastPrice] = {}
        for contract, siblings in contracts.items():
            needed = [instant for instant in instants if any(market.was_trading(instant) for market in siblings)]
            bets = self._bets(contract, max(needed)) if needed else []
            prices |= prices_while_trading(siblings, instants, partial(_price, cache(partial(_bets_before, bets))))
        return prices

    def _bets(self, contract: str, before: datetime) -> list[Any]:
        """All of them, since the number of traders needs that. Newest first."""
        bets: list[Any] = []
        seen: set[int] = set()
        bound = _milliseconds(before)
        while True:
            query = {"contractId": contract, "beforeTime": bound, "limit": _PAGE_SIZE}
            page = list_in(self.client.get("/bets", query), None, "/bets")
            if len(page) < _PAGE_SIZE:
                return bets + page
            # One trade makes several bets in the same millisecond, and the page may have ended among them.
            last = _last_created(page, "/bets")
            refuse_repeat(last, seen, "/bets")
            bets += [bet for bet in page if _created(bet) != last]
            bound = last + 1

    def _search(self, state: str, kind: str, after: int | None = None) -> Iterator[ListPage]:
        """Each page's cursor is its oldest row's `createdTime`, and `after` resumes from one."""
        # Only this order can be paged to the end: the others stop at an offset of 1,000.
        query = {"filter": state, "contractType": kind, "sort": "newest", "limit": _PAGE_SIZE}

        def rows(may_be_empty: bool, **place: int) -> list[Any]:
            return list_in(self.client.get(_LIST, query | place, may_be_empty=may_be_empty), None, _LIST)

        # A failed query is answered with an empty list too, so an empty page alone does not prove the end.
        page = rows(may_be_empty=False, **{"beforeTime": after + 1} if after else {})
        seen: set[int] = set()
        while page:
            # Rows with no time are passed on first, so that they are set aside with their reason.
            yield ListPage(page, str(next(filter(None, map(_created, reversed(page))), "")) or None)
            last = _last_created(page, _LIST)
            refuse_repeat(last, seen, _LIST)
            if not (following := rows(may_be_empty=True, beforeTime=last)):
                # Asked from one millisecond later, a query that works returns at least the last row again.
                again = rows(may_be_empty=len(page) < _PAGE_SIZE, beforeTime=last + 1)
                following = [row for row in again if _created(row) < last]
            page = following


def _validated(record: Any) -> _ManifoldMarket | None:
    # Other kinds have a `probability` too, which is no probability of YES.
    if isinstance(record, dict) and record.get("outcomeType") not in (None, "BINARY", "MULTIPLE_CHOICE"):
        return None
    return _ManifoldMarket.model_validate(record)


def _whole(market: _ManifoldMarket) -> Listing:
    return Listing(
        key=market.id,
        event_key=market.id,
        event_title=market.question,
        question=market.question,
        rules=_rules(market),
        topics=market.group_slugs or (),
        url=market.url,
        opened_at=market.created_time,
        close_at=market.close_time,
        is_open=not market.is_resolved,
        quote=from_probability(market.probability),
        volume=market.volume,
        traders=market.unique_bettor_count,
        settlement=_settlement(market) if market.is_resolved else PENDING,
    )


def _lives(market: _ManifoldMarket, whole: Listing) -> list[_Life]:
    lives = [_Life(whole, market.created_time)]
    if market.outcome_type != "BINARY":
        lives = [life for answer in market.answers or () for life in _answer(market, answer, whole)]
    for listing, _, _ in lives:
        # A creator often closes trading when the result is out, and resolves the market later.
        if listing.settlement.resolved_at:
            listing.settlement = listing.settlement.known_from(market.close_time)
    return lives


def _last_created(page: list[Any], path: str) -> int:
    if not (last := next(filter(None, map(_created, reversed(page))), None)):
        raise ExchangeError(f"GET {path}: the reply's shape has changed. No row has a `createdTime`.")
    return last


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def _bets_before(bets: list[Any], instant: datetime) -> list[_Traded]:
    """Newest first."""
    now = _milliseconds(instant)
    found = []
    for bet in map(_Bet.model_validate, between(bets, "createdTime", 0, now)):
        # A limit order keeps the time at which it was placed, while its `amount` grows with each later fill.
        amount = bet.amount if bet.limit_prob is None else sum(f.amount for f in bet.fills or () if f.timestamp < now)
        found.append((bet, 0 if bet.is_redemption else abs(amount)))
    return found


def _price(bets_before: Callable[[datetime], list[_Traded]], market: PastMarket, instant: datetime) -> PastPrice:
    answer = next(iter(market.listing.key.split(":")[1:]), None)
    own = [(bet, traded) for bet, traded in bets_before(instant) if answer in (None, bet.answer_id)]
    # A redemption of shares repeats its owner's last price, however old. Those that do move a price are the ones
    # that keep a market's answers summing to one.
    last = next((bet for bet, traded in own if traded or bet.prob_after != bet.prob_before), None)
    if not last or last.created_time < _milliseconds(market.listing.opened_at or instant):
        return PastPrice(reason=NO_PRICES)
    if last.created_time < _milliseconds(instant - _RECENT_BET):
        return PastPrice(reason=STALE_PRICE)
    traders = {bet.user_id for bet, traded in bets_before(instant) if traded}
    volume = round(sum(traded for _, traded in own), 6)
    return PastPrice(from_probability(last.prob_after), instant - JUST_BEFORE, volume, len(traders))


def _created(row: Any) -> int:
    """A raw row's `createdTime`, or 0."""
    created = row.get("createdTime") if isinstance(row, dict) else None
    return created if isinstance(created, int) and created > 1e11 else 0


def _rules(market: _ManifoldMarket) -> str | None:
    if market.text_description is not None:
        return market.text_description.strip()
    return None if market.description is None else _plain(market.description).strip()


def _plain(node: Any) -> str:
    if not isinstance(node, dict):
        return node if isinstance(node, str) else ""
    children = node.get("content")
    text = _plain(node.get("text")) + "".join(map(_plain, children if isinstance(children, list) else ()))
    return text + "\n" if node.get("type") in ("paragraph", "heading", "hardBreak") else text


def _settlement(settled: _Priced) -> Settlement:
    # After YES or NO the probabilities still hold the last price, so only `resolution` counts.
    if not (status := _STATUSES.get(settled.resolution or "")):
        return PENDING
    return Settlement(status, settled.resolution_probability if status == "partial" else None, settled.resolution_time)


def _versions_of_other(market: _ManifoldMarket, other: _Answer, listing: Listing) -> Iterator[_Life]:
    """Each new answer is split out of "Other", which then means less. So each split starts a new "Other" market."""
    began = other.created_time or market.created_time
    added = (answer for answer in market.answers or () if began and answer.created_time and answer.created_time > began)
    splits = sorted(added, key=lambda answer: (answer.created_time, answer.id))
    times = [began, *(split.created_time for split in splits), None]
    for place, key in enumerate([listing.key, *(f"{listing.key}:{split.id}" for split in splits)]):
        settlement = listing.settlement
        winner = next((split for split in splits[place:] if split.id == market.resolution), None)
        if winner and market.is_resolved:
            # An archive may hold cases from after the split under the first key. Dating the result excludes them.
            settlement = replace(settlement, status="yes").known_from(None if place else winner.created_time)
        version = replace(listing, key=key, is_open=listing.is_open and place == len(splits), settlement=settlement)
        yield _Life(version, times[place], times[place + 1])


def _answer(market: _ManifoldMarket, answer: _Answer, whole: Listing) -> Iterator[_Life]:
    settlement = _settlement(answer)
    if market.is_resolved and (market.should_answers_sum_to_one or market.resolution == "CANCEL"):
        if any(other.id == market.resolution for other in market.answers or ()):
            settlement = Settlement("yes" if answer.id == market.resolution else "no", None, market.resolution_time)
        elif market.resolution in ("CANCEL", "MKT", "CHOOSE_MULTIPLE"):
            settlement = Settlement(_STATUSES.get(market.resolution, "partial"), None, market.resolution_time)
    listing = replace(
        whole,
        key=f"{market.id}:{answer.id}",
        exclusive=bool(market.should_answers_sum_to_one),
        question=f"{market.question} — {answer.text}",
        is_open=whole.is_open and not answer.resolution,
        quote=from_probability(answer.probability),
        volume=answer.volume,
        settlement=settlement,
    )
    if answer.is_other and listing.exclusive:
        yield from _versions_of_other(market, answer, listing)
    else:
        yield _Life(listing, answer.created_time or market.created_time)
