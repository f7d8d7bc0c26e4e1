"""Manifold's API, version 0."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from forecast_assets.markets.client import Client, list_in, repeats
from forecast_assets.markets.exchange import PENDING, ExchangeError, Listing, Settlement
from forecast_assets.markets.field_types import Amount, Count, MillisecondTime, Probability, Record, Words
from forecast_assets.markets.quotes import from_probability

_STATUSES = {"YES": "yes", "NO": "no", "MKT": "partial", "CANCEL": "void"}
_LIST = "/search-markets"


class _Priced(Record):
    model_config = ConfigDict(alias_generator=to_camel)

    id: Words
    probability: Probability = None
    volume: Amount = None
    resolution: str | None = None
    resolution_time: MillisecondTime = None
    resolution_probability: Probability = None


class _Answer(_Priced):
    text: Words


class _ManifoldMarket(_Priced):
    question: Words
    outcome_type: str
    is_resolved: bool | None = None
    url: str | None = None
    created_time: MillisecondTime = None
    close_time: MillisecondTime = None
    unique_bettor_count: Count = None
    text_description: str | None = None
    description: Any = None
    group_slugs: tuple[str, ...] | None = None
    should_answers_sum_to_one: bool | None = None
    answers: tuple[_Answer, ...] | None = None


class Manifold:
    batch_size = 1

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
        if market.outcome_type == "BINARY":
            return [_dated_by_its_close(whole)]
        return [_dated_by_its_close(_answer(market, answer, whole)) for answer in market.answers or ()]

    def _search(self, kind: str) -> Iterator[list[Any]]:
        # Only this order can be paged to the end: the others stop at an offset of 1,000.
        query: dict[str, Any] = {"filter": "open", "contractType": kind, "sort": "newest", "limit": 1000}
        seen: set[int] = set()
        while page := list_in(self.client.get(_LIST, query), None, _LIST):
            yield page
            times = [row["createdTime"] for row in page if isinstance(row, dict) and _is_time(row.get("createdTime"))]
            if not times:
                raise ExchangeError(f"GET {_LIST}: the reply's shape has changed. No row has a `createdTime`.")
            if repeats(times[-1], seen, _LIST):
                return
            query["beforeTime"] = times[-1]


def _dated_by_its_close(listing: Listing) -> Listing:
    """A creator often closes trading when the result is out, and resolves the market later."""
    settlement = listing.settlement
    if listing.close_at and settlement.resolved_at and listing.close_at < settlement.resolved_at:
        return replace(listing, settlement=replace(settlement, earliest_at=listing.close_at))
    return listing


def _is_time(value: Any) -> bool:
    return isinstance(value, int) and value > 1e11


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
    # After YES or NO the probabilities still hold the last price, so only the word counts.
    if not (status := _STATUSES.get(settled.resolution or "")):
        return PENDING
    return Settlement(status, settled.resolution_probability if status == "partial" else None, settled.resolution_time)


def _answer(market: _ManifoldMarket, answer: _Answer, whole: Listing) -> Listing:
    settlement = _settlement(answer)
    if market.is_resolved and (market.should_answers_sum_to_one or market.resolution == "CANCEL"):
        if any(other.id == market.resolution for other in market.answers or ()):
            settlement = Settlement("yes" if answer.id == market.resolution else "no", None, market.resolution_time)
        elif market.resolution in ("CANCEL", "MKT", "CHOOSE_MULTIPLE"):
            settlement = Settlement(
                "void" if market.resolution == "CANCEL" else "partial", None, market.resolution_time
            )
    return replace(
        whole,
        key=f"{market.id}:{answer.id}",
        exclusive=bool(market.should_answers_sum_to_one),
        question=f"{market.question} — {answer.text}",
        is_open=whole.is_open and not answer.resolution,
        quote=from_probability(answer.probability),
        volume=answer.volume,
        settlement=settlement,
    )
