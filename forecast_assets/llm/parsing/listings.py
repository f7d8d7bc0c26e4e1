"""Finds each place where a reply lists probabilities of options, or quantiles."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.parsing.probability import plain_key
from forecast_assets.llm.parsing.reply_parts import is_anothers, json_spans, lead_in
from forecast_assets.questions.answers import names_a_quantile, option_named, plain_text, same_unit
from forecast_assets.questions.case import Market

_ANSWER_KEYS = ("probabilities", "quantiles", "percentiles")
_FINAL_KEYS = ("finalanswer", *(f"final{key}" for key in _ANSWER_KEYS))
_WRAPPER_KEYS = ("answer", "forecast", "prediction", "result")
_NAMES_KEYS = ("options", "optionnames", "optionorder", "choices", "outcomes", "labels", "names", "order", "levels")
_NAME_KEYS = ("option", "optionname", "quantile", "percentile", "name")
_MOST_DEPTH, _MOST_COLONS = 4, 8
_BULLET = re.compile(r"(?:[-*•]|\d{1,2}[.)]) +")
_LIST = re.compile(
    r"\b(?:probabilities|answer|forecast|prediction)\b[^\n:=\[\]]{0,80}+(?:\[[^\n\]]{0,2000}+\])?[ *]{0,4}+[:=]"
    r"[\s*`]{0,12}+(?:json\s)?\[(?P<values>[\d.,%\s]++)\]",
    re.IGNORECASE,
)
_LONE_LIST = re.compile(r"^[ *`]{0,4}+\[(?P<values>[\d.,%\s]++)\][ *`.\r]{0,4}+$", re.MULTILINE)
_TOTAL = re.compile(r"\W*+(?:total|sum)\W*+(?:100|1)(?:\.0+)? ?%?\W*", re.IGNORECASE)
_LINE = re.compile(r"^[^\S\n]*+\S.*+", re.MULTILINE)
# A line that sets out to give a quantile, in whatever form, and so ends in its value.
_ABOUT_A_QUANTILE = re.compile(
    r".{0,20}?(?:(?:percentile|quantile|\bp) ?\d|\d(?:st|nd|rd|th)\b|\d ?%\)?\s*+[:=]|quartile|median)"
    r".{0,20}?\D\d[\d,. -]*+.{0,10}",
    re.IGNORECASE,
)
_TWO_NAMES = re.compile(r"([^()]{1,30}?) ?\(([^()]{1,30})\)")
_NOTE = re.compile(
    r"(?P<value>.{1,60}?)(?:\s?\((?P<within>[^()]*+)\)\.?|\s(?:[-\u2013\u2014#]|//)\s(?P<after>[^\W\d].*+))"
)
_TAKES_BACK = re.compile(
    r"\b(?:hundred|thousand|million|billion|trillion)s?\b|\b(?:[km]|[bm]n|per|if|unless|or (?:more|less|so)"
    r"|at (?:least|most)|negative|minus|below zero)\b|[%$€£¥°]|(?<!\d)(?!(?:19|20)\d\d\b)\d",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"(?:in )?(?:percent|mile|(?:kilo|centi|milli)?(?:met(?:re|er)|gram)|[kcm]m|kg|lb|oz|ft|feet|inch(?:es)?|ton(?:ne)?"
    r"|pound|dollar|euro|cent|usd|eur|gbp|second|minute|hour|day|week|month|year|celsius|fahrenheit|acre|hectare"
    r"|lit(?:re|er)|gallon|barrel|bp|basis point|[kmgt]wh?)s?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class AnswerListing:
    """Names and values as they were listed. A dict would hide a name that is given twice.

    It is `structured` if it is JSON or a labelled list, and `unnamed` if only their order says whose the values are.
    `doubt` says why it cannot be the answer.
    """

    start: int
    end: int
    lead_in: str
    pairs: list[tuple[Any, Any]] = field(default_factory=list)
    structured: bool = True
    unnamed: bool = False
    doubt: str = ""

    def items(self) -> list[tuple[Any, Any]]:
        return self.pairs


def listings_in(text: str, market: Market) -> list[AnswerListing]:
    """In the order of the text. JSON that lists nothing counts only where it comes last, as a failure."""
    found: list[AnswerListing] = []
    other_json: list[AnswerListing] = []
    position = 0
    for span in json_spans(text):
        if span.flat:
            continue
        if not span.closed:
            raise CallFailure("cut_off", "the reply's JSON is not closed")
        if market.question_type == "choice" and _lists_options(span.value, market):
            continue
        found += _in_prose(text, position, span.start, market)
        place = AnswerListing(span.start, span.end, lead_in(text, span.start))
        if span.value is None:
            found.append(replace(place, doubt="the reply's JSON is not valid, or contradicts itself"))
        else:
            for listing in _in_json(span.value, place, market):
                (found if _names_any(listing, market) else other_json).append(listing)
        position = span.end
    closing = _in_prose(text, position, len(text), market)
    if closing and _has_a_number(text[closing[-1].end :]):
        wanted = "probability for each option" if market.question_type == "choice" else "quantiles"
        closing[-1] = replace(closing[-1], doubt=f"the reply states no {wanted} at its end, where other numbers follow")
    elif closing and is_anothers(closing[-1].lead_in):
        closing[-1] = replace(closing[-1], doubt="the reply's last list may not be its own answer")
    found += closing
    return other_json[-1:] if other_json and (not found or other_json[-1].start >= found[-1].start) else found


def _names_any(listing: AnswerListing, market: Market) -> bool:
    return listing.unnamed or bool(listing.doubt) or any(_is_a_name(str(name), market) for name, _ in listing.pairs)


def _is_a_name(name: str, market: Market) -> bool:
    return (
        option_named(market.options, name) is not None if market.question_type == "choice" else names_a_quantile(name)
    )


def _has_a_number(text: str) -> bool:
    return any(re.search(r"\d", line) and not _TOTAL.fullmatch(line) for line in text.splitlines())


def _lists_options(value: Any, market: Market) -> bool:
    return isinstance(value, list) and {option_named(market.options, str(n)) for n in value} == set(market.options)


def _in_json(
    value: Any, place: AnswerListing, market: Market, names: Any = None, depth: int = 0
) -> Iterator[AnswerListing]:
    """Every answer in the value, since the order of an object's members must not decide between two."""
    if isinstance(value, list):
        if value and all(isinstance(item, dict) for item in value):
            value_keys = ("probability", "value") if market.question_type == "choice" else ("value",)
            pairs = [(_field(item, _NAME_KEYS), _field(item, value_keys)) for item in value]
            yield replace(place, pairs=pairs, lead_in=f"{place.lead_in} {' '.join(value[0])}")
        elif names is None:
            yield replace(place, pairs=list(enumerate(value)), unnamed=True)
        elif len(names) != len(value):
            yield replace(place, doubt=f"the reply lists {len(names)} names, and {len(value)} values")
        else:
            yield replace(place, pairs=list(zip(names, value, strict=True)))
        return
    unit = _field(value, ("unit", "units"))
    if market.question_type == "numeric" and market.unit and unit and not same_unit(str(unit), market.unit):
        place = replace(place, doubt=f"the answer is in {str(unit)[:40]!r}, not in the unit {market.unit!r}")
    nested = {plain_key(key): member for key, member in value.items() if member and isinstance(member, dict | list)}
    orders = [nested[key] for key in _NAMES_KEYS if isinstance(nested.get(key), list)]
    if any(order != orders[0] for order in orders):
        place = replace(place, doubt="the reply lists the options in two orders")
    names = next((order for order in orders if not isinstance(order[0], dict)), names)
    for keys in (_FINAL_KEYS, _ANSWER_KEYS, _WRAPPER_KEYS) if depth < _MOST_DEPTH else ():
        if inner := [key for key in keys if key in nested]:
            for key in inner:
                within = replace(place, lead_in=f"{place.lead_in} {key}")
                if market.question_type != "choice" and key != "probabilities" and "values" in nested:
                    yield from _in_json(nested["values"], within, market, list(nested[key]), depth + 1)
                else:
                    yield from _in_json(nested[key], within, market, names, depth + 1)
            return
    yield replace(place, pairs=list(value.items()))


def _field(members: dict[str, Any], names: tuple[str, ...]) -> Any:
    plain = {plain_key(key): value for key, value in members.items()}
    return next((plain[name] for name in names if name in plain), None)


def _in_prose(text: str, start: int, end: int, market: Market) -> list[AnswerListing]:
    found = list(_runs_of_lines(text, start, end, market))
    if market.question_type == "choice":
        lists = {m.start("values") - 1: m for form in (_LONE_LIST, _LIST) for m in form.finditer(text, start, end)}
        for at, match in lists.items():
            if len(values := match["values"].split(",")) > 1:
                introduced = lead_in(text, match.start()) + text[match.start() : at]
                found.append(AnswerListing(at, match.end(), introduced, list(enumerate(values)), unnamed=True))
    return sorted(found, key=lambda listing: listing.start)


@dataclass(frozen=True)
class _NamedLine:
    start: int
    end: int
    name: str
    value: str
    note: str


def _runs_of_lines(text: str, start: int, end: int, market: Market) -> Iterator[AnswerListing]:
    """Lines that each name an option or a quantile. One remark between two of them does not end their run."""
    run: list[_NamedLine] = []
    remarks: list[str] = []
    for written in _LINE.finditer(text, start, end):
        if (line := _named_value(written[0], written.start(), market)) is None:
            remarks.append(written[0].strip().strip("*_"))
            continue
        apart = len(remarks) > 1 or any(r.endswith(":") or r.startswith("#") or _has_a_number(r) for r in remarks)
        if run and (apart or not _goes_on(run, line, market)):
            yield _listing(text, run, market)
            run = []
        run.append(line)
        remarks = []
    if run:
        yield _listing(text, run, market)


def _goes_on(run: list[_NamedLine], line: _NamedLine, market: Market) -> bool:
    """A name's second mention starts another list, and so does another way of naming quantiles."""
    names = [plain_text(other.name) for other in (*run, line)]
    forms = {re.sub(r"[\d.]+(?:st|nd|rd|th)?", "0", name) for name in names if re.search(r"\d", name)}
    return names[-1] not in names[:-1] and (market.question_type == "choice" or len(forms) < 2)


def _listing(text: str, run: list[_NamedLine], market: Market) -> AnswerListing:
    # A note that every value has is its unit.
    is_a_unit = len(run) > 1 and len({line.note for line in run}) == 1
    pairs = [(line.name, _without_note(line, is_a_unit, market)) for line in run]
    above = text[max(0, run[0].start - 300) : run[0].start].rstrip().rpartition("\n")[2].replace("**", "")
    unread = market.question_type != "choice" and not above.endswith(":") and not _named_value(above, 0, market)
    lost = unread and _ABOUT_A_QUANTILE.fullmatch(above)
    doubt = f"the line {above[:60]!r} may be one of the quantiles" if lost else ""
    return AnswerListing(run[0].start, run[-1].end, lead_in(text, run[0].start), pairs, structured=False, doubt=doubt)


def _without_note(line: _NamedLine, is_a_unit: bool, market: Market) -> str:
    """The value, with its note left on if that may change its meaning. The check then takes only the right unit."""
    if line.note and (is_a_unit or _UNIT.fullmatch(line.note) or _TAKES_BACK.search(line.note)):
        return f"{line.value} ({line.note})"
    return line.value


def _named_value(written: str, position: int, market: Market) -> _NamedLine | None:
    line = written.replace("**", "").replace("\uff1a", ":").strip()
    bullet = _BULLET.match(line)
    # An option may hold a colon, and so may a time or a note. The longest name comes first.
    for colon in reversed(list(islice(re.finditer("[:=]", line), _MOST_COLONS))):
        value = line[colon.end() :].strip().rstrip(",")
        for start in (0, bullet.end() if bullet else 0):
            name = line[start : colon.start()].strip().strip("\"'`")
            if market.question_type != "choice" and (twice := _TWO_NAMES.fullmatch(name)):
                name = twice[1] if names_a_quantile(twice[1]) and names_a_quantile(twice[2]) else name
            if _is_a_name(name, market) and re.search(r"\d", value):
                noted = _NOTE.fullmatch(value)
                value, note = (noted["value"], noted["within"] or noted["after"] or "") if noted else (value, "")
                return _NamedLine(position, position + len(written), name, value, note.strip())
    return None
