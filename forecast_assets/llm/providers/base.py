"""What the gateway needs from a remote or an embedded model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from forecast_assets.llm.budget import LostCall, Spender
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.messages import Reply, Request
from forecast_assets.utils.redaction import redacted
from forecast_assets.utils.services import TemporaryError


class Unreachable(TemporaryError):
    """No connection was made, so nothing was billed."""


class TimedOut(TemporaryError):
    """The request was sent, and no reply came in time."""


class EmptyReply(TemporaryError):
    """The server reported success, and sent nothing that the model wrote."""


class UnexplainedRefusal(CallFailure):
    """The server refused the request, and its words do not show whether the prompt or the account is at fault."""

    def __init__(self, message: str) -> None:
        super().__init__("rejected", message)


class Rephrase(Exception):
    """The provider has learned that this model needs other parameters. Send the request again at once."""


class Unsupported(Exception):
    """The model cannot serve this kind of request, such as one for log-probabilities. Other kinds may work."""


def without_tools(cause: str) -> Unsupported:
    advice = 'Use a model and a server that can, or give it the best passages instead: context = "corpus".'
    return Unsupported(f"it cannot call tools ({cause}). {advice}")


@dataclass(frozen=True, slots=True)
class PreparedCall:
    """A request as it is sent to a server. `cap` is the token cap in its body, and `most_usd` its worst case."""

    request: Request
    path: str
    body: Mapping[str, Any]
    cap: int | None
    most_usd: float


@dataclass(slots=True)
class AttemptBill:
    """What an attempt costs besides a usable reply. The provider keeps it up to date while the attempt runs."""

    # From sending until the server says that it did no work.
    possible: bool = False
    # A reply or an error that arrived with its cost, and is not used.
    unused_reply: Reply | None = None
    # The reply came with no usage, so its cost is an estimate that leaves out any hidden thinking.
    estimated: bool = False
    # A bot gave no answer, so its silence about the cost does not show that an answer is free.
    declined: bool = False

    def unconfirmed_rest(self, spender: Spender, most_usd: float, reply: Reply) -> LostCall | None:
        """What to charge beside a reply's own cost."""
        rest = most_usd - reply.cost_usd if self.estimated and reply.cost_usd is not None else 0
        return LostCall(spender, "the reply did not say what it used", rest) if rest > 0 else None

    def lost_call(self, spender: Spender, most_usd: float, error: BaseException) -> LostCall | None:
        """What to charge for the attempt, now that it has ended in `error`."""
        reason = redacted(str(error))[:240] or "the run ended during the call"
        reply = self.unused_reply
        if reply and (reply.cost_usd is not None or not most_usd):
            return LostCall(spender, reason, reply.cost_usd or 0, True, reply.input_tokens, reply.output_tokens)
        return LostCall(spender, reason, most_usd) if (self.possible or reply) and most_usd else None


class Provider(Protocol):
    def most_usd(self, request: Request) -> float:
        """The most that sending this request now could cost by its price, or 0 if it has none."""

    async def send(self, request: Request, bill: AttemptBill) -> Reply:
        """Make one attempt. Raises this module's exceptions, `TemporaryError`, `CallFailure` or `ModelUnavailable`."""

    async def close(self) -> None: ...


def kind_of(request: Request) -> str:
    """Models accept different parameters for each kind of request, and may serve only some kinds."""
    if request.tools:
        return "tool"
    return "web search" if request.web_search else "log-probabilities" if request.logprobs else "chat"
