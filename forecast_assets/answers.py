"""Checks and normalises an answer to a question of any type, whoever gave it: a model, a function, a bot or a file."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from forecast_assets.case import Forecast, Market
from forecast_assets.distributions import cdf_from_quantiles, within_bounds
from forecast_assets.scale import BINS, as_date, as_number
from forecast_assets.utils.clock import as_utc, start_of

# The quantiles that prompts ask for. Any two or more are accepted.
QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
# Each probability may have been rounded to a whole percent.
_ROUNDING_PER_OPTION, _LEAST_ROUNDING, _MOST_ROUNDING = 0.005, 0.02, 0.05
# An answer this many times too large or too small for the range is taken to be in another unit.
_WRONG_UNIT_FACTOR = 20
_NUMBER = r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_AMOUNT = re.compile(rf"(?P<sign>-?)(?P<before>[$€£¥]?)\s*(?P<number>{_NUMBER})\s*(?P<after>[^\d\s.,].*)?")
_LEVEL = re.compile(
    r"(?P<before>p|q|percentile|quantile)?[ _]?(?P<number>\d*\.?\d+)\s*(?P<after>%|(?:st|nd|rd|th)?(?: percentile)?)"
)
_UNIT_WORDS = {"%": "percent", "pct": "percent", "$": "usd", "dollar": "usd", "€": "eur", "euro": "eur", "£": "gbp"}


class InvalidAnswer(ValueError):
    """The answer does not fit its question. The message says how."""


def checked_answer(market: Market, answer: Any) -> Forecast:
    """The answer as a `Forecast` that is ready to store. Raises `InvalidAnswer` if it does not fit the question.

    A binary question takes a probability. A choice takes a probability per option, by name or in order. A numeric or
    date question takes a mapping from quantile to value. Inside a `Forecast`, its other fields are kept.
    """
    if not isinstance(answer, Forecast):
        field = {"binary": "probability", "choice": "probabilities"}.get(market.question_type, "quantiles")
        if answer is None:
            raise InvalidAnswer(f"a {market.question_type} question needs `{field}`")
        answer = Forecast(**{field: _probability(answer) if field == "probability" else answer})  # type: ignore[arg-type]
    blank = replace(answer, probability=0.0, probabilities=None, quantiles=None, cdf=None)
    if market.question_type == "binary":
        if answer.probability is None:
            raise InvalidAnswer("a binary question needs `probability`")
        return replace(blank, probability=float(answer.probability))
    if market.question_type == "choice":
        return replace(blank, probability=None, probabilities=_probabilities(market, answer.probabilities))
    if answer.quantiles is None and answer.cdf is not None:
        return replace(blank, probability=None, cdf=_cdf(market, answer.cdf))
    quantiles = _quantiles(market, answer.quantiles)
    cdf = cdf_from_quantiles(market.scale, list(quantiles), [as_number(value) for value in quantiles.values()])
    return replace(blank, probability=None, quantiles=quantiles, cdf=tuple(cdf.tolist()))


def answer_as_json(forecast: Forecast) -> dict[str, Any]:
    """A checked answer in the form that `checked_answer` reads again."""
    if forecast.probabilities is not None:
        return {"probabilities": dict(forecast.probabilities)}
    if forecast.quantiles is not None:
        pairs = forecast.quantiles.items()
        return {
            "quantiles": {f"{q:g}": value.isoformat() if isinstance(value, datetime) else value for q, value in pairs}
        }
    return {"probability": forecast.probability} if forecast.cdf is None else {"cdf": list(forecast.cdf)}


def option_named(options: Sequence[str], name: object) -> str | None:
    """The option with that name. Case, spacing and the style of dashes and quotes count only to tell two apart."""
    if name in options:
        return str(name)
    found = [option for option in options if _plain(option) == _plain(str(name))]
    return found[0] if len(found) == 1 else None


def same_unit(given: str, unit: str) -> bool:
    """Whether two units are one, whatever the case, plurals, word order or symbols."""
    return _unit_words(given) == _unit_words(unit)


def _probabilities(market: Market, given: Any) -> dict[str, float]:
    options = market.options
    if isinstance(given, Iterable) and not hasattr(given, "items") and not isinstance(given, str):
        if len(listed := list(given)) != len(options):
            raise InvalidAnswer(f"there are {len(options)} options, and {len(listed)} probabilities")
        given = dict(zip(options, listed, strict=True))
    if not hasattr(given, "items"):
        raise InvalidAnswer("a choice question needs `probabilities`, one for each option")
    found: dict[str, float] = {}
    for name, value in given.items():
        if (option := option_named(options, name)) is None:
            raise InvalidAnswer(f"{_quoted(name)} is not one of the options")
        if option in found:
            raise InvalidAnswer(f"the option {_quoted(option)} is given twice")
        found[option] = _probability(value)
    if missing := [option for option in options if option not in found]:
        raise InvalidAnswer(f"the option {_quoted(missing[0])} has no probability")
    total = math.fsum(found.values())
    if abs(total - 1) > min(max(_ROUNDING_PER_OPTION * len(options), _LEAST_ROUNDING), _MOST_ROUNDING) + 1e-9:
        raise InvalidAnswer(f"the probabilities sum to {total:.4g}, not 1")
    # Left alone if it is normalised already, so that checking an answer twice changes nothing.
    return {option: found[option] / (total if abs(total - 1) > 1e-12 else 1) for option in options}


def _probability(value: Any) -> float:
    number = _finite(value)
    if isinstance(value, str) and re.fullmatch(rf"{_NUMBER}\s*%?", text := value.strip()) and "," not in text:
        number = float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    if number is None or not 0 <= number <= 1:
        raise InvalidAnswer(f"a probability lies between 0 and 1, not {_quoted(value)}")
    return number


def _quantiles(market: Market, given: Any) -> dict[float, float | datetime]:
    if not hasattr(given, "items") or len(pairs := list(given.items())) < 2:
        raise InvalidAnswer(f"a {market.question_type} question needs `quantiles`: two or more, each with its value")
    levels = _levels([level for level, _ in pairs])
    values = [_date(value) if market.question_type == "date" else _amount(value, market.unit) for _, value in pairs]
    ordered = sorted(zip(levels, values, strict=True))
    for (level, value), (higher, next_value) in pairwise(ordered):
        if level == higher:
            raise InvalidAnswer(f"the {level:g} quantile is given twice")
        if next_value < value:
            raise InvalidAnswer(f"the quantiles decrease from {level:g} to {higher:g}")
    if market.question_type == "date":
        return {level: as_date(value) for level, value in ordered}
    _refuse_wrong_size(market, values)
    return dict(ordered)


def _levels(given: Sequence[Any]) -> list[float]:
    """0.05, or else 5, "5%" or "p5". If any is above 1, all are percentages."""
    numbers, marked = [], []
    for level in given:
        found = _LEVEL.fullmatch(level.strip().lower()) if isinstance(level, str) else None
        number = float(found["number"]) if found else _finite(level)
        if number is None or not 0 <= number <= 100:
            raise InvalidAnswer(f"{_quoted(level)} is not a quantile, such as 0.05")
        numbers.append(number)
        marked.append(bool(found and (found["after"] or found["before"] == "percentile")))
    percent = max(numbers) > 1
    return [round(n / 100, 12) if percent or mark else n for n, mark in zip(numbers, marked, strict=True)]


def _amount(value: Any, unit: str) -> float:
    number = _finite(value)
    if isinstance(value, str) and (found := _AMOUNT.fullmatch(value.strip().replace("\N{MINUS SIGN}", "-"))):
        written = f"{found['before']} {found['after'] or ''}".strip()
        if written and not same_unit(written, unit):
            raise InvalidAnswer(
                f"{_quoted(value)} is not {f'in the unit {_quoted(unit)}' if unit else 'a plain number'}"
            )
        number = _finite(float(found["number"].replace(",", "")) * (-1 if found["sign"] else 1))
    if number is None:
        raise InvalidAnswer(f"{_quoted(value)} is not a number")
    return number


def _date(value: Any) -> float:
    """A date with no time is the start of its day, and a time with no zone is UTC."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if isinstance(moment, date):
            seconds = as_number(as_utc(moment) if isinstance(moment, datetime) else start_of(moment))
            return as_number(as_date(seconds))
    raise InvalidAnswer(f"{_quoted(value)} is not a date, such as 2027-03-01")


def _refuse_wrong_size(market: Market, values: Sequence[float]) -> None:
    """Millions given as units, or a percentage as a fraction. Scoring that would measure the slip, not the belief."""
    scale, sizes = market.scale, [abs(value) for value in values]
    least = 0 if scale.low <= 0 <= scale.high else min(abs(scale.low), abs(scale.high))
    most = max(abs(scale.low), abs(scale.high))
    if min(sizes) > most * _WRONG_UNIT_FACTOR or 0 < max(sizes) < least / _WRONG_UNIT_FACTOR:
        raise InvalidAnswer(
            f"values from {min(values):g} to {max(values):g} seem to be in the wrong unit: "
            f"the range is {scale.low:g} to {scale.high:g} {market.unit}".strip()
        )


def _cdf(market: Market, given: Any) -> tuple[float, ...]:
    points = [_finite(point) for point in given] if isinstance(given, Iterable) else []
    if len(points) != BINS + 1 or any(point is None or not -1e-9 <= point <= 1 + 1e-9 for point in points):
        raise InvalidAnswer(f"a CDF is {BINS + 1} numbers between 0 and 1")
    cdf = np.array(points, dtype=float)
    if (np.diff(cdf) < -1e-9).any():
        raise InvalidAnswer("the CDF decreases")
    return tuple(within_bounds(market.scale, np.maximum.accumulate(cdf)).tolist())


def _finite(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return None
    with suppress(OverflowError, ValueError):
        return float(value) if math.isfinite(value) else None
    return None


def _plain(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold()
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", re.sub(r"[\u2018\u2019]", "'", re.sub(r"[\u201c\u201d]", '"', text)))
    return " ".join(text.split())


def _unit_words(unit: str) -> list[str]:
    words = (word.removesuffix("s") if len(word) > 2 else word for word in re.findall(r"\w+|[^\w\s().,]", _plain(unit)))
    return sorted(_UNIT_WORDS.get(word, word) for word in words if word != "of")


def _quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def pooled(market: Market, forecasts: Sequence[Forecast]) -> Forecast:
    """The mean of checked answers: of each option's probability, or of the CDFs. The first lends its other fields."""
    first = forecasts[0]
    if market.question_type == "choice":
        shares: list[Mapping[str, float]] = [forecast.probabilities or {} for forecast in forecasts]
        mean = {option: math.fsum(share[option] for share in shares) / len(shares) for option in market.options}
        return checked_answer(market, replace(first, probabilities=mean))
    cdf = np.mean([forecast.cdf or () for forecast in forecasts], axis=0)
    return checked_answer(market, replace(first, quantiles=None, cdf=cdf.tolist()))
