"""The model as a plain function sees it, from a thread of its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, fields, replace
from queue import SimpleQueue
from typing import Any

from forecast_assets.llm.model import Model, Reply

# A tool to run, and where its result goes. None means that the reply has come.
_Job = tuple[Callable[[], Any], Future[Any]] | None


@dataclass(frozen=True, slots=True)
class BlockingModel(Model):
    """`ask` and `chat` return the reply itself. Tools run on the thread that asked, so they may use what it opened."""

    loop: asyncio.AbstractEventLoop | None = None
    jobs: SimpleQueue[_Job] | None = None

    @classmethod
    def of(cls, model: Model, loop: asyncio.AbstractEventLoop) -> "BlockingModel":
        return cls(**{field.name: getattr(model, field.name) for field in fields(Model)}, loop=loop)

    def ask(self, *arguments: Any, **options: Any) -> Reply:  # type: ignore[override]
        assert self.loop
        jobs: SimpleQueue[_Job] = SimpleQueue()
        reply = asyncio.run_coroutine_threadsafe(Model.ask(replace(self, jobs=jobs), *arguments, **options), self.loop)
        reply.add_done_callback(lambda _: jobs.put(None))
        for work, result in iter(jobs.get, None):
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(work())
                except StopIteration as error:  # It cannot be passed to a coroutine.
                    result.set_exception(RuntimeError(repr(error)))
                except Exception as error:
                    result.set_exception(error)
        return reply.result()

    def chat(self, *arguments: Any, **options: Any) -> Reply:  # type: ignore[override]
        assert self.loop
        return asyncio.run_coroutine_threadsafe(Model.chat(self, *arguments, **options), self.loop).result()

    async def run_blocking(self, work: Callable[[], Any]) -> Any:
        assert self.jobs
        result: Future[Any] = Future()
        self.jobs.put((work, result))
        return await asyncio.wrap_future(result)
