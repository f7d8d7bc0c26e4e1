"""A model behind any OpenAI-compatible endpoint: one attempt at a call, and what its failure means."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from forecast_assets.llm.errors import CallFailure, ModelUnavailable
from forecast_assets.llm.model import Reply, Request
from forecast_assets.llm.parsing.reply_parts import without_thoughts
from forecast_assets.llm.presets import price_of
from forecast_assets.llm.providers import response_bodies
from forecast_assets.llm.providers.base import Rephrase, TryAgain, Unsupported, kind_of
from forecast_assets.llm.providers.endpoint import Endpoint
from forecast_assets.llm.providers.request_builder import MOST_SEARCHES, RequestBuilder
from forecast_assets.llm.tokens import most_input_tokens
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.clock import as_utc, utc_now

_LONGEST_WAIT_SECONDS = 900
_TOKENS_READ_PER_SEARCH = 20_000

_NO_QUOTA = re.compile(r"insufficient_quota|credit.balance|(spend|usage)_limit_exceeded|insufficient credit", re.I)
_WRONG_KEY = re.compile(r"invalid.api.key|incorrect api key|api.key (is )?(not valid|invalid)", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|not a valid model|(unknown|invalid|no such) model|"
    r"\bmodel\b.{0,100}(not found|does not exist|(has been|was|is) (deprecated|retired|decommissioned|shut down))",
    re.I,
)
_CAP_TOO_HIGH = re.compile(
    r"max_(completion_|output_)?tokens.{0,60}(too (large|high)|at most|less than|<=|exceed)|\d+ in the completion", re.I
)
_THIS_PROMPT = re.compile(
    r"context.(length|window|size)|too long|content.(filter|policy|management)|moderation|flagged|invalid_prompt", re.I
)


class RemoteProvider:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._name = name
        self._settings = settings
        self._endpoint = Endpoint(name, settings)
        self._dialects: dict[str, RequestBuilder] = defaultdict(lambda: RequestBuilder(name, settings))
        self._dearest_surprise = 0.0

    async def close(self) -> None:
        await self._endpoint.close()

    def most_usd(self, request: Request) -> float:
        searches = MOST_SEARCHES if request.web_search else 0
        input_tokens = most_input_tokens(request) + searches * _TOKENS_READ_PER_SEARCH
        output_tokens = self._dialects[kind_of(request)].token_cap(request) or 0
        return max(price_of(self._settings, input_tokens, output_tokens, searches) or 0, self._dearest_surprise)

    async def send(self, request: Request) -> Reply:
        dialect = self._dialects[kind_of(request)]
        sent, cap, most_usd = dialect.body(request), dialect.token_cap(request), self.most_usd(request)
        response = await self._endpoint.post("/responses" if request.web_search else "/chat/completions", sent)
        body = response_bodies.load(response.content)
        if not response.is_success:
            raise self._meaning(response_bodies.read_complaint(response.status_code, body), response, request, sent)
        if complaint := response_bodies.error_within(body):
            raise self._meaning(complaint, response, request, sent)
        try:
            read = response_bodies.read_response if request.web_search else response_bodies.read_chat
            reply, reasoned = read(body, request, self._settings)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise TryAgain("the server's answer was not a complete reply in JSON") from None
        if (reply.cost_usd or 0) > most_usd:
            # This server adds to prompts or ignores the token cap, so set more aside from now on.
            self._dearest_surprise = max(self._dearest_surprise, reply.cost_usd or 0)
        if reasoned:
            dialect.reasons = True
            cut_short = reply.finish_reason == "length" and not (request.logprobs and without_thoughts(reply.text)[0])
            if cut_short and dialect.token_cap(request) != cap:
                raise Rephrase(wasted=reply)
        return reply

    def _meaning(
        self, complaint: response_bodies.ApiError, response: httpx2.Response, request: Request, sent: Mapping[str, Any]
    ) -> Exception:
        address = self._endpoint.address
        status, message = complaint.status, self._endpoint.quotable(complaint.message)
        words, said = f"{complaint.codes} {complaint.message[:2000]}", f"HTTP {status}: {message}".rstrip(": ")
        if status == 402 or _NO_QUOTA.search(words):
            return self._unavailable(f"the account has no quota or credit left ({said})")
        if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
            wait = _retry_after(response.headers)
            if wait > _LONGEST_WAIT_SECONDS:
                return self._unavailable(f"the server asks for a pause of {wait / 60:.0f} minutes ({said})")
            return TryAgain(said, after=wait)
        if status == 401 or _WRONG_KEY.search(words):
            # Servers quote part of a wrong key, so their message is left out.
            variable = self._settings.api_key_env
            fault = f"refuses the key in {variable}" if variable else "wants a key: set `api_key_env`"
            return self._unavailable(f"{address} {fault}")
        dialect = self._dialects[kind_of(request)]
        if status in (400, 422) and _CAP_TOO_HIGH.search(words):
            return Rephrase() if dialect.lower_cap(request) else CallFailure("rejected", said)
        if status == 413 or _THIS_PROMPT.search(words):
            return CallFailure("rejected", said)
        if status in (400, 422) and dialect.learn(request, sent, complaint.param, message):
            return Rephrase()
        if _NO_MODEL.search(words):
            return self._unavailable(f"{address} has no model `{self._settings.model}` ({said})")
        if status in (400, 422):
            return CallFailure("rejected", said)
        hint = "" if status == 403 else " Check `model`, and `base_url`, which usually ends in /v1."
        return Unsupported(f"{address} does not serve it {kind_of(request)} requests ({said}).{hint}")

    def _unavailable(self, cause: str) -> ModelUnavailable:
        return ModelUnavailable(f"The model `{self._name}` cannot be used: {cause}.")


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    with suppress(ValueError):
        return (as_utc(parsedate_to_datetime(headers.get("retry-after", ""))) - utc_now()).total_seconds()
    return 0
