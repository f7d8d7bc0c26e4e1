"""What the gateway needs from a remote or an embedded model."""

from typing import Protocol

from forecast_assets.llm.model import Reply, Request


class TryAgain(Exception):
    """One attempt failed in a way that may pass. `after` is the server's own advice, in seconds."""

    def __init__(self, message: str, *, after: float = 0, unreachable: bool = False) -> None:
        super().__init__(message)
        self.after = after
        self.unreachable = unreachable


class Rephrase(Exception):
    """The provider has learned how this model must be asked. `wasted` is the paid reply that taught it, if any."""

    def __init__(self, wasted: Reply | None = None) -> None:
        self.wasted = wasted


class Unsupported(Exception):
    """The model cannot serve this kind of request, such as one for log-probabilities. Other kinds may work."""


class Provider(Protocol):
    def most_usd(self, request: Request) -> float:
        """The most that sending this request now could cost."""

    async def send(self, request: Request) -> Reply:
        """Make one attempt. Raises one of this module's exceptions, `CallFailure` or `ModelUnavailable`."""

    async def close(self) -> None: ...


def kind_of(request: Request) -> str:
    """Models accept different parameters for each kind of request, and may serve only some kinds."""
    return "web search" if request.web_search else "log-probabilities" if request.logprobs else "chat"
