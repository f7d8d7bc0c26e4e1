"""Finds betting lines and market prices that are quoted for the event."""

import re

from forecast_assets.leaks.sentences import Sentence, pattern
from forecast_assets.leaks.subject import EventSubject, share_mentioned
from forecast_assets.leaks.words import Name

_BETTING = pattern(r"""
    odds|bet(?:s|ting|tors?)?|spread|money ?line|handicap|favou?r(?:ed|ites?)|underdogs?|sportsbooks?|book(?:maker|ie)s?
    over/under|o/u|to win|line|priced|wager\w*
    books|outright|pays|oddsmakers?|listed|shortened|drifted|opened
""")
_MARKET = pattern(r"""
    (?:prediction|betting|futures|swaps?) markets?|kalshi|polymarket|manifold|metaculus|predictit|betfair|fedwatch
    traders|bettors|punters|book(?:maker|ie)s?|sportsbooks?|oddsmakers|implied|implies|betting|contracts?
    markets? (?:\w+ )?(?:gives?|puts?|prices?|pricing|sees?|assigns?)
    (?:yes|no) shares|price of (?:yes|no)|(?:yes|no) side|pric(?:ed|ing) in
""")
_LINE = re.compile(
    r"""\d(?:\.5)?[ -](?:point|goal|run)s?\ (?:\w+\ )?(?:favou?rite|underdog|spread|line)
    | \b(?:one|two|three|four|five|six|seven)[ -](?:point|goal|touchdown|score)\ (?:\w+\ )?(?:favou?rite|underdog)
    | \b(?:spread|line|oddsmakers|bookmakers|sportsbooks)\ [^.]{0,80}\bfavou?r\w*\ [^.]{0,60}\bby\ \d
    | \b(?:laying|getting)\ \d+\.5\b | \btotal\ [^.]{0,60}\bset\ at\ \d | \([+-]\d\d?\.5\) | \([+-]\d{3,4}\)
    | \b(?:over/under|spread|money\ ?line)\ [^.]{0,80}\b(?:at|to)\ [+-]?\d+\.5\b
    | \b(?:priced|\w*books\ have\ [^.]{0,40})\ at\ \d\d?\.\d\d\b | \b\d\.\d\d\ favou?rite
    | \bfavou?red\ by\ (?:[a-z]+\ ){0,4}\d
    | \b(?:spread|over/under|o/u|money\ ?line|handicap|odds)\b(?:\ (?:[a-z]+\ ){0,3}(?:of|at|is|was|are)|:)?
      \ [+-]?\d++(?![-%]|\ (?:major|book))
    | \bodds\ (?:\w+\ ){0,8}\d\d?\.\d\d\b(?!%)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PRICE = re.compile(
    r"(?<![\w)%.-])[+-]\d{1,5}(?:\.\d)?(?![\d%-]| ?(?:°|degrees))|\b(?:at|to) \d{1,3}(?:/|-to-)\d\d?\b(?!/)"
)
_FRACTION = re.compile(
    r"\b\d{1,3}(?:/|-to-|-)\d\d? (?:favou?rite|odds|shot|outsider|underdog)|\b\d{1,3}/\d\d? (?:to (?:win|beat)|on\b)",
    re.I,
)
_CHANCE = re.compile(r"\d ?(?:%|percent|per cent|cents?\b|¢)", re.IGNORECASE)
_OF_HAPPENING = pattern(r"""
    chances?|shot|probability|odds|likelihood|cents?|\d+¢|(?:prediction|betting) markets?
    kalshi|polymarket|manifold|metaculus|predictit
""")


def quoted_odds(paragraph: list[Sentence], subject: EventSubject, sides: tuple[Name, Name] | None) -> Sentence | None:
    """The sentence that gives a line or a price, in a passage about this event."""
    for place, sentence in enumerate(paragraph):
        if _has_odds(sentence.text) and _is_about(paragraph[max(place - 4, 0) : place + 2], subject, sides):
            return sentence
    return None


def _has_odds(text: str) -> bool:
    if not any(map(str.isdigit, text)) and "favo" not in text and "underdog" not in text:
        return False
    return bool(
        _LINE.search(text)
        or _FRACTION.search(text)
        or (_PRICE.search(text) and _BETTING.search(text))
        or (_CHANCE.search(text) and _MARKET.search(text) and _OF_HAPPENING.search(text))
    )


def _is_about(passage: list[Sentence], subject: EventSubject, sides: tuple[Name, Name] | None) -> bool:
    if sides:
        names = set().union(*(sentence.names for sentence in passage))
        return all(side.among(names) for side in sides)
    words = [word for sentence in passage for word in sentence.words]
    return any(
        share_mentioned(terms, words) >= 0.4
        or share_mentioned([term for term in terms if isinstance(term, Name) and not term.vague][:2], words)
        for terms in subject.questions
    )
