"""Finding the one probability that a text states. Every doubt ends in a failure, never in a guess."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.parsing.reply_parts import DRAFT, FINAL, SAYS_FINAL, is_anothers, json_spans, lead_in

_FLAGS = re.IGNORECASE | re.MULTILINE
# Every repetition below is bounded or possessive, which keeps a search linear in the length of the reply.
_DRESS = r"""[ \t*_`"'$]{0,12}+"""
_ABOUT = r"(?:(?:about|around|approximately|approx\.?|roughly|~|≈) ?)?"
_NUMBER = r"(?P<digits>\+?(?:\d{1,30}+(?:[.,]\d{1,30}+)?+|\.\d{1,30}+)(?:e[-+]?\d{1,3})?+)"
_VALUE = rf"{_DRESS}{_ABOUT}{_DRESS}{_NUMBER}{_DRESS}(?P<percent>\\?%|per ?cent\b)?+{_DRESS}"
_ONLY_A_VALUE = re.compile(rf"{_VALUE}\.?", _FLAGS)

_LEAD = "my|the|our|a|so|thus|therefore|hence|i|i'd|would|think|estimate|put|say|overall|estimated|actually|and|but"
_OF = r"(?:[ _](?:of|for))?[ _]?\(?[\"']?{0}[\"']?\)?(?: resolution)?| (?:that )?(?:it|this|the \w+) resolves {0}"
_LABEL = re.compile(
    # A label opens a clause, so "market probability" and "the chance of rain" are none.
    rf"(?:^|(?<=[.,;:!?{{(|>]))[-#>• \t]{{0,12}}+(?:\d{{1,2}}[.)] )?{_DRESS}(?:(?:{_LEAD}),? ){{0,5}}{_DRESS}"
    rf"(?:(?P<draft>{DRAFT})[ _]|(?P<final>{FINAL})[ _])?"
    r"(?:(?P<sure>probability|prob|likelihood|p(?=[(_]))|answer|forecast|prediction|estimate)"
    rf"(?: estimate| forecast)?(?:{_OF.format('yes')}|(?P<no>{_OF.format('no')}))?(?: \(0(?:-| to )1\))?"
    rf"{_DRESS}(?:(?P<colon>[:=])|(?:is|at|would be|to be)\b:?|\r?$){_DRESS}\s{{0,4}}+",
    _FLAGS,
)
_SOMEONE_ELSES = re.compile(
    r"\b(?:if|unless|assuming|suppose|otherwise|scenario|according to|markets?|implied|prior|base rate)\b",
    re.IGNORECASE,
)
_ON_CONDITION = re.compile(r"[\W\d]{0,12}(?:if|unless|assuming|suppose|otherwise|scenario)\b.*:\W{0,4}", re.IGNORECASE)
_LABELLED_VALUE = re.compile(
    rf"{_VALUE}(?:(?:chance |probability )?(?:of |for )?yes\b)?"
    r"(?=\r?$|[.!}](?!\d|\.\.)|[,;(|)<]|[-–—] ?[a-z]|because\b|given\b|based on\b|since\b)",  # noqa: RUF001
    _FLAGS,
)
# What follows a value and takes it back: another candidate, a bound, a condition or the other outcome.
_TAKEN_BACK = re.compile(
    r"[,;( –—-]{0,4}(?:[\d.]*\d(?![\d.]*%\))"  # noqa: RUF001
    r"|(?:or|to|if|unless|maybe|perhaps|possibly|at (?:most|least|best)|against)\b"
    r"|(?:chance |probability )?(?:of |for |that it resolves )?no\b(?! \w)|that [^.\n]{0,80}(?:\bnot|n't)\b|out of\b)",
    _FLAGS,
)
_TAG = re.compile(r"<(probability|answer|forecast)>((?:(?!<\1>).){0,200}?)</\1>", re.IGNORECASE | re.DOTALL)
_REASONING_TAG = re.compile(r"<(/?)(?:reasoning|rationale)>", re.IGNORECASE)
_STARRED = re.compile(r"(?<![*\w])\*([^*\s][^*\n]{0,30})\*\.?\Z|\\boxed\{([^{}\n]{1,30})\}[\s$.\\\])]{0,8}\Z")
_APART = re.compile(r"\*[\d.,]{1,30}%?\*|(?<=\\boxed)\{[^{}\n]{1,30}\}|^[\d.,]{1,30} ?%?\r?$", re.MULTILINE)
_NOT_THE_ANSWER = re.compile(
    rf"\b(?:no|not|if|{DRAFT})\b|n't|\b(?:market|price|base rate|confidence)\b\S*(?: \S+){{0,3}} ?$"
    r"|(?:\b(?:than|least|most|under|over|below|above|up to|or)|[<>≤≥±]|[\d%*] ?(?:to|and|[-–—])) ?$|[-−]$",  # noqa: RUF001
    re.IGNORECASE,
)
_SAYS_NO = re.compile(
    rf"\A{_DRESS}no[.,!*\n]|\b(?:answer|prediction|outcome|verdict){_DRESS}:{_DRESS}no\b(?! \w)", _FLAGS
)

_KEYS = {"probability", "prob", "pyes", "probyes", "probabilityyes", "probabilityofyes", "yesprobability"}
_KEYS_OF_NO = {"pno", "probno", "probabilityno", "probabilityofno", "noprobability"}
_LOOSE_MEMBER = re.compile(r"""["']probability["']\s*+:\s*+(.{0,40}?)\s{0,20}+(?=,\s{0,20}+["'}]|\})""", re.IGNORECASE)
_OUTCOME_KEYS = {"answer", "outcome", "prediction", "forecast", "resolution", "verdict", "label"}
_WRAPPER_KEYS = {"answer", "finalanswer", "forecast", "prediction", "result", "response", "output"}


@dataclass(frozen=True, slots=True)
class Statement:
    """A place where the text gives its probability. `value` is None if what stands there is not one."""

    position: int
    value: float | None
    quote: str
    final: bool = False


def probability_in(value: object) -> float | None:
    """A number from 0 to 1, or a string that holds only such a number or a percentage."""
    if isinstance(value, str):
        found = _ONLY_A_VALUE.fullmatch(_plain(value.strip()))
        return _convert(found) if found else None
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1:
        return abs(float(value))
    return None


def stated_probability(text: str) -> float:
    """The probability in a reply's visible text.

    JSON and tags outrank the prose before them. Values that differ are a failure, unless the last is called final,
    or has the last line to itself after some working.
    """
    if (bare := probability_in(text)) is not None:
        return bare
    structured, prose = _structured(text)
    after = max((statement.position for statement in structured), default=0)
    statements = [*structured, *(_in_prose(prose[after:], after) if prose[after:].strip() else ())]
    if not structured and not any(statement.final for statement in statements):
        statements = _closing_line(prose) or statements
    if not statements:
        raise CallFailure("unreadable", "the reply states no probability")
    statements.sort(key=lambda statement: statement.position)
    finals = [index for index, statement in enumerate(statements) if statement.final]
    statements = statements[finals[0] if finals else 0 :]
    values = set()
    for statement in statements:
        if statement.value is None:
            raise CallFailure("unreadable", f"not one probability of YES: {statement.quote[:60]!r}")
        values.add(round(statement.value, 12))
        probability = statement.value
    if len(values) > 1:
        raise CallFailure("unreadable", f"the reply states different probabilities: {sorted(values)[:4]}")
    if all(is_anothers(lead_in(text, statement.position)) for statement in statements):
        # It may be the answer all the same, but it overrules no other.
        others = [*structured, *_in_prose(prose, 0), *_in_passing(prose)]
        if any(other.value is None or round(other.value, 12) not in values for other in others):
            raise CallFailure("unreadable", f"{probability:g} may be a draft, a scenario or somebody else's view")
    if probability > 0.5 and _SAYS_NO.search(prose.strip()):
        raise CallFailure("unreadable", f"the reply answers NO, so {probability:g} may be the probability of NO")
    return probability


def plain_key(key: str) -> str:
    return re.sub(r"[^a-z0-9]", "", key.lower())


def _plain(text: str) -> str:
    """Full-width forms and odd spaces as ASCII, one character for one. Superscripts and fractions stay."""
    if text.isascii():
        return text
    wide = "[\uff01-\uff5e\u00a0\u2000-\u200a\u202f\u3000]"
    return re.sub(wide, lambda sign: unicodedata.normalize("NFKC", sign[0]), text)


def _convert(found: re.Match[str]) -> float | None:
    if re.fullmatch(r"[1-9]\d*,\d{3}", found["digits"]):
        return None  # The comma may separate thousands.
    number = Decimal(found["digits"].replace(",", ".")) / (100 if found["percent"] else 1)
    return float(number) if number <= 1 else None


def _structured(text: str) -> tuple[list[Statement], str]:
    """What JSON and tags state, and the text with those parts blanked out."""
    statements, used, previous_end = [], [], 0
    for span in json_spans(text):
        if not span.closed:
            complete = text.rstrip("` \n").endswith("}")
            raise CallFailure("unreadable" if complete else "cut_off", "the reply's JSON is not closed")
        if not span.flat:
            found = _in_broken_json(text[span.start : span.end]) if span.value is None else _in_json(span.value)
            final = bool(found) and _introduced_as_final(text, previous_end, span.start)
            statements += [Statement(span.start, value, quote, final) for value, quote in found]
            used.append((span.start, span.end))
            previous_end = span.end
    text = _blank(text, used)
    used, previous_end = [], 0
    for tag in _TAG.finditer(text):
        if tag[1].lower() == "probability" or probability_in(tag[2]) is not None:
            final = _introduced_as_final(text, previous_end, tag.start())
            statements.append(Statement(tag.start(), probability_in(tag[2]), tag[2], final))
            used.append(tag.span())
            previous_end = tag.end()
    if re.search(r"<probability>[\s\d.,%]*+(?:</?\w*+)?\Z", text, re.IGNORECASE):
        raise CallFailure("cut_off", "the reply's <probability> tag is not closed")
    text = _blank(text, used)
    return statements, _plain(_blank(text, list(_reasoning_spans(text))))


def _introduced_as_final(text: str, earliest: int, position: int) -> bool:
    return bool(SAYS_FINAL.search(text, max(earliest, position - 40), position))


def _reasoning_spans(text: str) -> Iterator[tuple[int, int]]:
    start = None
    for tag in _REASONING_TAG.finditer(text):
        if not tag[1]:
            start = tag.start()
        elif start is not None:
            yield start, tag.end()
            start = None
    if start is not None:
        yield start, len(text)


def _blank(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], "\n" * (end - start)]
        position = end
    return "".join([*pieces, text[position:]])


def _in_json(value: Any, depth: int = 0) -> list[tuple[float | None, str]]:
    if isinstance(value, list):
        return [found for item in value for found in _in_json(item, depth + 1)] if depth == 0 else []
    if not isinstance(value, dict) or depth > 3:
        return []
    members = [(plain_key(key), member) for key, member in value.items()]
    stated = [member for key, member in members if key == "finalprobability"]
    stated = stated or [member for key, member in members if key in _KEYS]
    if not stated:
        return [found for key, member in members if key in _WRAPPER_KEYS for found in _in_json(member, depth + 1)]
    says_no = any(key in _OUTCOME_KEYS and str(member).strip().lower() in ("no", "false") for key, member in members)
    found = [(probability_in(member), str(member)) for member in stated]
    of_no = [probability_in(member) for key, member in members if key in _KEYS_OF_NO]
    for no in of_no:
        _check_complement(found[0][0], no)
    # Beside a verdict of NO, a high value is as likely to be the confidence in that verdict.
    return [(None, f"NO, {quote}") if says_no and p and p > 0.5 else (p, quote) for p, quote in found]


def _in_broken_json(source: str) -> list[tuple[float | None, str]]:
    """Single quotes, a stray quote or a trailing comma leave no doubt, so long as nothing is nested."""
    # `"probability": <number>` only repeats the prompt's format.
    quotes = [found[1] for found in _LOOSE_MEMBER.finditer(source) if not found[1].startswith(("<", "..."))]
    doubtful = source.count("{") > 1 or "[" in source or _SAYS_NO.search(source)
    return [(None if doubtful else probability_in(quote), quote) for quote in quotes]


def _check_complement(yes: float | None, no: float | None) -> None:
    if yes is not None and no is not None and abs(yes + no - 1) > 0.011:
        raise CallFailure("unreadable", "the probabilities of YES and NO do not add up to 1")


def _in_prose(prose: str, offset: int) -> list[Statement]:
    statements: list[Statement] = []
    of_no: list[Statement] = []
    for label in _LABEL.finditer(prose):
        quote = prose[label.end() : label.end() + 60].partition("\n")[0]
        # "Answer: Yes" and "the probability is low" do not try to give a number.
        tries = re.match(r"[^.,;(]{0,24}\d", quote) or (label["sure"] and label["colon"] and label["final"])
        if not tries or label["draft"]:
            continue
        if label["final"] or not _SOMEONE_ELSES.search(_leading_up_to(prose, label.start(), r"\n|[.!?;](?: |$)")):
            statement = Statement(offset + label.end(), _value_after(label), quote, final=bool(label["final"]))
            (of_no if label["no"] else statements).append(statement)
    if statements and of_no:
        _check_complement(statements[-1].value, of_no[-1].value)
    return statements + _closing_value(prose.rstrip(), offset)


def _value_after(label: re.Match[str]) -> float | None:
    found = _LABELLED_VALUE.match(label.string, label.end())
    if not found or _TAKEN_BACK.match(label.string, found.end(), found.end() + 120):
        return None
    # "Answer: 1" may pick an option or say YES.
    return _convert(found) if label["sure"] or found["percent"] or not found["digits"].isdigit() else None


def _leading_up_to(prose: str, position: int, boundary: str) -> str:
    return re.split(boundary, prose[max(0, position - 200) : position])[-1]


def _closing_line(prose: str) -> list[Statement]:
    """The last line, if it is only the answer and does not end a list of candidates or scenarios."""
    *working, last = [line.strip() for line in prose.splitlines() if line.strip()] or [""]
    if not working or (value := _only_answer(last)) is None:
        return []
    labelled = _LABEL.match(last)
    after_a_sentence = working[-1].rstrip("*_").endswith((".", "!"))
    if not after_a_sentence and (not labelled or any(_only_answer(line) is not None for line in working)):
        return []
    if _ON_CONDITION.fullmatch(working[-1]):
        return []
    return [Statement(prose.rindex(last), value, last)]


def _only_answer(line: str) -> float | None:
    """The value of a line such as "Probability: 27%" or "0.27"."""
    if not (label := _LABEL.match(line)):
        return probability_in(line) if re.search(r"%|\.\d", line) else None
    alone = _ONLY_A_VALUE.fullmatch(line, label.end())
    return _value_after(label) if alone and not (label["draft"] or label["no"]) else None


def _closing_value(prose: str, offset: int) -> list[Statement]:
    """A scratchpad ends with its answer between single stars, or in a box."""
    found = _STARRED.search(prose, max(0, len(prose) - 60))
    if not found or not re.search(r"\d", quote := found[1] or found[2]):
        return []
    clause = _leading_up_to(prose, found.start(), r"\n|[.,;] ")
    # In mid-sentence, a starred percentage is more likely to be a statistic that is stressed.
    if _NOT_THE_ANSWER.search(clause) or (found[1] and "%" in quote and re.search(r"\b(?!is )\w+ $", clause)):
        return [Statement(offset + found.start(), None, clause[-30:] + found[0])]
    final = not clause.strip() or bool(re.search(r"\d%?\*", prose[: found.start()]))
    return [Statement(offset + found.start(), probability_in(quote), quote, final)]


def _in_passing(prose: str) -> list[Statement]:
    """Values that would be the answer if the text ended with them."""
    return [
        Statement(found.start(), probability_in(found[0].strip("{}")), found[0]) for found in _APART.finditer(prose)
    ]
