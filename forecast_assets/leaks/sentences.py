"""One sentence of a snapshot, and whether it reports something as a present fact."""

import re
from functools import cached_property

from forecast_assets.leaks.dates import Timing
from forecast_assets.leaks.words import Word, names_in, tidy, words_of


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
