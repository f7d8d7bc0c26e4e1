"""What an event is about, read from its wording: who takes part, its key words, and when it takes place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from forecast_assets.leaks.dates import Timing
from forecast_assets.leaks.sentences import FILLERS, Name, Word, capital_runs, names_in, tidy, words_of
from forecast_assets.leaks.texts import MarketWording
from forecast_assets.utils.date_spans import DATE, MONTH

_LONGEST_QUESTION, _LONGEST_RULES = 400, 1500
_SIDE = r"[A-Z0-9][\w&'.-]{0,24}(?: (?:de |of |la )?[A-Z0-9(][\w&'.()-]{0,24}){0,4}"
_MEETS = (
    r"vs?\.?|versus|@|beats?|defeats?|advances? past|(?:wins?|draws?|loses?)(?: [a-z]+){0,3} (?:against|over|with|to)"
    r"|wins?(?: \w+){1,6} (?:final|match|game|series) against"
)
_CONTEST = re.compile(rf"({_SIDE}) (?:{_MEETS}) (?:the )?({_SIDE})")
_VISIT = re.compile(rf"^({_SIDE}) at ({_SIDE})(?:$|[:?])")
_BETWEEN = re.compile(rf"\b(?:game|match|fight|bout|final) between (?:the )?({_SIDE}) and (?:the )?({_SIDE})")
_LAWSUIT = re.compile(r"\b(?:court|judge|jury|lawsuit|justices)\b", re.IGNORECASE)
_LOWER_MONTH = re.compile(rf"\b(?:by|before|in|on) (?:{MONTH.lower()})\b")

# A name, or the stem of another content word.
Term = Name | str


@dataclass(frozen=True)
class EventSubject:
    # The terms of each of the event's questions.
    questions: tuple[tuple[Term, ...], ...]
    # The two parties, where the event is a contest between them.
    sides: tuple[Name, Name] | None
    timing: Timing
    text: str


@lru_cache(maxsize=1024)
def subject_of(wordings: tuple[MarketWording, ...], today: date) -> EventSubject:
    texts = [_texts(wording) for wording in wordings]
    opened, closes = (moment.date() if moment else None for moment in (wordings[0].opened_at, wordings[0].close_at))
    return EventSubject(
        tuple(dict.fromkeys(_question_terms(question, rules) for question, _, rules in texts)),
        sides_of(wordings),
        Timing.of(texts[0], today, opened, closes),
        " ".join(dict.fromkeys(text for own in texts for text in own)).lower(),
    )


def share_mentioned(terms: Sequence[Term], words: list[Word]) -> float:
    """The share of the terms that the words mention. A name counts double, and a title or country half."""
    stems = {word.stem for word in words}
    # A long name is seldom another word too, and papers write "bitcoin".
    names = names_in(words) | {stem for stem in stems if len(stem) > 6}
    weights = [1 if isinstance(term, str) else 0.5 if term.vague else 2 for term in terms]
    found = (term in stems if isinstance(term, str) else term.among(names) for term in terms)
    return sum(weight * hit for weight, hit in zip(weights, found, strict=True)) / (sum(weights) or 1)


def _texts(wording: MarketWording) -> list[str]:
    question, title = wording.question[:_LONGEST_QUESTION], (wording.title or "")[:_LONGEST_QUESTION]
    question = _LOWER_MONTH.sub(lambda match: match[0].title(), question)
    return [tidy(question), tidy(title), tidy((wording.rules or "")[:_LONGEST_RULES]).partition("\n")[0]]


def _question_terms(question: str, rules: str) -> tuple[Term, ...]:
    """A question that is only a label, such as "Above 20", is read together with the condition in its rules."""
    terms = _terms(question)
    return terms if len(terms) > 1 else _terms(f"{question} {rules[:_LONGEST_QUESTION].partition(', then')[0]}")


def _terms(question: str) -> tuple[Term, ...]:
    words = words_of(DATE.sub(",", question))
    plain = (word for word in words if not word.capital and word.text.isalpha() and word.text not in FILLERS)
    # A threshold such as 100,000 identifies a question as well as a name does.
    figures = (Name(frozenset([word.stem])) for word in words if word.text[0].isdigit() and len(word.text) > 3)
    return tuple(dict.fromkeys([*map(Name.of, capital_runs(words)), *figures, *(word.stem for word in plain)]))


def sides_of(wordings: Sequence[MarketWording]) -> tuple[Name, Name] | None:
    texts = [text for wording in wordings for text in _texts(wording)]
    if _LAWSUIT.search(texts[0]):
        return None
    for text in texts:
        if match := _CONTEST.search(text) or _VISIT.search(text) or _BETWEEN.search(text):
            named = (words_of(side.removesuffix(" Winner")) for side in match.groups())
            one, other = ([word for run in capital_runs(words) for word in run] for words in named)
            if one and other:
                shared = frozenset(word.stem for word in one) & frozenset(word.stem for word in other)
                return Name.of(one, shared), Name.of(other, shared)
    return None
