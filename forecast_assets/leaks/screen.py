"""The keyless screen: rules over the event's own wording, with no model and no list of teams or tickers.

It can read two kinds of result: that of a contest between two named sides, and a sentence that says how the question
resolved. Finding neither proves little, so it answers False only for a contest that is plainly still to come, and
otherwise None.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from forecast_assets.leaks.contests import contest_result, is_preview, with_nicknames
from forecast_assets.leaks.odds import quoted_odds
from forecast_assets.leaks.sentences import Sentence, pattern
from forecast_assets.leaks.subject import EventSubject, share_mentioned, sides_of, subject_of
from forecast_assets.leaks.texts import AuditText, LeakFlags
from forecast_assets.leaks.words import is_english, paragraphs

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
_CONDITION = pattern(r"""
    if|when|once|unless|until|whether|otherwise|else|provided|assuming|in (?:the )?(?:event|case)|should|would|will
    example|e\.g|resolves?|means|counts?
""")


def screen(given: AuditText) -> LeakFlags:
    """Read a report of any kind, such as a snapshot. Takes time in proportion to the text's length."""
    subject, read = subject_of(given.wordings, given.saved_at.date()), _sentences(given.text)
    sentences = [sentence for paragraph in read for sentence in paragraph]
    sides = subject.sides and with_nicknames(subject.sides, sentences)
    results = (contest_result(paragraph, subject, sides) for paragraph in read) if sides else ()
    outcome = next(filter(None, results), None) or next(_resolutions(sentences, subject), None)
    odds = next(filter(None, (quoted_odds(paragraph, subject, sides) for paragraph in read)), None)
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


def _sentences(text: str) -> list[list[Sentence]]:
    return [[Sentence(sentence) for sentence in paragraph] for paragraph in paragraphs(text)]


def _resolutions(sentences: list[Sentence], subject: EventSubject) -> Iterator[Sentence]:
    for sentence in sentences:
        if _RESOLVED.search(sentence.text) and any(
            share_mentioned(terms, sentence.words) >= 0.7 for terms in subject.questions
        ):
            yield sentence


def _states_own_result(sentence: Sentence, subject: EventSubject) -> bool:
    text = sentence.text
    if _ITSELF_RESOLVED.match(text):
        return not _CONDITION.search(text)
    if not subject.sides or _CONDITION.search(text) or re.search(r"\b(?:YES|NO)\b", text):
        return False
    dated = subject.timing.kind == "on" and subject.timing.named_in(text)
    return bool((dated or re.match(_UPDATE, text, re.I)) and contest_result([sentence], subject, subject.sides))
