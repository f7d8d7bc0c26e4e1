"""A model as a judge: the two questions put to it, and how it reads many texts at once under caps.

An answer that the text does not support is refused.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel, StrictBool, ValidationError

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import call_rows, open_gateway, record_calls
from forecast_assets.leaks.dates import decisive_days
from forecast_assets.leaks.texts import AuditText, Backlog, LeakFlags, UnreadText
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, CallFailure, ModelUnavailable, TransportFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_json
from forecast_assets.llm.presets import identity, resolve, searches_the_web
from forecast_assets.store.schema import Row
from forecast_assets.strategies.answer_format import object_schema
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.clock import as_utc, start_of
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import Advance, track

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
# For each text of one call, a dataclass whose fields become the verdict's columns, or a CallFailure.
JudgeQuestion = Callable[[Model, Sequence[AuditText]], Awaitable[Sequence[Any]]]
KeepVerdicts = Callable[[list[Row]], object]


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
            room = min(_room_for_text(given, window), _LONGEST_GROUP)
        size += needed
    if texts:
        yield slice(start, len(texts))


def leaks_prompts(texts: Sequence[AuditText]) -> list[str]:
    """The prompts about these texts. A large event needs several, since the judge must see each of its questions."""
    wordings, keyed = texts[0].wordings, dict(zip(_keys(texts), texts, strict=True))
    step = _ROOM_FOR_QUESTIONS // min(max(len(wording.question) for wording in wordings) + 1, _LONGEST_QUESTION)
    # No text can hold a hash of them all, so none can close its fence.
    fence = digest([given.text for given in texts], length=8)
    return [
        _PROMPTS.get_template("leaks.jinja").render(texts=keyed, fence=fence, wordings=wordings[start : start + step])
        for start in range(0, len(wordings), step)
    ]


async def judge_texts(model: Model, texts: Sequence[AuditText]) -> list[LeakFlags | CallFailure]:
    """For each of one call's texts, both flags or why it has none. One longer than the window is read in parts."""
    parts = [texts]
    if len(texts) == 1:
        (given,), room = texts, _room_for_text(texts[0], model.context_tokens)
        starts = range(0, max(len(given.text) - _OVERLAP, 1), room - _OVERLAP)
        parts = [[replace(given, text=given.text[start : start + room])] for start in starts]
    calls, readings = [(part, prompt) for part in parts for prompt in leaks_prompts(part)], []
    for part, prompt in calls:
        readings.append(await _flags_of(model, part, prompt))
        if all(isinstance(reading, CallFailure) for reading in readings[-1]):
            break  # No further call could give any of them a verdict.
    return [_combined(own) for own in zip(*readings, strict=True)]


@dataclass
class Judged:
    """`unjudged` texts got an unusable reply. `left` ones got none and wait for the next audit: `stopped` says why."""

    judged: int = 0
    unjudged: int = 0
    left: int = 0
    stopped: str | None = None


class Judge:
    """One model, which reads backlogs under the caps."""

    def __init__(self, home: Home, name: str, caps: Sequence[Cap], question: JudgeQuestion = judge_texts) -> None:
        self.home, self.name, self.question, self.caps = home, name, question, caps
        # A verdict is needed before the forecasts are scored, and a batch can take a day.
        self.settings = resolve(name, home.settings.models).model_copy(update={"batch": False})
        if searches_the_web(self.settings):
            raise ForecastError(f"`{name}` searches the web and could look up outcomes. Choose another judge.")
        # Without the prompt, so that a new release never pays again for what was judged.
        self.revision = digest(identity(self.settings))
        self.cost_usd = 0.0
        self._tally, self._halted = Judged(), False

    def read(self, backlog: Backlog, keep: KeepVerdicts, label: str) -> Judged:
        """Judge the texts, and pass each chunk's rows to `keep`."""
        self._tally = tally = Judged(stopped=self._tally.stopped if self._halted else None)
        if backlog.count and not self._halted:
            with track(label, backlog.count) as advance:
                run_to_end(self._read_all(backlog, keep, advance))
        tally.left = backlog.count - tally.judged - tally.unjudged
        return tally

    async def _read_all(self, backlog: Backlog, keep: KeepVerdicts, advance: Advance) -> None:
        async with open_gateway(self.home, self.caps, "audit") as gateway:
            try:
                model = gateway.model(self.name, self.settings)
            except ModelUnavailable as error:
                self._halt(str(error))
                return
            for chunk in backlog.chunks:
                calls = calls_for([item.given for item in chunk], model.context_tokens)
                await self._read_chunk(model, map(chunk.__getitem__, calls), keep, advance)
                if self._halted:
                    break
        self.cost_usd += gateway.spent_usd

    async def _read_chunk(
        self, shared: Model, groups: Iterator[list[UnreadText]], keep: KeepVerdicts, advance: Advance
    ) -> None:
        rows: list[Row] = []
        calls: list[Row] = []

        async def work() -> None:
            while not self._halted and (items := next(groups, None)):
                model = shared.with_own_log()
                try:
                    verdicts = await self._verdicts(model, items)
                finally:
                    calls.extend(call_rows(model, "audit"))
                call_id = model.calls[-1].reply.call_id if model.calls else None
                about = {"revision": self.revision, "model": self.name, "call_id": call_id}
                for item, verdict in zip(items, verdicts, strict=False):
                    rows.append(item.key | about | self._findings(item, verdict))
                    advance()

        try:
            await asyncio.gather(*(work() for _ in range(self.settings.concurrency)))
        finally:
            record_calls(self.home.store, calls)
            keep(rows)

    async def _verdicts(self, model: Model, items: Sequence[UnreadText]) -> Sequence[Any]:
        """A verdict or a failure for each item. Empty if the items must wait for the next audit."""
        if failed_call := next((item.failed_call for item in items if item.failed_call), None):
            model = model.for_sample(failed_call)
        try:
            return await self.question(model, [item.given for item in items])
        except TransportFailure as failure:
            self._tally.stopped = self._tally.stopped or str(failure)
        except CallFailure as failure:
            return [failure] * len(items)
        except BudgetExhausted:
            self._halt("the budget is spent")
        except ModelUnavailable as error:
            self._halt(str(error))
        return ()

    def _findings(self, item: UnreadText, verdict: Any) -> Row:
        if not isinstance(verdict, CallFailure):
            self._tally.judged += 1
            return asdict(verdict)
        self._tally.unjudged += 1
        # A judge that cannot tell does not overrule one that could.
        earlier = {"states_outcome": True, "evidence": item.earlier_evidence} if item.earlier_evidence else {}
        return {"error": f"{verdict.kind}: {verdict}"} | earlier

    def _halt(self, reason: str) -> None:
        self._halted, self._tally.stopped = True, reason


def _combined(readings: Sequence[LeakFlags | CallFailure]) -> LeakFlags | CallFailure:
    outcome = odds = None
    for reading in readings:
        if isinstance(reading, CallFailure):
            return reading
        outcome, odds = outcome or reading.evidence, odds or reading.odds_evidence
    return LeakFlags(bool(outcome), outcome, bool(odds), odds)


def _room_for_text(given: AuditText, window: int | None) -> int:
    """How many characters of text a call about these questions can take."""
    if not window:
        return _LONGEST_PART
    left = _CHARACTERS_PER_TOKEN * (window - _ANSWER_TOKENS) - max(map(len, leaks_prompts([replace(given, text="")])))
    return min(max(left, 2 * _OVERLAP), _LONGEST_PART)


def _keys(texts: Sequence[AuditText]) -> list[str]:
    return [f"text_{number}" for number in range(1, len(texts) + 1)]


async def _flags_of(model: Model, texts: Sequence[AuditText], prompt: str) -> list[LeakFlags | CallFailure]:
    # An object and not a list, since every provider can require keys, and not all can require a length.
    schema = object_schema(dict.fromkeys(_keys(texts), _schema_of(_FlagsReply)))
    most = _ANSWER_TOKENS + _TOKENS_PER_VERDICT * (len(texts) - 1)
    reply = read_json(await model.ask(prompt, max_tokens=most, schema=schema, step="leaks"))
    found: list[LeakFlags | CallFailure] = []
    for key, given in zip(_keys(texts), texts, strict=True):
        try:
            verdict = _validated(_FlagsReply, reply.get(key, reply) if isinstance(reply, dict) else reply)
            if len(texts) > 1 and key not in reply:
                raise CallFailure("unreadable", "the reply does not say which text its verdict is about")
            outcome = _checked_evidence(verdict.states_outcome, verdict.evidence, given.text)
            odds = _checked_evidence(verdict.quotes_odds, verdict.odds_evidence, given.text)
            found.append(LeakFlags(bool(outcome), outcome, bool(odds), odds))
        except CallFailure as failure:
            found.append(failure)
    return found


async def judge_result_times(model: Model, texts: Sequence[AuditText]) -> list[ResultTime]:
    return [await _result_time(model, given) for given in texts]


async def _result_time(model: Model, given: AuditText) -> ResultTime:
    """When the result was due. A day that the wording does not name could only come from knowing what happened."""
    (wording,) = given.wordings
    prompt, schema = _PROMPTS.get_template("result_time.jinja").render(wording=wording), _schema_of(_ResultTimeReply)
    reply = await model.ask(prompt, max_tokens=_ANSWER_TOKENS, schema=schema, step="result_time")
    answer = _validated(_ResultTimeReply, read_json(reply))
    if answer.public_at is None:
        return ResultTime(None, answer.reason)
    try:
        public_at = as_utc(datetime.fromisoformat(answer.public_at))
    except (ValueError, OverflowError):
        raise CallFailure("unreadable", f"{answer.public_at[:40]!r} is not a time") from None
    text = "\n".join(filter(None, (wording.title, wording.question, wording.rules)))
    close = (wording.close_at or given.saved_at).date()
    named = decisive_days(text, close) + ([close] if wording.close_at else [])
    if not any(-_BEFORE_DAY <= public_at - start_of(day) <= _AFTER_DAY for day in named):
        raise CallFailure("unsupported", f"the wording does not name {public_at:%Y-%m-%d}")
    return ResultTime(public_at, answer.reason)


def _schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    fields = shape.model_json_schema()["properties"]
    return object_schema({field: {k: v for k, v in about.items() if k != "default"} for field, about in fields.items()})


def _validated(shape: type[Answer], given: object) -> Answer:
    try:
        return shape.model_validate(given)
    except ValidationError:
        raise CallFailure("unreadable", f"the reply is not a verdict: {str(given)[:200]}") from None


def _checked_evidence(raised: bool, quoted: str | None, text: str) -> str | None:
    if not raised:
        return None
    if not (letters := _letters(quoted or "")) or letters not in _letters(text):
        raise CallFailure("unsupported", "the passage given as evidence is not in the text")
    return quoted


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
