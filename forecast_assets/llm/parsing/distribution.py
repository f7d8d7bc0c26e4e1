"""Reading the answer to a question of any type. As with a probability, every doubt ends in a failure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from forecast_assets.answers import InvalidAnswer, checked_answer, option_named, same_unit
from forecast_assets.case import Case, Forecast, Market
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Reply
from forecast_assets.llm.parsing.probability import plain_key
from forecast_assets.llm.parsing.readers import declined, read_json, read_probability, read_reasoning, read_text
from forecast_assets.llm.parsing.reply_parts import json_spans

_ANSWER_KEYS = ("probabilities", "quantiles", "percentiles")
_WRAPPER_KEYS = ("answer", "finalanswer", "forecast", "prediction", "result")
_NAME_KEYS, _VALUE_KEYS = ("option", "name", "quantile", "percentile"), ("probability", "value")
_BULLET = re.compile(r"(?:[-*•]|\d{1,2}[.)]) +")
_LEVEL = re.compile(
    r"(?:percentile|quantile|p|q)[ _]?[\d.]+|0\.\d+|[\d.]+ ?%|\d+(?:st|nd|rd|th) percentile", re.IGNORECASE
)


@dataclass(frozen=True)
class _Pairs:
    """Names and values as they were listed. A dict would hide a name that is given twice."""

    pairs: list[tuple[Any, Any]]

    def items(self) -> list[tuple[Any, Any]]:
        return self.pairs


def read_answer(reply: Reply | str, case: Case) -> Forecast:
    """The checked answer and the reasoning in a reply to a case of any type.

    Options or quantiles stand in the reply's last JSON, or else in closing lines of the form `name: value`.
    """
    if case.question_type == "binary":
        return Forecast(read_probability(reply), read_reasoning(reply))
    text = read_text(reply)
    end_of_json = max((span.end for span in json_spans(text) if not span.flat), default=0)
    stated: list[Any] = []
    try:
        if end_of_json:
            stated.append(_in_json(read_json(reply), case.market))
        if lines := list(_closing_lines(text[end_of_json:], case.market)):
            stated.append(_Pairs(lines[::-1]))
        answers = [checked_answer(case.market, answer) for answer in stated]
    except InvalidAnswer as error:
        raise declined(text) or CallFailure("unreadable", str(error)) from None
    if not answers:
        wanted = "probability for each option" if case.question_type == "choice" else "quantiles"
        raise declined(text) or CallFailure("unreadable", f"the reply states no {wanted}")
    if answers[0] != answers[-1]:
        raise CallFailure("unreadable", "the reply gives two different answers")
    return replace(answers[0], reasoning=read_reasoning(reply))


def _in_json(value: Any, market: Market) -> Any:
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return _Pairs([(_field(item, _NAME_KEYS), _field(item, _VALUE_KEYS)) for item in value])
    if not isinstance(value, dict):
        return value
    unit = _field(value, ("unit", "units"))
    if market.question_type == "numeric" and market.unit and unit and not same_unit(str(unit), market.unit):
        raise InvalidAnswer(f"the answer is in {str(unit)[:40]!r}, not in the unit {market.unit!r}")
    inner = _field(value, _ANSWER_KEYS) or _field(value, _WRAPPER_KEYS)
    return _in_json(inner, market) if isinstance(inner, dict | list) else value


def _field(members: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((value for key, value in members.items() if plain_key(key) in names), None)


def _closing_lines(text: str, market: Market) -> Iterator[tuple[str, str]]:
    """The last run of lines that each name an option or a quantile, backwards. No later line may hold a number."""
    started = False
    for line in reversed(text.replace("**", "").splitlines()):
        if pair := _named_value(line.strip(), market):
            started = True
            yield pair
        elif line.strip() and (started or re.search(r"\d", line)):
            return


def _named_value(line: str, market: Market) -> tuple[str, str] | None:
    # An option may hold a colon, and so may a time.
    choice = market.question_type == "choice"
    name, colon, value = line.rpartition(":") if choice else line.partition(":")
    bullet = _BULLET.match(name)
    for written in (name, name[bullet.end() :] if bullet else name) if colon else ():
        label = written.strip().strip("\"'`")
        if option_named(market.options, label) if choice else _LEVEL.fullmatch(label):
            return label, value.strip().rstrip(",")
    return None
