"""The handle through which strategies and snapshot pipelines talk to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Protocol, Self

Message = Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """Everything about one call that can change its reply, apart from the model."""

    messages: tuple[Message, ...]
    temperature: float | None = None
    max_tokens: int | None = None
    schema: Mapping[str, Any] | None = None
    logprobs: bool = False
    web_search: bool = False
    # Without the index, five samples of one prompt would replay a single cached reply.
    sample: tuple[int | str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A completed reply. `cost_usd` and `paid_at` are those of the original call, also when it comes from the cache."""

    text: str
    finish_reason: str = "stop"
    refusal: str | None = None
    reasoning: str | None = None
    # Per generated token: the token, and the log-probability of each alternative, the token itself included.
    logprobs: tuple[tuple[str, Mapping[str, float]], ...] = ()
    # Per cited page: `url` and `title`.
    citations: tuple[Mapping[str, str], ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    served_by: str = ""
    call_id: str = ""
    paid_at: datetime | None = None
    cached: bool = False


@dataclass(frozen=True, slots=True)
class Call:
    step: str
    request: Request
    reply: Reply


class Backend(Protocol):
    async def complete(self, request: Request) -> Reply: ...


@dataclass(frozen=True, slots=True)
class Model:
    """A language model behind the cache and the budget. Every call made through it is added to `calls`."""

    name: str
    backend: Backend
    context_tokens: int | None = None
    temperature: float | None = None
    index: tuple[int | str, ...] = ()
    calls: list[Call] = field(default_factory=list)

    async def ask(
        self,
        prompt: str | Sequence[Message],
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        schema: Mapping[str, Any] | None = None,
        logprobs: bool = False,
        web_search: bool = False,
        step: str = "forecast",
    ) -> Reply:
        """Send a prompt, or a list of chat messages, and return the reply.

        `max_tokens` bounds the visible answer. `schema` asks for JSON of that shape, where the server can enforce one.
        `step` labels the call in the `calls` view. The same request gives the same reply: see `for_sample`.
        """
        request = Request(
            messages=({"role": "user", "content": prompt},) if isinstance(prompt, str) else tuple(prompt),
            temperature=self.temperature if temperature is None else temperature,
            max_tokens=max_tokens,
            schema=schema,
            logprobs=logprobs,
            web_search=web_search,
            sample=self.index,
        )
        reply = await self.backend.complete(request)
        self.calls.append(Call(step, request, reply))
        return reply

    def for_sample(self, *index: int | str) -> Self:
        """The same model, drawing replies that are independent of those of any other index."""
        return replace(self, index=self.index + index)

    def at_temperature(self, temperature: float | None) -> Self:
        """The same model with another default temperature."""
        return replace(self, temperature=temperature)

    def with_own_log(self) -> Self:
        """The same model with an empty `calls`, for one case's or one event's work."""
        return replace(self, calls=[])
