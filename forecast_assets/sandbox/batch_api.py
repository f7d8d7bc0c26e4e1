"""An imitation of OpenAI's files and batches, for the imitation model server."""

import email
from collections.abc import Callable
from typing import Any

import orjson

from forecast_assets.sandbox.server import HttpRequest, HttpResponse

_NOT_FOUND = HttpResponse.json({"error": {"message": "No such object.", "type": "invalid_request_error"}}, 404)
_EXPIRED = {"code": "batch_expired", "message": "The completion window ended before this request was run."}


class BatchService:
    """Runs a batch's requests through `serve` when its status is first asked for, or, while `held`, only in `end`."""

    def __init__(self, serve: Callable[[HttpRequest], HttpResponse]) -> None:
        self.held = False
        self.batches: dict[str, dict[str, Any]] = {}
        self.files: dict[str, bytes] = {}
        self._serve = serve

    def lines(self, batch: dict[str, Any]) -> list[dict[str, Any]]:
        return [orjson.loads(line) for line in self.files[batch["input_file_id"]].splitlines()]

    def end(self, status: str = "completed", run: int | None = None, error: str = "") -> None:
        """End every running batch. With `run`, only that many requests of each are run, and the rest expire."""
        for batch in self.batches.values():
            if batch["status"] == "in_progress":
                self._end(batch, status, run, error)

    def respond(self, request: HttpRequest) -> HttpResponse:
        match request.method, request.path.split("/")[2:]:
            case "POST", ["files"]:
                form = email.message_from_bytes(
                    f"Content-Type: {request.headers['content-type']}\n\n".encode() + request.body
                )
                content = next(part for part in form.walk() if part.get_filename()).get_payload(decode=True)
                assert isinstance(content, bytes)
                return HttpResponse.json({"id": self._store(content), "object": "file", "purpose": "batch"})
            case "GET", ["files", file_id, "content"] if file_id in self.files:
                return HttpResponse(body=self.files[file_id], content_type="application/octet-stream")
            case "POST", ["batches"]:
                batch_id = f"batch_{len(self.batches)}"
                self.batches[batch_id] = request.json() | {"id": batch_id, "object": "batch", "status": "in_progress"}
                return HttpResponse.json(self.batches[batch_id])
            case "GET", ["batches"]:
                return self._page(request.param("after"), int(request.param("limit", "20")))
            case "GET", ["batches", batch_id] if batch_id in self.batches:
                if not self.held:
                    self.end()
                return HttpResponse.json(self.batches[batch_id])
        return _NOT_FOUND

    def _page(self, after: str, limit: int) -> HttpResponse:
        newest_first = list(reversed(self.batches))
        rest = newest_first[newest_first.index(after) + 1 :] if after else newest_first
        return HttpResponse.json({"data": [self.batches[key] for key in rest[:limit]], "has_more": len(rest) > limit})

    def _end(self, batch: dict[str, Any], status: str, run: int | None, error: str) -> None:
        batch["status"] = status
        if status == "failed":
            batch["errors"] = {"data": [{"message": error}]}
            return
        files: dict[str, list[bytes]] = {}
        for number, line in enumerate(self.lines(batch)):
            result = {"custom_id": line["custom_id"], "response": None, "error": _EXPIRED}
            if run is None or number < run:
                response = self._serve(HttpRequest("POST", line["url"], {}, {}, orjson.dumps(line["body"])))
                answer = {"status_code": response.status, "body": orjson.loads(response.body)}
                result |= {"response": answer, "error": None}
            succeeded = result["response"] and result["response"]["status_code"] == 200
            files.setdefault("output_file_id" if succeeded else "error_file_id", []).append(orjson.dumps(result))
        # Results come in no particular order.
        batch |= {key: self._store(b"\n".join(reversed(results))) for key, results in files.items()}

    def _store(self, content: bytes) -> str:
        self.files[file_id := f"file-{len(self.files)}"] = content
        return file_id
