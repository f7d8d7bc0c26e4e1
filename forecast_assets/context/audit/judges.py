"""The two questions put to a model. An answer that the text does not support is refused."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel, StrictBool, ValidationError

from forecast_assets.context.audit.dates import decisive_days
from forecast_assets.context.audit.texts import AuditText, LeakFlags, MarketWording
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_json
from forecast_assets.utils.clock import as_utc, start_of
from forecast_assets.utils.hashing import digest

_PROMPTS = Environment(loader=PackageLoader(__package__, "prompts"), undefined=StrictUndefined, trim_blocks=True)
_MOST_QUESTIONS, _ANSWER_TOKENS, _LONGEST_PART, _OVERLAP = 12, 400, 40_000, 300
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


async def judge_text(model: Model, given: AuditText) -> LeakFlags:
    """Both flags and their passages. A text longer than the model's window is read in parts."""
    about = {"wordings": given.wordings[:_MOST_QUESTIONS], "captured_at": given.saved_at}
    # Three characters to a token is cautious for English.
    window = 3 * (model.context_tokens - _ANSWER_TOKENS) if model.context_tokens else _LONGEST_PART
    room = min(max(window - len(_prompt("snapshot", text="", fence="", **about)), 2 * _OVERLAP), _LONGEST_PART)
    outcome = odds = None
    for start in range(0, max(len(given.text) - _OVERLAP, 1), room - _OVERLAP):
        part = given.text[start : start + room]
        # The text cannot hold its own hash, so it cannot close the fence.
        verdict = await _ask(model, _FlagsReply, "snapshot", text=part, fence=digest(part, length=8), **about)
        outcome = outcome or _passage(verdict.states_outcome, verdict.evidence, part)
        odds = odds or _passage(verdict.quotes_odds, verdict.odds_evidence, part)
    return LeakFlags(bool(outcome), outcome, bool(odds), odds)


async def judge_result_time(model: Model, given: AuditText) -> ResultTime:
    """When the result was due. A day that the wording does not name could only come from knowing what happened."""
    (wording,) = given.wordings
    answer = await _ask(model, _ResultTimeReply, "result_time", wording=wording)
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


async def _ask(model: Model, shape: type[Answer], name: str, **values: Any) -> Answer:
    fields = shape.model_json_schema()["properties"]
    properties = {field: {k: v for k, v in about.items() if k != "default"} for field, about in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(fields), "additionalProperties": False}
    reply = await model.ask(_prompt(name, **values), max_tokens=_ANSWER_TOKENS, schema=schema, step=name)
    try:
        return shape.model_validate(read_json(reply))
    except ValidationError:
        raise CallFailure("unreadable", f"the reply is not a verdict: {reply.text[:200]}") from None


def _passage(raised: bool, quoted: str | None, text: str) -> str | None:
    if not raised:
        return None
    if not (letters := _letters(quoted or "")) or letters not in _letters(text):
        raise CallFailure("unsupported", "the passage given as evidence is not in the text")
    return quoted


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
