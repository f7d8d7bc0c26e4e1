"""Tells a model that is down from one that sometimes fails."""

from forecast_assets.llm.errors import CallFailure, ModelUnavailable, TransportFailure
from forecast_assets.llm.messages import Reply, Request
from forecast_assets.llm.providers.base import EmptyReply, TimedOut, Unreachable, Unsupported
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.services import TemporaryError

_FAILURES_IN_A_ROW = 100
_FEWEST_TIME_OUTS_TO_STOP = 6
_REPLIES_WITHOUT_LOGPROBS = 5
# Each empty reply is paid for.
_RETRIES_WHEN_EMPTY = 3


class Health:
    def __init__(self, name: str, retries: int) -> None:
        self._name = name
        self._retries = retries
        self._has_answered = False
        self._failures_in_a_row = 0
        # For each time-out since the last reply, the key of its call.
        self._timed_out: list[str] = []
        self._has_given_logprobs = False
        self._replies_without_logprobs = 0

    def replied(self, request: Request, reply: Reply) -> None:
        """Raises if the server takes requests for log-probabilities and silently never sends any."""
        self._has_answered, self._failures_in_a_row = True, 0
        self._timed_out.clear()
        if reply.logprobs:
            self._has_given_logprobs = True
        elif request.logprobs and reply.text and not self._has_given_logprobs:
            self._replies_without_logprobs += 1
            if self._replies_without_logprobs >= _REPLIES_WITHOUT_LOGPROBS:
                raise Unsupported("its server sends no log-probabilities. Use a strategy such as `direct`.")

    def attempt_failed(self, error: TemporaryError, key: str, attempt: int, in_flight: int) -> None:
        """Raises unless the call should be tried again. Attempts count from 1."""
        self._has_answered |= not isinstance(error, Unreachable)
        if isinstance(error, TimedOut):
            self._note_time_out(error, key, in_flight)
        # A server that has answered may be restarting. One that never has is probably a wrong address.
        retries = self._retries if self._has_answered else min(self._retries, 1)
        if attempt <= (min(retries, _RETRIES_WHEN_EMPTY) if isinstance(error, EmptyReply) else retries):
            return
        if isinstance(error, Unreachable):
            raise ModelUnavailable(f"The model `{self._name}` cannot be used: {error}. Is its server running?")
        raise TransportFailure(f"{error}, after {counted(attempt, 'attempt')}")

    def call_failed(self, error: CallFailure) -> None:
        """Raises once so many calls have failed in a row that the fault cannot lie with their prompts."""
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            raise Unsupported(f"{_FAILURES_IN_A_ROW} calls in a row failed, the last with: {error}")

    def _note_time_out(self, error: TimedOut, key: str, in_flight: int) -> None:
        """One stall can time out every call in flight once, and one slow prompt every time. Neither stops a run."""
        self._timed_out.append(key)
        if len(self._timed_out) >= max(_FEWEST_TIME_OUTS_TO_STOP, 2 * in_flight) and len(set(self._timed_out)) > 1:
            raise ModelUnavailable(
                f"The model `{self._name}` keeps timing out: {error}, {len(self._timed_out)} times in a row. "
                f"Such calls may still be billed. Under [models.{self._name}], raise `timeout_seconds` or lower "
                "`concurrency`."
            )
