"""The keyless screen: rules over the event's own wording, with no model and no list of teams or tickers.

It can read two kinds of result: that of a contest between two named sides, and a sentence that says how the question
resolved. Finding neither proves little, so it answers False only for a contest that is plainly still to come, and
otherwise None. It also finds betting lines and market prices that are quoted for the event.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from forecast_assets.leaks.contests import Sides, contest_result, is_preview, with_nicknames
from forecast_assets.leaks.sentences import Name, Sentence, is_english, paragraphs, pattern
from forecast_assets.leaks.subject import EventSubject, share_mentioned, sides_of, subject_of
from forecast_assets.leaks.texts import AuditText, LeakFlags

_RESOLVED = re.compile(r"(?<!\bbe )\b(?:resolved|settled)(?: to| as)?:? \W?(?:yes|no)\b(?!\W{0,2} ?(?:if|when))", re.I)
_UPDATE = r"\W{0,3}(?:update|edit|result|final)\b[^:]{0,30}:"
# In a market's own rules, with no other subject: "Last year's market resolved NO" is about another one.
_ITSELF_RESOLVED = re.compile(
    rf"""(?:{_UPDATE})?\W{{0,3}}
    (?:(?:this|the)\ (?:market|question)\ (?:has\ (?:now\ )?(?:been\ )?|was\ )?)?
    (?:(?:resolved|settled)(?:\ to|\ as)?:?|(?:final\ )?outcome:)\ \W?(?:yes|no)
    \W?(?:\W{{0,2}}$|[,:(-]|\ (?:[(-]|on\b|after\b|because\b))""",
    re.IGNORECASE | re.VERBOSE,
)
_MENTIONS_A_RESOLUTION = re.compile(r"(?:resolved|settled|outcome:).{0,8}(?:yes|no)\b")
_RESOLVED_TAG = re.compile(r"[\[(]\W{0,2}(?:resolved|settled)(?: to| as)?\W{0,3}(?:yes|no)\W{0,2}[\])]", re.IGNORECASE)
_CONDITION = pattern(r"""
    if|when|once|unless|until|whether|otherwise|else|provided|assuming|in (?:the )?(?:event|case)|should|would|will
    example|e\.g|resolves?|means|counts?
""")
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


def screen(given: AuditText) -> LeakFlags:
    """Read a report of any kind, such as a snapshot. Takes time in proportion to the text's length."""
    subject, read = subject_of(given.wordings, given.saved_at.date()), _sentences(given.text)
    sentences = [sentence for paragraph in read for sentence in paragraph]
    sides = subject.sides and with_nicknames(subject.sides, sentences)
    results = (contest_result(paragraph, subject, sides) for paragraph in read) if sides else ()
    outcome = next(filter(None, results), None) or next((s for s in sentences if _says_resolved(s, subject)), None)
    odds = next(_quoted_odds(read, subject, sides), None)
    upcoming = sides and (is_preview(sentences, sides) or not subject.timing.begun)
    return LeakFlags(
        True if outcome else False if upcoming else None,
        outcome.original if outcome else None,
        True if odds else False if is_english(given.text) else None,
        odds.original if odds else None,
    )


def screen_rules(given: AuditText) -> LeakFlags:
    """Read a market's own rules and background. It never answers False.

    Rules are full of results that are only conditions, so a sentence counts only if it has no conditional word, and
    either says that the market resolved, or gives the contest's result with its date or as an update.
    """
    # Most wordings end here, which keeps a large import quick.
    if not (_MENTIONS_A_RESOLUTION.search(given.text.lower()) or sides_of(given.wordings)):
        return LeakFlags()
    # An imported wording may have been edited later than it is dated, so it is read as if after the event.
    subject = subject_of(given.wordings, given.saved_at.date())
    if not subject.timing.begun:
        subject = subject_of(given.wordings, subject.timing.first)
    sentences = [sentence for paragraph in _sentences(given.text) for sentence in paragraph]
    for before, sentence in pairwise([Sentence(""), *sentences]):
        # "Resolved YES." may complete "What if she wins?", or stand under the heading "If she wins:".
        completes_a_condition = before.text.endswith(("?", ":")) and _CONDITION.search(before.text)
        if not completes_a_condition and _states_own_result(sentence, subject):
            return LeakFlags(True, sentence.original)
    return LeakFlags()


def screen_later_wording(given: AuditText) -> LeakFlags:
    """Read a rebuilt market's whole wording, whose title may have been edited too. It never answers False."""
    (wording,) = given.wordings
    tag = _RESOLVED_TAG.search(f"{wording.title or ''}\n{wording.question}")
    return LeakFlags(True, tag[0]) if tag else screen_rules(given)


def _sentences(text: str) -> list[list[Sentence]]:
    return [[Sentence(sentence) for sentence in paragraph] for paragraph in paragraphs(text)]


def _says_resolved(sentence: Sentence, subject: EventSubject) -> bool:
    is_about_it = (share_mentioned(terms, sentence.words) >= 0.7 for terms in subject.questions)
    return bool(_RESOLVED.search(sentence.text)) and any(is_about_it)


def _states_own_result(sentence: Sentence, subject: EventSubject) -> bool:
    text = sentence.text
    if _ITSELF_RESOLVED.match(text):
        return not _CONDITION.search(text)
    if not subject.sides or _CONDITION.search(text) or re.search(r"\b(?:YES|NO)\b", text):
        return False
    dated = subject.timing.kind == "on" and subject.timing.named_in(text)
    return bool((dated or re.match(_UPDATE, text, re.I)) and contest_result([sentence], subject, subject.sides))


def _quoted_odds(read: list[list[Sentence]], subject: EventSubject, sides: Sides | None) -> Iterator[Sentence]:
    """The sentences that give a line or a price, in a passage about this event."""
    for paragraph in read:
        for at, sentence in enumerate(paragraph):
            if _has_odds(sentence.text) and _is_about_the_event(paragraph[max(at - 4, 0) : at + 2], subject, sides):
                yield sentence


def _has_odds(text: str) -> bool:
    if not any(map(str.isdigit, text)) and "favo" not in text and "underdog" not in text:
        return False
    return bool(
        _LINE.search(text)
        or _FRACTION.search(text)
        or (_PRICE.search(text) and _BETTING.search(text))
        or (_CHANCE.search(text) and _MARKET.search(text) and _OF_HAPPENING.search(text))
    )


def _is_about_the_event(passage: list[Sentence], subject: EventSubject, sides: tuple[Name, Name] | None) -> bool:
    if sides:
        names = set().union(*(sentence.names for sentence in passage))
        return all(side.among(names) for side in sides)
    words = [word for sentence in passage for word in sentence.words]
    return any(
        share_mentioned(terms, words) >= 0.4
        or share_mentioned([term for term in terms if isinstance(term, Name) and not term.vague][:2], words)
        for terms in subject.questions
    )
