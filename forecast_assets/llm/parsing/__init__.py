"""Strict reading of replies. Each reader gives what the model said, or raises `CallFailure`: it never guesses."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.messages import Reply, is_filter_stop
from forecast_assets.llm.parsing.distribution import stated_answer
from forecast_assets.llm.parsing.probability import plain_key, probability_in, stated_probability
from forecast_assets.llm.parsing.reply_parts import THOUGHT_TAG, json_spans, without_thoughts, writes_a_tool_call
from forecast_assets.questions.answers import InvalidAnswer
from forecast_assets.questions.case import Case, Forecast, Market

_REASONING_KEYS = ("reasoning", "rationale", "explanation", "analysis", "reason")
_DECLINES = re.compile(
    r"(?:(?:I['\u2019]m |I am )?sorry,? (?:but )?|as an AI[^,.]{0,30}, )?"
    r"I(?: cannot| can['\u2019]t| won['\u2019]t| will not| must decline|(?: am|['\u2019]m) (?:unable|not able))\b",
    re.IGNORECASE,
)
# Punctuation, markup, special tokens, and the marks by which tokenizers show a space or a line break.
_FORMATTING = re.compile(r"<\|\w+\|>|</?s>|[\W_ĠĊ]")
_YES, _NO = ("yes", "y"), ("no", "n")
# With less than this on Yes and No together, the model is writing something else and their ratio is noise.
_LEAST_MASS = 0.01
# Some servers list only likely tokens, so a confident answer comes alone. What it leaves goes to the other answer.
_LEAST_LONE_MASS = 0.9


def read_text(reply: Reply | str, *, allow_cut_off: bool = False) -> str:
    """The text outside think tags. `allow_cut_off` accepts text that ran into the token cap."""
    reply = _as_reply(reply)
    _check_not_refused(reply)
    text, still_thinking = without_thoughts(reply.text)
    if (still_thinking or reply.finish_reason == "length") and not (allow_cut_off and text):
        cause = "at the token cap: a higher `max_tokens` may help" if reply.finish_reason == "length" else "mid-thought"
        raise CallFailure("cut_off", f"the reply ends {cause}")
    if not text:
        raise CallFailure("unreadable", "the reply is empty")
    return text


def _final_text(reply: Reply | str) -> str:
    """The text of a reply that is to hold the answer. Whatever stands beside a call of a tool is only a draft."""
    text = read_text(reply)
    if _as_reply(reply).tool_calls or writes_a_tool_call(text):
        raise CallFailure("unreadable", "the reply calls a tool, so it is not the model's answer")
    return text


def read_probability(reply: Reply | str) -> float:
    """The one probability of YES that a reply states: in JSON, in tags, after a label, between stars or alone."""
    text = _final_text(reply)
    try:
        return stated_probability(text)
    except CallFailure as failure:
        raise _declined(text) or failure from None


def read_answer(reply: Reply | str, case: Case) -> Forecast:
    """The checked answer and the reasoning in a reply to a case of any type.

    Options or quantiles stand in JSON, in a list after `Probabilities:`, or in lines of the form `name: value`.
    """
    return answer_to(case.market, reply)


def answer_to(market: Market, reply: Reply | str) -> Forecast:
    """As `read_answer`, which needs no more of a case than its market."""
    if market.question_type == "binary":
        return Forecast(read_probability(reply), read_reasoning(reply))
    text = _final_text(reply)
    try:
        return replace(stated_answer(text, market), reasoning=read_reasoning(reply))
    except InvalidAnswer as error:
        raise _declined(text) or CallFailure("unreadable", str(error)) from None


def to_probability(value: object) -> float:
    """One JSON value as a probability: a number from 0 to 1, or a string with only that or a percentage."""
    if (probability := probability_in(value)) is None:
        raise CallFailure("unreadable", f"not a probability: {repr(value)[:60]}")
    return probability


def read_json(reply: Reply | str) -> Any:
    """The last JSON object or array outside think tags. If that one is broken, an earlier draft does not stand in."""
    text = read_text(reply)
    spans = list(json_spans(text))
    # "[1]" after an object is a footnote, unless it has a line to itself.
    last = [span for span in spans if not span.flat or text[span.start - 1] == "\n"][-1:] or spans
    if not last:
        raise _declined(text) or CallFailure("unreadable", "the reply holds no JSON")
    if not last[-1].closed:
        raise CallFailure("cut_off", "the reply's JSON is not closed")
    if any(span.value is None or span.value != last[-1].value for span in last):
        raise CallFailure("unreadable", "the reply's JSON is not valid, or contradicts itself")
    return last[-1].value


def read_reasoning(reply: Reply | str) -> str | None:
    """The reasons given: a JSON field, a tag, the prose, or failing those the model's thoughts. Never raises."""
    reply = _as_reply(reply)
    text, _ = without_thoughts(reply.text)
    prose = text
    for span in reversed(list(json_spans(text))):
        if isinstance(span.value, dict):
            fields = {plain_key(key): value for key, value in span.value.items()}
            if given := next(filter(None, (_as_prose(fields.get(key)) for key in _REASONING_KEYS)), None):
                return given
            prose = text[: span.start]
    if tagged := re.search(r"<(reasoning|rationale)>(.*?)(?:</\1>|\Z)", text, re.IGNORECASE | re.DOTALL):
        prose = tagged[2]
    prose = re.sub(r"```\w*|<probability>[^<]*+</probability>", "", prose).strip()
    if prose and probability_in(prose) is None:
        return prose
    thoughts = THOUGHT_TAG.sub("", reply.text.removesuffix(text).strip().removesuffix(text))
    return (reply.reasoning or thoughts).strip() or None


def read_yes_no(reply: Reply) -> float:
    """P(yes) / (P(yes) + P(no)) at the first token of the answer, over every spelling of Yes, Y, No and N."""
    _check_not_refused(reply)
    if not reply.logprobs:
        read_text(reply, allow_cut_off=True)
        raise CallFailure("no_logprobs", "the server sent no log-probabilities")
    token, alternatives = _answer_token(reply)
    yes, no = (_mass(alternatives, words) for words in (_YES, _NO))
    if yes + no == 0 or (yes + no < _LEAST_MASS and _word(token) not in _YES + _NO):
        raise _declined(reply.text) or CallFailure("unreadable", f"the answer starts with {token!r}, not Yes or No")
    if len(alternatives) == 1:
        if yes + no < _LEAST_LONE_MASS:
            raise CallFailure("no_logprobs", "the server sent no alternatives to the token that it chose")
        return yes or 1 - no
    return yes / (yes + no)


def _answer_token(reply: Reply) -> tuple[str, Mapping[str, float]]:
    tokens = [token for token, _ in reply.logprobs]
    generated = "".join(tokens)
    # A tag may be split over several tokens, so it is found in their joined text.
    tags = list(THOUGHT_TAG.finditer(generated))
    answer_start = max(tags[-1].end() if tags else 0, generated.rfind("<|message|>"))
    if not without_thoughts(generated)[1]:
        for (token, alternatives), end in zip(reply.logprobs, accumulate(map(len, tokens)), strict=True):
            if end > answer_start and _word(token) not in ("", "answer"):
                if reply.reasoning and _word(token) not in _word(without_thoughts(reply.text)[0][:40]):
                    break  # These are the tokens of the reasoning.
                return token, alternatives
    raise CallFailure("cut_off" if reply.finish_reason == "length" else "unreadable", "the reply has no answer token")


def _word(token: str) -> str:
    return _FORMATTING.sub("", token).lower()


def _mass(alternatives: Mapping[str, float], words: tuple[str, ...]) -> float:
    # Servers write -9999 for a token that is absent, which comes out as exactly 0.
    listed = (logprob for token, logprob in alternatives.items() if _word(token) in words and not math.isnan(logprob))
    return sum(math.exp(min(logprob, 0)) for logprob in listed)


def _as_reply(reply: Reply | str) -> Reply:
    return Reply(text=reply) if isinstance(reply, str) else reply


def _as_prose(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(item for item in value if isinstance(item, str))
    return value.strip() if isinstance(value, str) else ""


def _check_not_refused(reply: Reply) -> None:
    if reply.refusal or is_filter_stop(reply.finish_reason):
        raise CallFailure("refused", f"the model refused: {(reply.refusal or 'content filter')[:200]}")


def _declined(text: str) -> CallFailure | None:
    return CallFailure("refused", f"the model declined: {text[:200]}") if _DECLINES.match(text) else None
