"""Manifold's API, version 0."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from forecast_assets.markets.client import Client, list_in, refuse_repeat
from forecast_assets.markets.exchange import (
    PENDING,
    Amount,
    Count,
    ExchangeError,
    Listing,
    MillisecondTime,
    Probability,
    Record,
    Settlement,
    Words,
    from_probability,
)

_STATUSES = {"YES": "yes", "NO": "no", "MKT": "partial", "CANCEL": "void"}
_LIST = "/search-markets"
_PAGE_SIZE = 1000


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


class Manifold:
    markets_per_lookup = 1

    def __init__(self, client: Client, multiple_choice: bool = False) -> None:
        self.client, self.multiple_choice = client, multiple_choice

    def pages(self) -> Iterator[list[Any]]:
        yield from self._search("BINARY")
        if self.multiple_choice:
            for page in self._search("MULTIPLE_CHOICE"):
                # Only a market's own route has its answers.
                yield from (self.lookup([str(row["id"])]) for row in page if isinstance(row, dict) and "id" in row)

    def lookup(self, keys: Sequence[str]) -> list[Any]:
        found = (self.client.find("/market/{}", key.partition(":")[0]) for key in keys)
        return [record for record in found if record is not None]

    def read(self, record: Any) -> list[Listing]:
        # Other kinds have a `probability` too, which is no probability of YES.
        if isinstance(record, dict) and record.get("outcomeType") not in (None, "BINARY", "MULTIPLE_CHOICE"):
            return []
        market = _ManifoldMarket.model_validate(record)
        whole = Listing(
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
        listings = [whole]
        if market.outcome_type != "BINARY":
            listings = [listing for answer in market.answers or () for listing in _answer(market, answer, whole)]
        for listing in listings:
            # A creator often closes trading when the result is out, and resolves the market later.
            if listing.settlement.resolved_at:
                listing.settlement = listing.settlement.known_from(market.close_time)
        return listings

    def _search(self, kind: str) -> Iterator[list[Any]]:
        # Only this order can be paged to the end: the others stop at an offset of 1,000.
        query = {"filter": "open", "contractType": kind, "sort": "newest", "limit": _PAGE_SIZE}

        def rows(may_be_empty: bool, **place: int) -> list[Any]:
            return list_in(self.client.get(_LIST, query | place, may_be_empty=may_be_empty), None, _LIST)

        # A failed query is answered with an empty list too, so an empty page alone does not prove the end.
        page = rows(may_be_empty=False)
        seen: set[int] = set()
        while page:
            yield page
            if not (last := next(filter(None, map(_created, reversed(page))), None)):
                raise ExchangeError(f"GET {_LIST}: the reply's shape has changed. No row has a `createdTime`.")
            refuse_repeat(last, seen, _LIST)
            if not (following := rows(may_be_empty=True, beforeTime=last)):
                # Asked from one millisecond later, a query that works returns at least the last row again.
                again = rows(may_be_empty=len(page) < _PAGE_SIZE, beforeTime=last + 1)
                following = [row for row in again if _created(row) < last]
            page = following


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


def _versions_of_other(market: _ManifoldMarket, other: _Answer, listing: Listing) -> Iterator[Listing]:
    """Each new answer is split out of "Other", which then means less. So each split starts a new "Other" market."""
    began = other.created_time or market.created_time
    added = (answer for answer in market.answers or () if began and answer.created_time and answer.created_time > began)
    splits = sorted(added, key=lambda answer: (answer.created_time, answer.id))
    for place, key in enumerate([listing.key, *(f"{listing.key}:{split.id}" for split in splits)]):
        settlement = listing.settlement
        winner = next((split for split in splits[place:] if split.id == market.resolution), None)
        if winner and market.is_resolved:
            # An archive may hold cases from after the split under the first key. Dating the result excludes them.
            settlement = replace(settlement, status="yes").known_from(None if place else winner.created_time)
        yield replace(listing, key=key, is_open=listing.is_open and place == len(splits), settlement=settlement)


def _answer(market: _ManifoldMarket, answer: _Answer, whole: Listing) -> Iterator[Listing]:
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
    yield from _versions_of_other(market, answer, listing) if answer.is_other and listing.exclusive else [listing]
