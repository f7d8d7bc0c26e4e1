"""A bot as the runner takes it: a strategy whose one call goes to another program."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from forecast_assets.errors import ForecastError
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.messages import ToolCall
from forecast_assets.llm.model import Model
from forecast_assets.llm.providers.base import Provider
from forecast_assets.questions.answers import InvalidAnswer
from forecast_assets.questions.case import QUESTION_TYPES, Case, Forecast, SearchError
from forecast_assets.settings import FILE_NAME
from forecast_assets.settings.bots import BotModel, BotSettings
from forecast_assets.settings.section import explain
from forecast_assets.strategies.base import Strategy, Usage
from forecast_assets.strategies.bots.files import file_hashes
from forecast_assets.strategies.bots.messages import (
    QUOTED_CHARACTERS,
    BotRequest,
    answer_in,
    case_json,
    forecast_in,
    output_end,
)
from forecast_assets.strategies.options import Options
from forecast_assets.utils.hashing import digest

_CHANGE_AN_ANSWER = {"command", "version", "question_types", "context", "snapshots", "hide_price"}


class Bot(Strategy):
    """Another program, which reads a case as JSON and writes its answer."""

    kind = "bot"
    template_names = ()

    def __init__(self, name: str, settings: BotSettings, folder: Path) -> None:
        try:
            options = Options.model_validate(settings.model_dump(include={"context", "snapshots"}))
        except ValidationError as error:
            raise ForecastError(f"{FILE_NAME}: {explain(error, 'bots', name)}") from None
        super().__init__(options, folder)
        self.name, self.settings, self.folder = name, settings, folder
        self.question_types = settings.question_types or QUESTION_TYPES
        self.files = file_hashes(name, settings, folder)

    def as_model(self) -> BotModel:
        shared = {"released", "cutoff", "web_search", "concurrency", "retries", "usd_per_case", "url"}
        return BotModel(**self.settings.model_dump(include=shared), open_provider=self._open_provider)

    async def forecast(self, case: Case, model: Model) -> Forecast:
        # A bot's searches are no part of its input, so a cached answer holds only while the documents are the same.
        documents = await asyncio.to_thread(lambda: case.corpus.fingerprint if case.corpus else "")
        request = BotRequest(
            messages=({"role": "user", "content": case_json(case, self.settings.hide_price)},),
            sample=(digest(self.chosen()), documents, *model.index),
            case=case,
        )
        reply = await model.complete(request, "forecast")
        if reply.cached:
            await asyncio.to_thread(_repeat, reply.tool_calls, case)
        stderr = output_end("stderr", reply.reasoning or "")
        try:
            answer = answer_in(reply.text)
            if answer.get("error"):
                raise CallFailure("refused", f"{str(answer['error'])[:QUOTED_CHARACTERS]}{stderr}")
            return forecast_in(answer, case.market)
        except InvalidAnswer as error:
            raise CallFailure("unreadable", f"{error}{stderr}{output_end('output', reply.text)}") from None

    def usage(self, case: Case, window: int | None) -> Usage:
        return Usage(1)

    def chosen(self) -> dict[str, Any]:
        chosen = self.settings.model_dump(mode="json", include=_CHANGE_AN_ANSWER, exclude_defaults=True)
        if url := self.settings.url:
            # Its query may hold a key.
            address, _, query = url.partition("?")
            chosen["url"] = f"{address}?{digest(query)}" if query else address
        return {"kind": self.kind, **chosen, "files": self.files}

    def _open_provider(self) -> Provider:
        # Imported here, since listing the forecasters should not wait for an HTTP library.
        from forecast_assets.strategies.bots.provider import BotProvider

        return BotProvider(self.name, self.settings, self.folder, self.files)


def _repeat(lookups: Sequence[ToolCall], case: Case) -> None:
    """Make a cached answer's searches again, so that its forecast records them."""
    for lookup in lookups:
        with suppress(SearchError):
            getattr(case, lookup.name)(**orjson.loads(lookup.arguments))
