"""The two questions put to a model. An answer that the text does not support is refused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel, StrictBool, ValidationError

from forecast_assets.leaks.dates import decisive_days
from forecast_assets.leaks.texts import AuditText, LeakFlags, MarketWording
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_json
from forecast_assets.utils.clock import as_utc, start_of
from forecast_assets.utils.hashing import digest

_PROMPTS = Environment(loader=PackageLoader(__package__, "prompts"), undefined=StrictUndefined, trim_blocks=True)
_ANSWER_TOKENS, _LONGEST_PART, _OVERLAP = 400, 40_000, 300
# The characters of one question, as the prompt cuts it, and of all that one call shows.
_LONGEST_QUESTION, _ROOM_FOR_QUESTIONS = 400, 4800
# Several texts share a call, and so its instructions and questions. One unusable reply loses them all.
MOST_TEXTS, _LONGEST_GROUP, _TOKENS_PER_VERDICT = 8, 16_000, 120
# Cautious for English.
_CHARACTERS_PER_TOKEN = 3
# The characters that a text's fence and its verdict take of the window.
_AROUND_A_TEXT = 100 + _CHARACTERS_PER_TOKEN * _TOKENS_PER_VERDICT
# A named day is local, so in UTC it may begin or end up to 14 hours earlier or later.
_BEFORE_DAY, _AFTER_DAY = timedelta(hours=14), timedelta(hours=38)
Answer = TypeVar("Answer", bound=BaseModel)


@dataclass(frozen=True)
class ResultTime:
    public_at: datetime | None
    reasoning: str | None


class _FlagsReply(BaseModel):
    states_outcome: StrictBool
    evidence: str | None = None
    quotes_odds: StrictBool
    odds_evidence: str | None = None


class _ResultTimeReply(BaseModel):
    reason: str | None = None
    public_at: str | None


def calls_for(texts: Sequence[AuditText], window: int | None) -> Iterator[slice]:
    """Which texts go into one call: neighbours that are about the same questions, as many as fit."""
    start = size = room = 0
    for place, given in enumerate(texts):
        needed = len(given.text) + _AROUND_A_TEXT
        if place and (given.wordings != texts[start].wordings or place - start == MOST_TEXTS or size + needed > room):
            yield slice(start, place)
            start, size = place, 0
        if place == start:
            room = min(_room(given, window), _LONGEST_GROUP)
        size += needed
    if texts:
        yield slice(start, len(texts))


def leaks_prompts(texts: Sequence[AuditText]) -> list[str]:
    """One, or more for an event with many questions, since a text is cleared only of those that the judge saw."""
    wordings, keyed = texts[0].wordings, dict(zip(_keys(texts), texts, strict=True))
    step = _ROOM_FOR_QUESTIONS // min(max(len(wording.question) for wording in wordings) + 1, _LONGEST_QUESTION)
    # No text can hold a hash of them all, so none can close its fence.
    fence = digest([given.text for given in texts], length=8)
    return [
        _prompt("leaks", texts=keyed, fence=fence, wordings=wordings[start : start + step])
        for start in range(0, len(wordings), step)
    ]


async def judge_texts(model: Model, texts: Sequence[AuditText]) -> list[LeakFlags | CallFailure]:
    """For each of one call's texts, both flags or why it has none. One longer than the window is read in parts."""
    parts = [texts]
    if len(texts) == 1:
        (given,), room = texts, _room(texts[0], model.context_tokens)
        starts = range(0, max(len(given.text) - _OVERLAP, 1), room - _OVERLAP)
        parts = [[replace(given, text=given.text[start : start + room])] for start in starts]
    calls, readings = [(part, prompt) for part in parts for prompt in leaks_prompts(part)], []
    for part, prompt in calls:
        readings.append(await _flags_of(model, part, prompt))
        if all(isinstance(reading, CallFailure) for reading in readings[-1]):
            break  # No further call could give any of them a verdict.
    return [_combined(own) for own in zip(*readings, strict=True)]


async def judge_result_times(model: Model, texts: Sequence[AuditText]) -> list[ResultTime]:
    return [await _result_time(model, given) for given in texts]


def _combined(readings: Sequence[LeakFlags | CallFailure]) -> LeakFlags | CallFailure:
    outcome = odds = None
    for reading in readings:
        if isinstance(reading, CallFailure):
            return reading
        outcome, odds = outcome or reading.evidence, odds or reading.odds_evidence
    return LeakFlags(bool(outcome), outcome, bool(odds), odds)


def _room(given: AuditText, window: int | None) -> int:
    """How many characters of text a call about these questions can take."""
    if not window:
        return _LONGEST_PART
    left = _CHARACTERS_PER_TOKEN * (window - _ANSWER_TOKENS) - max(map(len, leaks_prompts([replace(given, text="")])))
    return min(max(left, 2 * _OVERLAP), _LONGEST_PART)


def _keys(texts: Sequence[AuditText]) -> list[str]:
    return [f"text_{number}" for number in range(1, len(texts) + 1)]


async def _flags_of(model: Model, texts: Sequence[AuditText], prompt: str) -> list[LeakFlags | CallFailure]:
    # An object and not a list, since every provider can require keys, and not all can require a length.
    schema = _object(dict.fromkeys(_keys(texts), _schema_of(_FlagsReply)))
    most = _ANSWER_TOKENS + _TOKENS_PER_VERDICT * (len(texts) - 1)
    reply = read_json(await model.ask(prompt, max_tokens=most, schema=schema, step="leaks"))
    found: list[LeakFlags | CallFailure] = []
    for key, given in zip(_keys(texts), texts, strict=True):
        try:
            verdict = _validated(_FlagsReply, reply.get(key, reply) if isinstance(reply, dict) else reply)
            if len(texts) > 1 and key not in reply:
                raise CallFailure("unreadable", "the reply does not say which text its verdict is about")
            outcome = _passage(verdict.states_outcome, verdict.evidence, given.text)
            odds = _passage(verdict.quotes_odds, verdict.odds_evidence, given.text)
            found.append(LeakFlags(bool(outcome), outcome, bool(odds), odds))
        except CallFailure as failure:
            found.append(failure)
    return found


async def _result_time(model: Model, given: AuditText) -> ResultTime:
    """When the result was due. A day that the wording does not name could only come from knowing what happened."""
    (wording,) = given.wordings
    prompt, schema = _prompt("result_time", wording=wording), _schema_of(_ResultTimeReply)
    reply = await model.ask(prompt, max_tokens=_ANSWER_TOKENS, schema=schema, step="result_time")
    answer = _validated(_ResultTimeReply, read_json(reply))
    if answer.public_at is None:
        return ResultTime(None, answer.reason)
    try:
        public_at = as_utc(datetime.fromisoformat(answer.public_at))
    except (ValueError, OverflowError):
        raise CallFailure("unreadable", f"{answer.public_at[:40]!r} is not a time") from None
    if not any(-_BEFORE_DAY <= public_at - day <= _AFTER_DAY for day in _named_days(wording, given.saved_at)):
        raise CallFailure("unsupported", f"the wording does not name {public_at:%Y-%m-%d}")
    return ResultTime(public_at, answer.reason)


def _named_days(wording: MarketWording, worded_at: datetime) -> list[datetime]:
    text = "\n".join(filter(None, (wording.title, wording.question, wording.rules)))
    days = decisive_days(text, (wording.close_at or worded_at).date())
    return [start_of(day) for day in (*days, *([wording.close_at.date()] if wording.close_at else []))]


def _prompt(name: str, **values: Any) -> str:
    return _PROMPTS.get_template(f"{name}.jinja").render(values)


def _schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    fields = shape.model_json_schema()["properties"]
    return _object({field: {k: v for k, v in about.items() if k != "default"} for field, about in fields.items()})


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _validated(shape: type[Answer], given: object) -> Answer:
    try:
        return shape.model_validate(given)
    except ValidationError:
        raise CallFailure("unreadable", f"the reply is not a verdict: {str(given)[:200]}") from None


def _passage(raised: bool, quoted: str | None, text: str) -> str | None:
    if not raised:
        return None
    if not (letters := _letters(quoted or "")) or letters not in _letters(text):
        raise CallFailure("unsupported", "the passage given as evidence is not in the text")
    return quoted


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
