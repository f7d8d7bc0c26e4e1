"""English as far as the screen needs it: stems, names, sentences, and whether a sentence reports a present fact."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from forecast_assets.leaks.dates import Timing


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


def _plain(word: str) -> str:
    return _SPELLINGS.get(word.lower(), word.lower())


def _pieces(sentence: str) -> list[str]:
    starts = range(0, max(len(sentence) - _OVERLAP, 1), _LONGEST_SENTENCE - _OVERLAP)
    return [sentence[start : start + _LONGEST_SENTENCE] for start in starts if sentence]


@lru_cache(maxsize=50_000)
def _read(text: str) -> tuple[str, bool, bool]:
    """A word's stem, whether it is in the past tense, and whether it is capitalised."""
    lower, cut = text.lower(), _SUFFIX.sub("", _plain(text))
    cut = cut.removesuffix("e") if len(cut) > 3 else cut
    stem = (cut[:-1] if len(cut) > 3 and cut[-1] == cut[-2] and cut[-1].isalpha() else cut)[:7]
    return stem, lower in _IRREGULAR_PAST or (lower.endswith("ed") and len(lower) > 3), text[0].isupper()


def pattern(source: str) -> re.Pattern[str]:
    """Whole words in any case. A line break separates alternatives, as `|` does."""
    lines = filter(None, map(str.strip, source.splitlines()))
    return re.compile(rf"\b(?:{'|'.join(lines)})(?!\w)", re.IGNORECASE)


_UNREAL = pattern(r"""
    (?-i:will|Will(?= [a-z]))|would|could|might|(?-i:may)|should|must|can|if|unless|whether|'ll
    (?:un)?likely|probabl[ey]|possibl[ey]|potential(?:ly)?|(?<!missed the )chances?|odds of
    hop(?:e|es|ing)|aim(?:s|ing)?|seek(?:s|ing)?
    looking (?:to|for)|looks? (?:to|for)|needs?|wants?|plans? to|planning|poised|set to|due to be|on track|scheduled to
    rumou?r(?:s|ed)?|speculat\w+|false(?:ly)?|hoax|denie[sd] (?:that|reports)|threat\w*|calls? for|propos\w+|consider\w*
""")
_GUESSED = pattern(r"""
    predict\w*|project(?:s|ed|ions?|ing)|forecast\w*|simulat\w+|expect(?:s|ed|ing)?|anticipat\w+|estimat(?:es?|ed)
    tips?(?![ -]off)|tipped|(?<!two )(?<!three )picks?(?![ -](?:six|up))|best bets?
    polls?|polling|surveys?|nowcast\w*|consensus|hypothetical|preview|so far|to date
    (?:was|is) already|average|normal|target|tracking|(?:sees|envisions|likes|has|have) (?:the )?(?-i:[A-Z]\w+ )+\w+ing
""")
# These say that a guess has met the fact.
_CONFIRMED = pattern(r"""
    as (?:\w+ ){0,3}(?:expected|predicted|forecast|projected)|than (?:\w+ ){0,2}(?:expected|forecast|predicted)
    (?:above|below|beat\w*|miss\w+|match\w+|def[yi]\w+|against|with) (?:\w+ ){0,2}(?:forecast|estimate|poll|target)s?
    than \w+ had expected|(?:missing|missed|beating) its (?:own )?target
    projected (?:the )?winner|polls closed|(?:advance|first|second|initial) estimate
""")
_COUNT = r"(?:\d+|two|three|four|five|six|seven|eight|nine|ten)"
_EARLIER = pattern(rf"""
    last (?:season|year|time|meeting|match|game|outing|spring|summer|autumn|fall|winter|cycle|election)s?
    (?:previous|prior|earlier|past|reverse|last|only|most recent) (?:\w+ )?(?:meeting|encounter|fixture|clash|visit)s?
    their first (?:meeting|encounter|clash)|first leg|on the back of|fresh (?:off|from)
    (?:previous|prior|earlier) (?:season|year|month|match|game|election|bout|fight)s?|previously|historically
    earlier (?:this|in the) (?:season|year)|(?:years?|months?|weeks|seasons?|decades?) ago|last (?:met|played|faced)
    all-time (?:series|record)|head-to-head|(?:last|past) {_COUNT}(?! (?:hole|lap|minute|second))
    pre-?season|com(?:es?|ing) off|(?:their|his|her) first (?:match|fight|bout|term)|in the past
    (?:{_COUNT}|several|many) times|in every|all year
""")
_COMPARISON = re.compile(
    r"\b(?:since|from|than|compared (?:with|to)|versus|over the (?:last|past))\b[^,;]{0,40}"
    r"|\b(?:overc[oa]me|overcoming|erased|shook off|despite)\b[^,;]{0,60}?(?= to |,)"
)
# What is said of the doer in passing has its own time and mood.
_ASIDE = re.compile(r", (?:which|who|whose|an?|the|one|\w+e[dn])\b[^,]{0,120},(?= )|\([^()]{0,80}\)")
# "Has held rates since December" tells of a long state, not of today's decision.
_PERFECT, _SINCE = re.compile(r"\b(?:has|have) $"), re.compile(r"^(?:(?!first|\w+est\b).)* since\b")
_OPENING = re.compile(r"(?:After|Despite|Following|Having|Although|Though|While|With|Coming)\b[^,]{0,200},")
_TURN = re.compile(r"; |,? but |, and (?=(?:the|they|he|she|it|will|is|are)\b)")
_TAIL = re.compile(
    r"[,;] (?:(?!according)\w+ing|which|who|where|with|while|but|and|as|its|their|a|the)\b"
    r"| (?:after|before|that|for the first time|ahead of|and (?:will|now|next|looks?)) "
    r"|(?<=\d) to (?!(?:the|an?|end|close|settle) )[a-z]"
)
# Pipelines close a paragraph with its source and a date that is often wrong.
_CITATION = re.compile(r"[(\[][^()\[\]]{0,120}(?:\d{4}-\d\d-\d\d|http)[^()\[\]]{0,300}[)\]]")
# A question about the final is not answered by the semi-final.
_STAGE = pattern(r"""
    primary|primaries|caucus|nomination|semi-?final|quarter-?final|qualif(?:ier|ying)|debate|endorsement|committee
    (?<!KO in the )first round|group stage|first half|half-?time|first (?:set|map)|friendly|practice
    (?<!KO in the )(?<!of the )(?:second|third|fourth) round|to (?:reach|advance to) the
    lower court|appeals court|district court|procedural
    backing|sprint|doubles|women's|under-\d\ds?|reserves|youth|pole position
    midday|intraday|futures|pre-?market|game [1-6]|(?:stage|round) \d+
""")


class Sentence:
    def __init__(self, original: str) -> None:
        self.original = original
        self.text = tidy(_CITATION.sub("", original))

    @cached_property
    def words(self) -> list[Word]:
        return words_of(self.text)

    @cached_property
    def names(self) -> set[str]:
        return names_in(self.words)

    def clause(self, place: int) -> tuple[str, str]:
        """The clause around a character, as the parts before it and from it on."""
        opening = _OPENING.match(self.text, 0, place)
        start = max([opening.end() if opening else 0, *(turn.end() for turn in _TURN.finditer(self.text, 0, place))])
        tail = _TAIL.search(self.text, place)
        return _ASIDE.sub("", self.text[start:place]), self.text[place : tail.start() if tail else None]

    def reports(self, place: int, timing: Timing, question: str) -> bool:
        """Whether the clause at a character tells what did happen, and at the time and stage that are asked about."""
        before, after = self.clause(place)
        clause = _COMPARISON.sub(" ", before + after)
        return not (
            self.text.endswith("?")
            or _UNREAL.search(before)
            or any(guess.lower() not in question for guess in _GUESSED.findall(_CONFIRMED.sub(" ", before + after)))
            or _EARLIER.search(clause)
            or (_PERFECT.search(before) and _SINCE.search(after))
            or any(stage.lower() not in question for stage in _STAGE.findall(clause))
            or timing.contradicted_by(clause)
        )

    @cached_property
    def looks_back(self) -> bool:
        return bool(_EARLIER.search(self.text))
