"""Finding the probabilities of options, or the quantiles, that a text states. Every doubt ends in a failure."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from forecast_assets.llm.parsing.listings import AnswerListing, listings_in
from forecast_assets.llm.parsing.reply_parts import FINAL, SAYS_FINAL, is_anothers, lead_in
from forecast_assets.questions.answers import (
    InvalidAnswer,
    checked_answer,
    plain_text,
    quantile_levels,
    quantile_pairs,
    quantile_value,
)
from forecast_assets.questions.case import Forecast, Market
from forecast_assets.questions.numeric_range import as_number

_SAYS_ANSWER = re.compile(rf"\b(?:{FINAL}|answer|forecast|prediction|distribution)\b", re.IGNORECASE)
_SAYS_QUANTILES = re.compile(r"quantile|percentile|quartile|median|^[pq][ _]?[\d.]|\d(?:st|nd|rd|th)$", re.IGNORECASE)
_SAYS_RANKED = re.compile(
    r"\b(?:(?:de|a)scending|alphabetical(?:ly)?|reversed? order|ranked|sorted|(?:most|least) likely (?:first|to least)"
    r"|order of (?:likelihood|probability))\b"
)
_SAYS_SCALE = re.compile(r"(?:\bin |\(|\bunits?\W{1,5})(?:\W?\w{0,3} )?(thousand|million|billion|trillion)s?\b")
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}


def stated_answer(text: str, market: Market) -> Forecast:
    """The last listing, unless an earlier one leaves a doubt about it."""
    if not (listings := listings_in(text, market)):
        wanted = "probability for each option" if market.question_type == "choice" else "quantiles"
        raise InvalidAnswer(f"the reply states no {wanted}")
    if len(listings) > 1 and _only_remarks_on(listings[-1], listings[-2], market):
        listings = listings[:-1]
    *earlier, last = listings
    answer = _checked(last, market)
    # A sentence may stand between a heading and its list.
    line_above = text.rfind("\n", 0, len(text[: text.rfind("\n", 0, last.start) + 1].rstrip())) + 1
    anothers = is_anothers(last.lead_in) or (
        line_above >= max((other.end for other in earlier), default=0) and is_anothers(lead_in(text, line_above))
    )
    for other in earlier:
        if not _agrees(other, answer, market, strictly=anothers) and (anothers or not _overrules(last, other, answer)):
            raise InvalidAnswer("the reply gives two different answers")
    if answer.quantiles:
        _refuse_a_summary(earlier, answer.quantiles, market)
    if last.unnamed:
        _refuse_another_order(text, listings, answer, market)
    if market.question_type == "numeric":
        _refuse_another_scale(text, answer, market)
    return answer


def _checked(listing: AnswerListing, market: Market) -> Forecast:
    if listing.doubt:
        raise InvalidAnswer(listing.doubt)
    answer = checked_answer(market, [value for _, value in listing.pairs] if listing.unnamed else listing)
    if market.question_type == "numeric":
        _refuse_chances(listing, answer, market)
    return answer


def _only_remarks_on(last: AnswerListing, whole: AnswerListing, market: Market) -> bool:
    """Whether lines such as `Median: 45 km, as last year` only repeat some quantiles of the JSON above them."""
    if market.question_type == "choice" or last.structured or last.doubt or not whole.structured:
        return False
    cut = [(name, *str(written).partition(", ")[::2]) for name, written in last.pairs]
    if any(re.search(r"\d", remark) for *_, remark in cut):
        return False
    try:
        repeated = quantile_pairs(market, [(name, value) for name, value, _ in cut])
        return repeated < quantile_pairs(market, whole.pairs)
    except InvalidAnswer:
        return False


def _overrules(last: AnswerListing, other: AnswerListing, answer: Forecast) -> bool:
    """Whether the reply shows that an earlier listing is only a part of its working."""
    if other.start == last.start:
        return False
    # Lines that no heading calls the answer, or with one side of a distribution, may go on from the earlier ones.
    levels = list(answer.quantiles or ())
    headed = _SAYS_ANSWER.search(last.lead_in) or _SAYS_QUANTILES.search(last.lead_in)
    if levels and not last.structured and not (headed and min(levels) < 0.5 < max(levels)):
        return False
    if SAYS_FINAL.search(last.lead_in) or is_anothers(other.lead_in):
        return True
    return not other.structured and (last.structured or bool(_SAYS_ANSWER.search(last.lead_in)))


def _agrees(other: AnswerListing, answer: Forecast, market: Market, strictly: bool = False) -> bool:
    """Whether an earlier listing says nothing that the answer does not. `strictly`, it must be readable too."""
    try:
        if answer.quantiles:
            stated = {(level, as_number(value)) for level, value in answer.quantiles.items()}
            return quantile_pairs(market, other.pairs) <= stated
        return _rounded(_checked(other, market)) == _rounded(answer)
    except InvalidAnswer:
        # The sum shows that a choice is whole. Nothing shows that no quantile was lost.
        return not (answer.quantiles or strictly)


def _rounded(answer: Forecast) -> list[float]:
    return [round(share, 9) for share in (answer.probabilities or {}).values()]


def _refuse_a_summary(earlier: list[AnswerListing], quantiles: Mapping[float, Any], market: Market) -> None:
    """A list that repeats some of the earlier quantiles, and changes none, is not the whole answer."""
    named: set[float] = set()
    repeated: set[float] = set()
    for listing in earlier:
        with suppress(InvalidAnswer):
            levels = quantile_levels([name for name, _ in listing.pairs])
            named.update(levels)
            for level, (_, written) in zip(levels, listing.pairs, strict=True):
                if level in quantiles and _may_be(written, quantiles[level], market):
                    repeated.add(level)
    if named > repeated == quantiles.keys():
        raise InvalidAnswer("the reply ends with only some of its quantiles")


def _may_be(written: Any, value: Any, market: Market) -> bool:
    try:
        return quantile_value(market, written) == as_number(value)
    except InvalidAnswer:
        return True


def _refuse_chances(listing: AnswerListing, answer: Forecast, market: Market) -> None:
    """`4%: 55%` may give an outcome its chance. It is a quantile if the reply says so, or it can be nothing else."""
    names = [str(name) for name, _ in listing.pairs]
    if any(map(_SAYS_QUANTILES.search, [listing.lead_in, *names])):
        return
    quantiles = answer.quantiles or {}
    values = list(map(as_number, quantiles.values()))
    scale, width = market.scale, market.scale.high - market.scale.low
    numbers = [float(found[0]) for name in names if (found := re.search(r"\d*\.?\d+", name))]
    like_outcomes = all(scale.low - width / 2 <= number <= scale.high + width / 2 for number in numbers)
    like_chances = (
        all("%" in str(value) for _, value in listing.pairs)
        or all(0 <= value <= 1 for value in values)
        or (len(values) > 2 and abs(sum(values) - 100) <= 2)
    )
    if (like_outcomes and like_chances) or not min(quantiles) <= 0.5 <= max(quantiles):
        raise InvalidAnswer("the reply does not say that these are quantiles, and they may be chances of outcomes")


def _refuse_another_scale(text: str, answer: Forecast, market: Market) -> None:
    """Where the reply speaks of millions, values that would fit the range as millions may be meant so."""
    largest = max(abs(as_number(value)) for value in (answer.quantiles or {}).values())
    most = max(abs(market.scale.low), abs(market.scale.high))
    for word in set(_SAYS_SCALE.findall(plain_text(text))):
        if 0 < largest * _SCALES[word] <= 3 * most and word not in market.unit.lower():
            raise InvalidAnswer(f"the values seem to be in {word}s, which is the wrong unit")


def _refuse_another_order(text: str, listings: list[AnswerListing], answer: Forecast, market: Market) -> None:
    """A list without names is in the order of the question, unless the reply may have an order of its own."""
    *earlier, last = listings
    options = [plain_text(option) for option in market.options]
    *above, own_line = text[: last.start].split("\n")
    above = [line for line in above if line.strip()]
    near = plain_text(" ".join([*above[-len(options) - 1 :], own_line, text[last.start :]]))
    name = rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(options, key=len, reverse=True)))})(?!\w)"
    orders = [
        re.findall(name, run[0])
        for words in (near, *(plain_text(line) for line in above if "order" in line.lower()))
        for run in re.finditer(rf"{name}(?:(?:\W|\band\b|\bthen\b|\b\d{{1,2}}[.)]){{1,12}}?{name})+", words)
    ]
    orders += [[plain_text(str(n)) for n, _ in other.pairs] for other in earlier if not _agrees(other, answer, market)]
    shares = dict(zip(options, _rounded(answer), strict=True))
    # Values that fall may follow a ranking, which words around the list give by the order of their mentions.
    if list(shares.values()) == sorted(shares.values(), reverse=True):
        orders.append(list(dict.fromkeys(re.findall(name, near))))
    stated = re.findall(rf"({name})(?:(?!{name})[^\d.\[]){{1,24}}(\d*\.?\d+)", near)
    swapped = any(_is_anothers_share(float(number), shares[option], shares.values()) for option, number in stated)
    ranked = _SAYS_RANKED.search(plain_text(f"{last.lead_in} {text[last.end :]}"))
    if ranked or swapped or any(order != options and sorted(order) == sorted(options) for order in orders):
        raise InvalidAnswer("the reply has its own order of the options, and its list of probabilities has no names")


def _is_anothers_share(number: float, own: float, shares: Iterable[float]) -> bool:
    named = [share for share in shares if min(abs(number - share), abs(number / 100 - share)) < 0.002]
    return bool(named) and own not in named
