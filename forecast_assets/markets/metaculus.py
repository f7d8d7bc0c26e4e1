"""Metaculus's API. A market's key is its post's id, which is not its question's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from forecast_assets.markets.client import Client, list_in, refuse_repeat
from forecast_assets.markets.exchange import (
    PENDING,
    Count,
    IsoTime,
    Listing,
    Quote,
    Record,
    Settlement,
    Words,
    from_probability,
    paragraphs,
)
from forecast_assets.questions.answers import checked_answer
from forecast_assets.questions.case import Forecast, Market
from forecast_assets.questions.distributions import GRID
from forecast_assets.questions.numeric_range import as_date, as_number
from forecast_assets.utils.hashing import digest

_OTHER_POSTS = ("group_of_questions", "conditional", "notebook")
_LIST = "/posts/"
# A discrete question's range runs half a step past its first and last values, so it is scored as a number.
_RANGE_KINDS = ("numeric", "discrete", "date")
_BEYOND = {"below_lower_bound": "below_range", "above_upper_bound": "above_range"}


class _Crowd(Record):
    centers: tuple[float | None, ...] | None = None
    forecast_values: tuple[float | None, ...] | None = None


class _Aggregation(Record):
    latest: _Crowd | None = None


class _Scaling(Record):
    """A date's bounds are in seconds since 1970."""

    range_min: float | None = None
    range_max: float | None = None
    zero_point: float | None = None


class _Question(Record):
    type: str
    status: str | None = None
    title: str | None = None
    description: str | None = None
    resolution_criteria: str | None = None
    fine_print: str | None = None
    options: tuple[str, ...] | None = None
    all_options_ever: tuple[str, ...] | None = None
    options_history: tuple[tuple[IsoTime, tuple[str, ...]], ...] | None = None
    scaling: _Scaling | None = None
    open_lower_bound: bool | None = None
    open_upper_bound: bool | None = None
    unit: str | None = None
    open_time: IsoTime = None
    scheduled_close_time: IsoTime = None
    actual_resolve_time: IsoTime = None
    resolution_set_time: IsoTime = None
    resolution: str | None = None
    default_aggregation_method: str | None = None
    aggregations: dict[str, _Aggregation | None] | None = None

    @property
    def latest(self) -> _Crowd:
        aggregation = (self.aggregations or {}).get(self.default_aggregation_method or "recency_weighted")
        return (aggregation and aggregation.latest) or _Crowd()

    def crowd(self, place: int) -> float | None:
        centers = self.latest.centers
        center = centers[place] if centers and place < len(centers) else None
        if center is not None and not 0 <= center <= 1:
            raise ValueError("centers should be numbers from 0 to 1")
        return center


class _Category(Record):
    name: str = ""


class _Projects(Record):
    category: tuple[_Category, ...] | None = None


class _Post(Record):
    id: Words
    title: str | None = None
    status: str | None = None
    nr_forecasters: Count = None
    projects: _Projects | None = None
    question: _Question


class Metaculus:
    markets_per_lookup = 1

    def __init__(self, client: Client, multiple_choice: bool = False, numeric: bool = False) -> None:
        self.client = client
        self.kinds = ["binary"]
        if multiple_choice:
            self.kinds.append("multiple_choice")
        if numeric:
            self.kinds += _RANGE_KINDS

    def pages(self) -> Iterator[list[Any]]:
        for kind in self.kinds:
            query: dict[str, Any] = {"statuses": "open", "forecast_type": kind, "order_by": "-published_at"}
            query |= {"with_cp": "true", "include_descriptions": "true", "limit": 100, "offset": 0}
            seen: set[str] = set()
            # `next` is never null, so only an empty page ends the list.
            while page := list_in(self.client.get(_LIST, query), "results", _LIST):
                refuse_repeat(str([post.get("id") if isinstance(post, dict) else post for post in page]), seen, _LIST)
                yield [post for post in page if _type_of(post) in (kind, None)]
                query["offset"] += len(page)

    def lookup(self, keys: Sequence[str]) -> list[Any]:
        found = (self.client.find("/posts/{}/", key.partition(":")[0]) for key in keys)
        return [record for record in found if record is not None]

    def read(self, record: Any) -> list[Listing]:
        if kind := _type_of(record):
            if kind not in ("binary", "multiple_choice", *_RANGE_KINDS):
                return []
        elif isinstance(record, dict) and any(map(record.get, _OTHER_POSTS)):
            return []
        post = _Post.model_validate(record)
        question = post.question
        title, is_open = (question.title or post.title or "").strip(), (question.status or post.status) == "open"
        ranged = question.type in _RANGE_KINDS
        # A settlement is read whatever the settings now say, so that no captured question stays pending.
        if ranged and is_open and question.type not in self.kinds:
            return []
        if is_open and not title:
            raise ValueError("title is missing")
        whole = Listing(
            key=post.id,
            event_key=post.id,
            event_title=title,
            question=title,
            rules=paragraphs(question.resolution_criteria, question.fine_print),
            background=question.description or None,
            topics=tuple(category.name for category in (post.projects and post.projects.category) or ()),
            url=f"https://www.metaculus.com/questions/{post.id}/",
            opened_at=question.open_time,
            # `actual_close_time` is filled in even while a question is open, and moves when it resolves early.
            close_at=question.scheduled_close_time,
            is_open=is_open,
            quote=from_probability(None if ranged else question.crowd(0), "withheld"),
            traders=post.nr_forecasters,
            settlement=_settlement(question, {"yes": "yes", "no": "no"}),
        )
        if ranged:
            return [_with_range(question, whole)]
        return [whole] if question.type == "binary" else list(_options(question, whole))


def _with_range(question: _Question, whole: Listing) -> Listing:
    scaling, date = question.scaling or _Scaling(), question.type == "date"
    try:
        bounds: dict[str, Any] = {
            name: as_date(value) if date and value is not None else value for name, value in scaling
        }
    except OverflowError:
        raise ValueError("scaling should be in seconds since 1970") from None
    form = Market(
        market_id=whole.key,
        question=whole.question,
        question_type="date" if date else "numeric",
        open_lower=bool(question.open_lower_bound),
        open_upper=bool(question.open_upper_bound),
        unit=(question.unit or "").strip(),
        **bounds,
    )
    settlement = _settlement(question, {})
    if question.resolution and settlement.status != "void":
        resolved_at = question.actual_resolve_time or question.resolution_set_time
        settlement = _range_outcome(form, question.resolution, resolved_at)
    return replace(whole, form=form, quote=_crowd_quote(form, question.latest.forecast_values), settlement=settlement)


def _options(question: _Question, whole: Listing) -> Iterator[Listing]:
    """A market per option that the question has ever had. The crowd's forecasts follow that list too."""
    current = question.options or ()
    ever = question.all_options_ever or current
    for place, option in enumerate(ever):
        # Options can be added, so a place in the list is no lasting name.
        listing = replace(
            whole,
            key=f"{whole.key}:{digest(option, length=8)}",
            exclusive=True,
            question=f"{whole.question} — {option}",
            is_open=whole.is_open and option in current,
            quote=from_probability(question.crowd(place), "withheld"),
            settlement=_settlement(question, dict.fromkeys(ever, "no") | {option: "yes"}),
        )
        # The last option takes over a removed one. If it wins, nothing says whether the removed one came true.
        if option not in current and current[-1:] == (question.resolution,):
            listing.settlement = replace(listing.settlement, status="void")
        yield from _versions_of_last(question, listing) if current[-1:] == (option,) else [listing]


def _versions_of_last(question: _Question, listing: Listing) -> Iterator[Listing]:
    """The last option means "none of the others". So each change to the others starts a new market for it."""
    history = question.options_history or ((None, question.options or ()),)
    added_at = next((at for at, options in history if question.resolution in options), None)
    for place, (_, options) in enumerate(history):
        settlement = listing.settlement
        if settlement.status == "no" and question.resolution not in options:
            # An archive may hold cases from after the change under the first key. Dating the result excludes them.
            settlement = replace(settlement, status="yes").known_from(None if place else added_at)
        elif settlement.status == "yes" and not set(options) <= set(question.options or ()):
            settlement = replace(settlement, status="void")
        key = f"{listing.key}:{place}" if place else listing.key
        yield replace(listing, key=key, is_open=listing.is_open and place == len(history) - 1, settlement=settlement)


def _type_of(post: Any) -> Any:
    question = post.get("question") if isinstance(post, dict) else None
    return question.get("type") if isinstance(question, dict) else None


def _settlement(question: _Question, statuses: dict[str, str]) -> Settlement:
    status = (statuses | {"annulled": "void", "ambiguous": "void"}).get(question.resolution or "")
    if status:
        return Settlement(status, None, question.actual_resolve_time or question.resolution_set_time)
    # An ordinary token is not shown most resolutions, and a hidden one has not been undone.
    return Settlement("withheld") if question.status == "resolved" else PENDING


def _crowd_quote(form: Market, cdf: Sequence[float | None] | None) -> Quote:
    """A discrete question's CDF has a point per value, and is spread over the usual grid."""
    if not cdf or len(cdf) < 2 or None in cdf:
        return Quote(None, flag="withheld")
    points = np.interp(GRID, np.linspace(0, 1, len(cdf)), np.array(cdf, dtype=float))
    return Quote(None, crowd=checked_answer(form, Forecast(cdf=points.tolist())).cdf)


def _range_outcome(form: Market, resolution: str, resolved_at: datetime | None) -> Settlement:
    """Raises ValueError unless the resolution is a number, a date or one of the bounds."""
    if resolution in _BEYOND:
        return Settlement(_BEYOND[resolution], None, resolved_at)
    value = as_number(datetime.fromisoformat(resolution)) if form.question_type == "date" else float(resolution)
    if not math.isfinite(value):
        raise ValueError(f"the resolution {resolution!r} is not a number")
    return Settlement("number", value, resolved_at)
