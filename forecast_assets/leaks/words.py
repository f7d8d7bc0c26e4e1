"""English as far as the screen needs it: sentences, word stems and names."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FILLERS = word_set("""
    a an the this that these those its his her their it he she they there any some of to in on at by for from with as
    into over under above below between before after during until than then and or nor not no if will would does do did
    be is are was were been being has have had who what which when where how whether more less least most new next
    first market resolve resolves yes official officially year month week day high low higher lower many much per about
    get make take become again other another also still longer out up down off s meeting time announce announces
    announced someone anyone highest lowest
""")

_IRREGULAR_PAST = word_set(
    "won beat beaten lost left held kept hit struck met began fell rose took went came made cut shut"
)
# Common in English, and not words of its neighbours.
_ENGLISH = word_set("the and with their against are have has this that from were for of to by its his after")
# Parts of a name that identify nobody alone.
QUALIFIERS = word_set("north south east west northern southern eastern western central southeast northwest new")
GENERIC = QUALIFIERS | word_set("""
    st united city fc sc cf afc university college los las san de la real president prime minister governor senator
    chair best award awards prize grand prix cup league open championship trophy tournament act bill court bank
    ai inc us team party hurricane storm world
""")
_SPELLINGS = {"state": "st", "saint": "st"}
_SUFFIX = re.compile(r"(?<=...)(?:ations?|ions?|ments?|ing|ial|al|ed|es|(?<!s)s|e)$")
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+(?:&[^\W\d_]+)?")
_LINK = re.compile(r"https?://[^\s)\]]*")
_SENTENCE_END = re.compile(r"""[.!?]["')\]]?\s+(?=["'(\[]?[A-Z0-9])""")
_ABBREVIATION = re.compile(
    r"\b(?:[A-Za-z]|vs|def|St|No|Mr|Mrs|Ms|Dr|Jr|Gov|Sen|Rep|Inc|Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec)$"
)
# Every pattern runs on one sentence, so capping its length keeps the whole screen linear.
_LONGEST_SENTENCE, _OVERLAP = 600, 200


class Word(NamedTuple):
    stem: str
    past: bool
    capital: bool
    text: str
    start: int


@dataclass(frozen=True)
class Name:
    """A person, team, body or title, however a text shortens it."""

    parts: frozenset[str]
    # "North" in "North Bayport" and "5" in "Atlas 5": without it, the rest names something else.
    needs: frozenset[str] = frozenset()
    aliases: frozenset[str] = frozenset()
    # A title or a country, which a report may well leave out.
    vague: bool = False

    @classmethod
    def of(cls, words: list[Word], apart_from: frozenset[str] = frozenset()) -> "Name":
        own = [word for word in words if word.stem not in apart_from] or words
        telling = [word for word in own if _plain(word.text) not in GENERIC and word.text.lower() not in FILLERS]
        telling = [word for word in telling if not word.text[0].isdigit()]
        parts = {word.stem for word in telling or own}
        needs = {word.stem for word in own if word.text.lower() in QUALIFIERS or word.text[0].isdigit()}
        initials = "".join(word.text[0] for word in words).upper()
        short = {initials, initials + "U"} if len(words) > 1 else set()
        spelled_out = {f"{word.text}." for word in own if word.text.isupper() and len(word.text) > 1}
        clipped = {f"{own[0].text.lower()}-"} if len(words) == 1 and own[0].text.istitle() else set()
        return cls(frozenset(parts), frozenset(needs), frozenset(short | spelled_out | clipped), vague=not telling)

    def among(self, names: set[str]) -> bool:
        """Whether it is among the result of `names_in`."""
        clipped = (part[:size] for part in self.parts for size in (3, 4) if len(part) > size + 1)
        named = not self.parts.isdisjoint(names) or not names.isdisjoint(clipped)
        return (named and self.needs <= names) or not self.aliases.isdisjoint(names)


def names_in(words: list[Word]) -> set[str]:
    """Stems of capitalised words and numbers, abbreviations as written, and each run's initials with a full stop."""
    names = {word.stem for word in words if word.capital or word.text[0].isdigit()}
    for run in capital_runs(words):
        if len(run) > 1:
            # As "Fed" stands for the Federal Reserve.
            names.add(f"{run[0].text[:3].lower()}-")
        initials = "".join(word.text[0] for word in run)
        names.update(f"{initials[:size]}." for size in (2, 3, 4) if size <= len(run))
    return names | {word.text for word in words if word.text.isupper()}


def capital_runs(words: list[Word]) -> Iterator[list[Word]]:
    run: list[Word] = []
    for word in words:
        named = word.capital and (word.text.lower() not in FILLERS or word.text == "New")
        if run and not (named and word.start - run[-1].start - len(run[-1].text) == 1):
            yield run
            run = []
        if named:
            run.append(word)
    if run:
        yield run


def words_of(text: str) -> list[Word]:
    return [Word(*_read(match[0]), match[0], match.start()) for match in _WORD.finditer(text)]


def is_english(text: str) -> bool:
    """Whether at least one word in twenty is among the commonest English ones."""
    words = _WORD.findall(text.lower())
    return 20 * sum(word in _ENGLISH for word in words) >= max(len(words), 1)


def paragraphs(text: str) -> Iterator[list[str]]:
    """Each paragraph's sentences, exactly as the text has them."""
    for paragraph in text.splitlines():
        sentences, start = [], 0
        for end in _SENTENCE_END.finditer(paragraph):
            if not _ABBREVIATION.search(paragraph, max(end.start() - 6, 0), end.start()):
                sentences += _pieces(paragraph[start : end.end()].strip())
                start = end.end()
        if sentences := sentences + _pieces(paragraph[start:].strip()):
            yield sentences


def tidy(text: str) -> str:
    """The text without links, accents, emphasis marks and typographic variants."""
    text = _LINK.sub("", text).replace("U.S.", "US").replace("U.K.", "UK").replace("*", "")
    if text.isascii():
        return text
    text = re.sub("[\u2010-\u2013\u2212]", "-", text).replace("\u2019", "'")
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))


def stem(word: str) -> str:
    cut = _SUFFIX.sub("", _plain(word))
    cut = cut.removesuffix("e") if len(cut) > 3 else cut
    return (cut[:-1] if len(cut) > 3 and cut[-1] == cut[-2] and cut[-1].isalpha() else cut)[:7]


def _plain(word: str) -> str:
    return _SPELLINGS.get(word.lower(), word.lower())


def _pieces(sentence: str) -> list[str]:
    starts = range(0, max(len(sentence) - _OVERLAP, 1), _LONGEST_SENTENCE - _OVERLAP)
    return [sentence[start : start + _LONGEST_SENTENCE] for start in starts if sentence]


@lru_cache(maxsize=50_000)
def _read(text: str) -> tuple[str, bool, bool]:
    lower = text.lower()
    return stem(lower), lower in _IRREGULAR_PAST or (lower.endswith("ed") and len(lower) > 3), text[0].isupper()
