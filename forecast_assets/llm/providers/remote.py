"""A model behind any OpenAI-compatible endpoint: one attempt at a call, and what its failure means."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from forecast_assets.llm.catalogue import BilledUsage
from forecast_assets.llm.errors import CallFailure, ModelUnavailable
from forecast_assets.llm.messages import Reply, Request
from forecast_assets.llm.parsing.reply_parts import without_thoughts
from forecast_assets.llm.presets import cost_of, is_anthropic, reports_its_cost, searches_the_web
from forecast_assets.llm.providers import response_bodies
from forecast_assets.llm.providers.base import (
    AttemptBill,
    EmptyReply,
    PreparedCall,
    Rephrase,
    UnexplainedRefusal,
    Unreachable,
    Unsupported,
    kind_of,
    without_tools,
)
from forecast_assets.llm.providers.endpoint import REPLY_BYTES, Endpoint, ServerAnswer
from forecast_assets.llm.providers.request_builder import CHAT, MOST_SEARCHES, RequestBuilder, RequestForm
from forecast_assets.llm.providers.response_bodies import ApiError
from forecast_assets.llm.tokens import fits, input_texts, most_input_tokens
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.services import TemporaryError, is_temporary, retry_after

# Longer than for other services, since a paid run that stops has to be started again by hand.
_LONGEST_WAIT_SECONDS = 900
_TOKENS_READ_PER_SEARCH = 20_000
# Each token comes with up to 20 alternatives.
_LOGPROBS_REPLY_BYTES = 10 * REPLY_BYTES
# A proxy gave up waiting, and the model behind it may have finished.
PROXY_FAILURES = (502, 504, 520, 524)

_NO_QUOTA = re.compile(
    r"insufficient_quota|credit.balance|(spend|usage)_limit_exceeded|insufficient credit|(budget|key) limit exceeded",
    re.I,
)
# Sent with a 400 or a 403. A plain rate limit uses some of these words too.
_ACCOUNT_FAULT = re.compile(
    r"(usage|spend(ing)?|billing|hard).limit|billing|workspace.id|location is not supported|unsupported.country|"
    r"(account|organi[sz]ation|project).{0,60}(disabled|suspended|deactivated|must be verified)",
    re.I,
)
# Gemini names a short pause for these too.
_NO_QUOTA_TODAY = re.compile(r"\blimit: 0\b(?!\.\d)|PerDay")
_IN_FLIGHT_LIMIT = re.compile(r"in.flight", re.I)
_WRONG_KEY = re.compile(
    r"valid.(x-)?api.key|incorrect api key|api.key.(is |has )?(not valid|invalid|expired|not found)", re.I
)
_NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|not a valid model|(unknown|invalid|no such) model|"
    r"\bmodel\b.{0,100}(not found|does not exist|(has been|was|is) (deprecated|retired|decommissioned|shut down))",
    re.I,
)
# As Ollama, OpenRouter (with a 404), llama.cpp (with a 500) and vLLM say it.
_NO_TOOLS = re.compile(
    r"(not|no endpoints found that) support tool(s| use)|tools param requires|requires --enable-auto-tool-choice", re.I
)
_CAP_TOO_HIGH = re.compile(
    r"max_(completion_|output_)?tokens.{0,60}(too (large|high)|at most|less than|<=|exceed|\d > \d)|"
    r"\d+ in the (completion|output)|requested \d+ output tokens",
    re.I,
)
_TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|(prompt|input|string|message).{0,30}too.long|"
    r"maximum (model length|number of tokens)",
    re.I,
)
_WINDOW = re.compile(r"context length (?:is|of) (?:only )?(\d+)")
_PROMPT_TOKENS = re.compile(r"(?<!at least )\b(\d+) (?:in the messages|input tokens|of text input)")
_ABOUT_THE_PROMPT = re.compile(r"\b(prompt|messages|schema)\b|^input\b", re.I)
_BLOCKED = re.compile(r"content.(filter|policy|management)|moderation|flagged|invalid_prompt|guardrail", re.I)


class RemoteProvider:
    """`forms` are the `forms` of an earlier provider for the same model, as JSON."""

    def __init__(self, name: str, settings: ModelSettings, forms: Mapping[str, Any] | None = None) -> None:
        self.endpoint = Endpoint(name, settings)
        self._name = name
        self._settings = settings
        self._builders = {
            kind: RequestBuilder(name, settings, RequestForm(**form)) for kind, form in (forms or {}).items()
        }
        self._kinds_answered: set[str] = set()
        # For a model with no prices: the most that an input and an output token can cost, going by reported costs.
        self._price_bounds: tuple[float, float] | None = None

    @property
    def forms(self) -> dict[str, RequestForm]:
        return {kind: builder.form for kind, builder in self._builders.items()}

    async def close(self) -> None:
        await self.endpoint.close()

    def most_usd(self, request: Request) -> float:
        searches = MOST_SEARCHES if request.web_search or searches_the_web(self._settings) else 0
        read = most_input_tokens(request) + searches * _TOKENS_READ_PER_SEARCH
        written = self._builder(request).token_cap(request) or 0
        # Writing to the provider's prompt cache costs at least as much as plain input.
        usd = cost_of(self._settings, BilledUsage(read, written, searches, cache_write=read))
        if usd is None and self._price_bounds:
            usd = max(read * self._price_bounds[0], written * self._price_bounds[1])
        return usd or 0

    def prepare(self, request: Request) -> PreparedCall:
        if request.logprobs and is_anthropic(self._settings):
            raise Unsupported("Anthropic gives no log-probabilities. Use a strategy such as `direct`.")
        window = self._settings.context_tokens
        if self._settings.provider == "ollama" and window and not fits("\n".join(input_texts(request)), window):
            raise CallFailure(
                "rejected",
                f"the prompt is longer than `context_tokens` ({window}), and Ollama would drop its start. "
                "Raise `context_tokens`, and OLLAMA_CONTEXT_LENGTH for the server",
            )
        builder = self._builder(request)
        body, cap = builder.body(request), builder.token_cap(request)
        return PreparedCall(request, builder.form.path, body, cap, self.most_usd(request))

    async def send(self, request: Request, bill: AttemptBill) -> Reply:
        call = self.prepare(request)
        bill.possible = True
        try:
            answer = await self.endpoint.post(call.path, call.body, most_bytes(request))
        except Unreachable:
            bill.possible = False
            raise
        return self.read(call, answer, bill)

    def read(self, call: PreparedCall, answer: ServerAnswer, bill: AttemptBill) -> Reply:
        """The reply in a server's answer. If there is none, it raises as `send` does, and fills in the bill."""
        request, body = call.request, response_bodies.load(answer.content)
        bill.unused_reply = billed = response_bodies.read_usage(body, self._settings)
        if not 200 <= answer.status < 300:
            bill.possible = answer.status in PROXY_FAILURES
            raise self._exception_for(response_bodies.read_error(answer.status, body), answer.headers, call)
        if error := response_bodies.error_within(body):
            bill.possible = error.status >= 500 or bool(body.get("choices") or body.get("usage"))
            # A reply that broke off may have counted only a part of what is billed.
            if billed and body.get("choices") and call.most_usd > (billed.cost_usd or 0):
                bill.unused_reply = None
            raise self._exception_for(error, answer.headers, call)
        try:
            read = response_bodies.read_chat if call.path == CHAT else response_bodies.read_response
            reply, reasoned = read(body, request, self._settings)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise TemporaryError("the server's answer was not a complete reply in JSON") from None
        if response_bodies.is_empty(reply):
            raise EmptyReply("the server's reply was empty")
        self._kinds_answered.add(kind_of(request))
        self._note_cost(reply)
        bill.estimated = billed is None
        if reasoned:
            builder = self._builder(request)
            builder.form.reasons = True
            cut_short = reply.finish_reason == "length" and not (request.logprobs and without_thoughts(reply.text)[0])
            if cut_short and (builder.token_cap(request) or 0) > (call.cap or 0):
                raise Rephrase("reasoning used up the token cap")
        if request.temperature is not None and "temperature" not in call.body:
            return replace(reply, temperature_refused=True)
        return reply

    def _builder(self, request: Request) -> RequestBuilder:
        if (kind := kind_of(request)) not in self._builders:
            form = RequestForm.first_guess(self._settings, request)
            self._builders[kind] = RequestBuilder(self._name, self._settings, form)
        return self._builders[kind]

    def _note_cost(self, reply: Reply) -> None:
        if (usd := reply.cost_usd) and self._price_bounds is None and reports_its_cost(self._settings):
            self._price_bounds = usd / max(reply.input_tokens, 1), usd / max(reply.output_tokens, 1)

    def _exception_for(self, error: ApiError, headers: Mapping[str, str], call: PreparedCall) -> Exception:
        """What to raise for an error in answer to a call: about its prompt, its parameters, or the whole service."""
        request, status, words, said = call.request, error.status, _words(error), self.quoted(error)
        builder, bad_request = self._builder(request), error.status in (400, 422)
        if request.tools and _NO_TOOLS.search(words):
            return without_tools(said)
        # A rate limit can speak of tokens and windows too.
        if status not in (401, 402, 429):
            cap_too_high = _CAP_TOO_HIGH.search(words)
            if cap_too_high and builder.lower_cap(request, _room_named(words)):
                return Rephrase()
            if cap_too_high or status == 413 or _TOO_LONG.search(words):
                advice = f"set `context_tokens` under [models.{self._name}] to the server's window"
                return CallFailure("rejected", f"the prompt and its reply do not fit: {advice} ({said})")
        if service_error := self.service_exception(error, headers):
            return service_error
        if _BLOCKED.search(words):
            return CallFailure("rejected", said)
        if status in (400, 403) and _ACCOUNT_FAULT.search(words):
            return self.unavailable(f"the account is refused ({said})")
        # OpenRouter's 403 is about one prompt. So may another's be, once other prompts have been answered.
        if status == 403 and self._settings.provider == "openrouter":
            return CallFailure("rejected", said)
        if status == 403 and kind_of(request) in self._kinds_answered:
            return UnexplainedRefusal(said)
        if bad_request and builder.adapt(request, call.body, error.param, self.endpoint.quotable(error.message)):
            return Rephrase()
        address = self.endpoint.address
        if _NO_MODEL.search(words):
            return self.unavailable(f"{address} has no model `{self._settings.model}` ({said})")
        if bad_request:
            explained = _ABOUT_THE_PROMPT.search(f"{error.param} {error.message}") or not error.message
            return CallFailure("rejected", said) if explained else UnexplainedRefusal(said)
        hint = "" if status == 403 else " Check `model`, and `base_url`, which usually ends in /v1."
        return Unsupported(f"{address} does not serve it {kind_of(request)} requests ({said}).{hint}")

    def service_exception(self, error: ApiError, headers: Mapping[str, str]) -> Exception | None:
        """What to raise for an error that any request could have met: no credit, a busy server or a wrong key."""
        status, words, said = error.status, _words(error), self.quoted(error)
        wait = max(retry_after(headers), error.pause)
        # OpenRouter answers 402 as well while too many calls are in flight, and then names a pause.
        passing = (
            status == 402
            and ("retry-after" in headers or _IN_FLIGHT_LIMIT.search(words))
            and "openrouter_credits" not in words
        )
        if not passing and (status == 402 or _NO_QUOTA.search(words)):
            return self.unavailable(f"the account has no quota or credit left ({said})")
        if status == 429 and _NO_QUOTA_TODAY.search(words):
            return self.unavailable(f"the account's plan has no quota for it, or none is left for today ({said})")
        if passing or status == 409 or is_temporary(status):
            if wait > _LONGEST_WAIT_SECONDS:
                return self.unavailable(f"the server asks for a pause of {wait / 60:.0f} minutes ({said})")
            return TemporaryError(said, after=wait)
        if status == 401 or _WRONG_KEY.search(words):
            # Servers quote part of a wrong key, so their message is left out.
            variable = self._settings.api_key_env
            fault = f"refuses the key in {variable}" if variable else "wants a key: set `api_key_env`"
            return self.unavailable(f"{self.endpoint.address} {fault}")
        return None

    def quoted(self, error: ApiError) -> str:
        return f"HTTP {error.status}: {self.endpoint.quotable(error.message)}".rstrip(": ")

    def unavailable(self, cause: str) -> ModelUnavailable:
        return ModelUnavailable(f"The model `{self._name}` cannot be used: {cause}.")


def most_bytes(request: Request) -> int:
    """The size limit for the reply."""
    return _LOGPROBS_REPLY_BYTES if request.logprobs else REPLY_BYTES


def _words(error: ApiError) -> str:
    return f"{error.codes} {error.message[:2000]}"


def _room_named(words: str) -> int | None:
    """The tokens that are left for the reply, if an error gives the sizes of the window and of the prompt."""
    window, prompt = _WINDOW.search(words), _PROMPT_TOKENS.search(words)
    return int(window[1]) - int(prompt[1]) if window and prompt else None
