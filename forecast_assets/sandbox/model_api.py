"""An imitation of an OpenAI-compatible server, with scripted replies, refusals and seeded faults.

`python -m forecast_assets.sandbox.model_api --delay 0.2` runs one in its own process and prints its address.
"""

import argparse
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from forecast_assets.llm.catalogue import OPENAI_MODELS, OPENAI_SHUTDOWNS
from forecast_assets.sandbox.batch_api import BatchService
from forecast_assets.sandbox.model_replies import (
    Scripted,
    chat_body,
    default_answer,
    embeddings_body,
    prompt_of,
    response_body,
    thought_signature,
    token_cap,
    token_counts,
    tool_results,
)
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer

__all__ = ["FAULTS", "ModelApi", "Scripted", "default_answer", "in_own_process", "prompt_of", "tool_results"]

FAULTS = {
    "429": Scripted(status=429, text="Slow down.", code="rate_limit_exceeded", headers={"Retry-After": "0"}),
    "500": Scripted(status=500, text="The server had an error."),
    "reset": Scripted(reset=True),
    "stall": Scripted(reset=True, delay=3600),
    "broken": Scripted(raw=b'{"choices": [{"message": {"content": "0.'),
}
_REFUSED_WHILE_REASONING = ("max_tokens", "n", "temperature", "top_p", "logprobs", "top_logprobs")
_BODIES = {"/v1/chat/completions": chat_body, "/v1/responses": response_body}


class ModelApi(LoopbackServer):
    """Serves chat completions and responses, with tools and web search, batches, embeddings and the list of models.

    `answer` maps a request's body to its reply. `key` is the only key accepted, and `models` the only ids. `refuse`
    names parameters that get a 400. `quota` is the number of replies before the credit ends. A share `fault_rate` of
    requests meets one of `faults`, drawn from the seed, the prompt and the attempt, and so whatever their order.
    A request that does not fit a `window` gets vLLM's 400. A model of OpenAI's refuses what the real one does.
    All of these are attributes that a test may change while the server runs.

    `requests` holds the body of every request, `answered` counts the replies that a provider would bill, and
    `most_in_flight` is the highest number of requests served at once. `GET /stats` gives the counts.
    """

    def __init__(
        self,
        answer: Callable[[dict[str, Any]], str | Scripted] | None = None,
        delay: float = 0,
        *,
        key: str | None = None,
        models: Collection[str] | None = None,
        refuse: Collection[str] = (),
        quota: int | None = None,
        window: int | None = None,
        fault_rate: float = 0,
        faults: Sequence[str] = tuple(FAULTS),
        seed: int = 0,
        port: int = 0,
    ) -> None:
        super().__init__(port)
        self.answer, self.delay = answer or default_answer, delay
        self.key, self.models, self.refuse, self.quota = key, models, refuse, quota
        self.window = window
        self.fault_rate, self.faults, self.seed = fault_rate, faults, seed
        self.requests: list[dict[str, Any]] = []
        self.last_headers: dict[str, str] = {}
        self.answered = self.most_in_flight = self._in_flight = 0
        self._attempts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.batch = BatchService(self._serve_from_batch)

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"

    def respond(self, request: HttpRequest) -> HttpResponse:
        if request.path == "/stats":
            counts = {"requests": len(self.requests), "answered": self.answered, "most_in_flight": self.most_in_flight}
            return HttpResponse.json(counts)
        if request.path == "/v1/models":
            listed = [
                {"id": model, "object": "model", "shutdown_date": OPENAI_SHUTDOWNS.get(model)}
                for model in self.models or ["sandbox"]
            ]
            return HttpResponse.json({"object": "list", "data": listed})
        if request.path.startswith(("/v1/files", "/v1/batches")):
            wrong_key = self._wrong_key(request)
            return _error(wrong_key) if wrong_key else self.batch.respond(request)
        if request.method != "POST" or request.path not in (*_BODIES, "/v1/embeddings"):
            return HttpResponse.json({"detail": "Not Found"}, 404)
        body = request.json()
        with self._lock:
            self.requests.append(body)
            self.last_headers = dict(request.headers)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            return self._serve(request, body)
        finally:
            with self._lock:
                self._in_flight -= 1

    def _serve_from_batch(self, request: HttpRequest) -> HttpResponse:
        """Such a request is not listed in `requests`."""
        return self._serve(replace(request, headers={"authorization": f"Bearer {self.key}"}), request.json())

    def _serve(self, request: HttpRequest, body: dict[str, Any]) -> HttpResponse:
        answer = self._wrong_key(request) or self._refusal(request, body) or self._fault(request)
        if answer is None and request.path == "/v1/embeddings":
            return HttpResponse.json(embeddings_body(body))
        answer = answer or self._reply(body)
        if answer.reset:
            return HttpResponse(reset=True, delay=answer.delay or 0)
        if answer.raw is not None:
            return HttpResponse(answer.status, answer.raw, headers=answer.headers, delay=answer.delay or 0)
        if answer.status != 200:
            return _error(answer)
        time.sleep(self.delay if answer.delay is None else answer.delay)
        return HttpResponse.json(_BODIES[request.path](body, answer), headers=answer.headers)

    def _reply(self, body: dict[str, Any]) -> Scripted:
        answer = self.answer(body)
        answer = Scripted(text=answer) if isinstance(answer, str) else answer
        with self._lock:
            if self.quota is not None and self.answered >= self.quota:
                return Scripted(status=429, text="You exceeded your current quota.", code="insufficient_quota")
            self.answered += answer.status == 200 and answer.raw is None and not answer.reset
        return answer

    def _wrong_key(self, request: HttpRequest) -> Scripted | None:
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.key is not None and given != self.key:
            return Scripted(status=401, text=f"Incorrect API key provided: {given}", code="invalid_api_key")
        return None

    def _refusal(self, request: HttpRequest, body: dict[str, Any]) -> Scripted | None:
        if self.models is not None and body.get("model") not in self.models:
            return Scripted(status=404, text=f"The model `{body.get('model')}` does not exist.", code="model_not_found")
        if request.path not in _BODIES:
            return None
        if self.window and (read := token_counts(body, Scripted())[0]) + (cap := token_cap(body) or 0) > self.window:
            message = f"you requested {read + cap} tokens ({read} in the messages, {cap} in the completion)"
            return Scripted(status=400, text=f"The maximum context length is {self.window} tokens. However, {message}.")
        reasons = _reasons(body)
        if reasons and "tools" in body and "messages" in body:
            message = "Function tools with reasoning_effort are not supported here. Use /v1/responses instead."
            return Scripted(status=400, text=message, param="reasoning_effort")
        for name in (*self.refuse, *_REFUSED_WHILE_REASONING) if reasons else self.refuse:
            if name in body:
                message = f"Unsupported parameter: '{name}' is not supported with this model."
                return Scripted(status=400, text=message, code="unsupported_parameter", param=name)
        return _broken_history(body)

    def _fault(self, request: HttpRequest) -> Scripted | None:
        if not self.fault_rate:
            return None
        content = request.body.decode()
        with self._lock:
            self._attempts[content] += 1
            chance = random.Random(f"{self.seed} {self._attempts[content]} {content}")
        return FAULTS[chance.choice(self.faults)] if chance.random() < self.fault_rate else None


def _error(answer: Scripted) -> HttpResponse:
    error = {"message": answer.text, "type": answer.code, "code": answer.code, "param": answer.param}
    return HttpResponse.json({"error": error}, answer.status, answer.headers, answer.delay or 0)


def _reasons(body: dict[str, Any]) -> bool:
    """Whether the request is for one of OpenAI's models with an effort other than none."""
    entry = OPENAI_MODELS.get(body.get("model", ""))
    effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    return bool(entry and (effort != "none" if effort else entry.reasons_by_default))


def _broken_history(body: dict[str, Any]) -> Scripted | None:
    """Every tool call needs its result, and must come back as it was sent."""
    items = body.get("messages") or body["input"]
    if isinstance(items, str):
        return None
    calls = [call for item in items for call in item.get("tool_calls") or ()]
    if any(call.get("extra_content") != thought_signature(call["id"]) for call in calls):
        return Scripted(status=400, text="A call is missing its thought_signature.", param="messages")
    if len(calls) + sum(item.get("type") == "function_call" for item in items) != len(tool_results(body)):
        return Scripted(status=400, text="Each call must be followed by its result.", param="messages")
    return None


@contextmanager
def in_own_process(delay: float = 0, fault_rate: float = 0) -> Iterator[str]:
    """Yields the base URL of a server whose work does not count towards this process's CPU time."""
    command = [sys.executable, "-m", __name__, f"--delay={delay}", f"--fault-rate={fault_rate}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description="An imitation OpenAI-compatible server on loopback.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--delay", type=float, default=0, help="seconds before each reply")
    parser.add_argument("--fault-rate", type=float, default=0, help="share of requests that fail")
    with ModelApi(**vars(parser.parse_args())) as api, suppress(KeyboardInterrupt):
        print(api.base_url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
