"""English as far as the screen needs it: sentences, word stems, synonyms and names."""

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

# Words on one line stand for one another. `a:b` gives an irregular past form, and `_` joins a phrase.
_SYNONYMS = """
    win:won beat:beat:beaten defeat clinch triumph prevail reelect crown award take_home:took_home victory winner
    lose:lost concede
    leave:left resign quit:quit oust fire sack depart dismiss remove retire step_down step_aside stand_down:stood_down
    pass approve adopt enact ratify authorize authorise clear
    reject veto vote_down turn_down deny:denied block refuse
    cut:cut lower reduce slash trim
    raise hike increase
    hold:held:unchanged keep:kept maintain pause
    acquire acquisition buy:bought purchase take_over:took_over
    release launch unveil debut publish ship premiere roll_out lift_off go_live:went_live
    rule ruling decide uphold:upheld overturn strike_down:struck_down invalidate affirm side_with
    convict:guilty acquit
    arrest detain
    indict charge
    ban outlaw prohibit
    hit:hit strike:struck slam make_landfall:made_landfall come_ashore:came_ashore
    reach achieve attain enter
    resume restart reopen
    appoint name nominate pick choose:chose:chosen select
    agree sign agreement
    confirm swear_in:swore_in:sworn_in
    complete close finalize finalise
    ceasefire truce
    crude oil
    rate benchmark borrowing_cost
    withdraw:withdrew:withdrawn drop_out pull_out
    die pass_away
    meet:met
    begin:began:begun start
    fall:fell:fallen drop decline
    rise:rose:risen climb
    sell:sold
    grow:grew:grown growth expand
    end finish conclude call_off
    shut:shut shutdown
    election race
    job payroll
    bill legislation law
    film movie
    ceo chief_executive
    unemployment jobless
    cpi inflation consumer_price
    rain rainfall precipitation
    snow snowfall
    temperature degree high_of low_of
"""
# A question about one of these is also answered by the others.
_ALTERNATIVES = {"win": "lose elect", "lose": "win", "elect": "win lose", "pass": "reject", "reject": "pass"}
_ALTERNATIVES |= {"confirm": "pass reject", "convict": "pass"}
_ALTERNATIVES |= dict.fromkeys(("cut", "raise", "hold"), "cut raise hold")
# Parts of a name that identify nobody alone.
QUALIFIERS = word_set("north south east west northern southern eastern western central southeast northwest new")
GENERIC = QUALIFIERS | word_set("""
    st united city fc sc cf afc university college los las san de la real president prime minister governor senator
    chair best award awards prize grand prix cup league open championship trophy tournament act bill court bank
    ai inc us team party hurricane storm world
""")
_SPELLINGS = {"state": "st", "saint": "st", "election": "ballot", "elections": "ballot"}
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
    meaning: str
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
    found = [Word(*_read(match[0]), match[0], match.start()) for match in _WORD.finditer(text)]
    for place in range(len(found) - 2, -1, -1):
        word = found[place]
        if word.stem in _PHRASE_STARTS and (phrase := _PHRASES.get((word.stem, found[place + 1].stem))):
            found[place : place + 2] = [word._replace(meaning=phrase)]
    return found


def answers_to(meaning: str) -> set[str]:
    """The meanings of the verbs that settle a question about this one."""
    return {meaning, *map(stem, _ALTERNATIVES.get(_HEADS.get(meaning, ""), "").split())}


def meaning_of(word: str) -> str:
    return _read(word)[1]


def is_listed(word: Word) -> bool:
    return word.meaning in _HEADS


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
def _read(text: str) -> tuple[str, str, bool, bool]:
    lower = text.lower()
    root = stem(_IRREGULAR.get(lower, lower))
    past = lower in _IRREGULAR or (lower.endswith("ed") and len(lower) > 3)
    return root, _MEANINGS.get(root, root), past, text[0].isupper()


_GROUPS = [[entry.split(":") for entry in line.split()] for line in _SYNONYMS.strip().splitlines()]
_HEADS = {stem(group[0][0]): group[0][0] for group in _GROUPS}
_IRREGULAR = {
    form.partition("_")[0]: base.partition("_")[0] for group in _GROUPS for base, *forms in group for form in forms
}
_MEANINGS = {stem(base): stem(group[0][0]) for group in _GROUPS for base, *_ in group if "_" not in base}
_PHRASES = {
    tuple(map(stem, base.split("_"))): stem(group[0][0]) for group in _GROUPS for base, *_ in group if "_" in base
}
_PHRASE_STARTS = {phrase[0] for phrase in _PHRASES}
