"""OpenAI's Batch API: uploading requests, starting a batch, asking how far it is and downloading its results."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import orjson

from forecast_assets.llm.errors import ModelUnavailable
from forecast_assets.llm.providers import response_bodies
from forecast_assets.llm.providers.endpoint import ServerAnswer
from forecast_assets.llm.providers.remote import RemoteProvider
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.services import TemporaryError, backoffs, retrying_async

T = TypeVar("T")

_RESULT_BYTES = 2_000_000_000
_MOST_ATTEMPTS = 4
_LISTED_PER_PAGE = 100
_ENDS = ("completed", "failed", "expired", "cancelled")


class NotFound(ModelUnavailable):
    """The server has no Batch API, or no such batch or file."""


class MayHaveStarted(ModelUnavailable):
    """The request to start a batch got no clear answer."""


@dataclass(frozen=True, slots=True)
class RemoteBatch:
    id: str
    status: str
    input_file_id: str
    result_file_ids: tuple[str, ...]
    # Why the batch failed as a whole.
    error: str

    @property
    def ended(self) -> bool:
        return self.status in _ENDS

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> "RemoteBatch":
        files = tuple(filter(None, (body.get("output_file_id"), body.get("error_file_id"))))
        errors = (body.get("errors") or {}).get("data") or [{}]
        return cls(body["id"], body["status"], body.get("input_file_id") or "", files, errors[0].get("message") or "")


class BatchApi:
    """Every method raises `ModelUnavailable` if it fails."""

    def __init__(self, provider: RemoteProvider, settings: ModelSettings) -> None:
        self._provider, self._endpoint = provider, provider.endpoint
        self._waits = backoffs(min(settings.retries + 1, _MOST_ATTEMPTS), settings.backoff_seconds)

    async def upload(self, lines: bytes) -> str:
        return await self._request(lambda: self._endpoint.upload_batch(lines), _file_id)

    async def start(self, file_id: str, path: str) -> RemoteBatch:
        """Sent only once, since a second request could start a second batch."""
        body = {"input_file_id": file_id, "endpoint": f"/v1{path}", "completion_window": "24h"}
        answer = None
        try:
            answer = await self._endpoint.post("/batches", body)
            return self._read(answer, _batch)
        except TemporaryError as error:
            if answer and answer.status == 429:
                raise self._provider.unavailable(f"its server takes no batch just now ({error})") from None
            raise MayHaveStarted(f"A batch may or may not have started ({error}). Run again to find out.") from None

    async def get(self, batch_id: str) -> RemoteBatch:
        return await self._request(lambda: self._endpoint.get(f"/batches/{quote(batch_id, safe='')}"), _batch)

    async def started_from(self, file_id: str) -> RemoteBatch | None:
        """The batch that was made of this file, if any was."""
        after, seen = "", set()
        while after not in seen:
            seen.add(after)
            path = f"/batches?limit={_LISTED_PER_PAGE}" + (f"&after={quote(after, safe='')}" if after else "")
            batches, more = await self._request(partial(self._endpoint.get, path), _page)
            if found := next((batch for batch in batches if batch.input_file_id == file_id), None):
                return found
            if not (more and batches):
                return None
            after = batches[-1].id
        raise self._provider.unavailable("its server's list of batches does not end")

    async def results(self, batch: RemoteBatch) -> dict[str, ServerAnswer | None]:
        """By `custom_id`: the answer, or None for a request that was never run."""
        results: dict[str, ServerAnswer | None] = {}
        for file_id in batch.result_file_ids:
            path = f"/files/{quote(file_id, safe='')}/content"
            results |= await self._request(partial(self._endpoint.get, path, _RESULT_BYTES), _results)
        return results

    async def _request(self, send: Callable[[], Awaitable[ServerAnswer]], read: Callable[[bytes], T]) -> T:
        async def attempt() -> T:
            return self._read(await send(), read)

        try:
            return await retrying_async(self._waits)(attempt)
        except TemporaryError as error:
            raise self._provider.unavailable(f"its Batch API failed ({error})") from None

    def _read(self, answer: ServerAnswer, read: Callable[[bytes], T]) -> T:
        if 200 <= answer.status < 300:
            try:
                return read(answer.content)
            except (LookupError, TypeError, AttributeError):
                raise TemporaryError("the server's answer could not be read") from None
        error = response_bodies.read_error(answer.status, response_bodies.load(answer.content))
        said = self._provider.quoted(error)
        if answer.status in (404, 405):
            raise NotFound(f"{self._endpoint.address} has no Batch API, or not for this key ({said}).")
        refusal = self._provider.unavailable(f"its Batch API refuses the request ({said})")
        raise self._provider.service_exception(error, answer.headers) or refusal


def _file_id(content: bytes) -> str:
    return str(response_bodies.load(content)["id"])


def _batch(content: bytes) -> RemoteBatch:
    return RemoteBatch.from_json(response_bodies.load(content))


def _page(content: bytes) -> tuple[list[RemoteBatch], bool]:
    body = response_bodies.load(content)
    return [RemoteBatch.from_json(batch) for batch in body["data"]], bool(body.get("has_more"))


def _results(content: bytes) -> dict[str, ServerAnswer | None]:
    """A line that cannot be read is left out, so that it costs only its own reply."""
    lines = [line for line in map(response_bodies.load, content.splitlines()) if isinstance(line, dict)]
    if content.strip() and not lines:
        raise LookupError
    return {line["custom_id"]: _answer(line.get("response")) for line in lines}


def _answer(response: Mapping[str, Any] | None) -> ServerAnswer | None:
    return ServerAnswer(response["status_code"], {}, orjson.dumps(response.get("body"))) if response else None
