"""How to word a request for one model, learned from the parameters that its server refuses."""

import re
from collections.abc import Mapping
from typing import Any

from forecast_assets.llm.catalogue import OPENAI_MODELS
from forecast_assets.llm.model import Request
from forecast_assets.llm.presets import price_of
from forecast_assets.llm.providers.base import Unsupported
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import notice

ANSWER_TOKENS = 4096
REASONING_TOKENS = 12_288
MOST_SEARCHES = 5

_TOP_LOGPROBS = 20
# Some servers allow no more than this.
_FEW_TOP_LOGPROBS = 5
_SMALLEST_RESPONSES_CAP = 16
_LOWEST_CAP = 512
_CAP_NAMES = ("max_tokens", "max_completion_tokens")
# What a complaint may call each parameter, besides its own name.
_ALIASES = {
    "response_format": "json_schema|structured.output|grammar|guided",
    "text": r"text\.format|json_schema",
    "logprobs": "log.probabilit",
    "reasoning_effort": r"reasoning.effort|thinking",
    "reasoning": r"reasoning.effort",
    "tools": "web_search",
}
# Words too common to be taken for a parameter's name unless they are quoted.
_PLAIN_WORDS = {"text", "reasoning", "include", "provider"}
_DROPPABLE = {
    "temperature": "its own temperature is used",
    "response_format": "JSON is asked for in the prompt alone",
    "text": "JSON is asked for in the prompt alone",
    "tool_choice": "it may answer without searching",
    "max_tool_calls": "it may search any number of times",
}


class RequestBuilder:
    """The wording for one model and one kind of request. Each lesson is learned once and only ever narrows it."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._name = name
        self._settings = settings
        self._cap_name = _CAP_NAMES[settings.provider == "openai"]
        self._cap_renamed = False
        self._lowered: dict[str, int] = {}
        self._dropped: set[str] = set()
        self._top_logprobs = _TOP_LOGPROBS
        self._effort = settings.reasoning_effort
        listing = OPENAI_MODELS.get(settings.model or "")
        self.reasons = self._effort != "none" if self._effort else bool(listing and listing.reasons_by_default)

    def token_cap(self, request: Request) -> int | None:
        """The cap on reasoning and answer together. A model that costs money always has one."""
        if ceiling := self._settings.max_tokens:
            return ceiling if self.reasons else min(ceiling, request.max_tokens or ceiling)
        answer = request.max_tokens or (ANSWER_TOKENS if price_of(self._settings, 1, 1) else None)
        cap = answer and answer + (REASONING_TOKENS if self.reasons else 0)
        return self._lowered.get(_prompt_key(request), cap) if self._lowered else cap

    def lower_cap(self, request: Request) -> bool:
        """Halve a cap that the user did not choose and that does not fit, for this prompt only."""
        lower = (self.token_cap(request) or 0) // 2
        if self._settings.max_tokens or lower < (request.max_tokens or _LOWEST_CAP):
            return False
        self._lowered[_prompt_key(request)] = lower
        return True

    def body(self, request: Request) -> dict[str, Any]:
        own = self._search_body(request) if request.web_search else self._chat_body(request)
        body = {"model": self._settings.model, "temperature": request.temperature, **own, **self._settings.extra_body}
        return {key: value for key, value in body.items() if value is not None and key not in self._dropped}

    def _chat_body(self, request: Request) -> dict[str, Any]:
        return {
            "messages": [dict(message) for message in request.messages],
            self._cap_name: self.token_cap(request),
            "reasoning_effort": self._effort,
            "response_format": request.schema and {"type": "json_schema", "json_schema": _format(request.schema)},
            **({"logprobs": True, "top_logprobs": self._top_logprobs} if request.logprobs else {}),
        }

    def _search_body(self, request: Request) -> dict[str, Any]:
        cap = self.token_cap(request)
        return {
            "input": [dict(message) for message in request.messages],
            "tools": [{"type": "web_search"}],
            "tool_choice": "required",
            "max_tool_calls": MOST_SEARCHES,
            "max_output_tokens": cap and max(cap, _SMALLEST_RESPONSES_CAP),
            "reasoning": self._effort and {"effort": self._effort},
            "text": request.schema and {"format": {"type": "json_schema", **_format(request.schema)}},
        }

    def learn(self, request: Request, sent: Mapping[str, Any], param: str, message: str) -> bool:
        """Take in a complaint about a request, and say whether there is now another wording to try."""
        if self.body(request) != sent:
            return True  # Another call in flight learned something first.
        refused = _blamed(sent, param, message)
        if refused is None:
            return False
        if refused in _CAP_NAMES and not self._cap_renamed:
            self._cap_name, self._cap_renamed = _CAP_NAMES[refused == "max_tokens"], True
        elif refused in self._settings.extra_body:
            raise Unsupported(f"it refuses `{refused}` in `extra_body`: {message}")
        elif refused in _DROPPABLE:
            self._dropped.add(refused)
            notice(f"The model `{self._name}` refuses `{refused}`, so {_DROPPABLE[refused]}.")
        elif refused == "top_logprobs" and self._top_logprobs > _FEW_TOP_LOGPROBS and re.search(r"\d", message):
            self._top_logprobs = _FEW_TOP_LOGPROBS
        elif refused in ("logprobs", "top_logprobs") and self._effort != "none":
            if self._effort:
                notice(f"The model `{self._name}` refuses log-probabilities while it reasons: trying without.")
            self._effort, self.reasons = "none", False
        elif request.logprobs and refused in ("logprobs", "top_logprobs", "reasoning_effort"):
            raise Unsupported(f"it gives no log-probabilities. Use a strategy such as `direct`. It said: {message}")
        else:
            # Dropping an effort or a token cap would pass off another forecaster, or another cost, as this one.
            raise Unsupported(f"it refuses `{refused}`: {message}")
        return True


def _prompt_key(request: Request) -> str:
    return digest([message["content"] for message in request.messages], request.max_tokens, request.sample)


def _blamed(sent: Mapping[str, Any], param: str, message: str) -> str | None:
    """The parameter that a complaint is about: the one it names as such, or else the first one it mentions."""
    optional = [key for key in sent if key not in ("model", "messages", "input")]
    if (named := re.split(r"[.\[]", param)[0]) in optional:
        return named
    mentions = []
    for key in optional:
        name = rf"['\"`]{re.escape(key)}['\"`]" if key in _PLAIN_WORDS else rf"\b{re.escape(key)}\b"
        if found := re.search("|".join(filter(None, (name, _ALIASES.get(key)))), message, re.IGNORECASE):
            mentions.append((found.start(), key))
    return min(mentions)[1] if mentions else None


def _format(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": "answer", "strict": _is_strict(schema), "schema": schema}


def _is_strict(schema: object) -> bool:
    """OpenAI enforces only a schema in which every object is closed and requires all its properties."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        if not closed or set(schema.get("required", ())) != set(schema.get("properties", ())):
            return False
    return all(map(_is_strict, schema.values()))
