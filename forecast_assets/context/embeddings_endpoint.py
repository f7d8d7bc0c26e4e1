"""Embeddings from an OpenAI-compatible endpoint, paid for under the caps."""

import os
import time
from collections.abc import Sequence

import numpy as np
import openai

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import daily_cap
from forecast_assets.llm.budget import Cap, CapDecision, LostCall, Reservation, Spender
from forecast_assets.llm.catalogue import BilledUsage
from forecast_assets.llm.cost_watch import CostWatch
from forecast_assets.llm.presets import cost_of, has_price, is_local
from forecast_assets.llm.providers import response_bodies
from forecast_assets.llm.providers.base import AttemptBill
from forecast_assets.llm.providers.remote import PROXY_FAILURES
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.proxies import http_client
from forecast_assets.utils.services import TemporaryError, backoffs, is_temporary, retry_after, retrying

_TEXTS_PER_CALL = 64
_LONGEST_TEXT = 8000
_TOKENS_AROUND_A_TEXT = 2
_ATTEMPTS = 3
_POLL_SECONDS = 0.05


class EmbeddingsEndpoint:
    """Its calls go one at a time. Vectors are too large to cache, so they bypass the gateway and use its ledger."""

    def __init__(self, home: Home, caps: Sequence[Cap] | None) -> None:
        given = home.settings.context.embeddings
        price = given.usd_per_million_input
        prices = {} if price is None else {"usd_per_million_input": price, "usd_per_million_output": 0}
        self._settings = ModelSettings().model_copy(update={"model": given.model, "base_url": given.base_url, **prices})
        if not (has_price(self._settings) or is_local(self._settings)):
            raise ForecastError("it has no price: under [context.embeddings], add `usd_per_million_input = USD`")
        key = os.environ.get(given.api_key_env, "").strip() if given.api_key_env else "none"
        if not key:
            raise ForecastError(f"{given.api_key_env} is not set")
        transport = http_client(str(given.base_url), timeout=60)
        self._client = openai.OpenAI(base_url=given.base_url, api_key=key, max_retries=0, http_client=transport)
        self._ledger, self._caps = home.ledger, [daily_cap(home)] if caps is None else caps
        self._spender = Spender(given.model, "embeddings")
        self._costs = CostWatch(self._ledger, self._caps, f"embeddings {given.model}", self._settings)

    def encode(self, texts: list[str]) -> np.ndarray:
        rows = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            # Endpoints refuse an empty text, and one longer than the model's window.
            part = [text[:_LONGEST_TEXT] or " " for text in texts[start : start + _TEXTS_PER_CALL]]
            try:
                rows += retrying(backoffs(_ATTEMPTS, 0.5))(self._attempt, part)
            except TemporaryError as error:
                raise ForecastError(str(error)) from None
        return np.array(rows)

    def _attempt(self, texts: list[str]) -> list[list[float]]:
        most_tokens = sum(len(text.encode()) + _TOKENS_AROUND_A_TEXT for text in texts)
        worst_usd, bill = cost_of(self._settings, BilledUsage(most_tokens, 0)) or 0, AttemptBill(possible=True)
        reservation = Reservation(max(worst_usd, self._costs.least_usd), self._spender)
        if reserved := bool(reservation.usd or self._costs.may_cost):
            self._reserve(reservation)
        lost: LostCall | None = None
        try:
            vectors = self._send(texts, bill)
            lost = bill.lost_call(self._spender, reservation.usd, Exception("embeddings are not kept"))
            return vectors
        except BaseException as error:
            lost = bill.lost_call(self._spender, reservation.usd, error)
            raise
        finally:
            charged = [lost] if lost and lost.usd else []
            if reserved or charged:
                self._ledger.settle([], [reservation], self._caps, charged)
            if bill.unused_reply:
                self._costs.note(bill.unused_reply.cost_usd or 0, worst_usd)

    def _reserve(self, reservation: Reservation) -> None:
        while (decision := self._ledger.reserve([reservation], self._caps)[0]) is CapDecision.WAIT:
            time.sleep(_POLL_SECONDS)
        if decision is CapDecision.REFUSED:
            raise ForecastError("the budget has no room for the embeddings endpoint")

    def _send(self, texts: list[str], bill: AttemptBill) -> list[list[float]]:
        asked = {"model": self._settings.model, "input": texts, "encoding_format": "float"}
        try:
            body = response_bodies.load(self._client.post("/embeddings", cast_to=bytes, body=asked))
        except openai.APIStatusError as error:
            status = error.status_code
            bill.possible = status in PROXY_FAILURES
            bill.unused_reply = response_bodies.read_usage(response_bodies.load(error.response.content), self._settings)
            # The server's message is left out, since it can quote the key.
            said = f"the embeddings endpoint failed: {status}"
            pause = retry_after(error.response.headers)
            raise (TemporaryError(said, pause) if is_temporary(status) else ForecastError(said)) from None
        except openai.OpenAIError as error:
            raise TemporaryError(f"the embeddings endpoint failed: {type(error).__name__}") from None
        bill.unused_reply = response_bodies.read_usage(body, self._settings)
        try:
            by_index = {row["index"]: row["embedding"] for row in body["data"]}
            return [by_index[index] for index in range(len(texts))]
        except (LookupError, TypeError):
            raise ForecastError("the embeddings endpoint's answer could not be read") from None
