"""What an event is about, read from its wording: who takes part, what is to happen, and when."""

import re
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from itertools import pairwise

from forecast_assets.context.audit.dates import DATE, MONTH, Timing
from forecast_assets.context.audit.market_wording import MarketWording
from forecast_assets.context.audit.words import FILLERS, Name, Word, capital_runs, is_listed, tidy, words_of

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
_ASIDE = re.compile(
    r"\bat any (?:point|time)\b|(?<=°)[FC]|\b(?:the )?end of\b|\bby (?:at least|more than|over) \d\S* ?\w*",
    re.IGNORECASE,
)
_GONE = re.compile(r"\b(?:(?:be|is) (?:out as|no longer)|no longer be)\b")
_FOUND = re.compile(r"\bfound (?=guilty)")
_NUMBER = re.compile(r"(?<![\w.#-])\$?(\d[\d,]*(?:\.\d+)?) ?(k|m|bn?|thousand|million|billion|trillion)?\b", re.I)
PERCENTAGE = re.compile(r"\d[\d,.]* ?(?:%|per ?cent)")
_SCALES = {"k": 1e3, "th": 1e3, "m": 1e6, "mi": 1e6, "b": 1e9, "bn": 1e9, "bi": 1e9, "tr": 1e12}
_UPWARD = r"above|over|exceeds?|(?:more|higher|greater) than|at least|reach(?:es)?|hits?|tops?|surpass(?:es)?|>=?"
_DOWNWARD = r"below|under|(?:less|lower|fewer) than|at most|(?:fall|drop|dip)s? to|<=?"
_TOUCHES = re.compile(r"reach|hit|(?:fall|drop|dip)s? to", re.IGNORECASE)
_ANY_TIME = re.compile(r"\bat any (?:point|time)\b")
_THRESHOLD = re.compile(
    rf"(?:\b(?:(?P<down>{_DOWNWARD})|{_UPWARD}|between|from|exactly) (?=\$?\d))"
    r"|(?<![\w.,-])(?=\$?\d[\d,.]*[%°]?(?:-| to )\$?\d[\d,.]*[%°])"
    r"|(?<![\w.,])(?=\$?\d[\d,.]*\S{0,3} or (?:more|above|higher|(?P<or_less>less|below|lower)))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Term:
    """A name or a content word of a question."""

    meaning: str
    name: Name | None = None
    # False for a participle that only describes, as in "the proposed merger".
    acts: bool = True

    @property
    def essential(self) -> bool:
        return bool(self.name and not self.name.vague)


@dataclass(frozen=True)
class Claim:
    """One question: its terms in order, and the threshold if it is about a number."""

    terms: tuple[Term, ...]
    timing: Timing
    threshold: float | None = None
    downward: bool = False
    percent: bool = False


@dataclass(frozen=True)
class EventSubject:
    claims: tuple[Claim, ...]
    # The two parties, where the event is a contest between them.
    sides: tuple[Name, Name] | None
    timing: Timing
    text: str


@lru_cache(maxsize=1024)
def subject_of(wordings: tuple[MarketWording, ...], today: date) -> EventSubject:
    claims = [_claim(wording, today) for wording in wordings]
    texts = [text for wording in wordings for text in _texts(wording)]
    timing = claims[0].timing if claims else Timing.of([], today, None, None)
    return EventSubject(tuple(dict.fromkeys(claims)), _sides(texts), timing, " ".join(dict.fromkeys(texts)).lower())


def numbers_in(text: str) -> list[float]:
    """The quantities in a text, leaving out dates."""
    found = _NUMBER.findall(DATE.sub(" ", text))
    return [float(digits.replace(",", "")) * _SCALES.get(scale[:2].lower(), 1) for digits, scale in found]


def _texts(wording: MarketWording) -> list[str]:
    question, title = wording.question[:_LONGEST_QUESTION], (wording.title or "")[:_LONGEST_QUESTION]
    question = _LOWER_MONTH.sub(lambda match: match[0].title(), question)
    return [tidy(question), tidy(title), tidy((wording.rules or "")[:_LONGEST_RULES]).partition("\n")[0]]


def _claim(wording: MarketWording, today: date) -> Claim:
    opened, closes = (moment.date() if moment else None for moment in (wording.opened_at, wording.close_at))
    question, _, rules = texts = _texts(wording)
    # In "Who will win the prize? Ada Lind", the label is the one who would.
    asking, _, label = question.partition("? " if "? " in question else " \u2014 ")
    asked = _ASIDE.sub(",", DATE.sub(",", f"{label}, {asking}" if len(label) < len(asking) else question))
    asked = _GONE.sub("leave as", _FOUND.sub("", asked))
    terms = _terms(asked)
    if len(terms) < 2:
        condition = rules[:_LONGEST_QUESTION].partition(", then")[0]
        asked = _ASIDE.sub(",", DATE.sub(",", f"{question} {condition}"))
        terms = _terms(asked)
    claim = Claim(terms, Timing.of(texts, today, opened, closes))
    if (limit := _THRESHOLD.search(asked)) and (numbers := numbers_in(asked[limit.end() :])):
        timing = claim.timing
        # A level that is to be reached in a month may be reached on any day of it.
        anytime = timing.kind == "in" and (_TOUCHES.match(asked, limit.start()) or _ANY_TIME.search(question))
        return replace(
            claim,
            timing=replace(timing, kind="by") if anytime else timing,
            # Without the comparison's own verb, which every report words anew.
            terms=_terms(f"{asked[: limit.start()]}, {asked[limit.end() :]}"),
            threshold=numbers[0],
            downward=bool(limit["down"] or limit["or_less"]),
            percent=bool(PERCENTAGE.search(asked, limit.end())),
        )
    return claim


def _terms(question: str) -> tuple[Term, ...]:
    words = words_of(question)
    if not any(word.text.islower() and word.text not in FILLERS for word in words):
        # In Title Case, capitals do not mark names.
        words = [word._replace(capital=False) if is_listed(word) else word for word in words]
    # An abbreviation such as CEO or CPI is a word with synonyms, not a name.
    words = [word._replace(capital=False) if word.text.isupper() and is_listed(word) else word for word in words]
    versions = {one.start: [word] for one, word in pairwise(words) if _is_version(question, one, word)}
    names = {
        run[0].start: Term(run[-1].meaning, Name.of(run + versions.get(run[-1].start, [])))
        for run in capital_runs(words)
    }
    terms = (names.get(word.start) or _content(question, word) for word in words)
    return tuple(dict.fromkeys(filter(None, terms)))


def _is_version(question: str, name: Word, number: Word) -> bool:
    return number.text[0].isdigit() and question[name.start + len(name.text) : number.start] in (" ", "-")


def _content(question: str, word: Word) -> Term | None:
    filler = word.text.lower() in FILLERS and word.meaning == word.stem
    if filler or word.capital or len(word.text) < 2 or not word.text.isalpha():
        return None
    return Term(word.meaning, acts=not (word.past and question.endswith((" the ", " a ", " an "), 0, word.start)))


def _sides(texts: list[str]) -> tuple[Name, Name] | None:
    if texts and _LAWSUIT.search(texts[0]):
        return None
    for text in texts:
        if match := _CONTEST.search(text) or _VISIT.search(text) or _BETWEEN.search(text):
            named = (words_of(side.removesuffix(" Winner")) for side in match.groups())
            one, other = ([word for run in capital_runs(words) for word in run] for words in named)
            if one and other:
                shared = frozenset(word.stem for word in one) & frozenset(word.stem for word in other)
                return Name.of(one, shared), Name.of(other, shared)
    return None
