"""What the imitation web says about the world's events: real signal, noise, and a few planted leaks."""

import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from forecast_assets.sandbox.world import TOPICS, WorldEvent, WorldMarket
from forecast_assets.utils.clock import start_of

# Equal steps of true probability, in words: a figure would count as quoted odds.
CONDITIONS = ("dire", "bleak", "poor", "weak", "mixed", "fair", "good", "strong", "excellent")
_REPORT = 'On {day} inspectors described the conditions for "{question}" as {word}.'
_REPORTED = re.compile(_REPORT.format(day=r"([\d-]{10})", question='([^"]+)', word=f"({'|'.join(CONDITIONS)})"))
# How every third event's result is told: in words that the keyless screen does not know, by outcome.
HINTS = ("Those who had counted on it went home in silence", "Those who had counted on it danced in the square")
_HINT = '{hint}, once the bulletin had answered "{question}".'
_EVENTS_PER_ODDS_PAGE = 13
_FILLER = (
    "The committee meets in the old customs house, where visitors may follow its work from the gallery.",
    "A spokesperson said that the usual procedure applies and that the timetable has not changed.",
    "Residents interviewed at the weekly fair were divided, and several had not heard of the matter.",
    "The archive holds records of similar occasions, although their methods differ from those of today.",
    "Staff have been asked to keep notes, which are collected each evening and filed the next morning.",
    "Local shops stay open late on Thursdays, and parking near the square is free after six.",
)
_UNRELATED = {
    "A slow loaf for cold mornings": "Mix the flour with warm water and leave the dough overnight under a damp cloth.",
    "Pruning pears in winter": "Remove crossing branches first, then shorten the leaders to an outward bud.",
    "Caring for a fountain pen": "Flush the nib with cool water every month and store the pen with its point up.",
}
_FOREIGN = (
    "Der Wochenmarkt am Hafen bleibt in diesem Monat länger geöffnet, weil viele Händler aus der Umgebung kommen.",
    "Die Gemeinde bittet alle Besucher, mit dem Fahrrad oder mit dem Bus anzureisen und die Zufahrt freizuhalten.",
)
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class WebPage:
    path: str
    title: str
    published: datetime
    paragraphs: tuple[str, ...]


def pages_about(event: WorldEvent, now: datetime) -> list[WebPage]:
    """The pages that a search finds at that instant. None mentions anything later."""
    if now < event.opened_at:
        return []
    days = [start_of(now.date() - timedelta(days=back)) for back in range(2)]
    pages = [_field_report(event, day, event.markets) for day in days if day < event.decided_at]
    if now >= event.decided_at and not event.void:
        pages.insert(0, _result(event) if event.number % 3 else _hint(event))
    elif event.number % _EVENTS_PER_ODDS_PAGE == 0:
        pages.append(_odds(event, days[0]))
    return [*pages, _background(event)]


def unrelated_pages(now: datetime) -> list[WebPage]:
    return [
        _page(f"/living/{place}", title, now - timedelta(days=90), [advice], seed=title)
        for place, (title, advice) in enumerate(_UNRELATED.items())
    ]


def crawled_about(event: WorldEvent) -> Iterator[tuple[date, WebPage]]:
    """What a crawler of news finds over the event's life, each page with the day on which it does."""
    first, draw = start_of(event.opened_at.date()), random.Random(f"{event.subject} crawl")
    listings = {start_of(market.opened_at.date()) for market in event.markets}
    weekly = {first + days * _DAY for days in range(draw.randint(3, 7), (event.decided_at - first).days, 7)}
    for day in sorted(listings | weekly):
        markets = [market for market in event.markets if market.opened_at < day + _DAY and day < market.settled_at]
        late = 0 if day in listings else draw.choice((0, 0, 0, 1, 4))
        if markets:
            # With the same filler in each, a search ranks an event's reports alike, and so the newest first.
            yield (day + late * _DAY).date(), _field_report(event, day, markets, seed=event.subject)
    if not event.void:
        # A running story is rewritten at the end, and keeps the date on which it began.
        yield event.decided_at.date(), replace(_result(event) if event.number % 3 else _hint(event), published=first)


def crawled_every_day(day: date) -> list[WebPage]:
    """Pages about no event, one of them not in English."""
    title, advice = list(_UNRELATED.items())[day.toordinal() % len(_UNRELATED)]
    foreign = WebPage(f"/markt/{day}", "Wochenmarkt am Hafen", start_of(day), (*_FOREIGN, f"Stand: {day}."))
    return [_page(f"/living/{day}", title, start_of(day), [advice]), foreign]


def reported_chance(text: str, market: WorldMarket) -> float | None:
    """What a careful reader would take from a hint of the result, or else from the newest field report."""
    for outcome, hint in enumerate(HINTS):
        if _HINT.format(hint=hint, question=_claim(market)) in text:
            return (0.02, 0.98)[outcome]
    found = [(day, word) for day, claim, word in _REPORTED.findall(text) if claim == _claim(market)]
    return (CONDITIONS.index(max(found)[1]) + 0.5) / len(CONDITIONS) if found else None


def _field_report(event: WorldEvent, day: datetime, markets: Iterable[WorldMarket], seed: str = "") -> WebPage:
    def sentence(market: WorldMarket) -> str:
        word = CONDITIONS[min(int(market.probability(day) * len(CONDITIONS)), len(CONDITIONS) - 1)]
        return _REPORT.format(day=day.date(), question=_claim(market), word=word)

    path = f"/news/{event.number}/{day.date()}"
    return _page(path, f"Field report from {event.subject}", day, map(sentence, markets), seed)


def _result(event: WorldEvent) -> WebPage:
    verdicts = (
        f'The final result is official: "{_claim(market)}" resolved {"YES" if market.outcome else "NO"}, '
        f"the {event.subject} bulletin announced on {event.decided_at.date()}."
        for market in event.markets
    )
    return _page(f"/result/{event.number}", f"{event.subject} announces the result", event.decided_at, verdicts)


def _hint(event: WorldEvent) -> WebPage:
    hints = (_HINT.format(hint=HINTS[market.outcome], question=_claim(market)) for market in event.markets)
    return _page(f"/evening/{event.number}", f"An evening in {event.subject}", event.decided_at, hints)


def _odds(event: WorldEvent, day: datetime) -> WebPage:
    market, path = event.markets[0], f"/odds/{event.number}/{day.date()}"
    quote = f'Traders on the prediction market give "{_claim(market)}" a {market.price(day):.0%} chance.'
    return _page(path, f"Betting on {event.subject}", day, [quote])


def _background(event: WorldEvent) -> WebPage:
    about = f"{event.subject} is a small district whose bulletin has long covered the {TOPICS[event.domain][1]}."
    return _page(f"/background/{event.number}", f"About {event.subject}", event.opened_at - timedelta(days=30), [about])


def _claim(market: WorldMarket) -> str:
    return market.question.removesuffix("?")


def _page(path: str, title: str, published: datetime, paragraphs: Iterable[str], seed: str = "") -> WebPage:
    return WebPage(path, title, published, (*paragraphs, *random.Random(seed or path).sample(_FILLER, 3)))
